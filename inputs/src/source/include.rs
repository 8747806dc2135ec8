//! Finds and reads included files, within limits, and notes what the result depends on.

use super::cache::Dependency;
use crate::read::FileBuffer;
use crate::text_file::decode;
use crate::{Error, ErrorKind, limits};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub(super) struct Includes<'a> {
    folders: &'a [PathBuf],
    /// By number. The first is the source itself.
    pub(super) files: Vec<PathBuf>,
    pub(super) dependencies: Vec<Dependency>,
    noted: HashSet<PathBuf>,
    /// The real paths of the files that said `#pragma once`.
    once: HashSet<PathBuf>,
    bytes: usize,
    buffer: FileBuffer,
}

impl<'a> Includes<'a> {
    pub(super) fn new(source: &Path, folders: &'a [PathBuf]) -> Includes<'a> {
        let (dependencies, noted, once, buffer) = Default::default();
        Includes { folders, files: vec![source.into()], dependencies, noted, once, bytes: 0, buffer }
    }

    /// Returns the file's number and text. A name in quotes has the number of the file that it stands in.
    pub(super) fn open(&mut self, name: &str, beside: Option<usize>, depth: usize) -> Result<(usize, String), Error> {
        if depth > limits::INCLUDE_DEPTH {
            return Err(Error::limit("levels of #include", limits::INCLUDE_DEPTH));
        } else if self.files.len() > limits::INCLUDES {
            return Err(Error::limit("included files", limits::INCLUDES));
        } else if self.bytes > limits::FILE_BYTES {
            return Err(Error::limit("included bytes", limits::FILE_BYTES));
        }
        let own = beside.and_then(|file| self.files.get(file)?.parent()).map(Path::to_owned);
        for path in own.iter().chain(self.folders).map(|folder| folder.join(name.replace('\\', "/"))) {
            let bytes = path.is_file().then(|| self.buffer.read(&path)).transpose()?;
            if self.noted.insert(path.clone()) {
                let hash = bytes.map(xxhash_rust::xxh3::xxh3_128);
                self.dependencies.push(Dependency { path: path.clone().into(), hash });
            }
            let Some(bytes) = bytes else { continue };
            self.bytes += bytes.len();
            let mut text = decode(bytes).map_err(|error| error.in_file(&path))?.into_owned();
            let says_once = directives(&text, "pragma").any(|rest| rest.starts_with("once"));
            if says_once && !self.once.insert(std::fs::canonicalize(&path)?) {
                text.clear();
            }
            self.files.push(path);
            return Ok((self.files.len() - 1, text + "\n"));
        }
        Err(Error::new(
            ErrorKind::Source,
            format_args!("cannot find the included file `{name}`; add its folder with -I"),
        ))
    }
}

/// What follows `#name` on each line that starts so, whether or not a preprocessor would reach it.
pub(super) fn directives<'t>(text: &'t str, name: &'t str) -> impl Iterator<Item = &'t str> {
    text.lines()
        .filter_map(move |line| Some(line.trim_start().strip_prefix('#')?.trim_start().strip_prefix(name)?.trim()))
}
