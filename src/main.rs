//! The `kiln` command.

use shaderkiln::cli::{self, Host};

/// Its large pages spare a short run most of its page faults.
#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    let status = cli::run(std::env::args_os(), Host::this_program());
    shaderkiln::engine::Workspace::abandon();
    status.into()
}
