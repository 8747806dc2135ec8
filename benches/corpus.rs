//! The shaders that the benchmarks compile: those below the paths on the command line, or else the samples.

use shaderkiln::inputs::{Buffers, LoadOptions, Loader, Search};
use shaderkiln::{Compiler, Pipeline};

/// Only those that compile.
pub fn load(compiler: &Compiler) -> Vec<Pipeline> {
    let mut paths: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    if paths.is_empty() {
        paths.push(concat!(env!("CARGO_MANIFEST_DIR"), "/samples").into());
    }
    let (loader, mut buffers) = (Loader::new(LoadOptions::default()), Buffers::default());
    let loaded = Search::new(paths).flat_map(|job| loader.load(&job, &mut buffers).pipelines);
    let compiles = |pipeline: &Pipeline| compiler.compile(pipeline).iter().all(Result::is_ok);
    let pipelines: Vec<Pipeline> = loaded.filter_map(|found| found.pipeline.ok()).filter(compiles).collect();
    assert!(!pipelines.is_empty(), "no shader there compiles");
    pipelines
}
