//! What the optimiser needs to know about a target.

pub mod lanes;
mod setup;

pub use setup::{Bindings, Setup, find_binding};

use crate::build::{Builder, NativeArithmetic};
use kiln_engine::ir::{MemoryAccess, Op, Space};
use kiln_engine::store::NewInst;
use kiln_engine::{Result, Shader, Value};
use smallvec::SmallVec;

pub type Values = SmallVec<[Value; 8]>;

/// An `ABSTRACT` instruction on its way into the lowered shader.
pub struct Abstract<'a> {
    pub inst: NewInst,
    /// Already values of the lowered shader.
    pub operands: &'a [Value],
    /// Values of `source`, which has their types and use counts.
    pub results: &'a [Value],
    pub source: &'a Shader,
}

/// Rewrites one shader's descriptors, images, inputs and outputs in the target's terms.
pub trait Lowering {
    /// The arithmetic that the target selects itself. The rest is expanded into simpler operations.
    fn arithmetic(&self) -> &NativeArithmetic;

    /// Runs before the first instruction. `source` holds no dead code and has its `Uses`.
    fn begin(&mut self, builder: &mut Builder<'_>, source: &Shader) -> Result<()>;

    /// Emits what replaces the instruction, and appends one value per result. An unused one may be `Value::NONE`.
    fn lower(&mut self, builder: &mut Builder<'_>, inst: &Abstract<'_>, results: &mut Values) -> Result<()>;

    /// Runs after the last instruction.
    fn end(&mut self, builder: &mut Builder<'_>) -> Result<()>;
}

/// Which loads and stores a target has.
pub trait MemoryModel: Send + Sync {
    /// The fewest words, at least `words`, that one instruction moves from the address of `access`, if any does.
    ///
    /// `op` is `Load`, `LoadInvariant` or `Store`, and `uniform` tells whether all lanes use the same address. One word
    /// is always legal at an address that is a multiple of four.
    fn legal_words(&self, op: Op, access: MemoryAccess, uniform: bool, words: u32) -> Option<u32>;

    /// Whether the hardware adds the two offsets modulo 2^32, so that any constant term can move between them.
    fn offsets_wrap(&self, op: Op, space: Space, uniform: bool) -> bool;
}
