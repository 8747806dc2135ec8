//! The IR: the components of instructions, values and blocks, and what they mean.
//!
//! One IR serves every phase. Values are scalars; a load or an image read has one result per channel. Control flow is
//! structured, as [`structure`] describes, until the target's last lowering turns it into plain branches.

mod components;
mod image;
mod immediates;
mod info;
mod op;
mod packed;
mod sparse_set;
pub mod structure;
pub mod text;
mod tuning;
mod value_list;
pub use tuning::Tuning;

pub use components::*;
pub use image::*;
pub use immediates::*;
pub use info::*;
pub use op::{Op, OpInfo, OpSet, Traits};
pub use packed::{Field, FieldInfo, Packed};
pub use sparse_set::SparseSet;
pub use value_list::ValueList;
