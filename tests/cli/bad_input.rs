use crate::{Project, Run, modules};

#[test]
fn each_bad_input_gets_one_message_and_the_rest_is_written() {
    let project = Project::with_shaders(1);
    project.write("in/a.spv", "text");
    project.write("in/b.foz", "text");
    project.write("in/c.comp.spv", modules::broken());
    project.write("notes.txt", "");
    let run = project.run("compile in notes.txt missing -o out --stats s.csv -j 2");
    let lines: Vec<_> = run.stderr.lines().collect();
    let starts = [
        "in/a.spv: not SPIR-V",
        "in/b.foz: not a Fossilize",
        "in/c.comp.spv: invalid",
        "notes.txt: unknown",
        "missing: ",
    ];
    assert!(lines.len() == 5 && lines.iter().zip(starts).all(|(line, start)| line.starts_with(start)), "{lines:#?}");
    assert!(run.status == Some(1) && run.stdout.ends_with("; 5 failed\n"), "{}", run.stdout);
    assert_eq!((project.names("out").len(), project.read("s.csv").lines().count()), (3, 4));
}

#[test]
fn wrong_calls_end_with_status_2_and_write_nothing() {
    let project = Project::with_shaders(0);
    for (arguments, cause) in [
        ("-t gfx9999", "kiln targets"),
        ("--shard 0/2", "from 1 to N"),
        ("--shard 3/2", "from 1 to N"),
        ("--wave 16", "32, 64"),
        ("-j 0", "zero"),
        ("--emit exe", "elf"),
        ("--spec 7", "`=`"),
        ("--color rgba", "R8G8B8A8_UNORM"),
        ("--samples 3", "1, 2, 4"),
        ("--state absent.toml", "absent.toml"),
        ("--skip nothing", "nothing"),
    ] {
        let run = project.run(&format!("compile in -o out --stats s.csv {arguments}"));
        assert!(run.status == Some(2) && run.stderr.contains(cause), "{arguments}: {}", run.stderr);
    }
    assert_eq!(project.names(""), ["in/sky.frag.spv", "in/sky.vert.spv"]);
}

#[test]
fn no_option_overwrites_an_input_or_another_output() {
    let project = Project::with_shaders(0);
    project.write("state.toml", "samples = 4");
    project.succeed("compile in --stats s.csv");
    let before = project.files("");
    for (arguments, cause) in [
        ("compile --stats in/sky.frag.spv in/sky.vert.spv", "is a shader's name"),
        ("compile -o out --depfile in/sky.frag.spv in/sky.vert.spv", "is a shader's name"),
        ("explain --html in/sky.frag.spv in/sky.vert.spv", "is a shader's name"),
        ("check --update --baseline in/sky.frag.spv in/sky.vert.spv", "is a shader's name"),
        ("compile in --stats new --depfile ./new", "--depfile would overwrite"),
        ("compile in --state state.toml --stats state.toml", "--stats would overwrite"),
        ("report s.csv s.csv --html in/../s.csv", "--html would overwrite"),
    ] {
        let run = project.run(arguments);
        assert!(run.status == Some(2) && run.stderr.contains(cause), "{arguments}: {}", run.stderr);
    }
    assert_eq!(project.files(""), before);
}

#[test]
fn a_run_that_finds_nothing_keeps_earlier_statistics() {
    let project = Project::new();
    project.write("in/common.hlsl", "");
    project.write("s.csv", "earlier");
    let run = project.run("compile in --stats s.csv");
    assert!(run.status == Some(1) && run.stderr.contains("give --stage"), "{}", run.stderr);
    assert_eq!(project.run("compile misspelt --stats s.csv").status, Some(1));
    assert_eq!((project.read("s.csv"), project.names("").len()), ("earlier".into(), 2));
}

#[test]
fn an_output_that_cannot_be_written_costs_only_its_pipeline() {
    let project = Project::with_shaders(1);
    project.write("out/gfx1030/0", "a file in a folder's place");
    let run = project.run("compile in -o out");
    assert!(run.status == Some(1) && run.stderr.starts_with("in/0/k0.comp.spv: cannot write out/"), "{}", run.stderr);
    assert_eq!(project.names("out"), ["gfx1030/0", "gfx1030/sky.frag.elf", "gfx1030/sky.vert.elf"]);
}

fn closed_pipe() -> std::io::PipeWriter {
    std::io::pipe().unwrap().1
}

#[test]
fn a_closed_pipe_is_a_failure_and_no_panic() {
    let project = Project::with_shaders(0);
    project.succeed("compile in --stats s.csv");
    let commands = ["compile in --stats -", "report s.csv s.csv", "explain in", "opt in/sky.frag.spv", "targets"];
    for arguments in commands.into_iter().chain(["completions bash", "bench in", "check in --baseline s.csv"]) {
        let run = Run::of(project.command(arguments).stdout(closed_pipe()));
        let is_told = run.stderr.starts_with("error: cannot write to standard output");
        assert!(run.status == Some(1) && is_told, "{arguments}: {}", run.stderr);
    }
}

#[test]
fn a_closed_pipe_for_messages_costs_no_output() {
    let project = Project::with_shaders(1);
    project.write("in/a.spv", "text");
    let run = Run::of(project.command("compile in -o out --stats out/s.csv").stderr(closed_pipe()));
    assert_eq!((run.status, project.names("out").len()), (Some(1), 4));
}

#[cfg(unix)]
#[test]
fn a_link_among_the_outputs_is_replaced_and_not_followed() {
    let project = Project::with_shaders(0);
    project.write("precious", "text");
    project.write("out/gfx1030/sky.vert.elf", "");
    std::os::unix::fs::symlink(project.path("precious"), project.path("out/gfx1030/sky.frag.elf")).unwrap();
    project.succeed("compile in -o out");
    assert_eq!(project.read("precious"), "text");
    assert!(project.files("out").values().all(|bytes| bytes.starts_with(b"\x7fELF")));
}

#[test]
fn a_panic_costs_only_its_pipeline() {
    use shaderkiln::batch::{Batch, Failure};
    use shaderkiln::inputs::{LoadOptions, Loader, Search};
    use shaderkiln::{Compiler, Options, pipeline::Stage};
    let project = Project::with_shaders(1);
    let observer =
        |_: &'static str, shader: &shaderkiln::engine::Shader| assert!(shader.info.stage == Stage::Compute, "planted");
    let compiler = Compiler::new(Options { observer: Some(std::sync::Arc::new(observer)), ..Options::default() });
    let (loader, mut reports) = (Loader::new(LoadOptions::default()), Vec::new());
    let flow = Batch::new(&compiler, &loader).run(Search::new([project.path("in")]), |report| {
        reports.extend(report.pipelines);
        std::ops::ControlFlow::Continue(())
    });
    assert!(
        flow.is_continue() && matches!(&reports[0].failures[..], [Failure::Panic(message)] if message == "planted")
    );
    assert_eq!((reports[1].failures.len(), reports[1].shaders().count()), (0, 1));
}
