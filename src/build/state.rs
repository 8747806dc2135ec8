//! What one build leaves for the next. Whatever is missing or damaged there is made again.

use super::files::{Dependency, Written};
use ahash::AHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64;

const FORMAT: &[u8] = b"kiln build state 1\n";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct State {
    /// Covers the compiler and its options.
    pub compiler: u128,
    /// Covers every variant's key and the list of outputs. `None` after failures, or edits during the build.
    pub complete: Option<u128>,
    pub includes: Vec<Dependency>,
    /// Those that compiled, by a key that covers their names, options and sources.
    pub variants: BTreeMap<u128, Variant>,
    pub outputs: BTreeMap<PathBuf, Written>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Variant {
    /// Indices into [`State::includes`].
    pub includes: Vec<u32>,
    /// The name of each, and the key of its shaders in the store.
    pub pipelines: Vec<(String, u128)>,
}

impl State {
    pub fn read(path: &Path) -> State {
        let parse = |bytes: Vec<u8>| {
            let (checksum, body) = bytes.strip_prefix(FORMAT)?.split_first_chunk()?;
            (u64::from_le_bytes(*checksum) == xxh3_64(body)).then(|| postcard::from_bytes(body).ok())?
        };
        std::fs::read(path).ok().and_then(parse).unwrap_or_default()
    }

    pub fn to_bytes(&self) -> std::io::Result<Vec<u8>> {
        let body = postcard::to_stdvec(self).map_err(std::io::Error::other)?;
        Ok([FORMAT, &xxh3_64(&body).to_le_bytes(), &body].concat())
    }
}

/// Gives each included file one number, however many variants include it.
#[derive(Default)]
pub(super) struct Includes {
    pub list: Vec<Dependency>,
    numbers: AHashMap<Dependency, u32>,
}

impl Includes {
    pub fn number(&mut self, include: &Dependency) -> u32 {
        self.numbers.get(include).copied().unwrap_or_else(|| {
            self.list.push(include.clone());
            *self.numbers.entry(include.clone()).or_insert(self.list.len() as u32 - 1)
        })
    }
}
