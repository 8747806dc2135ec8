//! The instruction set of Apple's G13 GPU, which the M1 has.
//!
//! One table describes every instruction, and drives [`Instruction::encode`], [`Instruction::decode`] and the printer.
//! Its facts come from the reverse engineering of the Asahi project and of Dougall Johnson.

mod bits;
mod coder;
mod control;
pub mod device;
mod instruction;
mod print;
pub mod program;
mod short_cuts;
mod slots;
mod table;

pub use coder::{Encoding, Misfit, decode_all};
pub use control::{Atomic, Condition, Control, Dim, Field, Format, Lod, Reduction, special};
pub use instruction::{Instruction, Kind, Operand, minifloat, minifloat_value};
pub use print::listing;
pub use program::Program;
pub use table::{Info, Op, Unit};
