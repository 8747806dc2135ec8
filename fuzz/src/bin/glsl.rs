//! The preprocessor and the rewriting of OpenGL's GLSL.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| kiln_fuzz::compile_file("input.frag", input));
