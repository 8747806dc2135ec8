//! What the systems of the back end agree on about one shader.

use crate::isa::Program;
use crate::isa::program::Input;
use smallvec::SmallVec;

/// The halves in which a vertex shader finds its vertex and its instance.
pub(crate) const VERTEX_ID: u16 = 10;
pub(crate) const INSTANCE_ID: u16 = 12;
/// The first half of the colours that an epilogue takes.
pub(crate) const FIRST_EXPORT: u32 = 8;

/// The figures that only emission knows. All but the last two leave out the preamble.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub instructions: u32,
    /// Cycles of the float and simple integer unit, and of the complex one.
    pub simple_cycles: u32,
    pub complex_cycles: u32,
    pub arithmetic: u32,
    pub memory: u32,
    pub copies: u32,
    pub jumps: u32,
    pub loops: u32,
    pub spills: u32,
    pub fills: u32,
    pub preamble_instructions: u32,
    /// In bytes, without padding.
    pub code_size: u32,
}

/// The shader resource that grows into the result.
#[derive(Default)]
pub struct Abi {
    pub program: Program,
    pub counts: Counts,
    /// The offsets in the code at which the instructions that have a source line start.
    pub lines: Vec<(u32, kiln_engine::ir::SourceLine)>,
    /// The heap's uniform and the offset of the descriptor that the preamble binds to each state register.
    pub(crate) textures: SmallVec<[(u16, u32); 8]>,
    pub(crate) samplers: SmallVec<[(u16, u32); 8]>,
    pub(crate) has_storage_images: bool,
}

impl Abi {
    /// Takes the next free uniforms.
    pub(crate) fn take_uniforms(&mut self, halves: u16) -> u16 {
        let first = self.program.uniforms.next_multiple_of(halves.into());
        self.program.uniforms = first + u32::from(halves);
        first as u16
    }

    pub(crate) fn find_input(&self, input: Input) -> Option<u16> {
        self.program.inputs.iter().find(|(_, known)| *known == input).map(|&(first, _)| first)
    }

    /// The uniform in which the loader puts `input`.
    pub(crate) fn input(&mut self, input: Input) -> u16 {
        self.find_input(input).unwrap_or_else(|| {
            let first = self.take_uniforms(input.halves());
            self.program.inputs.push((first, input));
            first
        })
    }
}
