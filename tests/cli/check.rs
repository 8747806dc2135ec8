//! `kiln check`

use crate::{Project, modules};
use shaderkiln::pack::PackWriter;

#[test]
fn each_matching_entry_applies() {
    let project = Project::with_shaders(2);
    let budget = "\u{feff}[[budget]]\r\nmatch = '**'\r\nmax_spills = 0\r\nmin_waves = 1\r\n";
    project.write("budget.toml", budget);
    assert!(project.succeed("check in --budget budget.toml").ends_with("; 0 limits broken\n"));

    let stricter =
        "[[budget]]\nmatch = '1/**'\nmin_waves = 99\n[[budget]]\nmatch = '**'\ntarget = 'gfx900'\nmax_vgprs = 0";
    project.write("budget.toml", format!("{budget}{stricter}"));
    let run = project.run("check in --budget budget.toml");
    let expected =
        "warning: the budget for `**` matches no shader\n1/k1 comp gfx1030: 16 waves, but min_waves is 99 for `1/**`\n";
    assert_eq!((run.status, &*run.stderr), (Some(1), expected));
}

#[test]
fn a_misspelt_limit_is_refused() {
    let project = Project::with_shaders(0);
    project.write("budget.toml", "[[budget]]\nmatch = '**'\nmax_vgpr = 3\n");
    let run = project.run("check in --budget budget.toml");
    assert!(run.status == Some(2) && run.stderr.contains("unknown field `max_vgpr`"), "{}", run.stderr);
}

#[test]
fn a_baseline_holds_within_its_tolerance() {
    let project = Project::with_shaders(1);
    project.succeed("check in --baseline base.csv --update");
    project.succeed("check in --baseline base.csv");

    let baseline = project.read("base.csv");
    let count = baseline.lines().nth(1).unwrap().split(',').nth(3).unwrap();
    project.write("base.csv", baseline.replace(&format!("comp,gfx1030,{count},"), "comp,gfx1030,1,"));
    let run = project.run("check in --baseline base.csv --tolerance 5");
    let expected = format!("0/k0 comp gfx1030: {count} instructions, but the baseline is 1 with 5% tolerance\n");
    assert_eq!((run.status, run.stderr), (Some(1), expected));
    project.succeed("check in --baseline base.csv --tolerance instructions=5000 --tolerance 0");

    project.write("in/new.comp.spv", modules::compute(1));
    assert!(project.run("check in --baseline base.csv").stderr.contains("new comp gfx1030: not in the baseline"));
}

#[test]
fn a_baseline_without_figures_does_not_pass() {
    let project = Project::with_shaders(1);
    project.write("base.csv", "name,stage,target\n0/k0,comp,gfx1030\n");
    let run = project.run("check in --baseline base.csv");
    assert!(run.status == Some(2) && run.stderr.contains("no figures for instructions, waves"), "{}", run.stderr);

    project.write("base.csv", "name,stage,target,instructions\n0/k0,comp,gfx1030,99999\n");
    let run = project.run("check in --baseline base.csv");
    assert!(run.stderr.starts_with("warning: base.csv: it has no figures for waves"), "{}", run.stderr);
}

#[test]
fn an_empty_cell_in_a_baseline_does_not_pass() {
    let project = Project::with_shaders(1);
    let rows = "0/k0,comp,gfx1030,\nsky,vert,gfx1030,99999\nsky,frag,gfx1030,99999\n";
    project.write("base.csv", format!("name,stage,target,instructions\n{rows}"));
    let run = project.run("check in --baseline base.csv");
    let expected = "0/k0 comp gfx1030: the baseline has no figure for instructions; add it with --update\n";
    assert!(run.status == Some(1) && run.stderr.ends_with(expected), "{}", run.stderr);
}

#[test]
fn a_pack_is_checked_as_it_was_built() {
    let project = Project::new();
    project.write("all.bin", include_bytes!("../library/version-1.kpack"));
    project.write("budget.toml", "[[budget]]\nmatch = '*+HALF=1'\ntarget = 'gfx1030'\nmin_waves = 99");
    let run = project.run("check all.bin --budget budget.toml");
    let expected = "tint+HALF=1 comp gfx1030: 16 waves, but min_waves is 99 for `*+HALF=1`\n";
    assert_eq!((run.status, &*run.stderr), (Some(1), expected));
    assert_eq!(project.run("check all.bin --baseline all.bin --update").status, Some(2));
    project.succeed("check all.bin --baseline base.csv --update");
    assert_eq!(project.succeed("check all.bin --baseline base.csv"), "read 4 shaders; 0 limits broken\n");
}

#[test]
fn an_empty_pack_does_not_pass_and_leaves_the_baseline() {
    let project = Project::new();
    project.write("all.kpack", PackWriter::default().finish());
    project.write("base.csv", "earlier");
    let run = project.run("check all.kpack --baseline base.csv --update");
    assert_eq!((run.status, &*run.stderr), (Some(1), "error: found no shaders in all.kpack\n"));
    assert_eq!(project.read("base.csv"), "earlier");
}

#[test]
fn a_failed_input_leaves_the_baseline() {
    let project = Project::with_shaders(1);
    project.write("base.csv", "earlier");
    project.write("in/bad.comp.spv", modules::broken());
    assert_eq!(project.run("check in --baseline base.csv --update").status, Some(1));
    assert_eq!(project.read("base.csv"), "earlier");
}
