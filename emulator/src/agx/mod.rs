//! Executes the machine code of Apple's G13.

mod alu;
mod compute;
mod graphics;
mod loader;
mod machine;
mod memory;
mod pixels;
mod texture;
mod threads;

pub use compute::dispatch;
pub use graphics::draw;
