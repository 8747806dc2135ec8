//! Bytes as text, for the files that people edit: sources, manifests, budgets and the like.

use crate::{Error, limits};
use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Reads UTF-8, or UTF-16 with a byte order mark. Other bytes, as in a Latin-1 comment, are replaced, and every line
/// ends in a line feed.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    // Shaders that were dumped from C strings end in the terminator.
    let content = text.trim_end_matches(['\0', '\x1a']);
    if content.contains('\0') {
        return Err(Error::malformed("not text: the file has a zero byte"));
    }
    if content.len() == text.len() && !content.contains('\r') {
        return Ok(text);
    }
    Ok(content.replace("\r\n", "\n").replace('\r', "\n").into())
}

/// Reads a file or a pipe, in any encoding and line ends that a source may have. The error does not name the path.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes)? > limits::FILE_BYTES {
        return Err(Error::limit("bytes in one file", limits::FILE_BYTES));
    }
    decode(&bytes).map(Cow::into_owned)
}
