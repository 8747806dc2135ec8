//! Checks the tables against the encoding cases in Debian's source package of Mesa, which apt fetches.
//!
//! `KILN_MESA_SOURCE` names an unpacked source tree to use instead. `KILN_MESA_LISTINGS` names a folder of what Mesa's
//! compiler prints under `AGX_MESA_DEBUG=shaders`, whose instructions are then checked too.

use kiln_agx_isa::Instruction;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const CASES: &str = "src/asahi/isa/test/cases.txt";

fn fetch_cases() -> String {
    let folder = tempfile::tempdir().unwrap();
    let script = format!(
        r#"mkdir -p lists/partial none && : >status
        mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)
        echo "deb-src ${{mirror:-http://deb.debian.org/debian}} trixie-backports main" >sources.list
        set -- -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o "Dir::Etc::SourceParts=$PWD/none" \
            -o "Dir::State::Lists=$PWD/lists" -o "Dir::State::Status=$PWD/status" -o "Dir::Cache=$PWD"
        apt-get "$@" update >&2 && apt-get "$@" source --download-only mesa >&2
        tar -xOf mesa_*.orig.tar.?z --occurrence --wildcards '*/{CASES}'"#
    );
    let output = Command::new("sh").args(["-ec", &script]).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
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

#[test]
fn bytes_and_text_agree_with_mesa() {
    let source = std::env::var_os("KILN_MESA_SOURCE").map(PathBuf::from);
    let text = source.map_or_else(fetch_cases, |source| fs::read_to_string(source.join(CASES)).unwrap());
    let mut cases: Vec<String> = text.lines().filter(|line| !line.is_empty()).map(String::from).collect();
    assert!(cases.len() >= 555);
    if let Some(folder) = std::env::var_os("KILN_MESA_LISTINGS") {
        listed_instructions(folder.as_ref(), &mut cases);
    }
    let wrong: Vec<String> = cases.iter().filter_map(|case| disagreement(case)).collect();
    println!("{} instructions", cases.len());
    assert!(wrong.is_empty(), "{} differ:\n{}", wrong.len(), wrong[..wrong.len().min(40)].join("\n"));
}
