//! The command line: a file for each command, and the options and messages that they share.

mod batch_args;
mod bench;
mod check;
mod compile;
mod compiler_args;
mod console;
mod depfile;
#[cfg(feature = "glslang")]
mod front_end;
mod input_args;
mod opt;
mod panics;
mod picture;
mod report;
mod run;
mod targets;
#[cfg(feature = "glslang")]
mod test;

use clap::Parser;
use std::fmt::Display;
use std::process::ExitCode;

/// A fast batch shader compiler for AMD and Apple GPUs
#[derive(Parser)]
#[command(name = "kiln", version)]
enum Command {
    /// Compile files and folders in one parallel batch
    Compile(compile::Args),
    /// Execute a compute shader, or draw with a vertex and a fragment shader, on the emulator
    Run(run::Args),
    /// Compare two statistics files
    Report(report::Args),
    /// Fail when a shader passes a budget or falls behind a baseline
    Check(check::Args),
    /// Run piglit's .shader_test files on the emulator
    #[cfg(feature = "glslang")]
    Test(test::Args),
    /// Measure throughput, time per pass, memory and scaling over threads
    Bench(bench::Args),
    /// Run passes on IR text or a shader, and print the IR
    Opt(opt::Args),
    /// List the chips that kiln compiles for
    Targets(targets::Args),
    #[cfg(feature = "glslang")]
    #[command(hide = true)]
    FrontEnd,
}

/// Why a command ends early.
enum Fatal {
    /// The call is wrong.
    Usage(String),
    Failed(String),
}

impl Fatal {
    fn usage(cause: impl Display) -> Fatal {
        Fatal::Usage(cause.to_string())
    }

    fn cannot_write(what: impl Display, error: std::io::Error) -> Fatal {
        Fatal::Failed(format!("cannot write {what}: {error}"))
    }
}

/// Whether every input went well. Those that did not have been reported.
type Outcome = Result<bool, Fatal>;

pub fn main() -> ExitCode {
    let command = Command::parse();
    let outcome = panics::contain(|| match &command {
        Command::Compile(args) => compile::run(args),
        Command::Run(args) => run::run(args),
        Command::Report(args) => report::run(args),
        Command::Check(args) => check::run(args),
        #[cfg(feature = "glslang")]
        Command::Test(args) => test::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Opt(args) => opt::run(args),
        Command::Targets(args) => targets::run(args),
        #[cfg(feature = "glslang")]
        Command::FrontEnd => front_end::run(),
    });
    let (status, message) = match outcome {
        Ok(all_went_well) => return ExitCode::from(u8::from(!all_went_well)),
        Err(Fatal::Failed(message)) => (1, message),
        Err(Fatal::Usage(message)) => (2, message),
    };
    console::complain(format_args!("error: {message}"));
    ExitCode::from(status)
}
