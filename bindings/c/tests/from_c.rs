//! The header, and the library as C and C++ programs use it. It needs `cmake` and `c++`.

use std::path::PathBuf;
use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn library_folder() -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().into()
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_header_is_what_cbindgen_generates() {
    let (config, path) =
        (cbindgen::Config::from_file(format!("{ROOT}/cbindgen.toml")).unwrap(), format!("{ROOT}/include/kiln.h"));
    let builder = cbindgen::Builder::new().with_config(config).with_src(format!("{ROOT}/src/lib.rs"));
    let header = builder.with_src(format!("{ROOT}/../../src/compiler/output.rs")).generate().unwrap();
    assert!(!header.write_to_file(path), "include/kiln.h was out of date, and has been written again");
}

#[test]
fn the_example_builds_with_cmake_and_runs() {
    let folder = tempfile::tempdir().unwrap();
    let cmake = |arguments: &[&str]| output(Command::new("cmake").args(arguments).current_dir(&folder));
    let library = format!("-DKILN_LIBRARY_DIR={}", library_folder().display());
    cmake(&[&format!("{ROOT}/example"), &library, "-DCMAKE_C_FLAGS=-std=c99 -Wall -Wextra -pedantic -Werror"]);
    cmake(&["--build", "."]);
    let text = output(Command::new(folder.path().join("example")).arg(format!("{ROOT}/../../samples")).env_clear());
    for start in ["scale comp gfx1100: ", "scale comp agx-g13: ", "lit vert gfx1100: ", "blur frag agx-g13: "] {
        assert!(text.lines().any(|line| line.starts_with(start) && !line.contains(" 0 ")), "{start} is not in\n{text}");
    }
}

#[test]
fn every_call_works_and_frees_what_it_takes() {
    let folder = tempfile::tempdir().unwrap();
    let (program, library) = (folder.path().join("calls"), library_folder());
    let mut compile = Command::new("c++");
    compile.args(["-Wall", "-Werror", "-fsanitize=address", "-Iinclude", "tests/calls.cpp", "-o"]).arg(&program);
    output(compile.arg(library.join(format!("libkiln{}", std::env::consts::DLL_SUFFIX))).current_dir(ROOT));
    std::fs::write(folder.path().join("a.rgen"), "").unwrap();
    output(Command::new(program).arg(format!("{ROOT}/../../tests/library/version-1.kpack")).arg(folder.path()));
}
