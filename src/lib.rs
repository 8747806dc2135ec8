//! A fast batch shader compiler: SPIR-V and shader source in, GPU machine code and statistics out.
//!
//! A [`Compiler`] holds the [`Options`] and is shared between threads. A [`batch::Batch`] feeds it jobs, from memory or from
//! the files that [`inputs`] finds. Nothing but [`cli`] prints or keeps state of the process's, and nothing exits.
//!
//! ```
//! # #[cfg(feature = "glslang")] {
//! use shaderkiln::batch::Batch;
//! use shaderkiln::inputs::{Job, LoadOptions, Loader};
//! use shaderkiln::{Compiler, Options, Target};
//!
//! let compiler = Compiler::new(Options { targets: vec![Target::find("gfx1100")?], ..Options::default() });
//! let loader = Loader::new(LoadOptions::default());
//! let source = "#version 450\n layout(location = 0) out vec4 colour; void main() { colour = gl_FragCoord; }";
//!
//! let shaders = Batch::new(&compiler, &loader).compile_one(Job::from_memory("sky", [("sky.frag", source)]))?;
//! assert_eq!(shaders[0].stage_name(), "frag");
//! assert!(shaders[0].statistics.instructions > 0 && shaders[0].elf().starts_with(b"\x7fELF"));
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Module | Job |
//! | --- | --- |
//! | [`batch`] | Many shaders, on the caller's rayon pool, with progress and cancellation |
//! | [`build`], [`pack`] | Manifests with permutations, and the file that holds their results |
//! | [`explain`] | Occupancy, and cost by source line |
//! | [`report`], [`compare`], [`budget`] | Writing statistics, comparing them, and limits on them |

// The command's files use the library as any other program would.
extern crate self as shaderkiln;

pub mod batch;
pub mod budget;
pub mod build;
pub mod cli;
pub mod compare;
mod compiler;
pub mod explain;
pub mod pack;
mod page;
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
