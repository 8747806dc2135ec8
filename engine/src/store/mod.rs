//! The component store: one hecs world per shader, with one archetype per kind of entity.

mod by_type;
mod columns;
mod edit;
mod handles;
mod pool;
mod read;
mod sieve;
mod table;

pub(crate) use by_type::ByType;
pub use columns::{Access, Code, Column, Query};
pub use edit::{NewInst, NewValue};
pub use handles::{Block, Inst, Row, Value};
pub use sieve::Sieve;
pub use table::{ValueTable, ValueView};

use crate::ir::{Info, Phase};
use pool::Pool;

/// One shader in any phase of compilation.
///
/// Rows never move and are never despawned: an instruction is deleted by leaving it out of [`Shader::order`], and the
/// whole store is recycled by [`Shader::reset`].
#[derive(Default)]
pub struct Shader {
    pool: Pool,
    resources: ByType<dyn std::any::Any + Send + Sync>,
    /// Operand and result lists that do not fit their components.
    long_lists: Vec<Value>,
    /// The instructions in program order. Each block's `Span` is a range of it.
    pub order: Vec<Inst>,
    pub info: Info,
    pub phase: Phase,
}

impl Shader {
    /// Empties the shader. Its entities stay in the pool, and its resources stay as they are.
    pub fn reset(&mut self) {
        self.pool.release_rows();
        self.long_lists.clear();
        self.order.clear();
        self.info.clear();
        self.phase = Phase::default();
    }

    /// Becomes a copy of `other`, but for the resources.
    pub fn copy_from(&mut self, other: &Shader) {
        self.copy_rows(other);
        self.long_lists.clone_from(&other.long_lists);
        self.order.clone_from(&other.order);
        self.info.clone_from(&other.info);
        self.phase = other.phase;
    }

    /// Takes the code of `rebuilt`, which gets this shader's old code in return. `info` and `phase` stay here.
    pub fn adopt_code(&mut self, rebuilt: &mut Shader) {
        self.pool.swap_rows(&mut rebuilt.pool);
        std::mem::swap(&mut self.long_lists, &mut rebuilt.long_lists);
        std::mem::swap(&mut self.order, &mut rebuilt.order);
    }

    /// Per-shader data of a type that the engine does not know, such as a target's ABI.
    pub fn resource<T: hecs::Component + Default>(&mut self) -> &mut T {
        self.resources
            .entry::<T>()
            .get_or_insert_with(|| Box::<T>::default())
            .downcast_mut()
            .expect("found by its type")
    }

    /// Runs `body` with both the shader and one of its resources.
    pub fn with_resource<T, R>(&mut self, body: impl FnOnce(&mut Shader, &mut T) -> R) -> R
    where
        T: hecs::Component + Default,
    {
        let mut resource = self.resources.entry::<T>().take().unwrap_or_else(|| Box::<T>::default());
        let result = body(self, resource.downcast_mut().expect("found by its type"));
        *self.resources.entry::<T>() = Some(resource);
        result
    }

    /// Limits access to what a system declared, and returns the former limit. Debug builds enforce it.
    #[inline]
    pub(crate) fn restrict(&mut self, access: Access) -> Access {
        std::mem::replace(&mut self.pool.allowed, access)
    }

    /// Runs a hecs query over the rows in use of the kind `R`, dead ones included.
    pub fn query<R: Row, Q: hecs::Query + Query>(&mut self, visit: impl FnMut(R, Q::Item<'_>)) {
        self.pool.query::<R, Q>(visit);
    }
}
