//! Shader files, archives and source languages for the kiln shader compiler.
