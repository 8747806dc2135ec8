//! Gathers the variants of one build, kept and new, into a store, a pack and a state.

use super::state::{Includes, State, Variant};
use super::{Failed, Made, stored_name};
use crate::batch::Failure;
use crate::pack::{Pack, PackWriter, PackedShader};
use crate::{Error, Result};
use ahash::{AHashMap, AHashSet};

#[derive(Default)]
pub(super) struct Results {
    pub includes: Includes,
    pub variants: Vec<(u128, Variant)>,
    /// The keys of the variants that must be made again next time.
    incomplete: AHashSet<u128>,
    store: PackWriter,
    pub compiled: usize,
    failures: Vec<Failed>,
    /// Indices into `failures`, by message and by pipeline.
    causes: AHashMap<String, usize>,
    failed_pipelines: AHashMap<u128, usize>,
}

pub(super) struct Assembled {
    /// It has only the pipelines that are in use.
    pub store: Vec<u8>,
    pub pack: Vec<u8>,
    pub state: State,
    pub failures: Vec<Failed>,
}

impl Results {
    fn cause(&mut self, failure: Failure) -> usize {
        *self.causes.entry(failure.to_string()).or_insert_with(|| {
            self.failures.push(Failed { failure, variants: Vec::new() });
            self.failures.len() - 1
        })
    }

    pub fn add(&mut self, key: u128, made: Made) {
        for (pipeline, result) in made.compiled {
            self.compiled += 1;
            match result.map_err(|failure| self.cause(failure)) {
                Ok(shaders) => self.store.append(shaders),
                Err(cause) => _ = self.failed_pipelines.insert(pipeline, cause),
            }
        }
        let includes = made.includes.iter().map(|include| self.includes.number(include)).collect();
        let mut variant = Variant { includes, pipelines: Vec::new() };
        for (name, result) in made.pipelines {
            match result.map_err(|failure| self.cause(failure)) {
                Ok(pipeline) => variant.pipelines.push((name, pipeline)),
                Err(cause) => {
                    self.failures[cause].variants.push(name);
                    self.incomplete.insert(key);
                }
            }
        }
        self.variants.push((key, variant));
    }

    pub fn assemble(mut self, earlier: Option<Pack>) -> Result<Assembled> {
        let pipelines = || self.variants.iter().flat_map(|(_, variant)| &variant.pipelines);
        for key in AHashSet::from_iter(pipelines().map(|pipeline| pipeline.1)) {
            let name = stored_name(key);
            earlier.iter().flat_map(|earlier| earlier.pipeline(&name)).for_each(|shader| self.store.add(shader));
        }
        drop(earlier);
        let store = Pack::from_bytes(self.store.finish()).map_err(Error::internal)?;
        let (mut pack, mut taken) = (PackWriter::default(), AHashSet::new());
        for (name, key) in pipelines() {
            if let Some(&cause) = self.failed_pipelines.get(key) {
                self.failures[cause].variants.push(name.clone());
            }
            for shader in store.pipeline(&stored_name(*key)) {
                if !taken.insert((name, shader.stage, shader.target)) {
                    let message = format_args!("two {} shaders are called `{name}`; give one a `prefix`", shader.stage);
                    return Err(Error::invalid(message));
                }
                pack.add(PackedShader { name, ..shader });
            }
        }
        // Stages of one variant can fail alike, as when they share a broken include.
        self.failures.iter_mut().for_each(|failed| failed.variants.dedup());
        let variants = self.variants.into_iter().filter(|(key, _)| !self.incomplete.contains(key)).collect();
        let state = State { includes: self.includes.list, variants, ..State::default() };
        Ok(Assembled { store: store.into_bytes(), pack: pack.finish(), state, failures: self.failures })
    }
}
