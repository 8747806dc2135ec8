//! How source files are turned into SPIR-V.

use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct SourceOptions {
    /// Macros and their values, for GLSL and HLSL.
    pub defines: Vec<(String, String)>,
    /// Where `#include` looks, after the including file's folder for a name in quotes.
    pub include_folders: Vec<PathBuf>,
    /// A folder that keeps SPIR-V from run to run. Several processes may share it.
    pub cache: Option<PathBuf>,
    /// The size that the cache is kept near. `None` is [`CACHE_BYTES`](crate::limits::CACHE_BYTES).
    pub cache_bytes: Option<u64>,
    /// A `dxc` or `slangc` program, which compiles HLSL in glslang's place.
    pub hlsl_compiler: Option<PathBuf>,
    /// Asks glslang and naga for `OpLine`, with each file named by its path. The machine code stays the same.
    pub line_info: bool,
    /// A program and its arguments that call `serve_front_end`. With it, each thread runs glslang and naga in a helper
    /// process, so that a source that crashes or hangs them is an ordinary error. Without it, they run in this process.
    pub helper: Option<(PathBuf, Vec<OsString>)>,
}
