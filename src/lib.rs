//! A fast batch shader compiler: SPIR-V and shader source in, GPU machine code and statistics out.
//!
//! A [`Compiler`] holds the [`Options`] and is shared between threads. It takes one [`Pipeline`] or several.
//! A [`batch::Batch`] feeds it the files that [`inputs`] finds, and [`report`] writes their statistics.

pub mod batch;
pub mod budget;
pub mod compare;
mod compiler;
#[cfg(feature = "glslang")]
pub mod piglit;
pub mod report;
mod run;

pub use compiler::{
    Compiled, CompiledShader, Compiler, Level, Options, Program, Properties, Statistics, Stretch, Target,
};
pub use kiln_agx as agx;
pub use kiln_amd as amd;
pub use kiln_emulator as emulator;
pub use kiln_engine as engine;
pub use kiln_engine::pipeline::{self, Pipeline};
pub use kiln_engine::{Error, Result};
pub use kiln_inputs as inputs;
pub use kiln_passes as passes;
pub use run::Binding;
