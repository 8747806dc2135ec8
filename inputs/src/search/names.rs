//! Keeps the names of a search apart, so that no two inputs share a row of statistics or an output file.

use std::collections::HashMap;
use xxhash_rust::xxh3::xxh3_64;

/// A bit for each stage.
pub(super) type Stages = u8;

/// Where the usual file systems take `Sky` and `sky` for one file.
const FOLDS_CASE: bool = cfg!(any(windows, target_os = "macos"));

#[derive(Clone, Copy, Default)]
struct Claim {
    stages: Stages,
    /// Some file is called `NAME:SOMETHING`, which an entry point or a pipeline in `NAME` might be called too.
    has_suffixed: bool,
}

/// The names in use, by hash. A collision of hashes costs no more than a needless rename.
#[derive(Default)]
pub(super) struct Names {
    claims: HashMap<u64, Claim>,
    /// The last number given to each name that was wanted twice.
    numbers: HashMap<u64, u32>,
}

impl Names {
    pub(super) fn clear(&mut self) {
        *self = Names::default();
    }

    /// Takes `name` for these stages. If it is in use, returns a free one: `name~2`, `name~3`...
    pub(super) fn claim(&mut self, name: &str, stages: Stages) -> Option<String> {
        if self.try_claim(name, stages) {
            return None;
        }
        let (base, suffix) = split_suffix(name);
        loop {
            let number = self.numbers.entry(key(name)).or_insert(1);
            *number += 1;
            let other = format!("{base}~{number}{suffix}");
            if self.try_claim(&other, stages) {
                return Some(other);
            }
        }
    }

    fn try_claim(&mut self, name: &str, stages: Stages) -> bool {
        let (base, suffix) = split_suffix(name);
        if !suffix.is_empty() {
            let base = self.claims.entry(key(base)).or_default();
            if base.stages != 0 {
                return false;
            }
            base.has_suffixed = true;
        }
        let claim = self.claims.entry(key(name)).or_default();
        let free = claim.stages & stages == 0 && !claim.has_suffixed;
        if free {
            claim.stages |= stages;
        }
        free
    }
}

/// Splits at the first colon of the last component.
fn split_suffix(name: &str) -> (&str, &str) {
    let start = name.rfind('/').map_or(0, |slash| slash + 1);
    name.split_at(name[start..].find(':').map_or(name.len(), |colon| start + colon))
}

fn key(name: &str) -> u64 {
    if FOLDS_CASE { xxh3_64(name.to_lowercase().as_bytes()) } else { xxh3_64(name.as_bytes()) }
}
