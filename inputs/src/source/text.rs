//! Source bytes as text, and errors that point into it.

use crate::{Error, ErrorKind};
use std::borrow::Cow;
use std::fmt::Display;
use std::path::Path;

/// The most of a source line that an error shows.
const SHOWN_LETTERS: usize = 200;

/// Reads UTF-8, or UTF-16 with a byte order mark. Other bytes, as in a Latin-1 comment, are replaced, and every line
/// ends in a line feed.
pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    // Shaders that were dumped from C strings end in the terminator.
    let content = text.trim_end_matches(['\0', '\x1a']);
    if content.contains('\0') {
        return Err(Error::malformed("not source text: the file has a zero byte"));
    }
    if content.len() == text.len() && !content.contains('\r') {
        return Ok(text);
    }
    Ok(content.replace("\r\n", "\n").replace('\r', "\n").into())
}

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
