//! Starts the SIMD groups of a compute dispatch.

use super::loader::{Command, Loader};
use super::machine::Machine;
use super::threads::{LANES, Position};
use crate::{Counts, Error, Options, Resources};
use kiln_agx_isa::program::Stage;
use kiln_agx_isa::{Program, device};

/// Runs a compute program over a grid of workgroups, one after another.
pub fn dispatch(
    program: &Program,
    groups: [u32; 3],
    resources: &mut Resources,
    options: &mut Options,
) -> Result<Counts, Error> {
    let Stage::Compute { workgroup_size: size } = program.stage else {
        return Err(Error::Setup("only a compute program can be dispatched".into()));
    };
    let count = size.iter().fold(1, |product, &size| size.saturating_mul(product));
    if !(1..=device::threads(program.registers)).contains(&count) {
        return Err(Error::Setup(format!(
            "a workgroup of {size:?} with {} registers does not fit a core",
            program.registers
        )));
    }
    Loader::scope(resources, |loader| {
        let mut loaded = loader.load(program, Command { groups, draw: None })?;
        let mut machine = Machine::new(loader.memory(), options);
        loaded.run_preamble(&mut machine)?;
        let rows = (0..groups[2]).flat_map(|z| (0..groups[1]).map(move |y| (y, z)));
        for group @ [x, y, z] in rows.flat_map(|(y, z)| (0..groups[0]).map(move |x| [x, y, z])) {
            let start = |first: u32| {
                let label = format!("group {x},{y},{z} wave {}", first as usize / LANES);
                let mut threads = loaded.start(label, (count - first) as usize, &mut machine);
                threads.position = Position { group, size, first };
                threads
            };
            let mut all: Vec<_> = (0..count).step_by(LANES).map(start).collect();
            let mut shared = machine.junk.bytes(program.shared_bytes as usize);
            machine.run(&mut loaded, &mut all, &mut shared)?;
        }
        Ok(machine.counts)
    })
}
