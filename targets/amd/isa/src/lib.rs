//! AMD GPU instruction sets from GFX6 to GFX12: opcodes, devices, encodings and code objects.
//!
//! [`Op`] names an operation once for all generations, and [`Instruction`] is one final instruction; its page gives the
//! operand order of every format. [`Device`] holds all that differs between chips. [`Program`] is a compiled shader with
//! what a loader needs to run it.

mod check;
pub mod control;
mod device;
mod elf;
mod encoding;
mod instruction;
mod location;
mod occupancy;
mod op;
mod print;
pub mod program;
mod wait;

pub use check::{Fault, Violation, check, check_pair};
pub use device::{Device, Generation, Hazard};
pub use elf::ElfError;
pub use encoding::{DecodeError, ShortCuts, decode, encode, split_format, unified_format};
pub use instruction::{Form, Instruction, Modifiers};
pub use location::Location;
pub use occupancy::{Limiter, Occupancy, Usage};
pub use op::{Class, Encoding, File, Format, Op, OpInfo, Operand, Type};
pub use print::{listing, print};
pub use program::Program;
pub use wait::{Counter, WaitCounts};
