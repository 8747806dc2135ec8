//! A compiled shader with all that a loader needs to run it.

mod stage;

use std::ops::Range;

pub use kiln_vulkan::DescriptorKind;
use serde::{Deserialize, Serialize};
pub use stage::*;

use crate::{Device, Generation, Usage};

/// The high half of every 32-bit pointer.
pub const ADDRESS_HIGH: u32 = 0xffff_8000;
/// Where code may start.
pub const ENTRY_ALIGNMENT: usize = 256;
const NOP: u32 = 0xbf80_0000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    pub device: &'static Device,
    pub stage: Stage,
    pub wave_size: u32,
    /// Instructions, then padding, then constant data, then any copy shader.
    #[serde(skip)]
    pub code: Vec<u8>,
    pub instruction_bytes: u32,
    pub padding_bytes: u32,
    /// The highest VGPR in use, plus one.
    pub vgprs: u32,
    /// The highest SGPR in use, plus one, plus [`Device::extra_sgprs`].
    pub sgprs: u32,
    pub lds_bytes: u32,
    pub scratch_bytes_per_lane: u32,
    /// The low byte of the MODE register at the start: rounding in bits 0-3, denormals in bits 4-7.
    pub float_mode: u8,
    /// What each user SGPR holds.
    pub user_data: Vec<UserData>,
    pub bindings: Vec<Binding>,
    pub push_constant_bytes: u32,
    /// Of a geometry shader without NGG.
    #[serde(default)]
    pub copy_shader: Option<Box<CopyShader>>,
}

/// The vertex program that exports what a geometry shader has left in its ring.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CopyShader {
    /// The no-ops in the geometry shader's code that align this one's, which is all that follows them.
    pub gap: Range<u32>,
    pub program: Program,
}

/// The contents of one user SGPR. Pointers are 32 bits wide, below [`ADDRESS_HIGH`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum UserData {
    Unused,
    ScratchBaseLo,
    ScratchBaseHi,
    NumWorkgroups(u8),
    BaseVertex,
    BaseInstance,
    DrawIndex,
    ViewIndex,
    /// Points at one buffer descriptor for each of [`Vertex::buffers`].
    VertexBuffers,
    DescriptorSet(u8),
    /// Points at one pointer per set number.
    DescriptorSetTable,
    /// Points at the push constants, which the descriptors of dynamic buffers follow.
    PushConstantPointer,
    /// The dword of the push constants with this index.
    PushConstant(u16),
    /// Points at an x and a y in f32 for each sample.
    SamplePositions,
    SampleCount,
    /// Points at the attribute ring's buffer descriptor.
    AttributeRing,
    /// Points at the buffer descriptors of the ring that holds patches, and then of the ring of tessellation levels.
    TessellationRings,
    /// Points at a buffer descriptor for each [`GeometryRing`].
    GeometryRings,
    /// Points at the buffer descriptor of the ring of mesh dispatches, and then at the address of the ring of payloads.
    TaskRings,
    /// The place in both rings: of a mesh shader's task, or of a task shader's first workgroup. It has yet to wrap around.
    TaskEntry,
}

/// The views of the two rings around a geometry shader without NGG: ESGS for its inputs, and GSVS for its outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GeometryRing {
    WriteInputs,
    ReadInputs,
    WriteOutputs,
    ReadOutputs,
}

/// The sizes of the two rings between task and mesh shaders.
pub mod task_rings {
    pub const ENTRIES: u32 = 256;
    /// Three workgroup counts, and a byte whose lowest bit says that they are ready.
    pub const DISPATCH_BYTES: u32 = 16;
    pub const PAYLOAD_BYTES: u32 = 16 << 10;
}

/// Where a binding's descriptors lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Binding {
    pub set: u32,
    pub binding: u32,
    pub kind: DescriptorKind,
    pub count: u32,
    /// Bytes from the start of the set; for dynamic buffers, from [`UserData::PushConstantPointer`].
    pub offset: u32,
    pub stride: u32,
}

