//! The AMD back end of the kiln shader compiler.

pub mod abi;
pub mod clauses;
pub mod code;
mod cycles;
pub mod delay;
pub mod dual;
pub mod emit;
mod flow;
pub mod hazards;
mod machine;
pub mod statistics;
pub mod waits;

pub use kiln_amd_isa as isa;
pub use machine::Amd;
