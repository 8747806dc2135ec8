//! The memory that one thread reuses from shader to shader.

use crate::store::ByType;
use crate::{Inst, Shader, Timings};
use std::cell::RefCell;

/// Only so many pools of more than `LARGE_ROWS` instructions are kept.
const MOST_LARGE: usize = 4;
const LARGE_ROWS: usize = 16 << 10;

/// No result depends on what it held before.
#[derive(Default)]
pub struct Workspace {
    pub(crate) scratches: ByType<dyn std::any::Any + Send>,
    pub(crate) spare: Shader,
    idle: Vec<Shader>,
    pub timings: Timings,
}

impl Workspace {
    /// Runs `body` with this thread's workspace. A nested call gets another, and one that panics drops its own.
    pub fn with<R>(body: impl FnOnce(&mut Workspace) -> R) -> R {
        thread_local!(static IDLE: RefCell<Option<Box<Workspace>>> = const { RefCell::new(None) });
        let mut workspace = IDLE.take().unwrap_or_default();
        let result = body(&mut workspace);
        IDLE.set(Some(workspace));
        result
    }

    pub fn scratch<T: Default + Send + 'static>(&mut self) -> &mut T {
        self.scratches.get()
    }

    /// An empty shader, with the pooled entities of a recycled one if there is any.
    pub fn new_shader(&mut self) -> Shader {
        self.new_shader_for(0)
    }

    /// The same, for about this many instructions.
    pub fn new_shader_for(&mut self, instructions: usize) -> Shader {
        // A large pool that a small shader took would be missing when a large one comes.
        let is_modest = |&index: &usize| self.idle[index].pooled_instructions() <= most_rows_for(instructions);
        let mut shader =
            self.best_fit(instructions).filter(is_modest).map(|index| self.idle.swap_remove(index)).unwrap_or_default();
        shader.reset();
        shader.expect_instructions(instructions);
        shader
    }

    pub fn recycle(&mut self, shader: Shader) {
        let is_large = |shader: &&Shader| shader.pooled_instructions() > LARGE_ROWS;
        if !is_large(&&shader) || self.idle.iter().filter(is_large).count() < MOST_LARGE {
            self.idle.push(shader);
        }
    }

    /// Gives the spare shader a pool that suits a copy of `shader`. Rebuilding passes pools on from shader to shader, so
    /// that otherwise each would in time grow as large as the largest.
    pub(crate) fn fit_spare(&mut self, shader: &Shader) {
        let instructions = shader.count::<Inst>().min(2 * shader.order.len());
        if !(instructions..=most_rows_for(instructions)).contains(&self.spare.pooled_instructions()) {
            let fitting = self.new_shader_for(instructions);
            let former = std::mem::replace(&mut self.spare, fitting);
            self.recycle(former);
        }
    }

    /// The idle shader with the smallest pool that is large enough, or else with the largest.
    fn best_fit(&self, instructions: usize) -> Option<usize> {
        let misfit = |pooled: usize| (pooled < instructions, pooled.abs_diff(instructions));
        (0..self.idle.len()).rev().min_by_key(|&index| misfit(self.idle[index].pooled_instructions()))
    }
}

fn most_rows_for(instructions: usize) -> usize {
    16 * instructions.max(64)
}
