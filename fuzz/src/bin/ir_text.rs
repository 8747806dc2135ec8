//! IR text: whatever parses and validates must print, and parse again.

#![no_main]

use shaderkiln::engine::ir::text::{parse, print};
use shaderkiln::passes::validate::validate_structure;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let dialect = kiln_fuzz::compiler(text.as_bytes()).options().targets[0].dialect();
    if let Some(shader) = parse(text, &*dialect).ok().filter(|shader| validate_structure(shader, &*dialect).is_ok()) {
        let printed = print(&shader, &*dialect);
        parse(&printed, &*dialect).unwrap_or_else(|error| panic!("{error} in\n{printed}"));
    }
});
