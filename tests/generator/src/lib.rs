//! Random compute programs with known results, for testing shader compilers. It shares no code with kiln.
//!
//! [`generate`] makes a [`Program`] from a seed, [`to_spirv`] and [`to_c`] write it out, and [`evaluate`] works out what it
//! must write. The model also rejects whatever Vulkan leaves undefined, so [`shrink`] may cut a program anywhere.
//! [`damage`] and [`SHAPES`] give modules that only test what a compiler can bear.

mod c;
mod damage;
mod generate;
mod layout;
mod model;
mod ops;
mod program;
mod shapes;
mod shrink;
mod spirv;
mod types;

pub use c::{c_input, listing, to_c};
pub use damage::damage;
pub use generate::{generate, generate_with};
pub use layout::Buffers;
pub use model::{Undefined, evaluate};
pub use program::Program;
pub use shapes::{SHAPES, Shape};
pub use shrink::shrink;
pub use spirv::to_spirv;
