//! The memory that one thread reuses from shader to shader.

use crate::store::ByType;
use crate::{Inst, Shader, Timings};
use std::cell::RefCell;

/// The size class of all pools of more than 16,384 instructions, of which only a few are kept.
const LARGE: usize = 8;
const MOST_LARGE: usize = 4;
const MARGIN: usize = 3;

thread_local!(static IDLE: RefCell<Option<Box<Workspace>>> = const { RefCell::new(None) });

/// No result depends on what it held before.
#[derive(Default)]
pub struct Workspace {
    pub(crate) scratches: ByType<dyn std::any::Any + Send>,
    pub(crate) spare: Shader,
    /// By size class.
    idle: [Vec<Shader>; LARGE + 1],
    pub timings: Timings,
}

impl Workspace {
    /// Runs `body` with this thread's workspace. A nested call gets another, and one that panics drops its own.
    pub fn with<R>(body: impl FnOnce(&mut Workspace) -> R) -> R {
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
        // Growing a pool costs far more than using one that is too large, and the number is only a guess.
        let wanted = size_class(MARGIN * instructions);
        let mut classes = (wanted..=LARGE).chain((0..wanted).rev());
        let mut shader = classes.find_map(|class| self.idle[class].pop()).unwrap_or_default();
        shader.reset();
        shader.expect_instructions(instructions);
        shader
    }

    pub fn recycle(&mut self, shader: Shader) {
        let class = size_class(shader.pooled_instructions());
        if class < LARGE || self.idle[LARGE].len() < MOST_LARGE {
            self.idle[class].push(shader);
        }
    }

    /// Leaves this thread's memory to the operating system, for a process that is about to end. Freeing it entity by entity
    /// takes as long as compiling dozens of shaders.
    pub fn abandon() {
        std::mem::forget(IDLE.take());
    }

    /// Gives the spare shader a pool that suits a copy of `shader`. Rebuilding passes pools on from shader to shader, so
    /// that otherwise each would in time grow as large as the largest.
    pub(crate) fn fit_spare(&mut self, shader: &Shader) {
        let instructions = shader.count::<Inst>().min(2 * shader.order.len());
        if !(instructions..=16 * instructions.max(64)).contains(&self.spare.pooled_instructions()) {
            let fitting = self.new_shader_for(instructions);
            self.replace_spare(fitting);
        }
    }

    /// Gives the spare shader the largest pool, so that no other has to grow to that size.
    pub(crate) fn enlarge_spare(&mut self) {
        let larger = &mut self.idle[size_class(self.spare.pooled_instructions()) + 1..];
        if let Some(largest) = larger.iter_mut().rev().find_map(Vec::pop) {
            self.replace_spare(largest);
        }
    }

    fn replace_spare(&mut self, shader: Shader) {
        let former = std::mem::replace(&mut self.spare, shader);
        self.recycle(former);
    }
}

/// Each class holds pools up to twice as large as the last, from 128 instructions on.
fn size_class(instructions: usize) -> usize {
    (instructions.div_ceil(128).next_power_of_two().ilog2() as usize).min(LARGE)
}
