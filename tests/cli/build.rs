//! `kiln build` and `kiln pack`

use crate::Project;
use shaderkiln::build::{Builder, Manifest};
use shaderkiln::pack::Pack;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

const MANIFEST: &str = r#"
targets = ["gfx1030", "m1"]
pack = "out/all.kpack"
stats = "out/stats.csv"
output = "out/loose"
emit = ["elf", "bin", "spirv"]
include = ["include"]
defines = { BIAS = 5 }

[[shader]]
sources = ["scale.comp"]
permutations = { FACTOR = [3, 5, 7], UNUSED = [false, true] }
exclude = [{ FACTOR = 7, UNUSED = true }]

[[shader]]
sources = ["post"]
prefix = "post/"
"#;

const SCALE: &str = "#version 450
#include \"data.glsl\"
void main() { x = x * FACTOR + BIAS; }
";
const DATA: &str = "layout(set = 1, binding = 2) buffer Data { uint x; };\n";
const FILL: &str = "#version 450\nlayout(location = 0) out vec4 colour;\nvoid main() { colour = vec4(0.25); }\n";

fn project() -> Project {
    let project = Project::new();
    for (name, text) in
        [("kiln.toml", MANIFEST), ("scale.comp", SCALE), ("include/data.glsl", DATA), ("post/fill.frag", FILL)]
    {
        project.write(name, text);
    }
    project
}

fn counts(summary: &str) -> &str {
    summary.trim_end().split_once(" s: ").unwrap().1
}

impl Project {
    fn builds(&self, expected: &str) {
        assert_eq!(counts(&self.succeed("build")), expected);
    }

    fn pack(&self) -> Pack {
        Pack::open(self.path("out/all.kpack")).unwrap()
    }
}

#[test]
fn variants_are_what_compile_gives_and_identical_ones_compile_once() {
    let project = project();
    project.builds("6 changed, 4 compiled");
    let pack = project.pack();
    let names: Vec<_> = pack.iter().filter(|shader| shader.target == "agx-g13").map(|shader| shader.name).collect();
    let scale = ["3", "3+UNUSED=1", "5", "5+UNUSED=1", "7"].map(|choice| format!("scale+FACTOR={choice}"));
    assert!(names[0] == "post/fill" && names[1..] == scale, "{names:?}");

    project.succeed("compile scale.comp -I include -D FACTOR=5 -D BIAS=5 -t gfx1030,m1 -o one --emit elf,bin,spirv");
    let loose = project.files("out/loose");
    for (name, bytes) in project.files("one") {
        assert!(loose[&name.replace("scale", "scale+FACTOR=5+UNUSED=1")] == bytes, "{name}");
    }
    let shader = pack.find("scale+FACTOR=5", "comp", "gfx1030").unwrap();
    assert_eq!(shader.code, loose["gfx1030/scale+FACTOR=5.comp.bin"]);
    let binding = &shader.reflection().unwrap().bindings[0];
    assert_eq!((binding.set, binding.binding, &*binding.kind, &*binding.name), (1, 2, "storage_buffer", "Data"));
    assert!(project.succeed("report out/stats.csv out/stats.csv").starts_with("12 shaders in both"));
    assert_eq!(project.succeed("pack out/all.kpack").lines().count(), 13);
    let listed: serde_json::Value = serde_json::from_str(&project.succeed("pack out/all.kpack --json")).unwrap();
    assert_eq!(listed[0]["reflection"]["outputs"][0]["name"], "colour");
}

