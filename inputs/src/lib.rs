//! Shader files, archives and source languages for the kiln shader compiler.
//!
//! A [`Search`] turns paths into a stream of [`Job`]s, in a stable order and with unique names. A [`Loader`] turns a
//! job into pipelines, and may do so on any thread.
//!
//! ```no_run
//! use kiln_inputs::{Buffers, LoadOptions, Loader, Search};
//!
//! let (loader, mut buffers) = (Loader::new(LoadOptions::default()), Buffers::default());
//! for job in Search::new(["shaders"]) {
//!     for found in loader.load(&job, &mut buffers).pipelines {
//!         println!("{} has {} stages", found.name, found.pipeline?.stages.len());
//!     }
//! }
//! # Ok::<(), kiln_inputs::Error>(())
//! ```

mod error;
mod file_name;
mod format;
mod fossilize;
mod job;
pub mod limits;
mod load;
mod module;
mod read;
mod search;
#[cfg(feature = "sources")]
mod source;
mod source_options;
mod state;
mod text_file;
pub mod words;

pub use error::{Error, ErrorKind};
pub use file_name::{Language, ShaderFile, escape_name, is_input_name};
pub use format::{format_from_name, format_from_vulkan};
pub use job::Job;
pub use load::{Buffers, LoadOptions, Loaded, Loader, NamedPipeline};
pub use module::{EntryPoint, Module};
pub use search::Search;
#[cfg(feature = "sources")]
pub use source::helper::serve_front_end;
#[cfg(feature = "glslang")]
pub use source::{
    opengl::{Program, offers_extension, reflection},
    shader_test::{Section, ShaderTest},
};
pub use source_options::SourceOptions;
pub use state::StateOverrides;
pub use text_file::read_text;
