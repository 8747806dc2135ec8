//! Remembers the results of recent pipelines, so that identical ones are compiled once.

use super::outcome::Results;
use kiln_engine::pipeline::Pipeline;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use xxhash_rust::xxh3::Xxh3Default;

/// When the newer generation holds this much, the older one is dropped.
const GENERATION_BYTES: usize = 32 << 20;
/// An estimate of what a shader holds besides its code.
const OVERHEAD_BYTES: usize = 1024;

#[derive(Default)]
pub(super) struct Reuse(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    newer: HashMap<u128, Arc<OnceLock<Results>>>,
    older: HashMap<u128, Arc<OnceLock<Results>>>,
    bytes: usize,
}

impl Reuse {
    /// The pipeline's results, and whether they were there already. A thread waits for one that has the same pipeline.
    pub(super) fn get(&self, pipeline: &Pipeline, compile: impl FnOnce() -> Results) -> (Results, bool) {
        let mut hasher = Xxh3Default::new();
        pipeline.hash(&mut hasher);
        let key = hasher.digest128();
        let slot = {
            let Generations { newer, older, .. } = &mut *self.lock();
            newer.entry(key).or_insert_with(|| older.remove(&key).unwrap_or_default()).clone()
        };
        let mut reused = true;
        let results = slot.get_or_init(|| {
            reused = false;
            compile()
        });
        if !reused {
            self.charge(results);
        }
        (results.clone(), reused)
    }

    fn charge(&self, results: &Results) {
        let shaders = results.iter().flatten().flatten();
        let bytes: usize =
            shaders.map(|shader| OVERHEAD_BYTES + shader.code().len() + super::output::ir(shader).len()).sum();
        let mut generations = self.lock();
        generations.bytes += OVERHEAD_BYTES + bytes;
        if generations.bytes > GENERATION_BYTES {
            *generations = Generations { older: std::mem::take(&mut generations.newer), ..Generations::default() };
        }
    }

    fn lock(&self) -> MutexGuard<'_, Generations> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
