//! Runs that are killed, starved or denied their files. Earlier results survive, and the exit status tells the truth.

use crate::{Project, Run, modules};
use kiln_generator::SHAPES;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

const COMPILE: &str = "compile in -o out --stats out/s.csv";

/// Runs kiln from a shell that has first done `setup`.
fn run_after(project: &Project, setup: &str, arguments: &str) -> Run {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{setup} && exec \"$0\" {arguments}"), env!("CARGO_BIN_EXE_kiln")]);
    Run::of(shell.current_dir(project.path("")).env_remove("RUST_BACKTRACE"))
}

fn bytes(words: Vec<u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

#[test]
fn a_killed_run_leaves_whole_files_and_the_earlier_statistics() {
    let project = Project::with_shaders(60);
    project.succeed(COMPILE);
    project.succeed("compile in -o new --spec 7=1");
    let (earlier, new) = (project.files("out"), project.files("new"));
    // Their messages fill the pipe, so the run cannot end.
    (0..1500).for_each(|index| project.write(&format!("in/1/{index:0200}.spv"), "text"));
    let mut child = project.command(&format!("{COMPILE} --spec 7=1 -j 2")).stderr(Stdio::piped()).spawn().unwrap();
    let mut messages = BufReader::new(child.stderr.take().unwrap());
    messages.read_line(&mut String::new()).unwrap();
    child.kill().unwrap();
    assert!(!child.wait().unwrap().success());
    let mut left = project.files("out");
    left.retain(|name, _| !name.contains(".kiln-"));
    assert!(left.keys().eq(earlier.keys()) && left != earlier && left["s.csv"] == earlier["s.csv"]);
    assert!(left.iter().all(|(name, bytes)| *bytes == earlier[name] || *bytes == new[name]));
}

#[test]
fn a_full_disk_keeps_every_earlier_file() {
    let project = Project::with_shaders(20);
    project.succeed(COMPILE);
    project.succeed("check in --baseline out/baseline.csv --update");
    let earlier = project.files("out");
    for arguments in [COMPILE, "compile in --stats out/s.csv", "check in --baseline out/baseline.csv --update"] {
        // No file can grow past 512 bytes.
        let run = run_after(&project, "trap '' XFSZ && ulimit -f 1", &format!("{arguments} --spec 7=1"));
        assert!(run.status == Some(1) && run.stderr.contains("cannot write out/"), "{arguments}: {}", run.stderr);
        assert!(project.files("out") == earlier, "{arguments}");
    }
}

#[test]
fn a_read_only_folder_is_named_and_left_alone() {
    let project = Project::with_shaders(0);
    project.succeed(COMPILE);
    let earlier = project.files("out");
    let set_modes = |mode| {
        for folder in ["", "out", "out/gfx1030"] {
            fs::set_permissions(project.path(folder), fs::Permissions::from_mode(mode)).unwrap();
        }
    };
    // Nothing is read-only to root, and no other user may reach the build folder.
    fs::copy(env!("CARGO_BIN_EXE_kiln"), project.path("kiln")).unwrap();
    set_modes(0o555);
    let runs = ["-o out", "--stats out/s.csv", "-o absent"].map(|arguments| {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("./kiln compile in {arguments}")]).current_dir(project.path(""));
        if fs::metadata(project.path("kiln")).unwrap().uid() == 0 {
            shell.uid(65534);
        }
        Run::of(&mut shell)
    });
    set_modes(0o755);
    for run in runs {
        assert!(run.status == Some(1) && run.stderr.contains("Permission denied"), "{}", run.stderr);
    }
    assert!(project.files("out") == earlier);
}

#[test]
fn a_loop_of_links_is_an_error_and_no_hang() {
    let project = Project::with_shaders(0);
    symlink("there", project.path("here")).unwrap();
    symlink("here", project.path("there")).unwrap();
    for arguments in ["here", "in -o here", "in -o here/out", "in --stats here/s.csv", "in --stats here"] {
        let run = project.run(&format!("compile {arguments}"));
        assert!(run.status == Some(1) && run.stderr.contains("here"), "{arguments}: {}", run.stderr);
    }
    symlink(".", project.path("in/again")).unwrap();
    assert_eq!(project.rows("in").len(), 2);
}

#[test]
fn no_entry_point_leads_out_of_the_output_folder() {
    let project = Project::new();
    project.write("in/k.spv", modules::compute_named(&["main", "/../../../escaped", "..", "a\\..\\b\n"]));
    project.succeed("compile in -o deep/er/out --emit elf,spirv --stats deep/er/out/rga/ --stats-format rga");
    let mut names = project.names("");
    names.retain(|name| name != "in/k.spv");
    assert!(names.len() == 12 && names.iter().all(|name| name.starts_with("deep/er/out/")), "{names:#?}");
}

#[cfg(feature = "glslang")]
#[test]
fn no_name_in_a_manifest_leads_out_of_the_output_folder() {
    let project = Project::with_shaders(0);
    project.write("kiln.toml", "output = 'deep/out'\n[[shader]]\nsources = ['in']\nprefix = '../../'");
    let run = project.run("build");
    assert!(run.status == Some(1) && run.stderr.contains("leads outside the output folder"), "{}", run.stderr);
    assert!(!project.names("").iter().any(|name| name.ends_with(".elf")));
}

