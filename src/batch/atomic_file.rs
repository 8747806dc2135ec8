//! A file that appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use tempfile::TempPath;

/// Writes to a hidden file beside the destination, and renames it on [`commit`](AtomicFile::commit). If it is dropped
/// before that, the destination keeps its earlier contents.
pub struct AtomicFile {
    file: File,
    rename: Option<(TempPath, PathBuf)>,
}

impl AtomicFile {
    /// For a path that the user chose. A link is followed, and a device or pipe is written in place.
    pub fn create(path: &Path) -> io::Result<AtomicFile> {
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_file() => AtomicFile::replace(fs::canonicalize(path)?),
            Ok(_) => Ok(AtomicFile { file: File::options().write(true).open(path)?, rename: None }),
            Err(error) if error.kind() == ErrorKind::NotFound => AtomicFile::replace(path.into()),
            Err(error) => Err(error),
        }
    }

    /// Takes the place of whatever is at `path`, a link included. Missing folders are created.
    pub fn replace(path: PathBuf) -> io::Result<AtomicFile> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let open =
            || tempfile::Builder::new().prefix(".kiln-").suffix(".tmp").make_in(folder, |path| File::create_new(path));
        let (file, temporary) = match open() {
            Err(error) if error.kind() == ErrorKind::NotFound => fs::create_dir_all(folder).and_then(|()| open())?,
            result => result?,
        }
        .into_parts();
        Ok(AtomicFile { file, rename: Some((temporary, path)) })
    }

    pub fn commit(self) -> io::Result<()> {
        drop(self.file);
        self.rename.map_or(Ok(()), |(temporary, path)| Ok(temporary.persist(path)?))
    }

    /// Writes a whole file at `path`, as [`create`](AtomicFile::create) does.
    pub fn save(path: &Path, bytes: &[u8]) -> io::Result<()> {
        AtomicFile::create(path)?.fill(bytes)
    }

    /// Writes a whole file at `path`, as [`replace`](AtomicFile::replace) does.
    pub fn put(path: PathBuf, bytes: &[u8]) -> io::Result<()> {
        AtomicFile::replace(path)?.fill(bytes)
    }

    fn fill(mut self, bytes: &[u8]) -> io::Result<()> {
        self.write_all(bytes)?;
        self.commit()
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
