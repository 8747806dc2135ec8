//! The optimiser and the shared back-end systems of the kiln shader compiler.

pub mod backend;
pub mod build;
pub mod lowering;
