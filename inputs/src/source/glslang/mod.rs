//! Runs glslang on one stage, in this process or in a helper, and reads its log.

mod ffi;
mod lines;
mod resources;

use super::cache::Dependency;
use super::text::error_at;
use super::{Context, helper};
use crate::{Error, ErrorKind, Module};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::Path;

#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Dialect {
    Vulkan,
    /// The output of the OpenGL rewrite: preprocessed, with loose uniforms, and without locations or bindings.
    Rewritten,
    Hlsl {
        entry: String,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) dialect: Dialect,
    /// An index into `Stage::ALL`.
    pub(super) stage: usize,
    /// The texts that are linked into the stage.
    pub(super) units: Vec<String>,
    /// Lines of `#define`.
    pub(super) defines: String,
    /// What the numbers of `#line` stand for. The first is the source.
    pub(super) files: Vec<OsString>,
    pub(super) include_folders: Vec<OsString>,
    pub(super) line_info: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Reply {
    /// The module, or the log.
    result: Result<Vec<u32>, String>,
    /// They continue the request's `files`.
    included: Vec<OsString>,
    dependencies: Vec<Dependency>,
}

impl helper::Request for Request {
    const FRONT_END: &str = "glslang";
    type Reply = Reply;

    fn answer(&self) -> Reply {
        ffi::compile(self)
    }
}

impl Context<'_> {
    pub(super) fn run_glslang(&mut self, request: &Request) -> Result<Module, Error> {
        let reply = self.ask(request)?;
        self.dependencies.extend(reply.dependencies);
        let files = || [&request.files[..], &reply.included].concat();
        match reply.result {
            Ok(words) if request.line_info => Module::from_words(lines::name_files(&words, &files()).into()),
            Ok(words) => Module::from_words(words.into()),
            Err(log) => Err(first_error(&log, &files())),
        }
    }
}

/// Reads `ERROR: FILE:LINE: 'TOKEN' : MESSAGE`, or `ERROR: MESSAGE` from the linker. Later errors follow from the first.
fn first_error(log: &str, files: &[OsString]) -> Error {
    let mut lines = log.lines().map(str::trim).filter(|line| !line.is_empty());
    let first =
        lines.clone().find_map(|line| line.strip_prefix("ERROR: ")).or(lines.next()).unwrap_or("glslang failed");
    let located = first.split_once(": ").and_then(|(place, message)| {
        let (file, line) = place.rsplit_once(':')?;
        Some((file, line.parse().ok()?, message.trim_start_matches("'' :").trim().replacen("' :", "':", 1)))
    });
    let Some((file, line, message)) = located else {
        // The linker puts the name that it means on the next line.
        let detail = log.lines().skip_while(|line| !line.contains(first)).nth(1).filter(|line| line.starts_with(' '));
        return Error::new(ErrorKind::Source, format!("{first} {}", detail.unwrap_or("").trim()).trim_end());
    };
    match file.parse::<usize>().map(|number| files.get(number)) {
        Ok(Some(path)) => error_at(path.as_ref(), line, message),
        Ok(None) => Error::new(ErrorKind::Source, message),
        Err(_) => error_at(Path::new(file), line, message),
    }
}
