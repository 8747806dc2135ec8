//! Tests against LLVM 22's tools, which must be on PATH.

mod assembler;
#[path = "../isa/sample.rs"]
mod sample;

use std::process::{Command, Output};

/// Runs a tool on a file with these contents.
fn run(tool: &str, arguments: &[&str], input: &[u8]) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    Command::new(tool).args(arguments).arg(file.path()).output().unwrap_or_else(|error| panic!("{tool}: {error}"))
}
