//! The SPIR-V importer of the kiln shader compiler.
