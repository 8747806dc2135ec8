//! Starts the waves of a compute dispatch.

use kiln_amd_isa::program::{Compute, Stage};
use kiln_amd_isa::{Generation, Location, Program};

use super::loader::{Command, Loaded, Loader};
use super::machine::Machine;
use super::wave::{Wave, first_lanes};
use crate::junk::Junk;
use crate::{Counts, Error, Memory, Options, Resources};

/// Random bits are often a float too small to show in a sum or a maximum. This is a huge one, whose low half is a NaN.
const LOUD_JUNK: [u8; 4] = 0x7b7b_7fff_u32.to_le_bytes();

/// Runs a compute program over a grid of workgroups, one after another.
pub fn dispatch(
    program: &Program,
    groups: [u32; 3],
    resources: &mut Resources,
    options: &mut Options,
) -> Result<Counts, Error> {
    let compute = checked_state(program)?;
    Loader::scope(resources, |loader| {
        let loaded = loader.load(program, Command { groups, ..Command::default() })?;
        let reversed = options.reversed;
        let (mut machine, mut junk) = (Machine::new(loader.memory(), options), Junk::new(reversed.into()));
        grid(groups).try_for_each(|group| run_group(&loaded, compute, group, &mut machine, &mut junk))?;
        Ok(machine.counts)
    })
}

pub(super) fn checked_state(program: &Program) -> Result<&Compute, Error> {
    let Stage::Compute(compute) = &program.stage else {
        return Err(Error::Setup("only a compute program can be dispatched".into()));
    };
    let invocations = compute.workgroup_size.iter().fold(1, |product, &size| size.saturating_mul(product));
    if !(1..=1024).contains(&invocations) {
        return Err(Error::Setup(format!("a workgroup cannot have the size {:?}", compute.workgroup_size)));
    }
    Ok(compute)
}

/// The ids of a dispatch's workgroups, in the order of their indices.
pub(super) fn grid([width, height, depth]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])))
}

pub(super) fn run_group(
    loaded: &Loaded,
    compute: &Compute,
    group: [u32; 3],
    machine: &mut Machine,
    junk: &mut Junk,
) -> Result<(), Error> {
    let program = loaded.code.program;
    let indices = 0..compute.workgroup_size.iter().product::<u32>().div_ceil(program.wave_size);
    let mut waves: Vec<_> = indices.map(|index| start(loaded, compute, group, index, machine.memory, junk)).collect();
    if machine.is_reversed() {
        waves.reverse();
    }
    let size = program.lds_bytes as usize;
    let mut lds =
        if machine.is_reversed() { LOUD_JUNK.into_iter().cycle().take(size).collect() } else { junk.bytes(size) };
    machine.run(&loaded.code, &mut waves, &mut lds)
}

fn start(
    loaded: &Loaded,
    compute: &Compute,
    group: [u32; 3],
    index: u32,
    memory: &mut Memory,
    junk: &mut Junk,
) -> Wave {
    let (program, [width, height, depth]) = (loaded.code.program, compute.workgroup_size);
    let label = format!("group {},{},{} wave {index}", group[0], group[1], group[2]);
    let (mut wave, scratch_offset) = loaded.new_wave(index as usize, label, memory, junk);
    let (first, invocations) = (index * program.wave_size, width * height * depth);
    let lanes = (invocations - first).min(program.wave_size) as usize;
    wave.set_mask(Location::EXEC, first_lanes(lanes));

    let mut sgprs = loaded.user_data.clone();
    if program.device.architected_sgprs {
        wave.set_scalar(Location::ttmp(7), false, (group[2] << 16 | group[1] & 0xffff).into());
        wave.set_scalar(Location::ttmp(8), false, (index << 25).into());
        wave.set_scalar(Location::ttmp(9), false, group[0].into());
    } else {
        sgprs.extend((0..3).filter(|&axis| compute.workgroup_ids[axis]).map(|axis| group[axis]));
    }
    if compute.tg_size {
        let index_shift = if program.device.generation >= Generation::Gfx10_3 { 20 } else { 6 };
        sgprs.push(u32::from(index == 0) << 31 | index << index_shift | invocations.div_ceil(program.wave_size));
    }
    sgprs.extend(scratch_offset);
    wave.sgprs[..sgprs.len()].copy_from_slice(&sgprs);

    let local_id = |lane: usize| {
        let flat = first + lane as u32;
        [flat % width, flat / width % height, flat / width / height]
    };
    let axes = 0..usize::from(compute.local_ids.clamp(1, 3));
    if program.device.packed_local_ids {
        wave.provide(0, lanes, |lane| axes.clone().map(|axis| local_id(lane)[axis] << (10 * axis)).sum());
    } else {
        axes.for_each(|axis| wave.provide(axis, lanes, |lane| local_id(lane)[axis]));
    }
    wave
}
