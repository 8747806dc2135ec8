//! The component store, IR and system runner of the kiln shader compiler.
//!
//! Each [`Shader`] is a hecs world whose entities are instructions, values and blocks. A pass is a [`System`] that
//! declares the components it queries. A [`Schedule`] takes one shader through its systems, and a [`Batch`] takes many
//! shaders through one system at a time.

pub mod batch;
pub mod error;
pub mod ir;
pub mod machine;
pub mod pipeline;
pub mod schedule;
pub mod store;
pub mod system;
mod workspace;

pub use batch::{Batch, ShaderId};
pub use error::{Error, Result};
pub use schedule::{RunOptions, Schedule, Timings};
pub use store::{Block, Inst, Shader, Value};
pub use system::System;
pub use workspace::Workspace;