#[test]
fn another_level_makes_everything_again_as_compile_does() {
    let (project, samples) = (Project::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/samples"));
    project.write("in/lit.frag", fs::read(format!("{samples}/lit.frag")).unwrap());
    project.write("in/blur.frag.hlsl", fs::read(format!("{samples}/blur.frag.hlsl")).unwrap());
    for level in [2, 3] {
        let options = format!("targets = ['gfx900', 'm1']\nlevel = {level}\noutput = 'out'");
        project.write("kiln.toml", format!("{options}\n[[shader]]\nsources = ['in']"));
        project.builds("2 changed, 2 compiled");
        project.succeed(&format!("compile in -t gfx900,m1 -O {level} -o {level}"));
        assert!(project.files("out") == project.files(&level.to_string()));
    }
    assert!(project.files("2") != project.files("3"));
}

#[test]
fn only_what_changed_is_made_again_and_the_result_is_that_of_a_fresh_build() {
    let project = project();
    project.builds("6 changed, 4 compiled");
    let time = || project.path("out/all.kpack").metadata().unwrap().modified().unwrap();
    let first = time();
    project.write("scale.comp", SCALE);
    project.builds("0 changed, 0 compiled");
    assert_eq!(
        counts(
            &String::from_utf8(
                project.command("build ../kiln.toml").current_dir(project.path("post")).output().unwrap().stdout
            )
            .unwrap()
        ),
        "0 changed, 0 compiled"
    );
    project.write("scale.comp", format!("{SCALE}// A comment.\n"));
    project.builds("5 changed, 0 compiled");
    assert_eq!(time(), first);

    project.write("include/data.glsl", DATA.replace("uint x", "uint y, x"));
    project.builds("5 changed, 3 compiled");
    // This one comes earlier in the search.
    project.write("data.glsl", DATA);
    project.builds("5 changed, 3 compiled");
    project.write("post/more.frag", FILL);
    project.builds("1 changed, 0 compiled");
    project.write("kiln.toml", MANIFEST.replace("[3, 5, 7]", "[5, 7, 9]"));
    project.builds("2 changed, 1 compiled");
    fs::remove_file(project.path("out/all.kpack")).unwrap();
    project.builds("0 changed, 0 compiled");

    let incremental = project.files("out");
    fs::remove_dir_all(project.path("out")).unwrap();
    assert_eq!(counts(&project.succeed("build --no-cache -j 1")), "7 changed, 4 compiled");
    assert!(project.files("out") == incremental);
    for damaged in [".kiln/kiln.toml.store", ".kiln/kiln.toml.state"] {
        project.write(damaged, &fs::read(project.path(damaged)).unwrap()[..40]);
        project.builds("7 changed, 4 compiled");
    }
    project.write("kiln.toml", MANIFEST.replace("gfx1030", "gfx900"));
    project.builds("7 changed, 4 compiled");
    assert!(project.names("out/loose").iter().all(|name| !name.contains("gfx1030")));
}

#[test]
fn numbers_permute_specialization_constants() {
    let project = Project::new();
    project.write("k.comp.spv", crate::modules::compute(1));
    project.write(
        "kiln.toml",
        "pack = 'out/all.kpack'\n[[shader]]\nsources = ['k.comp.spv']\npermutations.7 = [1000, 2000]",
    );
    project.builds("2 changed, 2 compiled");
    let has = |code: &[u8], value: u32| code.as_chunks().0.contains(&value.to_le_bytes());
    assert!(has(project.pack().find("k+7=2000", "comp", "gfx1030").unwrap().code, 2000));
}

#[test]
fn an_output_that_became_a_source_is_not_deleted() {
    let project = project();
    project.succeed("build");
    project.write("kiln.toml", "[[shader]]\nsources = ['out/loose/gfx1030/post']");
    project.succeed("build");
    assert_eq!(project.names("out"), ["loose/gfx1030/post/fill.frag.spv"]);
}

#[test]
fn building_a_copy_leaves_the_outputs_of_the_original() {
    let (original, copy) = (project(), Project::new());
    original.succeed("build");
    let files = original.files("");
    files.iter().for_each(|(name, bytes)| copy.write(name, bytes));
    copy.builds("6 changed, 0 compiled");
    assert!(original.files("") == files);
    assert!(copy.files("out") == original.files("out"));
}

#[test]
fn a_stage_that_fails_takes_the_linked_ones_with_it() {
    let project = project();
    project.write("post/fill.vert", "#version 450\nvoid main() { broken }\n");
    let run = project.run("build");
    assert_eq!((run.status, counts(&run.stdout)), (Some(1), "6 changed, 3 compiled; 1 failed"));
    assert_eq!(project.pack().pipeline("post/fill").count(), 0);
}

#[test]
fn a_variant_fails_once_however_many_of_its_stages_do() {
    let project = project();
    project.write("include/broken.glsl", "#error broken\n");
    for text in ["#version 450\nvoid main() { broken }\n", "#version 450\n#include \"broken.glsl\"\n"] {
        project.write("post/fill.vert", text);
        project.write("post/fill.frag", text);
        let run = project.run("build");
        assert!(run.stdout.ends_with("; 1 failed\n"), "{}", run.stdout);
        assert!(run.stderr.ends_with("in post/fill\n"), "{}", run.stderr);
    }
}

#[test]
fn an_edit_during_a_build_is_not_kept_once_it_is_undone() {
    let project = project();
    let manifest = Manifest::read(&project.path("kiln.toml")).unwrap();
    let edit = |_: usize, _: usize| project.write("post/fill.frag", FILL.replace("0.25", "0.75"));
    Builder { progress: Some(&edit), ..Builder::default() }.build(&manifest).unwrap();
    project.write("post/fill.frag", FILL);
    let built = Builder::default().build(&manifest).unwrap();
    assert_eq!((built.changed, built.compiled), (1, 1));
}

#[test]
fn a_failure_is_told_once_and_costs_no_other_variant() {
    let project = project();
    project.write("scale.comp", format!("{SCALE}#if FACTOR == 5\n#error five\n#endif\n"));
    for expected in ["6 changed, 3 compiled; 2 failed", "2 changed, 0 compiled; 2 failed"] {
        let run = project.run("build");
        assert_eq!((run.status, counts(&run.stdout)), (Some(1), expected));
        assert!(
            run.stderr.starts_with("scale.comp:5: ") && run.stderr.ends_with("in scale+FACTOR=5 and 1 more\n"),
            "{}",
            run.stderr
        );
        assert_eq!(project.pack().len(), 8);
    }
}

#[test]
fn a_wrong_manifest_is_named_with_the_cause() {
    let many: String = (0..70).map(|axis| format!("A{axis} = [1, 2], ")).collect();
    for (from, to, cause) in [
        ("\"m1\"", "\"m9\"", "unknown target `m9`"),
        ("out/stats.csv", "", "name files, not folders"),
        ("out/stats.csv", "scale.comp", "scale.comp is a shader's name"),
        ("out/stats.csv", "out/all.kpack", "`stats` would overwrite"),
        ("out/all.kpack", "kiln.toml", "`pack` would overwrite"),
        ("permutations", "permutation", "unknown field `permutation`"),
        ("[3, 5, 7]", "[7, 7]", "number 1: `FACTOR` needs a list of values that all differ"),
        ("FACTOR = 7", "FACTOR = 8", "`exclude` has a value of `FACTOR`"),
        ("BIAS = 5", "'A B' = 5", "`A B` is neither"),
        ("FACTOR = [", &format!("{many} FACTOR = ["), "more than 1000000 permutations"),
        ("[\"post\"]", "[\"include\"]", "number 2: its sources hold no shaders"),
        ("prefix = \"post/\"", "[[shader]]\nsources = ['post']", "two frag shaders are called `fill`"),
    ] {
        let project = project();
        project.write("kiln.toml", MANIFEST.replace(from, to));
        let run = project.run("build");
        assert!(
            run.status == Some(2) && run.stderr.contains("kiln.toml: ") && run.stderr.contains(cause),
            "{}",
            run.stderr
        );
        assert!(!project.path("out").exists());
    }
}

#[test]
fn a_manifest_saved_on_windows_reads_the_same() {
    let project = project();
    project.builds("6 changed, 4 compiled");
    let text = format!("\u{feff}{}", MANIFEST.replace("\"out/all.kpack\"", "'out\\all.kpack'").replace('\n', "\r\n"));
    for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        project.write("kiln.toml", bytes);
        project.builds("0 changed, 0 compiled");
    }
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn watching_follows_edits_new_files_and_mistakes() {
    let project = project();
    let (output, writer) = std::io::pipe().unwrap();
    let command = || {
        project.command("build --watch").stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer).spawn()
    };
    let _running = Running(command().unwrap());
    let (sender, lines) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(output).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    let expect =
        |part: &str| while !lines.recv_timeout(std::time::Duration::from_secs(120)).expect(part).contains(part) {};

    expect("6 changed, 4 compiled");
    project.write("include/data.glsl", "broken");
    expect("5 failed");
    project.write("include/data.glsl", DATA);
    expect("5 changed, 3 compiled");
    project.write("post/deep/new.frag", FILL);
    expect("built 7 variants");
    project.write("kiln.toml", "targets = 3");
    expect("error: kiln.toml");
    project.write("kiln.toml", MANIFEST.replace("[3, 5, 7]", "[7]"));
    expect("built 3 variants");
    assert_eq!(project.pack().len(), 6);
}
