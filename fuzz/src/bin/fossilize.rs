//! Fossilize archives. Seeds without compression or checksums let damage reach the records' JSON.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| kiln_fuzz::compile_file("input.foz", input));
