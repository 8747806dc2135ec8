//! Tells whether files have changed: inputs by their contents, and outputs by size and time.

use crate::batch::AtomicFile;
use ahash::AHashMap;
use serde::{Deserialize, Serialize};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use xxhash_rust::xxh3::Xxh3Default;

/// A path, and the hash of the file there, if there is one.
pub(super) type Dependency = (PathBuf, Option<u128>);

/// A file's size and the time of its last change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp(u64, SystemTime);

impl Stamp {
    /// `None` where there is no regular file.
    pub fn of(path: &Path) -> Option<Stamp> {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        Some(Stamp(metadata.len(), metadata.modified().ok()?))
    }
}

pub(super) fn hash_file(path: &Path) -> Option<u128> {
    let mut file = path.is_file().then(|| std::fs::File::open(path).ok())??;
    let (mut hasher, mut buffer) = (Xxh3Default::new(), [0; 16 << 10]);
    loop {
        match file.read(&mut buffer).ok()? {
            0 => return Some(hasher.digest128()),
            length => hasher.update(&buffer[..length]),
        }
    }
}

/// Reads each file once.
#[derive(Default)]
pub(super) struct Hashes(AHashMap<PathBuf, Option<u128>>);

impl Hashes {
    pub fn of(&mut self, path: &Path) -> Option<u128> {
        self.0.get(path).copied().unwrap_or_else(|| *self.0.entry(path.into()).or_insert(hash_file(path)))
    }

    pub fn into_dependencies(self) -> impl Iterator<Item = Dependency> {
        self.0.into_iter()
    }
}

/// A file that a build wrote.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Written {
    hash: u128,
    stamp: Option<Stamp>,
}

impl Written {
    pub fn is_intact(&self, path: &Path) -> bool {
        self.stamp.is_some() && Stamp::of(path) == self.stamp
    }

    /// Leaves alone a file that has these bytes already, so that what depends on its time is not made again.
    pub fn write(path: &Path, bytes: &[u8], earlier: Option<Written>) -> io::Result<Written> {
        let hash = xxhash_rust::xxh3::xxh3_128(bytes);
        match earlier.filter(|earlier| earlier.hash == hash && earlier.is_intact(path)) {
            Some(earlier) => Ok(earlier),
            None => AtomicFile::save(path, bytes).map(|()| Written { hash, stamp: Stamp::of(path) }),
        }
    }
}
