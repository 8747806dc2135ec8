use crate::{Project, modules};

#[test]
fn every_kind_of_output_is_written() {
    let project = Project::with_shaders(1);
    let summary = project.succeed("compile in -t navi21 -t GFX1030 -o out --emit elf,bin,asm,ir,spirv --validate");
    assert!(summary.starts_with("compiled 2 pipelines (3 shaders, ") && summary.lines().count() == 1, "{summary}");
    let files = project.files("out");
    assert_eq!(files.len(), 15);
    for name in ["0/k0.comp", "sky.vert", "sky.frag"] {
        let file = |extension| &files[&format!("gfx1030/{name}.{extension}")];
        assert!(
            file("elf").starts_with(b"\x7fELF")
                && file("elf").windows(file("bin").len()).any(|code| code == file("bin"))
        );
        assert!(String::from_utf8_lossy(file("s")).contains("s_endpgm") && !file("kir").is_empty());
        assert_eq!(*file("spv"), project.files("in")[&format!("{name}.spv")]);
    }
}

#[test]
fn results_do_not_depend_on_threads_order_or_reuse() {
    let project = Project::with_shaders(60);
    project.write("in/copy.comp.spv", modules::compute(1000));
    let rows = project.rows("in -j 1 --no-cache -o one");
    assert_eq!(rows.len(), 63);
    assert_eq!(project.rows("in -j 5 -o five"), rows);
    assert_eq!(project.files("one"), project.files("five"));
    project.succeed("compile in/2 in/1 in/0 -o backwards");
    project.succeed("compile in/0 in/1 in/2 -o forwards");
    assert_eq!(project.files("backwards"), project.files("forwards"));
    assert!(project.succeed("compile in").ends_with("; 1 reused\n"));
    assert!(!project.succeed("compile in --no-cache").contains("reused"));
}

#[test]
fn shards_add_up_to_the_whole() {
    let project = Project::with_shaders(30);
    let shards = [1, 2, 3].map(|index| project.rows(&format!("in --shard {index}/3")));
    assert!(shards.iter().all(|rows| !rows.is_empty()));
    let (mut merged, mut whole) = (shards.concat(), project.rows("in"));
    merged.sort();
    whole.sort();
    assert_eq!(merged, whole);
}

#[test]
fn one_pipeline_is_replayed_by_name() {
    let project = Project::with_shaders(12);
    assert_eq!(
        project.rows("in --only 1/k1"),
        project.rows("in").into_iter().filter(|row| row.starts_with("1/k1,")).collect::<Vec<_>>()
    );
    project.write("in/-it's.spv", modules::compute(1));
    assert_eq!(project.rows("in --only=-it's --validate").len(), 1);
    assert_eq!(project.run("compile in --only k").stderr, "error: found no shaders called k in in\n");
}

#[test]
fn inputs_with_one_name_get_their_own_files() {
    let project = Project::new();
    project.write("a/k.comp.spv", modules::compute(1000));
    project.write("b/k.spv", modules::compute(2000));
    project.write("b/...comp.spv", modules::compute(3000));
    let run = project.run("compile a b/k.spv b/...comp.spv -o out");
    assert_eq!(
        (run.status, &*run.stderr),
        (Some(0), "warning: b/k.spv: another input is called k, so this one is k~2\n")
    );
    assert_eq!(project.names("out"), ["gfx1030/...comp.elf", "gfx1030/k.comp.elf", "gfx1030/k~2.comp.elf"]);
}

#[test]
fn stages_are_linked_however_their_folder_is_written() {
    let project = Project::with_shaders(0);
    assert_eq!(project.rows("in/sky.frag.spv ./in/sky.vert.spv in/../in/sky.frag.spv"), project.rows("in"));
}

#[test]
fn outputs_are_not_taken_for_inputs() {
    for arguments in ["in -o in/out --emit spirv", "in -o in --emit spirv"] {
        let project = Project::with_shaders(0);
        let rows = project.rows(arguments);
        assert_eq!(project.rows(arguments), rows);
    }
}

#[test]
fn outputs_depend_on_the_state_file() {
    let project = Project::with_shaders(0);
    project.write("state.toml", "samples = 4");
    project.succeed("compile in --state state.toml --stats s.csv --depfile s.d");
    assert!(project.read("s.d").ends_with(".spv state.toml\n"));
}

#[cfg(unix)]
#[test]
fn no_name_becomes_a_command_in_a_depfile() {
    let project = Project::new();
    for name in ["a", "b;echo", "c\n\techo", "d!=echo", "e|f"] {
        project.write(&format!("in/{name}.comp.spv"), modules::compute(1));
    }
    let run = project.run("compile in -o out --depfile out.d");
    assert_eq!((run.status, run.stderr.matches("--depfile leaves out").count()), (Some(0), 4));
    assert_eq!(project.read("out.d"), "out/gfx1030/a.comp.elf: in/a.comp.spv\n");
}

#[test]
fn options_reach_the_code() {
    let project = Project::with_shaders(1);
    project.write("state.toml", "color = [{ format = 'R8G8B8A8_UNORM' }]");
    project.write("other/0/k0.comp.spv", modules::compute(77));
    let (plain, packed) = (project.rows("in"), project.rows("in --color r8g8b8a8_unorm"));
    assert_ne!(packed[1], plain[1]);
    assert_eq!(project.rows("in --state state.toml"), packed);
    assert_ne!(project.rows("in --vertex 0=R16G16_SNORM")[0], plain[0]);
    assert_eq!(project.rows("in --spec 7=77")[2], project.rows("other")[0]);
    assert!(project.rows("in --wave 32")[2].starts_with("0/k0,comp,gfx1030,32,"));
}

#[test]
fn targets_are_listed() {
    let project = Project::new();
    assert!(project.succeed("targets").lines().any(|line| line.starts_with("gfx1030") && line.contains("navi21")));
    let targets: Vec<serde_json::Value> = serde_json::from_str(&project.succeed("targets --json")).unwrap();
    assert_eq!(
        targets.iter().find(|target| target["name"] == "gfx1030").unwrap()["wave_sizes"],
        serde_json::json!([32, 64])
    );
}

#[test]
fn bench_accounts_for_every_step() {
    let project = Project::with_shaders(4);
    let result: serde_json::Value =
        serde_json::from_str(&project.succeed("bench in -j 3 --repeat 1 --slowest 2 --json")).unwrap();
    let list = |key: &str, field: &str| {
        result[key].as_array().unwrap().iter().map(|row| row[field].clone()).collect::<Vec<_>>()
    };
    assert_eq!((result["shaders"].as_u64(), list("slowest", "name").len()), (Some(6), 2));
    assert_eq!(list("scaling", "threads"), [1, 2, 3]);
    assert!(["read files", "import"].iter().all(|&step| list("steps", "name").contains(&step.into())));
    assert!(project.succeed("bench in --repeat 1").contains("ns/instruction"));
}
