//! Runs a compiled compute shader's machine code on the emulator.

use crate::{CompiledShader, Error, Result};
use kiln_amd::isa::Program;
use kiln_amd::isa::program::Binding;
use kiln_emulator::{Counts, Options, Resources};

impl CompiledShader {
    /// The descriptors that a run must bind.
    pub fn bindings(&self) -> &[Binding] {
        match &self.program {
            crate::Program::Amd(program) => &program.bindings,
        }
    }

    pub fn push_constant_bytes(&self) -> u32 {
        match &self.program {
            crate::Program::Amd(program) => program.push_constant_bytes,
        }
    }

    /// Makes one dispatch. The emulator sees only the ELF file, so a run also shows that a loader needs nothing else.
    pub fn run(&self, groups: [u32; 3], resources: &mut Resources, options: &mut Options) -> Result<Counts> {
        let program = Program::from_elf(&self.elf()).map_err(Error::internal)?;
        kiln_emulator::amd::dispatch(&program, groups, resources, options).map_err(Error::invalid)
    }
}
