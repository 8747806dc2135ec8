//! Damaged modules, which must give code or an ordinary error on every back end.
//!
//! `KILN_MUTATIONS` multiplies the number of tries, and `KILN_CORPUS=FOLDER` damages the shaders there instead.

use crate::{load, pipelines, validating};
use kiln_generator::{damage, generate, to_spirv};
use rayon::prelude::*;
use shaderkiln::engine::error::ErrorKind;
use shaderkiln::pipeline::{Stage, StageSource};
use shaderkiln::{Compiler, Options, Pipeline, Target};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

const TARGETS: [&str; 7] = ["gfx600", "gfx803", "gfx900", "gfx1030", "gfx1100", "gfx1201", "agx-g13"];
const TRIES: u64 = 60;

fn originals() -> Vec<(String, Pipeline)> {
    if let Some(folder) = std::env::var_os("KILN_CORPUS") {
        return load(vec![folder.into()]).collect();
    }
    let random = (0..8).map(|seed| {
        let spirv = to_spirv(&generate(seed).0).into();
        let source = StageSource { stage: Stage::Compute, spirv, entry: None, specialization: Vec::new() };
        (format!("random program {seed}"), Pipeline { stages: vec![source], ..Pipeline::default() })
    });
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/execution");
    let stages = ["vert", "tesc", "tese", "geom"].map(|stage| tests.join(format!("stages/cell.{stage}.spv")));
    let meshes = ["task", "mesh", "frag"].map(|stage| tests.join(format!("stages/meshlet.{stage}.spv")));
    let others = load(stages.into_iter().chain(meshes).chain([tests.join("matrices/product.spv")]).collect());
    pipelines().into_iter().chain(others).chain(random).collect()
}

#[test]
fn damage_gives_code_or_an_ordinary_error() {
    let tries = TRIES * crate::mutations();
    let compilers =
        TARGETS.map(|name| Compiler::new(Options { targets: vec![Target::find(name).unwrap()], ..validating() }));
    let attempt = |(name, original): &(String, Pipeline), seed: u64| {
        let (mut pipeline, target) = (original.clone(), seed as usize % TARGETS.len());
        let stage = &mut pipeline.stages[seed as usize / TARGETS.len() % original.stages.len()];
        stage.spirv = damage(&stage.spirv, seed).into();
        let fault = match catch_unwind(AssertUnwindSafe(|| compilers[target].compile(&pipeline).remove(0))) {
            Ok(Err(error)) if error.kind() == ErrorKind::Internal => error.to_string(),
            Ok(result) => return Ok(result.is_ok()),
            Err(payload) => format!("panic: {}", shaderkiln::batch::panic_message(&*payload)),
        };
        Err(format!("{name}, seed {seed}, {}: {fault}", TARGETS[target]))
    };
    let outcomes: Vec<_> =
        originals().par_iter().flat_map_iter(|original| (0..tries).map(move |seed| attempt(original, seed))).collect();
    let faults: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.clone().err()).collect();
    let compiled = outcomes.iter().filter(|&outcome| *outcome == Ok(true)).count();
    println!("{compiled} of {} damaged pipelines compiled", outcomes.len());
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(compiled > outcomes.len() / 20, "too little damage reaches the back ends");
}

#[cfg(feature = "glslang")]
#[test]
fn offsets_and_counts_that_would_overflow_meet_a_limit() {
    use shaderkiln::inputs::{Buffers, Job, LoadOptions, Loader, format_from_name};
    use shaderkiln::pipeline::{PipelineLayout, VertexAttribute};
    let source = "#version 450\n layout(location = 0) in vec4 a; layout(push_constant) uniform P { \
        layout(offset = 4444) float x; }; void main() { gl_Position = a * x; }";
    let job = Job::from_memory("a", [("a.vert", source)]);
    let mut loaded = Loader::new(LoadOptions::default()).load(&job, &mut Buffers::default());
    let mut all = [(); 4].map(|()| loaded.pipelines[0].pipeline.clone().unwrap());
    let (format, offset) = (format_from_name("R32G32B32A32_SFLOAT").unwrap(), u32::MAX - 7);
    all[0].stages[0].spirv =
        all[0].stages[0].spirv.iter().map(|&word| if word == 4444 { offset } else { word }).collect();
    all[1].state.layout = Some(PipelineLayout { bindings: Vec::new(), push_constant_bytes: offset });
    let attribute = VertexAttribute { location: 0, binding: 0, offset, stride: 16, per_instance: false, format };
    all[2].state.vertex_attributes = Some(vec![attribute]);
    all[3].state.samples = offset;
    let compiler = Compiler::new(validating());
    crate::compile(&compiler, &loaded.pipelines.remove(0).pipeline.unwrap());
    for (pipeline, cause) in all.iter().zip(["push constants", "push constants", "vertex offset", "samples"]) {
        let error = compiler.compile(pipeline).remove(0).expect_err(cause);
        assert!(error.kind() == ErrorKind::Limit && error.message().contains(cause), "{error}");
    }
}

#[cfg(feature = "glslang")]
#[test]
fn a_sampler_that_converts_is_refused_only_where_it_is_used() {
    use shaderkiln::inputs::{Buffers, Job, LoadOptions, Loader};
    let source = "#version 450\n layout(binding = 0) uniform sampler2D unused; layout(location = 0) out vec4 color;
        layout(binding = 1) uniform sampler2D t; void main() { color = texture(t, vec2(0.5)); }";
    let job = Job::from_memory("a", [("a.frag", source)]);
    let mut loaded = Loader::new(LoadOptions::default()).load(&job, &mut Buffers::default());
    let (compiler, mut pipeline) = (Compiler::new(validating()), loaded.pipelines.remove(0).pipeline.unwrap());
    pipeline.state.ycbcr_bindings.push((0, 0));
    crate::compile(&compiler, &pipeline);
    pipeline.state.ycbcr_bindings.push((0, 1));
    let error = compiler.compile(&pipeline).remove(0).unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.message().contains("set 0, binding 1"), "{error}");
}
