//! The `kiln` command.

use shaderkiln::cli::{self, Host};

fn main() -> std::process::ExitCode {
    cli::run(std::env::args_os(), Host::this_program()).into()
}
