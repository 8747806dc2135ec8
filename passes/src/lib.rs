//! The optimiser and the shared back-end systems of the kiln shader compiler.

pub mod backend;
pub mod build;
pub mod dead_code;
pub mod evaluate;
pub mod link;
mod local_arrays;
pub mod lowering;
pub mod memory;
pub mod move_code;
pub mod patch_copies;
pub mod rebuild;
mod scopes;
pub mod shrink_vectors;
pub mod sign_changes;
mod signature;
pub mod uniformity;
pub mod unread_shared;
pub mod unroll;
pub mod validate;
