//! Runs a compiled compute shader's machine code on the emulator.

use crate::{CompiledShader, Error, Program, Result};
use kiln_agx::isa::program::Layout;
use kiln_amd::isa::program::DescriptorKind::*;
use kiln_emulator::{Counts, Options, Resources, agx, amd};

/// Descriptors that a run must bind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding {
    pub set: u32,
    pub binding: u32,
    pub count: u32,
    /// A uniform or storage buffer.
    pub is_buffer: bool,
}

impl CompiledShader {
    pub fn bindings(&self) -> Vec<Binding> {
        let binding = |set, binding, count, is_buffer| Binding { set, binding, count, is_buffer };
        let is_buffer =
            |kind| matches!(kind, UniformBuffer | StorageBuffer | DynamicUniformBuffer | DynamicStorageBuffer);
        match &self.program {
            Program::Amd(program) => program
                .bindings
                .iter()
                .map(|own| binding(own.set, own.binding, own.count, is_buffer(own.kind)))
                .collect(),
            Program::Agx(program) => program
                .bindings
                .iter()
                .map(|own| binding(own.set, own.binding, own.count, own.layout == Layout::Buffer))
                .collect(),
        }
    }

    pub fn push_constant_bytes(&self) -> u32 {
        match &self.program {
            Program::Amd(program) => program.push_constant_bytes,
            Program::Agx(program) => program.push_constant_bytes,
        }
    }

    /// Makes one dispatch. The emulator sees only the output file, so a run also shows that a loader needs nothing else.
    pub fn run(&self, groups: [u32; 3], resources: &mut Resources, options: &mut Options) -> Result<Counts> {
        let file = self.elf();
        match self.program {
            Program::Amd(_) => amd::dispatch(
                &kiln_amd::isa::Program::from_elf(&file).map_err(Error::internal)?,
                groups,
                resources,
                options,
            ),
            Program::Agx(_) => agx::dispatch(
                &kiln_agx::isa::Program::from_container(&file).map_err(Error::internal)?,
                groups,
                resources,
                options,
            ),
        }
        .map_err(Error::invalid)
    }
}
