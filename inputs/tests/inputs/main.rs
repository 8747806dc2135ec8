//! Tests of the public interface, on files that they write themselves.

mod fossilize;
#[cfg(feature = "glslang")]
mod opengl;
#[cfg(all(feature = "glslang", feature = "wgsl"))]
mod sources;
mod spirv;
mod state;

use kiln_engine::pipeline::Pipeline;
use kiln_inputs::{Buffers, LoadOptions, Loaded, Loader, Search};
use std::fs;
use std::path::{Path, PathBuf};

/// A temporary folder of inputs.
struct Tree(tempfile::TempDir);

impl Tree {
    fn new() -> Tree {
        Tree(tempfile::tempdir().unwrap())
    }

    fn root(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    fn load(&self, options: LoadOptions) -> Vec<Loaded> {
        load(Search::new([self.root()]), options)
    }

    fn pipelines(&self, options: LoadOptions) -> Vec<Pipeline> {
        let found = self.load(options).into_iter().flat_map(|loaded| loaded.pipelines);
        found.map(|found| found.pipeline.unwrap_or_else(|error| panic!("{error}"))).collect()
    }

    fn outline(&self) -> Vec<String> {
        outline(self.load(LoadOptions::default()))
    }
}

fn load(search: Search, options: LoadOptions) -> Vec<Loaded> {
    let (loader, mut buffers) = (Loader::new(options), Buffers::default());
    search.map(|job| loader.load(&job, &mut buffers)).collect()
}

/// `NAME STAGE+STAGE` for a pipeline, `NAME! MESSAGE` for an error and `? MESSAGE` for a warning.
fn outline(all: Vec<Loaded>) -> Vec<String> {
    let mut lines = Vec::new();
    for loaded in all {
        lines.extend(loaded.warning.map(|warning| format!("? {}", warning.message)));
        lines.extend(loaded.pipelines.into_iter().map(|found| match found.pipeline {
            Ok(pipeline) => {
                let stages: Vec<_> = pipeline.stages.iter().map(|source| source.stage.name()).collect();
                format!("{} {}", found.name, stages.join("+"))
            }
            Err(error) => format!("{}! {}", found.name, error.message),
        }));
    }
    lines
}

const VERTEX: u32 = 0;
const FRAGMENT: u32 = 4;
const COMPUTE: u32 = 5;

/// The start of a module with these execution models and entry points.
fn words(entries: &[(u32, &str)]) -> Vec<u32> {
    let mut words = vec![0x0723_0203, 0x0001_0000, 0, 9, 0, 2 << 16 | 17, 1, 3 << 16 | 14, 0, 1];
    for &(model, name) in entries {
        let mut name = name.as_bytes().to_vec();
        name.resize(name.len() / 4 * 4 + 4, 0);
        words.extend([(3 + name.len() as u32 / 4) << 16 | 15, model, 1]);
        words.extend(name.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));
    }
    words
}

fn module(entries: &[(u32, &str)]) -> Vec<u8> {
    words(entries).into_iter().flat_map(u32::to_le_bytes).collect()
}
