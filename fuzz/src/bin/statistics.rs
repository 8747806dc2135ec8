//! Statistics files and baselines.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    kiln_fuzz::parsers::statistics(input);
});
