//! The numeric columns of each format, as data.

use crate::CompiledShader;

pub(super) type Column = (&'static str, fn(&CompiledShader) -> u32);

/// After `name`, `stage` and `target`, and before `compile_us`.
pub(super) const MAIN: [Column; 18] = [
    ("wave_size", |s| s.statistics.wave_size),
    ("instructions", |s| s.statistics.instructions),
    ("code_size", |s| s.statistics.code_size),
    ("vgprs", |s| s.statistics.vgprs),
    ("sgprs", |s| s.statistics.sgprs),
    ("spilled_vgprs", |s| s.statistics.spilled_vgprs),
    ("spilled_sgprs", |s| s.statistics.spilled_sgprs),
    ("lds", |s| s.statistics.lds),
    ("scratch", |s| s.statistics.scratch),
    ("waves", |s| s.statistics.waves),
    ("latency", |s| s.statistics.latency),
    ("inv_throughput", |s| s.statistics.inv_throughput),
    ("valu", |s| s.statistics.valu),
    ("salu", |s| s.statistics.salu),
    ("vmem", |s| s.statistics.vmem),
    ("smem", |s| s.statistics.smem),
    ("copies", |s| s.statistics.copies),
    ("branches", |s| s.statistics.branches),
];

/// After `compile_us`, and before `hash`.
pub(super) const EXTRA: [Column; 9] = [
    ("used_vgprs", |s| s.statistics.used_vgprs),
    ("used_sgprs", |s| s.statistics.used_sgprs),
    ("loops", |s| s.statistics.loops),
    ("vmem_clauses", |s| s.statistics.vmem_clauses),
    ("smem_clauses", |s| s.statistics.smem_clauses),
    ("preamble_instructions", |s| s.statistics.preamble_instructions),
    ("fills", |s| s.statistics.fills),
    ("fscib", |s| s.statistics.fscib),
    ("ic", |s| s.statistics.ic),
];

pub(super) const TABLE: [Column; 9] = [
    ("wave", |s| s.statistics.wave_size),
    ("instrs", |s| s.statistics.instructions),
    ("bytes", |s| s.statistics.code_size),
    ("vgprs", |s| s.statistics.used_vgprs),
    ("sgprs", |s| s.statistics.used_sgprs),
    ("lds", |s| s.statistics.lds),
    ("scratch", |s| s.statistics.scratch),
    ("waves", |s| s.statistics.waves),
    ("latency", |s| s.statistics.latency),
];

/// `report.py` needs each name to be one word.
pub(super) const SHADER_DB: [Column; 12] = [
    ("inst", |s| s.statistics.instructions),
    ("loops", |s| s.statistics.loops),
    ("vgprs", |s| s.statistics.vgprs),
    ("sgprs", |s| s.statistics.sgprs),
    ("waves", |s| s.statistics.waves),
    ("spills", |s| s.statistics.spilled_vgprs + s.statistics.spilled_sgprs),
    ("code_size", |s| s.statistics.code_size),
    ("lds", |s| s.statistics.lds),
    ("scratch", |s| s.statistics.scratch),
    ("latency", |s| s.statistics.latency),
    ("copies", |s| s.statistics.copies),
    ("branches", |s| s.statistics.branches),
];

/// In the order that `si-report.py` expects. Private arrays count as scratch.
pub(super) const SI: [Column; 9] = [
    ("SGPRS", |s| s.statistics.sgprs),
    ("VGPRS", |s| s.statistics.vgprs),
    ("Code Size", |s| s.statistics.code_size),
    ("LDS", |s| s.statistics.lds),
    ("Scratch", |s| s.statistics.scratch),
    ("Max Waves", |s| s.statistics.waves),
    ("Spilled SGPRs", |s| s.statistics.spilled_sgprs),
    ("Spilled VGPRs", |s| s.statistics.spilled_vgprs),
    ("PrivMem VGPRs", |_| 0),
];

pub(super) const FOSSIL_KEYS: &str = "Database,Pipeline type,Pipeline hash,PSO wall duration (ns),PSO duration (ns),\
    Stage duration (ns),Executable name";

pub(super) const FOSSIL: [Column; 17] = [
    ("Subgroup size", |s| s.statistics.wave_size),
    ("SGPRs", |s| s.statistics.sgprs),
    ("VGPRs", |s| s.statistics.vgprs),
    ("Spilled SGPRs", |s| s.statistics.spilled_sgprs),
    ("Spilled VGPRs", |s| s.statistics.spilled_vgprs),
    ("Code size", |s| s.statistics.code_size),
    ("LDS size", |s| s.statistics.lds),
    ("Scratch size", |s| s.statistics.scratch),
    ("Subgroups per SIMD", |s| s.statistics.waves),
    ("Hash", |s| s.statistics.hash as u32),
    ("Instructions", |s| s.statistics.instructions),
    ("Copies", |s| s.statistics.copies),
    ("Branches", |s| s.statistics.branches),
    ("Latency", |s| s.statistics.latency),
    ("Inverse Throughput", |s| s.statistics.inv_throughput),
    ("VMEM Clause", |s| s.statistics.vmem_clauses),
    ("SMEM Clause", |s| s.statistics.smem_clauses),
];

/// Fossilize's header ends in these. They are left empty.
pub(super) const FOSSIL_UNKNOWN: [&str; 2] = ["Pre-Sched SGPRs", "Pre-Sched VGPRs"];

/// After `DEVICE`.
pub(super) const RGA: [Column; 15] = [
    ("SCRATCH_MEM", |s| s.statistics.scratch),
    ("THREADS_PER_WORKGROUP", |s| s.statistics.workgroup_size.into_iter().fold(1, u32::saturating_mul)),
    ("WAVEFRONT_SIZE", |s| s.statistics.wave_size),
    ("AVAILABLE_LDS_BYTES", |s| s.target.properties().lds_bytes),
    ("USED_LDS_BYTES", |s| s.statistics.lds),
    ("AVAILABLE_SGPRs", |s| s.target.properties().sgprs),
    ("USED_SGPRs", |s| s.statistics.used_sgprs),
    ("SGPR_SPILLS", |s| s.statistics.spilled_sgprs),
    ("AVAILABLE_VGPRs", |s| s.target.properties().vgprs),
    ("USED_VGPRs", |s| s.statistics.used_vgprs),
    ("VGPR_SPILLS", |s| s.statistics.spilled_vgprs),
    ("CL_WORKGROUP_X_DIMENSION", |s| s.statistics.workgroup_size[0]),
    ("CL_WORKGROUP_Y_DIMENSION", |s| s.statistics.workgroup_size[1]),
    ("CL_WORKGROUP_Z_DIMENSION", |s| s.statistics.workgroup_size[2]),
    ("ISA_SIZE", |s| s.statistics.code_size),
];

/// A stage's name in kiln, in shader-db and in Fossilize.
pub(crate) const STAGES: [(&str, &str, &str); 11] = [
    ("vert", "VS", "Vertex Shader"),
    ("frag", "FS", "Fragment Shader"),
    ("comp", "CS", "Compute Shader"),
    ("tesc", "TCS", "Tessellation Control Shader"),
    ("tese", "TES", "Tessellation Evaluation Shader"),
    ("geom", "GS", "Geometry Shader"),
    ("task", "TASK", "Task Shader"),
    ("mesh", "MESH", "Mesh Shader"),
    ("vert+tesc", "TCS", "Vertex + Tessellation Control Shaders"),
    ("vert+geom", "GS", "Vertex + Geometry Shader"),
    ("tese+geom", "GS", "Tessellation Evaluation + Geometry Shaders"),
];
