//! Tests on what glslang and spirv-opt write. They need those tools on the path.

#[path = "../common/mod.rs"]
mod common;

use common::mutation::survive_damage;
use common::random_programs::Program;
use common::{import, source};
use kiln_engine::pipeline::Stage;
use std::process::Command;

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");

/// Runs a tool that takes `-o`, and gives the module that it writes.
fn output_of(tool: &mut Command) -> Vec<u32> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let output = tool.arg("-o").arg(file.path()).output().expect("the tool is on the path");
    assert!(output.status.success(), "{tool:?}: {}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    std::fs::read(file.path()).unwrap().as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect()
}

fn compile(name: &str, options: &[&str]) -> Vec<u32> {
    output_of(Command::new("glslangValidator").args(options).arg(format!("{PROGRAMS}/{name}")))
}

/// spirv-opt also validates its input.
fn optimise(module: &[u32], passes: &[&str]) -> Vec<u32> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), module.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>()).unwrap();
    output_of(Command::new("spirv-opt").arg("--scalar-block-layout").args(passes).arg(file.path()))
}

fn passes_its_checks(name: &str, least: u32) {
    let plain = compile(name, &["--target-env", "vulkan1.3"]);
    let with_debug_info = compile(name, &["--target-env", "vulkan1.1", "-gVS"]);
    let mut words: Vec<_> = (0..128u8).map(|index| f32::from(index).to_bits()).collect();
    words[..4].fill(0);
    for module in [&plain, &with_debug_info, &optimise(&plain, &["-O"])] {
        let report = common::interpreter::run(&import(&source(Stage::Compute, module)).unwrap(), &words);
        assert!(report[1] == 0, "a check fails at {name}:{}", report[1]);
        assert!(report[0] >= least, "only {} checks ran", report[0]);
    }
    survive_damage(Stage::Compute, &plain, 500);
}

#[test]
fn float_functions_agree_with_glslang() {
    passes_its_checks("floats.comp", 100);
}

#[test]
fn integers_of_every_width_agree_with_glslang() {
    passes_its_checks("integers.comp", 200);
}

#[test]
fn layouts_and_arrays_hold_what_they_should() {
    passes_its_checks("memory.comp", 40);
}

#[test]
fn images_and_fragment_inputs_get_their_operands() {
    let module = compile("graphics.frag", &["--target-env", "vulkan1.3"]);
    let shader = import(&source(Stage::Fragment, &module)).unwrap();
    let ir = kiln_engine::ir::text::print(&shader, &());
    let program = std::fs::read_to_string(format!("{PROGRAMS}/graphics.frag")).unwrap();
    let expected = program.lines().filter_map(|line| line.trim().strip_prefix("//> "));
    let missing: Vec<_> = expected.filter(|part| !ir.contains(part)).collect();
    assert!(missing.is_empty(), "{missing:#?} not in\n{ir}");
    assert!(shader.info.fragment.per_sample);
    survive_damage(Stage::Fragment, &module, 3000);
}

/// The optimiser adds phis, values that cross blocks, and merged blocks and returns.
#[test]
fn random_programs_keep_their_behaviour_through_spirv_opt() {
    for seed in 0..std::env::var("KILN_PROGRAMS").map_or(40, |count| count.parse().unwrap()) {
        let program = Program::new(seed);
        let passes: &[_] = match seed % 4 {
            0 => &["-O"],
            1 => &["--ssa-rewrite"],
            _ => &["--eliminate-dead-branches", "--ssa-rewrite", "--redundancy-elimination", "--merge-blocks"],
        };
        program.check(&optimise(&program.module(), passes), seed);
    }
}
