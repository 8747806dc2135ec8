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

/// Where one thread leaves a pipeline's results for the others. It leaves `None` after a panic.
pub(super) type Slot = Arc<OnceLock<Option<Results>>>;

#[derive(Default)]
pub(super) struct Reuse(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    newer: HashMap<u128, Slot>,
    older: HashMap<u128, Slot>,
    bytes: usize,
}

impl Reuse {
    /// The pipeline's slot, and whether it is new. The caller must [`fill`](Reuse::fill) its new slots before it waits for any.
    pub(super) fn claim(&self, pipeline: &Pipeline) -> (Slot, bool) {
        let mut hasher = Xxh3Default::new();
        pipeline.hash(&mut hasher);
        let (key, mut is_new) = (hasher.digest128(), false);
        let Generations { newer, older, .. } = &mut *self.lock();
        let slot = newer.entry(key).or_insert_with(|| {
            let known = older.remove(&key);
            is_new = known.is_none();
            known.unwrap_or_default()
        });
        (slot.clone(), is_new)
    }

    pub(super) fn fill(&self, slot: &Slot, results: Option<&Results>) {
        slot.get_or_init(|| results.cloned());
        let shaders = results.into_iter().flat_map(|results| results.iter().flatten().flatten());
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
