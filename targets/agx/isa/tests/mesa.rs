//! Checks the tables against the encoding cases in Debian's source package of Mesa, which apt fetches.
//!
//! `KILN_MESA_SOURCE` names an unpacked source tree to use instead. `KILN_MESA_LISTINGS` names a folder of what Mesa's
//! compiler prints under `AGX_MESA_DEBUG=shaders`, whose instructions are then checked too.

use kiln_agx_isa::Instruction;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const CASES: &str = "src/asahi/isa/test/cases.txt";
/// The XXH3 hash of the cases in Mesa 26.1.6, all of which must agree.
const KNOWN_CASES: u64 = 0xf642_6891_123a_97ca;
/// Another version may have added instructions or renamed some, so one case in this many may differ.
const DRIFT: usize = 20;

fn fetch_cases() -> String {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../scripts/fetch-mesa-cases");
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mesa-agx-cases.txt");
    assert!(Command::new(script).arg(&file).status().unwrap().success(), "cannot fetch Mesa's source package");
    fs::read_to_string(file).unwrap()
}

/// What is wrong with our reading of a line of bytes and text.
fn disagreement(case: &str) -> Option<String> {
    let (digits, text) = case.split_once(' ').unwrap();
    let bytes: Vec<u8> =
        (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect();
    let Some((instruction, _)) = Instruction::decode(&bytes) else { return Some(format!("{case}: not decoded")) };
    let printed = instruction.to_string();
    let agrees =
        printed.split_whitespace().eq(text.split_whitespace()) && instruction.encode().unwrap().bytes() == bytes;
    (!agrees).then(|| format!("{case}: read as {printed}"))
}

fn listed_instructions(path: &Path, cases: &mut Vec<String>) {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().for_each(|entry| listed_instructions(&entry.unwrap().path(), cases));
    }
    let is_hex = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    for line in fs::read_to_string(path).unwrap().lines() {
        let parts = line.trim().split_once(": ").filter(|(offset, _)| is_hex(offset));
        cases.extend(parts.filter(|(_, rest)| rest.split(' ').next().is_some_and(is_hex)).map(|(_, rest)| rest.into()));
    }
}

fn check<'a>(cases: impl Iterator<Item = &'a str>, fewest: usize, is_exact: bool) {
    let cases: Vec<_> = cases.filter(|line| !line.is_empty()).collect();
    let wrong: Vec<String> = cases.iter().filter_map(|case| disagreement(case)).collect();
    println!("{} of {} instructions differ\n{}", wrong.len(), cases.len(), wrong[..wrong.len().min(40)].join("\n"));
    assert!(cases.len() >= fewest && wrong.len() <= if is_exact { 0 } else { cases.len() / DRIFT });
}

#[test]
fn bytes_and_text_agree_with_mesa() {
    let source = std::env::var_os("KILN_MESA_SOURCE").map(PathBuf::from);
    let text = source.map_or_else(fetch_cases, |source| fs::read_to_string(source.join(CASES)).unwrap());
    check(text.lines(), 500, xxhash_rust::xxh3::xxh3_64(text.as_bytes()) == KNOWN_CASES);
    if let Some(folder) = std::env::var_os("KILN_MESA_LISTINGS") {
        let mut listed = Vec::new();
        listed_instructions(folder.as_ref(), &mut listed);
        check(listed.iter().map(String::as_str), 1, true);
    }
}
