//! A seeded sample of piglit, which `scripts/fetch-piglit` puts in `target/piglit`.

use std::path::Path;
use std::process::Command;

/// Each has its cause in `docs/piglit.md`.
fn is_known(failure: &str) -> bool {
    let name = failure.split(".shader_test").next().and_then(|path| path.rsplit('/').next()).unwrap();
    include_str!("../../docs/piglit.md").contains(&format!("`{name}`"))
}

#[test]
fn a_sample_passes() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/piglit");
    assert!(root.is_dir(), "run scripts/fetch-piglit first");
    for (folder, arguments, fewest) in [
        ("tests", "--sample 400 -t gfx1030", 320),
        ("generated_tests", "--sample 400 -t gfx1030", 340),
        ("", "--sample 100 --seed 1 -t gfx1030 --wave 32", 80),
        ("tests", "--sample 200 --seed 2 -t agx-g13", 140),
        ("generated_tests", "--sample 200 --seed 2 -t agx-g13", 60),
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kiln"));
        let output =
            command.arg("test").arg(root.join(folder)).arg("--validate").args(arguments.split(' ')).output().unwrap();
        let (summary, failures) =
            (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
        assert!(failures.lines().all(is_known), "{failures}");
        let passed: u32 = summary.lines().last().unwrap().split(' ').next().unwrap().parse().unwrap();
        assert!(passed >= fewest, "{summary}");
    }
}
