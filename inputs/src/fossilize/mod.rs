//! Fossilize stream archives: pipelines with the state that they were created with.
//!
//! Opening an archive only indexes it. Each pipeline's records are read, checked and decoded when it is loaded.

mod archive;
mod graphics;
mod json;
mod pipeline;
mod record;
mod zlib;

pub(crate) use archive::{Archive, RecordedPipeline};
pub(crate) use record::RecordBuffers;
