//! The `kiln` command, for a program that provides it. This module alone prints, and it sets the process's panic hook.
//!
//! There is a file for each command, and for the options and messages that they share.

mod batch_args;
mod bench;
mod build;
mod check;
mod compile;
mod compiler_args;
mod completions;
mod console;
mod depfile;
mod explain;
#[cfg(any(feature = "glslang", feature = "wgsl"))]
mod front_end;
mod host;
mod input_args;
mod opt;
mod pack;
mod panics;
mod picture;
mod report;
mod run;
mod targets;
#[cfg(feature = "glslang")]
mod test;

pub use host::Host;

use clap::Parser;
use std::ffi::OsString;
use std::fmt::Display;
use std::path::Path;

const EXAMPLES: &str = "Examples:
  kiln compile shaders --stats - --stats-format table   statistics of every shader in a folder
  kiln report before.csv after.csv --html report.html   what got better and worse
  kiln explain blur.comp                                what limits one shader
  kiln build --watch                                    keep the variants of kiln.toml up to date

`kiln COMMAND --help` has examples of each command.";

/// A fast batch shader compiler for AMD and Apple GPUs
#[derive(Parser)]
#[command(name = "kiln", bin_name = "kiln", version, after_help = EXAMPLES, defer = true)]
enum Command {
    /// Compile files and folders in one parallel batch
    Compile(compile::Args),
    /// Build the variants that a manifest lists, and only those that changed
    Build(build::Args),
    /// List the shaders in a pack
    Pack(pack::Args),
    /// Show what limits a shader, and what each source line costs
    Explain(explain::Args),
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
    /// Print a script that completes commands and options in a shell
    Completions(completions::Args),
    #[cfg(any(feature = "glslang", feature = "wgsl"))]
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

fn check_destinations(written: &[(&str, Option<&Path>)], read: &[Option<&Path>]) -> Result<(), Fatal> {
    crate::batch::check_destinations(written, read).map_err(|error| Fatal::usage(error.message()))
}

/// Whether every input went well. Those that did not have been reported.
type Outcome = Result<bool, Fatal>;

/// Runs the command and returns its exit status. The first argument is the program's name. Without a host, glslang and
/// naga run in this process.
pub fn run(arguments: impl IntoIterator<Item = OsString>, host: Option<Host>) -> u8 {
    let command = match Command::try_parse_from(arguments) {
        Ok(command) => command,
        Err(message) => {
            let _ = message.print();
            return message.exit_code() as u8;
        }
    };
    if let Some(host) = host {
        host::HOST.get_or_init(|| host);
    }
    let outcome = panics::contain(|| match &command {
        Command::Compile(args) => compile::run(args),
        Command::Build(args) => build::run(args),
        Command::Pack(args) => pack::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Completions(args) => completions::run(args),
        Command::Run(args) => run::run(args),
        Command::Report(args) => report::run(args),
        Command::Check(args) => check::run(args),
        #[cfg(feature = "glslang")]
        Command::Test(args) => test::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Opt(args) => opt::run(args),
        Command::Targets(args) => targets::run(args),
        #[cfg(any(feature = "glslang", feature = "wgsl"))]
        Command::FrontEnd => front_end::run(),
    });
    let (status, message) = match outcome {
        Ok(all_went_well) => return u8::from(!all_went_well),
        Err(Fatal::Failed(message)) => (1, message),
        Err(Fatal::Usage(message)) => (2, message),
    };
    console::complain(format_args!("error: {message}"));
    status
}
