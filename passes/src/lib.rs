//! The optimiser and the shared back-end systems of the kiln shader compiler.

pub mod build;
pub mod lowering;
