//! Reads the text files that people edit, such as manifests and budgets.

use crate::{Error, limits};
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Reads UTF-8, or UTF-16 with a byte order mark, from a file or a pipe. The error does not name the path.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes)? > limits::FILE_BYTES {
        return Err(Error::limit("bytes in one file", limits::FILE_BYTES));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
