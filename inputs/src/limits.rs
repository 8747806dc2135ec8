//! Sizes past which an input is refused. Each is far above what real shaders need.

/// Bytes in a SPIR-V or source file, and in an archive record after decompression.
pub const FILE_BYTES: usize = 256 << 20;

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
