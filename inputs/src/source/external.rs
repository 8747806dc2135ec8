//! HLSL through an installed `dxc` or `slangc`.

use super::Context;
use super::include::{Includes, directives};
use super::text::error_at;
use crate::read::FileBuffer;
use crate::{Error, ErrorKind, Module, limits};
use kiln_engine::pipeline::Stage;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;

/// By [`Stage`]: its name for dxc and for slangc.
const STAGES: [(&str, &str); 8] = [
    ("vs", "vertex"),
    ("hs", "hull"),
    ("ds", "domain"),
    ("gs", "geometry"),
    ("as", "amplification"),
    ("ms", "mesh"),
    ("ps", "fragment"),
    ("cs", "compute"),
];

pub(super) fn compile(program: &Path, text: &str, stage: Stage, context: &mut Context<'_>) -> Result<Module, Error> {
    let (sources, entry) = (&context.options.sources, context.options.entry.as_deref().unwrap_or("main"));
    let mut includes = Includes::new(context.path, &sources.include_folders);
    scan(text, 0, 1, &mut includes);
    context.dependencies = includes.dependencies;

    let folder = tempfile::tempdir()?;
    let (output, (profile, slang_stage)) = (folder.path().join("out.spv"), STAGES[stage as usize]);
    let mut command = Command::new(program);
    if program.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().contains("slang")) {
        // kiln optimises the result, and slangc would need a plug-in to.
        command.args(["-O0", "-target", "spirv", "-stage", slang_stage, "-entry", entry, "-o"]);
    } else {
        command.args(["-spirv", "-fspv-target-env=vulkan1.3", "-T", &format!("{profile}_6_7"), "-E", entry, "-Fo"]);
    }
    command.arg(&output).args(sources.defines.iter().map(|(name, value)| format!("-D{name}={value}")));
    command.args(sources.include_folders.iter().flat_map(|folder| ["-I".as_ref(), folder.as_os_str()]));
    // A path that starts with a dash would be taken for an option.
    command.arg(Path::new(".").join(context.path));
    let (name, seconds) = (program.display(), limits::HLSL_COMPILER_SECONDS);
    let (status, log) = run(&mut command, Duration::from_secs(seconds))
        .map_err(|error| Error::from(error).within(format_args!("cannot run {name}")))?
        .ok_or_else(|| Error::limit(&format!("seconds in {name}"), seconds as usize))?;
    if !status.success() {
        let log = String::from_utf8_lossy(&log);
        let silent = || Error::new(ErrorKind::Source, format_args!("{name} ended with {status}"));
        return Err(first_error(&log).unwrap_or_else(silent));
    }
    Module::from_bytes(FileBuffer::default().read(&output)?)
}

/// The program's status and standard error, or `None` if it had to be stopped.
fn run(command: &mut Command, patience: Duration) -> io::Result<Option<(ExitStatus, Vec<u8>)>> {
    let mut process = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let (mut errors, mut log) = (process.stderr.take().expect("it is piped"), Vec::new());
    let (sender, ended) = mpsc::channel();
    std::thread::spawn(move || sender.send(errors.read_to_end(&mut log).map(|_| log)));
    let log = ended.recv_timeout(patience).ok();
    if log.is_none() {
        process.kill()?;
    }
    let status = process.wait()?;
    Ok(log.transpose()?.map(|log| (status, log)))
}

/// Notes every file that might be included. The other program reports those that are missing.
fn scan(text: &str, file: usize, depth: usize, includes: &mut Includes<'_>) {
    for rest in directives(text, "include") {
        let Some(name) = rest.split(['"', '<', '>']).nth(1) else { continue };
        let known = includes.dependencies.len();
        if let Ok((number, text)) = includes.open(name, rest.starts_with('"').then_some(file), depth)
            && includes.dependencies.len() > known
        {
            scan(&text, number, depth + 1, includes);
        }
    }
}

/// Reads `FILE:LINE:COLUMN: error: MESSAGE` (dxc), `FILE(LINE): error CODE: MESSAGE` (slangc), and
/// `error[CODE]: MESSAGE` above `--> FILE:LINE:COLUMN` (later versions of slangc).
fn first_error(log: &str) -> Option<Error> {
    let mut lines = log.lines().skip_while(|line| !line.starts_with("error") && !line.contains(" error"));
    let first = lines.next().or(log.lines().next())?;
    let split = first.split_once(": fatal error").or(first.split_once(": error"));
    let (place, message) =
        split.unwrap_or_else(|| (lines.next().unwrap_or("").trim_start_matches([' ', '-', '>']), first));
    let message = message.split_once(": ").map_or(message, |parts| parts.1);
    let file_and_line = match place.strip_suffix(')') {
        Some(place) => place.rsplit_once('('),
        None => place.rsplit_once(':').and_then(|(place, _)| place.rsplit_once(':')),
    };
    Some(match file_and_line.and_then(|(file, line)| Some((file, line.parse().ok()?))) {
        Some((file, line)) => error_at(Path::new(file.trim_start_matches("./")), line, message),
        None => Error::new(ErrorKind::Source, message),
    })
}

#[cfg(test)]
mod tests {
    #[cfg(unix)]
    #[test]
    fn a_program_that_hangs_is_stopped() {
        let mut sleep = std::process::Command::new("sleep");
        assert!(super::run(sleep.arg("100000"), Default::default()).unwrap().is_none());
    }

    #[test]
    fn each_form_of_message_is_read() {
        for log in [
            "./a b.hlsl:2:1: warning: unused\n./a b.hlsl:7:12: error: no x\n",
            "a b.hlsl(7): error 30015: no x\n",
            "error[E30015]: no x\n --> a b.hlsl:7:12\n",
        ] {
            assert_eq!(super::first_error(log).unwrap().to_string(), "a b.hlsl:7: no x");
        }
    }
}
