//! The GLSL programs in `cases/`. Each runs as one workgroup, reads 256 words at binding 0 and writes 256 at binding 1.

use crate::setting::{Setting, run, targets};
use std::fs;
use std::path::{Path, PathBuf};

pub fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/execution/cases")
}

pub fn input() -> Vec<u8> {
    (0..256u32).flat_map(|i| i.wrapping_mul(2654435761).wrapping_add(12345).to_le_bytes()).collect()
}

pub fn expected(case: &Path) -> Vec<u32> {
    let text = fs::read_to_string(case.with_extension("expected")).unwrap();
    text.lines().map(|line| u32::from_str_radix(line, 16).unwrap()).collect()
}

fn check(spirv: &[u32], expected: &[u32], setting: &Setting) -> Result<(), String> {
    let found = words(&run(&setting.compile(spirv)?, 1, &[input(), vec![0; 1024]], &[])?);
    match (0..256).find(|&index| found[index] != expected[index]) {
        Some(index) => Err(format!("word {index} is {:08x}, not {:08x}", found[index], expected[index])),
        None => Ok(()),
    }
}

#[test]
fn cases_give_their_expected_results() {
    check_all(&Vec::from_iter(targets().into_iter().flat_map(Setting::all)));
}

/// Each chip takes one setting, and neighbours take different ones.
#[test]
fn every_chip_passes_the_cases() {
    let setting = |(index, target)| Setting::all(target).into_iter().cycle().nth(index).unwrap();
    check_all(&Vec::from_iter(shaderkiln::Target::all().enumerate().map(setting)));
}

fn check_all(settings: &[Setting]) {
    let (mut cases, mut failures) = (0, Vec::new());
    for path in fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_none_or(|extension| extension != "comp") {
            continue;
        }
        cases += 1;
        let spirv = words(&fs::read(path.with_extension("spv")).unwrap());
        let expected = expected(&path);
        for setting in settings {
            if let Err(why) = check(&spirv, &expected, setting) {
                failures.push(format!("{} ({setting}): {why}", path.file_name().unwrap().display()));
            }
        }
    }
    assert!(cases >= 8 && failures.is_empty(), "{}", failures.join("\n"));
}
