//! Runs a compiled compute shader's machine code on the emulator.

use crate::{CompiledShader, Error, Result};
use kiln_amd::isa::Program;
use kiln_emulator::{Counts, Options, Resources};

impl CompiledShader {
    /// Makes one dispatch. The emulator sees only the ELF file, so a run also shows that a loader needs nothing else.
    pub fn run(&self, groups: [u32; 3], resources: &mut Resources, options: &mut Options) -> Result<Counts> {
        let program = Program::from_elf(&self.elf()).map_err(Error::internal)?;
        kiln_emulator::amd::dispatch(&program, groups, resources, options).map_err(Error::invalid)
    }
}
