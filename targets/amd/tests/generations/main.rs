//! What differs between generations. Each test compiles IR text with every validator, looks for the instructions that
//! the chip calls for, and runs the machine code on the emulator.

mod compute;
mod draws;

use kiln_amd::Amd;
use kiln_amd::abi::Abi;
use kiln_amd::isa::{self, Device, Program};
use kiln_amd::validate::Validate;
use kiln_engine::ir::text::parse;
use kiln_engine::system::AnySystem;
use kiln_engine::{Result, RunOptions, Workspace};
use kiln_passes::dead_code::DeadCode;
use kiln_passes::lowering::Setup;
use std::sync::Arc;

/// A chip of each generation, and those with rules of their own. `wave32` and `spills` may follow a name.
const CHIPS: [&str; 18] = [
    "gfx600",
    "gfx701",
    "gfx703",
    "gfx803",
    "gfx803 spills",
    "gfx900",
    "gfx902:xnack+",
    "gfx906 spills",
    "gfx1010",
    "gfx1012",
    "gfx1030",
    "gfx1100",
    "gfx1100 wave32",
    "gfx1100 spills",
    "gfx1150",
    "gfx1201",
    "gfx1201 wave32",
    "gfx1201 wave32 spills",
];

fn device(target: &str) -> &'static Device {
    Device::find(target.split(' ').next().unwrap()).unwrap()
}

fn compile(target: &str, text: &str, setup: Setup) -> Result<Program> {
    let (amd, mut shader) = (Amd { device: device(target) }, parse(text, &())?);
    let wave_size = Some(if target.contains("wave32") { 32 } else { 64 });
    shader.with_resource(|_, resource: &mut Setup| *resource = Setup { wave_size, ..setup });
    let options = RunOptions { validator: Some(Arc::new(Validate(amd))), ..RunOptions::default() };
    // The optimiser works under one float mode, so blocks with their own get it only for selection.
    let usual = shader.info.fp_mode;
    let own_modes: Vec<_> =
        shader.blocks().map(|block| (block, std::mem::replace(shader.get_mut(block), usual))).collect();
    let schedule = amd.schedule(target.contains("spills"));
    for system in [&DeadCode as &dyn AnySystem].into_iter().chain(schedule.systems()) {
        for &(block, mode) in own_modes.iter().filter(|(_, mode)| *mode != usual && system.name() == "select") {
            shader.set(block, mode);
        }
        Workspace::with(|workspace| options.run(system, &mut shader, workspace))?;
    }
    Ok(shader.with_resource(|_, abi: &mut Abi| abi.program.clone()))
}

/// Pairs of a target and a text that its listing must have or, after `!`, must not have.
type Expected<'a> = &'a [(&'a str, &'a str)];

fn check_listing(target: &str, program: &Program, expected: Expected) {
    let listing = isa::listing(program).unwrap();
    for &(_, text) in expected.iter().filter(|(known, _)| *known == target) {
        let holds = listing.contains(text.trim_start_matches('!')) != text.starts_with('!');
        assert!(holds, "{target} should have `{text}`:\n{listing}");
    }
}

/// Every target that a test runs on.
fn targets<'a>(expected: Expected<'a>) -> std::collections::BTreeSet<&'a str> {
    CHIPS.into_iter().chain(expected.iter().map(|&(target, _)| target)).collect()
}

fn bytes(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}
