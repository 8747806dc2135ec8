//! The MessagePack note: PAL's standard keys, and under `kiln.program` every field of the [`Program`] but its code.

use serde::{Deserialize, Serialize, Serializer};

use super::registers::registers;
use crate::Program;
use crate::program::{Feeds, Stage, Vertex};

/// The last version of PAL's metadata that gives registers by number.
const PAL_VERSION: [u32; 2] = [2, 6];

/// PAL's names for where a program runs.
pub(super) struct HardwareStage {
    key: &'static str,
    pub entry: &'static str,
    api_stage: &'static str,
    pipeline: &'static str,
}

impl HardwareStage {
    pub fn of(program: &Program) -> HardwareStage {
        let [key, entry, api_stage, pipeline] = match &program.stage {
            Stage::Compute(compute) if compute.is_task => [".cs", "_amdgpu_cs_main", ".task", "TaskMesh"],
            Stage::Compute(_) => [".cs", "_amdgpu_cs_main", ".compute", "Cs"],
            Stage::Vertex(Vertex { mesh: Some(_), .. }) => [".gs", "_amdgpu_gs_main", ".mesh", "Mesh"],
            Stage::Vertex(Vertex { feeds: Some(Feeds::Hull), .. }) => [".ls", "_amdgpu_ls_main", ".vertex", "Tess"],
            Stage::Vertex(Vertex { feeds: Some(_), tessellation: None, .. }) => {
                [".es", "_amdgpu_es_main", ".vertex", "Gs"]
            }
            Stage::Vertex(Vertex { feeds: Some(_), .. }) => [".es", "_amdgpu_es_main", ".domain", "GsTess"],
            Stage::Vertex(vertex) if vertex.needs_copy_shader() => {
                [".gs", "_amdgpu_gs_main", ".geometry", if vertex.tessellation.is_some() { "GsTess" } else { "Gs" }]
            }
            Stage::Vertex(vertex) if vertex.hull.is_some() => {
                [".hs", "_amdgpu_hs_main", ".hull", if program.device.ngg { "NggTess" } else { "Tess" }]
            }
            Stage::Vertex(vertex) if vertex.ngg && (vertex.geometry.is_some() || vertex.tessellation.is_some()) => {
                let api_stage = if vertex.geometry.is_some() { ".geometry" } else { ".domain" };
                [".gs", "_amdgpu_gs_main", api_stage, if vertex.tessellation.is_some() { "NggTess" } else { "Ngg" }]
            }
            Stage::Vertex(vertex) if vertex.tessellation.is_some() => [".vs", "_amdgpu_vs_main", ".domain", "Tess"],
            Stage::Vertex(vertex) if vertex.ngg => [".gs", "_amdgpu_gs_main", ".vertex", "Ngg"],
            Stage::Vertex(_) => [".vs", "_amdgpu_vs_main", ".vertex", "VsPs"],
            Stage::Pixel(_) => [".ps", "_amdgpu_ps_main", ".pixel", if program.device.ngg { "Ngg" } else { "VsPs" }],
        };
        HardwareStage { key, entry, api_stage, pipeline }
    }
}

/// Pairs that are written as a map.
struct Map<'a, K, V>(&'a [(K, V)]);

impl<K: Serialize, V: Serialize> Serialize for Map<'_, K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(rename = "amdpal.version")]
    version: [u32; 2],
    #[serde(rename = "amdpal.pipelines")]
    pipelines: [Pipeline<'a>; 1],
    #[serde(rename = "kiln.program")]
    program: &'a Program,
}

#[derive(Serialize)]
struct Pipeline<'a> {
    #[serde(rename = ".api")]
    api: &'static str,
    #[serde(rename = ".type")]
    kind: &'static str,
    #[serde(rename = ".internal_pipeline_hash")]
    hash: [u64; 2],
    #[serde(rename = ".shaders")]
    shaders: Map<'a, &'static str, Shader<'a>>,
    #[serde(rename = ".hardware_stages")]
    stages: Map<'a, &'static str, Resources>,
    #[serde(rename = ".registers")]
    registers: Map<'a, u32, u32>,
}

#[derive(Serialize)]
struct Shader<'a> {
    #[serde(rename = ".api_shader_hash")]
    hash: [u64; 2],
    #[serde(rename = ".hardware_mapping")]
    mapping: &'a [&'static str],
}

#[derive(Serialize)]
struct Resources {
    #[serde(rename = ".entry_point")]
    entry: &'static str,
    #[serde(rename = ".vgpr_count")]
    vgprs: u32,
    #[serde(rename = ".sgpr_count")]
    sgprs: u32,
    #[serde(rename = ".user_sgprs")]
    user_sgprs: usize,
    #[serde(rename = ".lds_size")]
    lds_bytes: u32,
    #[serde(rename = ".scratch_memory_size")]
    scratch_bytes: u32,
    #[serde(rename = ".wavefront_size")]
    wave_size: u32,
}

pub(super) fn write(program: &Program) -> Vec<u8> {
    let stage = HardwareStage::of(program);
    let hash = [xxhash_rust::xxh3::xxh3_64(&program.code), 0];
    let resources = |(_, program): (u32, &Program)| {
        let HardwareStage { key, entry, .. } = HardwareStage::of(program);
        let resources = Resources {
            entry,
            vgprs: program.vgprs,
            sgprs: program.sgprs,
            user_sgprs: program.user_data.len(),
            lds_bytes: program.lds_bytes,
            scratch_bytes: program.scratch_bytes_per_lane,
            wave_size: program.wave_size,
        };
        (key, resources)
    };
    let stages: Vec<_> = program.entries().map(resources).collect();
    let mapping: Vec<_> = stages.iter().map(|stage| stage.0).collect();
    let registers: Vec<_> = program.entries().flat_map(|entry| registers(entry.1)).collect();
    let pipeline = Pipeline {
        api: "Vulkan",
        kind: stage.pipeline,
        hash,
        shaders: Map(&[(stage.api_stage, Shader { hash, mapping: &mapping })]),
        stages: Map(&stages),
        registers: Map(&registers),
    };
    let mut bytes = Vec::with_capacity(2048);
    let document = Document { version: PAL_VERSION, pipelines: [pipeline], program };
    rmp_serde::encode::write_named(&mut bytes, &document).expect("plain data always serialises");
    bytes
}

pub(super) fn read(bytes: &[u8]) -> Result<Program, rmp_serde::decode::Error> {
    #[derive(Deserialize)]
    struct OwnPart {
        #[serde(rename = "kiln.program")]
        program: Program,
    }
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes);
    deserializer.set_max_depth(16);
    OwnPart::deserialize(&mut deserializer).map(|own| own.program)
}
