//! Reads whole files with three system calls: open, read and close.

use crate::{Error, limits};
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

const FIRST_WORDS: usize = 32 << 10;

/// A reusable buffer, aligned for SPIR-V.
#[derive(Default)]
pub(crate) struct FileBuffer(Vec<u32>);

impl FileBuffer {
    /// `path` must be a regular file, because a read that does not fill the buffer is taken for its end.
    pub(crate) fn read(&mut self, path: &Path) -> Result<&[u8], Error> {
        self.fill(path).map_err(|error| error.in_file(path))
    }

    fn fill(&mut self, path: &Path) -> Result<&[u8], Error> {
        let mut file = File::open(path)?;
        if self.0.is_empty() {
            self.0 = vec![0; FIRST_WORDS];
        }
        let mut length = 0;
        loop {
            let bytes = bytemuck::cast_slice_mut::<u32, u8>(&mut self.0);
            length += match file.read(&mut bytes[length..]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            };
            if length < bytes.len() {
                return Ok(&bytemuck::cast_slice(&self.0)[..length]);
            }
            let size = file.metadata()?.len().max(length as u64);
            if size > limits::FILE_BYTES as u64 {
                return Err(Error::limit("bytes in one file", limits::FILE_BYTES));
            }
            self.0.resize((size as usize / 4 + 1).next_power_of_two().min(size as usize / 4 + (1 << 20)), 0);
        }
    }
}
