//! The sections of a `.shader_test` file, and the linking of its stages.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| kiln_fuzz::compile_file("input.shader_test", input));
