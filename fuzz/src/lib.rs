//! What the fuzz targets share. A panic or an internal error is a finding; any other error is not.

pub mod parsers;

use shaderkiln::engine::error::ErrorKind;
use shaderkiln::inputs::{Buffers, LoadOptions, Loader, Search};
use shaderkiln::{Compiler, Options, Pipeline, Target};
use std::cell::RefCell;
use std::sync::LazyLock;

static COMPILERS: LazyLock<[Compiler; 5]> = LazyLock::new(|| {
    ["gfx600", "gfx900", "gfx1030", "gfx1201", "agx-g13"].map(|name| {
        Compiler::new(Options { targets: vec![Target::find(name).unwrap()], validate: true, ..Options::default() })
    })
});

thread_local! {
    /// The buffers keep glslang's process alive from one input to the next.
    static FILES: RefCell<(tempfile::TempDir, Buffers)> = RefCell::new((tempfile::tempdir().unwrap(), Buffers::default()));
}

/// The input's length picks the target.
pub fn compiler(input: &[u8]) -> &'static Compiler {
    &COMPILERS[input.len() / 4 % COMPILERS.len()]
}

fn compile(input: &[u8], pipeline: &Pipeline) {
    if let Err(error) = compiler(input).compile(pipeline).remove(0) {
        assert!(error.kind() != ErrorKind::Internal, "{error}");
    }
}

/// Gives kiln the input as a file of this name. Source goes to the glslang of the `kiln` on the `PATH`.
pub fn compile_file(name: &str, input: &[u8]) {
    let mut options = LoadOptions::default();
    options.sources.helper = Some(("kiln".into(), vec!["front-end".into()]));
    let loader = Loader::new(options);
    FILES.with_borrow_mut(|(folder, buffers)| {
        let path = folder.path().join(name);
        std::fs::write(&path, input).unwrap();
        for found in Search::new([path]).flat_map(|job| loader.load(&job, buffers).pipelines) {
            match found.pipeline {
                Ok(pipeline) => compile(input, &pipeline),
                Err(error) => assert!(!error.to_string().contains("cannot start glslang"), "{error}"),
            }
        }
    });
}
