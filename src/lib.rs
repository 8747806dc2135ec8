//! A fast batch shader compiler.
