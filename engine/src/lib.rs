//! The component store, IR and system runner of the kiln shader compiler.

pub mod pipeline;
