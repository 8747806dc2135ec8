//! Tests against LLVM 22's tools, which must be on PATH.

mod assembler;
mod compiler;
mod object_tools;
#[path = "../isa/programs.rs"]
mod programs;
#[path = "../isa/sample.rs"]
mod sample;

use std::process::{Command, Output};

/// Runs a tool on a file with these contents.
fn run(tool: &str, arguments: &[&str], input: &[u8]) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    Command::new(tool).args(arguments).arg(file.path()).output().unwrap_or_else(|error| panic!("{tool}: {error}"))
}

/// The output of a tool that must succeed without a warning.
fn output_of(tool: &str, arguments: &[&str], input: &[u8]) -> Vec<u8> {
    let output = run(tool, arguments, input);
    assert!(output.status.success() && output.stderr.is_empty(), "{tool}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn text_of(tool: &str, arguments: &[&str], input: &[u8]) -> String {
    String::from_utf8(output_of(tool, arguments, input)).unwrap()
}
