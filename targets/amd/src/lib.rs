//! The AMD back end of the kiln shader compiler.

pub mod abi;
pub mod code;
mod machine;

pub use kiln_amd_isa as isa;
pub use machine::Amd;