#[cfg(feature = "glslang")]
#[test]
fn a_full_disk_leaves_no_half_entry_in_the_cache_and_no_half_pack() {
    let project = Project::new();
    let source =
        |value| format!("#version 450\nlayout(binding = 0) buffer B {{ uint x; }}; void main() {{ x = {value}; }}");
    project.write("k.comp", source(1));
    project.write("kiln.toml", "pack = 'out/a.kpack'\n[[shader]]\nsources = ['k.comp']");
    project.succeed("build");
    let earlier = (project.files("cache"), project.files("out"));
    project.write("k.comp", source(2));
    let full = "export KILN_CACHE_DIR=cache && trap '' XFSZ && ulimit -f 0";
    assert_eq!(run_after(&project, full, "compile k.comp").status, Some(0));
    assert_eq!(run_after(&project, full, "build").status, Some(1));
    assert!((project.files("cache"), project.files("out")) == earlier);
    project.succeed("build");
    assert!(project.files("out") != earlier.1);
}

#[cfg(feature = "glslang")]
#[test]
fn runs_share_a_cache_even_a_damaged_one() {
    let project = Project::new();
    let source =
        |index| format!("#version 450\nlayout(binding = 0) buffer B {{ uint x; }}; void main() {{ x = {index}; }}");
    (0..12).for_each(|index| project.write(&format!("in/k{index}.comp"), source(index)));
    project.succeed("compile in -o alone --no-cache");
    for _ in 0..2 {
        let runs = ["a", "b", "c"].map(|out| project.command(&format!("compile in -q -j 2 -o {out}")).spawn().unwrap());
        assert!(runs.map(|mut run| run.wait().unwrap().success()) == [true; 3]);
        assert!(["a", "b", "c"].iter().all(|out| project.files(out) == project.files("alone")));
        let entries = project.files("cache");
        assert_eq!(entries.len(), 12);
        entries.iter().for_each(|(name, entry)| project.write(&format!("cache/{name}"), &entry[..entry.len() / 2]));
    }
}

/// 1 GiB of address space, 1 MiB of stack, and a minute on the processor.
const CAPS: &str = "ulimit -v 1048576 && ulimit -s 1024 && ulimit -t 60";

#[test]
fn the_deepest_nesting_that_spirv_allows_compiles_under_caps() {
    let project = Project::new();
    for shape in SHAPES.iter().filter(|shape| shape.name.starts_with("nested") || shape.name == "calls") {
        project.write(&format!("in/{}.spv", shape.name), bytes(shape.spirv(1023)));
    }
    let run = run_after(&project, CAPS, "compile in -j 1 -t gfx600 -t gfx1201 -t agx-g13");
    assert!(run.status == Some(0) && run.stdout.starts_with("compiled 3 pipelines"), "{}", run.stderr);
}

#[test]
fn large_modules_are_not_all_held_at_once() {
    let project = Project::new();
    project.write("in/0.spv", [&modules::compute(1)[..], &bytes(vec![0; 1 << 24])].concat());
    (1..16)
        .for_each(|index| fs::hard_link(project.path("in/0.spv"), project.path(&format!("in/{index}.spv"))).unwrap());
    let run = run_after(&project, CAPS, "compile in -j 1 --no-cache");
    assert!(run.status == Some(1) && run.stdout.ends_with("; 16 failed\n"), "{}", run.stderr);
}

#[test]
fn inputs_past_a_limit_are_refused_under_caps_and_cost_no_other() {
    let project = Project::with_shaders(0);
    let shape = |name, size| SHAPES.iter().find(|shape| shape.name == name).unwrap().spirv(size);
    let mut many_ids = shape("straight", 1);
    many_ids[3] = u32::MAX;
    project.write("in/a.spv", bytes(many_ids));
    project.write("in/b.spv", bytes(shape("nested-ifs", 50_000)));
    project.write("in/c.spv", bytes(shape("calls", 50_000)));
    project.write("in/d.spv", modules::with_local_array(u32::MAX));
    fs::File::create(project.path("in/e.spv")).unwrap().set_len(8 << 30).unwrap();
    // One compute pipeline, said to decompress to 4 GiB.
    let record = [format!("{:024x}{:016x}", 7, 1).into_bytes(), bytes(vec![4, 2, 0, u32::MAX, 0])].concat();
    project.write("in/f.foz", [&b"\x81FOSSILIZEDB\0\0\0\x06"[..], &record].concat());
    let run = run_after(&project, CAPS, "compile in -j 1");
    let causes = ["ids", "levels of nested", "levels of nested", "scalars", "bytes in one file", "bytes in one record"];
    let named = run.stderr.lines().zip(causes).filter(|(line, cause)| line.contains(cause)).count();
    assert!(run.status == Some(1) && named == causes.len(), "{}", run.stderr);
    assert!(run.stdout.starts_with("compiled 1 pipeline"), "{}", run.stdout);
}
