//! IR text.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    kiln_fuzz::parsers::ir_text(text, kiln_fuzz::compiler(text.as_bytes()).options().targets[0]);
});
