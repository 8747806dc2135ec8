//! Errors that point into source text.

use crate::text_file::decode;
use crate::{Error, ErrorKind};
use std::fmt::Display;
use std::path::Path;

/// The most of a source line that an error shows.
const SHOWN_LETTERS: usize = 200;

/// An error at a line of a file, counted from 1. It shows the line if the file can be read.
pub(super) fn error_at(path: &Path, line: u32, message: impl Display) -> Error {
    let mut buffer = crate::read::FileBuffer::default();
    let text = path.is_file().then(|| buffer.read(path).and_then(decode).ok()).flatten();
    let shown = shown_line(&text.unwrap_or_default(), line);
    Error { line: Some((line, shown)), ..Error::new(ErrorKind::Source, message).in_file(path) }
}

pub(super) fn shown_line(text: &str, line: u32) -> String {
    let shown = line.checked_sub(1).and_then(|index| text.lines().nth(index as usize)).unwrap_or("");
    shown.trim_end().chars().filter(|&letter| letter == '\t' || !letter.is_control()).take(SHOWN_LETTERS).collect()
}
