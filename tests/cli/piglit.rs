//! A seeded sample of piglit, which `scripts/fetch-piglit` puts in `target/piglit`.

use std::path::Path;
use std::process::Command;

/// Each has its cause in `docs/piglit.md`.
fn is_known(failure: &str) -> bool {
    let name = failure.split(".shader_test").next().and_then(|path| path.rsplit('/').next()).unwrap();
    include_str!("../../docs/piglit.md").contains(&format!("`{name}`"))
}

/// Runs a sample of some folders, of which at least `fewest` must pass.
fn passes(folders: &[&str], arguments: &str, fewest: u32) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/piglit");
    assert!(root.is_dir(), "run scripts/fetch-piglit first");
    let mut command = Command::new(env!("CARGO_BIN_EXE_kiln"));
    command.arg("test").args(folders.iter().map(|folder| root.join(folder))).arg("--validate");
    let output = command.args(arguments.split(' ')).output().unwrap();
    let (summary, failures) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert!(failures.lines().all(is_known), "{arguments}: {failures}");
    let passed: u32 = summary.lines().last().unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!(passed >= fewest, "{arguments}: {summary}");
}

#[test]
fn a_sample_passes() {
    for (folder, arguments, fewest) in [
        ("tests", "--sample 400 -t gfx1030", 320),
        ("generated_tests", "--sample 400 -t gfx1030", 340),
        ("", "--sample 100 --seed 1 -t gfx1030 --wave 32", 80),
        ("tests", "--sample 200 --seed 2 -t agx-g13", 140),
        ("generated_tests", "--sample 300 --seed 2 -t agx-g13", 70),
    ] {
        passes(&[folder], arguments, fewest);
    }
}

#[test]
fn tessellation_and_geometry_pass_on_every_generation() {
    let folders = [
        "tests/spec/arb_tessellation_shader",
        "tests/spec/glsl-1.50/execution/geometry",
        "generated_tests/spec/arb_tessellation_shader/execution/tes-input",
    ];
    let targets = ["gfx600", "gfx701", "gfx803", "gfx900", "gfx1010", "gfx1030", "gfx1100", "gfx1201"];
    for (seed, target) in targets.into_iter().enumerate() {
        passes(&folders, &format!("--sample 24 --seed {seed} -t {target}"), 18);
        passes(&["generated_tests/spec/glsl-1.50"], &format!("--sample 8 --seed {seed} -t {target}"), 8);
        passes(&["tests", "generated_tests"], &format!("--sample 12 --seed {seed} -t {target}"), 10);
    }
}

/// It fills the register file, so that hints point past its end.
#[test]
fn the_largest_geometry_inputs_pass() {
    passes(&["tests/spec/glsl-1.50/execution/geometry/max-input-components.shader_test"], "-t gfx900", 1);
}
