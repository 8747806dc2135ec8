//! AMD GPUs from GFX6 to GFX12.
//!
//! `loader` maps a program and its descriptors, `compute` and `graphics` start waves as the hardware does, and `machine`
//! runs them. `execute` turns each instruction into a closure when a wave first reaches it.

mod alu;
mod compute;
mod descriptor;
mod execute;
mod graphics;
mod late_stores;
mod loader;
mod machine;
mod mode;
mod scoreboard;
mod trace;
mod wave;

pub use compute::dispatch;
pub use graphics::{draw, draw_mesh, draw_stages};
