//! A compiled shader and its statistics.

use super::Target;
use kiln_amd::abi::Abi;
use kiln_amd::isa;
use kiln_amd::statistics::Counts;
use kiln_engine::ir::File;
use kiln_engine::machine::RegisterPlan;
use kiln_engine::pipeline::Stage;
use kiln_engine::{Error, Result, Shader};

/// The figures of one shader. Sizes are in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
// Packs hold these by name, and older ones lack the newer figures.
#[serde(default)]
// The C library hands it out as it is.
#[repr(C)]
pub struct Statistics {
    pub wave_size: u32,
    /// Waits and no-ops count; padding and constant data do not, here or in `code_size`.
    pub instructions: u32,
    pub code_size: u32,
    /// As allocated, after rounding to the granule.
    pub vgprs: u32,
    pub sgprs: u32,
    pub spilled_vgprs: u32,
    pub spilled_sgprs: u32,
    pub lds: u32,
    /// For a whole wave.
    pub scratch: u32,
    /// Per SIMD.
    pub waves: u32,
    pub latency: u32,
    pub inv_throughput: u32,
    pub valu: u32,
    pub salu: u32,
    pub vmem: u32,
    pub smem: u32,
    pub copies: u32,
    pub branches: u32,
    pub used_vgprs: u32,
    pub used_sgprs: u32,
    pub loops: u32,
    pub vmem_clauses: u32,
    pub smem_clauses: u32,
    /// This and the next three are AGX's: `docs/agx.md` explains them, and what the other figures mean there.
    pub preamble_instructions: u32,
    pub fills: u32,
    pub fscib: u32,
    pub ic: u32,
    pub workgroup_size: [u32; 3],
    /// XXH3 of the code.
    pub hash: u64,
}

/// Machine code, with all that a loader needs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Program {
    Amd(isa::Program),
    Agx(kiln_agx::isa::Program),
}

#[derive(Clone, Debug)]
pub struct CompiledShader {
    pub stage: Stage,
    /// The stage before, if the two run as one program.
    pub merged_with: Option<Stage>,
    pub target: Target,
    pub statistics: Statistics,
    /// The optimised mid-level IR, if `Options::keep_ir` asked for it.
    pub ir: Option<String>,
    pub program: Program,
}

impl CompiledShader {
    /// Takes the result out of a shader that has been through its target's whole schedule.
    pub fn take(shader: &mut Shader, target: Target) -> CompiledShader {
        let (statistics, program) = match target {
            Target::Amd(_) => CompiledShader::take_amd(shader),
            Target::Agx => CompiledShader::take_agx(shader),
        };
        CompiledShader {
            stage: shader.info.stage,
            merged_with: shader.info.merged_with,
            target,
            statistics,
            ir: None,
            program,
        }
    }

    fn take_agx(shader: &mut Shader) -> (Statistics, Program) {
        use kiln_agx::abi::Abi;
        use kiln_agx::isa::device::{SIMD_WIDTH, threads};
        let Abi { program, counts, .. } = std::mem::take(shader.resource());
        let statistics = Statistics {
            wave_size: SIMD_WIDTH,
            instructions: counts.instructions,
            code_size: counts.code_size,
            vgprs: program.registers,
            sgprs: program.uniforms,
            spilled_vgprs: counts.spills,
            lds: program.shared_bytes,
            scratch: program.stack_bytes,
            waves: threads(program.registers) / SIMD_WIDTH,
            inv_throughput: counts.simple_cycles.max(counts.complex_cycles),
            valu: counts.arithmetic,
            vmem: counts.memory,
            copies: counts.copies,
            branches: counts.jumps,
            used_vgprs: program.registers,
            used_sgprs: program.uniforms,
            loops: counts.loops,
            preamble_instructions: counts.preamble_instructions,
            fills: counts.fills,
            fscib: counts.simple_cycles,
            ic: counts.complex_cycles,
            workgroup_size: shader.info.workgroup_size,
            hash: xxhash_rust::xxh3::xxh3_64(&program.code),
            ..Statistics::default()
        };
        (statistics, Program::Agx(program))
    }

    fn take_amd(shader: &mut Shader) -> (Statistics, Program) {
        let counts = *shader.resource::<Counts>();
        let spilled = shader.resource::<RegisterPlan>().spilled;
        let Abi { program, copies, .. } = std::mem::take(shader.resource());
        let isa::Program { device, wave_size, .. } = program;
        let statistics = Statistics {
            wave_size,
            instructions: counts.instructions,
            code_size: program.instruction_bytes,
            vgprs: device.allocated_vgprs(program.vgprs, wave_size),
            sgprs: device.allocated_sgprs(program.sgprs),
            spilled_vgprs: spilled[File::Vector] as u32 / 2,
            spilled_sgprs: spilled[File::Scalar] as u32 / 2,
            lds: device.allocated_lds(program.lds_bytes),
            scratch: device.allocated_scratch(program.scratch_bytes_per_lane, wave_size),
            waves: counts.waves,
            latency: counts.latency,
            inv_throughput: counts.inv_throughput,
            valu: counts.valu,
            salu: counts.salu,
            vmem: counts.vmem,
            smem: counts.smem,
            copies,
            branches: counts.branches,
            used_vgprs: program.vgprs,
            used_sgprs: program.sgprs,
            loops: counts.loops,
            vmem_clauses: counts.vmem_clauses,
            smem_clauses: counts.smem_clauses,
            workgroup_size: shader.info.workgroup_size,
            hash: xxhash_rust::xxh3::xxh3_64(&program.code),
            ..Statistics::default()
        };
        (statistics, Program::Amd(program))
    }

    /// The stage as statistics and file names spell it.
    pub fn stage_name(&self) -> &'static str {
        match (self.merged_with, self.stage) {
            (None, stage) => stage.name(),
            (Some(Stage::TessEval), _) => "tese+geom",
            (Some(_), Stage::Geometry) => "vert+geom",
            (Some(_), _) => "vert+tesc",
        }
    }

    /// The instructions, their padding and the constant data.
    pub fn code(&self) -> &[u8] {
        match &self.program {
            Program::Amd(program) => &program.code,
            Program::Agx(program) => &program.code,
        }
    }

    /// The file that a loader reads: an ELF file for AMD, and a container of kiln's own for AGX.
    pub fn elf(&self) -> Vec<u8> {
        match &self.program {
            Program::Amd(program) => program.to_elf(),
            Program::Agx(program) => program.to_container(),
        }
    }

    /// A listing. For AMD, llvm-mc assembles it to [`CompiledShader::code`].
    pub fn assembly(&self) -> Result<String> {
        match &self.program {
            Program::Amd(program) => isa::listing(program).map_err(Error::internal),
            Program::Agx(program) => kiln_agx::isa::listing(program).map_err(Error::internal),
        }
    }
}
