//! Compiles compute shaders, runs their machine code on the emulator, and compares what they write with known results.
//! `docs/testing.md` describes the environment variables that make the runs longer or change the target.

mod amd_sets;
mod cases;
mod command;
mod derivatives;
mod matrices;
#[cfg(feature = "oracles")]
mod oracles;
mod random;
mod scene;
mod setting;
mod stages;
