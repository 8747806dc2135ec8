//! Passes as systems, and the per-thread memory in which they work.

use crate::store::{Access, Query};
use crate::{Result, Shader, Timings};
use std::any::{Any, TypeId};
use std::cell::RefCell;

/// A pass over one shader.
pub trait System: Send + Sync {
    /// Its name in timings, in errors and on the command line.
    const NAME: &'static str;
    /// Whether the output is still right without it.
    const OPTIONAL: bool = false;
    /// The components that it reads and writes. Debug builds panic on any other access.
    type Query<'a>: Query;
    /// Working memory that each thread keeps from shader to shader. It holds the last run's data.
    type Scratch: Default + Send + 'static;

    /// A system that rebuilds the shader resets `spare`, writes into it and calls [`Shader::adopt_code`].
    fn run(&self, shader: &mut Shader, scratch: &mut Self::Scratch, spare: &mut Shader) -> Result<()>;
}

/// A [`System`] of any type.
pub trait AnySystem: Send + Sync {
    fn name(&self) -> &'static str;
    fn is_optional(&self) -> bool;
    fn access(&self) -> Access;
    fn run_in(&self, shader: &mut Shader, workspace: &mut Workspace) -> Result<()>;
}

impl<S: System> AnySystem for S {
    fn name(&self) -> &'static str {
        S::NAME
    }

    fn is_optional(&self) -> bool {
        S::OPTIONAL
    }

    fn access(&self) -> Access {
        S::Query::ACCESS
    }

    fn run_in(&self, shader: &mut Shader, workspace: &mut Workspace) -> Result<()> {
        let former = shader.restrict(self.access());
        let result = self.run(shader, workspace.scratches.get(), &mut workspace.spare);
        shader.restrict(former);
        result
    }
}

/// One value of each type that was asked for.
#[derive(Default)]
struct Scratches(Vec<(TypeId, Box<dyn Any + Send>)>);

impl Scratches {
    fn get<T: Default + Send + 'static>(&mut self) -> &mut T {
        let index = self.0.iter().position(|(id, _)| *id == TypeId::of::<T>()).unwrap_or_else(|| {
            self.0.push((TypeId::of::<T>(), Box::<T>::default()));
            self.0.len() - 1
        });
        self.0[index].1.downcast_mut().expect("found by its type")
    }
}

/// Everything that one thread reuses from shader to shader. No result depends on what it held before.
#[derive(Default)]
pub struct Workspace {
    scratches: Scratches,
    spare: Shader,
    shaders: Vec<Shader>,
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
        let mut shader = self.shaders.pop().unwrap_or_default();
        shader.reset();
        shader
    }

    /// The largest pools are handed out first, or in time each would grow as large as the largest.
    pub fn recycle(&mut self, mut shader: Shader) {
        const LARGE_ROWS: usize = 32 << 10;
        const MOST_LARGE: usize = 4;
        if shader.pooled_rows() > self.spare.pooled_rows() {
            shader.adopt_code(&mut self.spare);
        }
        let place = self.shaders.partition_point(|kept| kept.pooled_rows() <= shader.pooled_rows());
        self.shaders.insert(place, shader);
        let first_large = self.shaders.partition_point(|kept| kept.pooled_rows() <= LARGE_ROWS);
        if self.shaders.len() - first_large > MOST_LARGE {
            self.shaders.remove(first_large);
        }
    }
}
