//! Gives the front ends' code a fingerprint, so that the cache never serves SPIR-V that other code made.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

fn add(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if !path.is_dir() {
        return fs::read(path).map(|bytes| bytes.hash(hasher));
    }
    let mut paths = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().try_for_each(|path| add(path, hasher))
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    // The manifest pins the versions of glslang and naga.
    for path in ["Cargo.toml", "src/source", "src/text_file.rs", "src/words.rs"] {
        println!("cargo::rerun-if-changed={path}");
        add(Path::new(path), &mut hasher)?;
    }
    println!("cargo::rustc-env=KILN_FRONT_END_FINGERPRINT={:016x}", hasher.finish());
    Ok(())
}
