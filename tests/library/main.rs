//! The compiler as a library: batches, several targets, systems of one's own, and the assembler as an oracle.

#[cfg(feature = "oracles")]
mod assembler;
mod damage;
#[cfg(feature = "glslang")]
mod memory;
mod pack;
mod parsers;
mod same_bytes;
mod search;
mod systems;

use shaderkiln::inputs::{Buffers, LoadOptions, Loader, Search};
use shaderkiln::{CompiledShader, Compiler, Options, Pipeline};
use std::path::{Path, PathBuf};

fn load(paths: Vec<PathBuf>) -> impl Iterator<Item = (String, Pipeline)> {
    let (loader, mut buffers) = (Loader::new(LoadOptions::default()), Buffers::default());
    let loaded = Search::new(paths).flat_map(move |job| loader.load(&job, &mut buffers).pipelines);
    loaded.map(|found| (found.name, found.pipeline.unwrap()))
}

/// The execution tests' compiled programs, and the samples where their front ends are built.
fn pipelines() -> Vec<(String, Pipeline)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let cases = root.join("tests/execution/cases").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let is_quick =
        |path: &PathBuf| path.extension().is_some_and(|end| end == "spv") && path.metadata().unwrap().len() < 50_000;
    let mut paths: Vec<PathBuf> = cases.filter(is_quick).collect();
    paths.sort();
    paths.extend(cfg!(all(feature = "glslang", feature = "wgsl")).then(|| root.join("samples")));
    load(paths).collect()
}

/// What the number of damaged inputs is multiplied by.
fn mutations() -> u64 {
    std::env::var("KILN_MUTATIONS").map_or(1, |factor| factor.parse().unwrap())
}

fn validating() -> Options {
    Options { validate: true, ..Options::default() }
}

fn compile(compiler: &Compiler, pipeline: &Pipeline) -> Vec<CompiledShader> {
    compiler.compile(pipeline).remove(0).unwrap()
}

#[test]
fn a_required_subgroup_size_is_met_or_refused() {
    let mut pipeline = pipelines().remove(0).1;
    let targets = ["gfx1030", "gfx900", "agx-g13"].map(|name| shaderkiln::Target::find(name).unwrap()).into();
    let compiler = Compiler::new(Options { targets, wave_size: Some(64), ..validating() });
    for (required, expected) in [(32, [Some(32), None, Some(32)]), (64, [Some(64), Some(64), None]), (8, [None; 3])] {
        pipeline.state.subgroup_sizes[shaderkiln::pipeline::Stage::Compute as usize] = required;
        let sizes = compiler.compile(&pipeline).into_iter().map(|result| Some(result.ok()?[0].statistics.wave_size));
        assert_eq!(sizes.collect::<Vec<_>>(), expected);
    }
}
