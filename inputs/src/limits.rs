//! Sizes past which an input is refused. Each is far above what real shaders need.

/// Bytes in a SPIR-V or source file, and in an archive record after decompression.
pub const FILE_BYTES: usize = 256 << 20;

/// Bytes of JSON in an archive record. Parsed, they can take forty times as much.
pub const JSON_BYTES: usize = 4 << 20;

/// Bindings in a recorded pipeline layout.
pub const BINDINGS: usize = 1 << 16;

/// Levels of pipeline libraries that are made of other libraries.
pub const LIBRARY_DEPTH: usize = 8;

/// Libraries that go into one pipeline, at all levels.
pub const LIBRARIES: usize = 64;

/// Vertex attribute locations.
pub const VERTEX_ATTRIBUTES: usize = 32;

/// Colour targets.
pub const COLOR_TARGETS: usize = 8;

/// Descriptor sets in a pipeline layout.
pub const DESCRIPTOR_SETS: usize = 32;

/// Levels of `#include`.
pub const INCLUDE_DEPTH: usize = 64;

/// `#include` directives that one shader carries out.
pub const INCLUDES: usize = 1 << 16;

/// Tokens in one stage of an OpenGL program, with those that includes, macros and the rewrite add.
pub const TOKENS: usize = 1 << 22;

/// Levels of macro calls in macro arguments, and of brackets in `#if`, in an OpenGL shader.
pub const MACRO_DEPTH: usize = 200;

/// Locations between two stages of an OpenGL program.
pub const VARYING_LOCATIONS: usize = 32;

/// Bytes of loose uniforms in one stage of an OpenGL program.
pub const UNIFORM_BYTES: usize = 16 << 20;

/// Seconds that a helper process may spend on one shader.
pub const FRONT_END_SECONDS: u64 = 30;

/// Seconds that `dxc` or `slangc` may spend on one shader.
pub const HLSL_COMPILER_SECONDS: u64 = 300;

/// The default size of the cache of SPIR-V.
pub const CACHE_BYTES: u64 = 1 << 30;
