//! The program that the command runs in: `kiln` itself, or an interpreter that has loaded it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

#[derive(Clone, Debug)]
pub struct Host {
    /// The program and the arguments that start the command again, for the front ends' processes.
    pub command: (PathBuf, Vec<OsString>),
    /// The file that holds kiln's code. When it changes, `kiln build` makes everything again.
    pub binary: PathBuf,
}

/// Like the panic hook, it belongs to the process.
pub(super) static HOST: OnceLock<Host> = OnceLock::new();

impl Host {
    /// For a program that does nothing but run the command.
    pub fn this_program() -> Option<Host> {
        std::env::current_exe().ok().map(|program| Host { command: (program.clone(), Vec::new()), binary: program })
    }
}

pub(super) fn front_end_command() -> Option<(PathBuf, Vec<OsString>)> {
    let (program, mut arguments) = HOST.get()?.command.clone();
    arguments.push("front-end".into());
    Some((program, arguments))
}