impl Program {
    /// A program without code, which flushes f32 denormals and keeps the others.
    pub fn new(device: &'static Device, stage: Stage, wave_size: u32) -> Program {
        Program {
            device,
            stage,
            wave_size,
            code: Vec::new(),
            instruction_bytes: 0,
            padding_bytes: 0,
            vgprs: 0,
            sgprs: 0,
            lds_bytes: 0,
            scratch_bytes_per_lane: 0,
            float_mode: 0xc0,
            user_data: Vec::new(),
            bindings: Vec::new(),
            push_constant_bytes: 0,
            copy_shader: None,
        }
    }

    /// Lays out the code. The constant data starts [`Device::padding_bytes`] after the instructions.
    pub fn set_code(&mut self, instructions: &[u32], constant_data: &[u8]) {
        const CODE_END: u32 = 0xbf9f_0000;
        self.instruction_bytes = 4 * instructions.len() as u32;
        self.padding_bytes = self.device.padding_bytes(self.instruction_bytes);
        let filler = if self.device.generation >= Generation::Gfx10 { CODE_END } else { NOP };
        self.code.clear();
        self.code.reserve(self.constant_data_offset() as usize + constant_data.len());
        self.code.resize(self.constant_data_offset() as usize, 0);
        let (words, padding) = self.code.as_chunks_mut().0.split_at_mut(instructions.len());
        words.iter_mut().zip(instructions).for_each(|(bytes, word)| *bytes = word.to_le_bytes());
        padding.fill(filler.to_le_bytes());
        self.code.extend_from_slice(constant_data);
    }

    pub fn attach_copy_shader(&mut self, program: Program) {
        let gap = self.code.len() as u32..self.code.len().next_multiple_of(ENTRY_ALIGNMENT) as u32;
        self.code.extend(NOP.to_le_bytes().into_iter().cycle().take(gap.len()));
        self.code.extend_from_slice(&program.code);
        self.copy_shader = Some(Box::new(CopyShader { gap, program }));
    }

    pub fn constant_data_offset(&self) -> u32 {
        self.instruction_bytes + self.padding_bytes
    }

    pub fn constant_data(&self) -> &[u8] {
        let end = self.copy_shader.as_ref().map_or(self.code.len(), |copy| copy.gap.start as usize);
        &self.code[self.constant_data_offset() as usize..end]
    }

    /// The instructions as dwords, without the padding.
    pub fn words(&self) -> Vec<u32> {
        self.code[..self.instruction_bytes as usize].as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
    }

    pub fn usage(&self) -> Usage {
        let Program { wave_size, vgprs, sgprs, lds_bytes, .. } = *self;
        let usage = Usage { wave_size, vgprs, sgprs, lds_bytes, ..Usage::default() };
        match &self.stage {
            Stage::Compute(compute) => {
                Usage { workgroup_size: compute.workgroup_size.iter().product(), wgp_mode: compute.wgp_mode, ..usage }
            }
            Stage::Pixel(pixel) => Usage { pixel_inputs: pixel.attributes.len() as u32, ..usage },
            Stage::Vertex(Vertex { geometry: Some(geometry), ngg, .. }) if self.device.merged_stages => {
                let inputs = geometry.primitives * geometry.input_vertices;
                let outputs = geometry.lanes() * if *ngg { geometry.max_vertices } else { 1 };
                Usage { workgroup_size: inputs.max(outputs), ..usage }
            }
            Stage::Vertex(Vertex { mesh: Some(mesh), .. }) => Usage { workgroup_size: mesh.lanes, ..usage },
            Stage::Vertex(Vertex { hull: None, .. }) if lds_bytes > 0 => {
                Usage { workgroup_size: Vertex::MOST_IN_GROUP, ..usage }
            }
            Stage::Vertex(_) => usage,
        }
    }
}

impl Device {
    /// The padding after a program of this size, which keeps instruction prefetch inside the code.
    pub fn padding_bytes(&self, instruction_bytes: u32) -> u32 {
        let lines = match self.generation {
            generation if generation >= Generation::Gfx10 => 3,
            _ if self.aligned_vgprs => 16,
            _ => return 0,
        };
        instruction_bytes.next_multiple_of(self.cache_line_bytes) - instruction_bytes + lines * self.cache_line_bytes
    }
}
