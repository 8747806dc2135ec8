//! The AMD back end of the kiln shader compiler.
