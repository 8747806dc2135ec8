//! The `kiln` command, from outside.

#[cfg(target_os = "linux")]
mod adversity;
mod bad_input;
mod batches;
#[cfg(feature = "glslang")]
mod build;
mod check;
#[cfg(all(feature = "glslang", feature = "wgsl"))]
mod explain;
#[cfg(feature = "glslang")]
mod graphics;
#[cfg(feature = "glslang")]
mod graphics_code;
mod help;
mod modules;
mod opt;
#[cfg(all(feature = "glslang", feature = "oracles"))]
mod piglit;
mod report;
#[cfg(all(feature = "glslang", feature = "wgsl"))]
mod sources;
mod statistics;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A temporary working folder.
struct Project(tempfile::TempDir);

struct Run {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Run {
    fn of(command: &mut Command) -> Run {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Project {
    fn new() -> Project {
        Project(tempfile::tempdir().unwrap())
    }

    /// With a graphics pipeline and `count` compute shaders that all differ, in `in/`.
    fn with_shaders(count: u32) -> Project {
        let project = Project::new();
        project.write("in/sky.vert.spv", modules::vertex());
        project.write("in/sky.frag.spv", modules::fragment());
        for index in 0..count {
            project.write(&format!("in/{}/k{index}.comp.spv", index % 3), modules::compute(1000 + index));
        }
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The files below a folder, by relative path.
    fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        fn add(folder: &Path, prefix: &str, files: &mut BTreeMap<String, Vec<u8>>) {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                let name = format!("{prefix}{}", entry.file_name().display());
                match entry.path().is_dir() {
                    true => add(&entry.path(), &format!("{name}/"), files),
                    false => _ = files.insert(name, fs::read(entry.path()).unwrap()),
                }
            }
        }
        let mut files = BTreeMap::new();
        add(&self.path(folder), "", &mut files);
        files
    }

    fn names(&self, folder: &str) -> Vec<String> {
        self.files(folder).into_keys().collect()
    }

    /// `arguments` are split at spaces.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kiln"));
        command.args(arguments.split(' ')).current_dir(self.0.path());
        command.env("KILN_CACHE_DIR", self.path("cache")).env_remove("RUST_BACKTRACE");
        command
    }

    fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// The standard output of a run that must succeed.
    fn succeed(&self, arguments: &str) -> String {
        let run = self.run(arguments);
        assert_eq!(run.status, Some(0), "{}", run.stderr);
        run.stdout
    }

    /// The rows of a successful `compile`, without their times.
    fn rows(&self, arguments: &str) -> Vec<String> {
        let without_time = |line: &str| {
            let mut fields: Vec<_> = line.split(',').collect();
            fields.remove(21);
            fields.join(",")
        };
        self.succeed(&format!("compile {arguments} --stats -")).lines().skip(1).map(without_time).collect()
    }
}
