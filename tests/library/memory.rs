//! Jobs whose files are in memory.

use shaderkiln::batch::{Batch, Failure, FailureKind};
use shaderkiln::inputs::{Job, LoadOptions, Loader, Search};
use shaderkiln::{CompiledShader, Compiler};

const VERTEX: &str = include_str!("../../samples/lit.vert");
const FRAGMENT: &str = include_str!("../../samples/lit.frag");

fn compile(job: Job) -> Result<Vec<CompiledShader>, Failure> {
    Batch::new(&Compiler::new(crate::validating()), &Loader::new(LoadOptions::default())).compile_one(job)
}

#[test]
fn they_are_linked_and_compiled_as_on_disk() {
    let paths = ["vert", "frag"].map(|stage| format!("{}/samples/lit.{stage}", env!("CARGO_MANIFEST_DIR")));
    let files = |job| Vec::from_iter(compile(job).unwrap().iter().map(CompiledShader::elf));
    let on_disk = files(Search::new(paths).next().unwrap());
    assert!(
        on_disk.len() == 2 && on_disk == files(Job::from_memory("lit", [("a.frag", FRAGMENT), ("b.vert", VERTEX)]))
    );
}

#[test]
fn failures_have_a_kind_and_name_their_place() {
    let cases: [(&[(&str, &str)], _, _); 5] = [
        (
            &[("a.frag", "#version 450\nvoid main() { x; }")],
            FailureKind::Source,
            "a.frag:2: 'x': undeclared identifier\n    2 | void main() { x; }",
        ),
        (&[("a.spv", "text")], FailureKind::Invalid, "a.spv: not SPIR-V"),
        (&[("a.txt", "")], FailureKind::Unsupported, "a.txt: the name of a file in memory must end in"),
        (&[("a.vert", VERTEX), ("b.vert", VERTEX)], FailureKind::Invalid, "job: two files have a vert shader"),
        (&[], FailureKind::Invalid, "job: no files"),
    ];
    for (files, kind, message) in cases {
        let failure = compile(Job::from_memory("job", files.iter().copied())).unwrap_err();
        assert!(failure.kind() == kind && failure.to_string().starts_with(message), "{failure}");
    }
}
