//! Links the C++ runtime into the command where the system has it as an archive. Loading the shared one would be a fifth
//! of a small run. The library is not affected.

use std::env::var;
use std::path::Path;
use std::process::Command;

fn link_runtime_statically() -> Option<()> {
    var("CARGO_FEATURE_GLSLANG").ok()?;
    var("TARGET").ok().filter(|target| target.ends_with("linux-gnu") && var("HOST").as_ref() == Ok(target))?;
    let compiler = var("CXX").unwrap_or("c++".into());
    let answer = Command::new(compiler).arg("-print-file-name=libstdc++.a").output().ok()?.stdout;
    // The linker takes the first folder that has the library in either form, and this one has only the archive.
    let folder = var("OUT_DIR").ok()?;
    std::fs::copy(str::from_utf8(&answer).ok()?.trim(), Path::new(&folder).join("libstdc++.a")).ok()?;
    println!("cargo::rustc-link-arg-bins=-L{folder}");
    Some(())
}

fn main() {
    println!("cargo::rerun-if-env-changed=CXX");
    link_runtime_statically();
}
