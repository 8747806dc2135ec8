//! Many resident shaders, taken through one system at a time in parallel.

use crate::system::AnySystem;
use crate::{Error, RunOptions, Shader, Workspace};
use rayon::prelude::*;
use slotmap::DenseSlotMap;

slotmap::new_key_type! {
    /// A shader in a [`Batch`]. It goes stale when the shader is removed.
    pub struct ShaderId;
}

#[derive(Default)]
pub struct Batch {
    /// A shader that fails gives way to its error, so that the others go on.
    shaders: DenseSlotMap<ShaderId, Result<Shader, Error>>,
}

impl Batch {
    pub fn insert(&mut self, shader: Shader) -> ShaderId {
        self.shaders.insert(Ok(shader))
    }

    pub fn len(&self) -> usize {
        self.shaders.len()
    }

    pub fn is_empty(&self) -> bool {
        self.shaders.is_empty()
    }

    /// The shader, or the error of the system that failed on it.
    pub fn get(&self, id: ShaderId) -> Option<Result<&Shader, &Error>> {
        self.shaders.get(id).map(Result::as_ref)
    }

    pub fn remove(&mut self, id: ShaderId) -> Option<Result<Shader, Error>> {
        self.shaders.remove(id)
    }

    /// Runs one system over every shader, on the current rayon pool.
    pub fn run(&mut self, system: &dyn AnySystem, options: &RunOptions) {
        let entries: Vec<_> = self.shaders.values_mut().collect();
        entries.into_par_iter().for_each(|entry| {
            if let Ok(shader) = entry
                && let Err(error) = Workspace::with(|workspace| options.run(system, shader, workspace))
            {
                *entry = Err(error);
            }
        });
    }
}
