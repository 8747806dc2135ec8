//! The C interface of kiln. `include/kiln.h` is generated from this crate.

// The header's first lines give the rules for every pointer.
#![allow(clippy::missing_safety_doc)]

mod boundary;
mod compiler;
mod pack;
mod results;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
