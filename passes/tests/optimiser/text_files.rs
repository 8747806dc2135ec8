//! Each file of `tests/ir/PASS` is IR text, followed by what the pass makes of it in comments that start with `;>`.
//!
//! `KILN_BLESS=1 cargo test -p kiln-passes` writes those comments anew.

use crate::{PIPELINE, run_validated};
use kiln_engine::ir::text::{parse, print};
use kiln_engine::{Result, Shader, Value, Workspace};
use kiln_passes::{link::link, validate::validate_structure};
use std::fs;
use std::path::{Path, PathBuf};

/// The systems that a pass needs before it, the pass, and those that tidy up after it.
fn systems(pass: &str) -> Vec<&str> {
    match pass {
        "dead-code" | "link" => vec!["dead-code"],
        "sign-changes" | "unroll" | "patch-copies" | "unread-shared" | "uniformity" => vec!["dead-code", pass],
        "lower" => vec!["dead-code", pass, "dead-code"],
        _ => vec!["dead-code", "uniformity", pass],
    }
}

fn outcome(pass: &str, input: &str, workspace: &mut Workspace) -> Result<String> {
    let mut shaders = input.split("; next stage").map(|text| parse(text, &())).collect::<Result<Vec<_>>>()?;
    let printed = |shaders: &[Shader]| shaders.iter().map(|shader| print(shader, &())).collect::<String>();
    let before = printed(&shaders);
    for shader in &mut shaders {
        validate_structure(shader, &())?;
        for name in systems(pass) {
            let system = PIPELINE.iter().find(|system| system.name() == name).expect("the folder names a pass");
            run_validated(*system, shader, workspace)?;
        }
    }
    if let [producer, consumer] = &mut shaders[..] {
        link(producer, consumer, workspace)?;
        validate_structure(producer, &()).and(validate_structure(consumer, &()))?;
    }
    let mut after = printed(&shaders);
    if pass == "uniformity" {
        let shader = &shaders[0];
        let values = shader.order.iter().flat_map(|&inst| shader.results(inst)).enumerate();
        let name = |(number, &value): (usize, &Value)| shader.is_uniform(value).then(|| format!(" %{number}"));
        after += &format!("uniform:{}\n", values.filter_map(name).collect::<String>());
    }
    Ok(if after == before { "unchanged".into() } else { after }.lines().map(|line| format!(";> {line}\n")).collect())
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

#[test]
fn passes_give_their_expected_output() {
    let (mut workspace, mut faults) = (Workspace::default(), Vec::new());
    for folder in entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/ir")) {
        let pass = folder.file_name().unwrap().to_str().unwrap();
        for path in entries(&folder) {
            let text = fs::read_to_string(&path).unwrap();
            let (input, expected) = text.split_at(text.find(";>").unwrap_or(text.len()));
            let actual =
                outcome(pass, input, &mut workspace).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            if std::env::var_os("KILN_BLESS").is_some() {
                fs::write(&path, format!("{input}{actual}")).unwrap();
            } else if !actual.lines().eq(expected.lines()) {
                faults.push(format!("{} gives\n{actual}", path.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
