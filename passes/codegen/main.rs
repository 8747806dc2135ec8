//! Compiles the algebraic rules in `rules/` into Rust.

mod syntax;
mod tree;

use std::path::Path;
use std::{env, fs};

/// Where two rules match, the earlier file wins.
const FILES: [&str; 6] = ["integer", "bits", "float", "compare", "select", "convert"];

fn main() {
    println!("cargo::rerun-if-changed=rules");
    let mut rules = Vec::new();
    for name in FILES {
        let path = format!("rules/{name}.rules");
        let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
        for (index, line) in text.lines().enumerate() {
            rules.extend(syntax::parse_line(line).unwrap_or_else(|error| panic!("{path}:{}: {error}", index + 1)));
        }
    }
    let folder = env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR");
    fs::write(Path::new(&folder).join("rules.rs"), tree::generate(&rules)).expect("OUT_DIR is writable");
}
