//! A compiled shader with all that a loader needs to run it.

use std::ops::Range;

pub use kiln_vulkan::DescriptorKind;
use serde::{Deserialize, Serialize};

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

/// The hardware stage, and how it is set up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Compute(Compute),
    Vertex(Vertex),
    Pixel(Pixel),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compute {
    pub workgroup_size: [u32; 3],
    /// Which workgroup ids follow the user SGPRs.
    pub workgroup_ids: [bool; 3],
    /// The SGPR with the wave's index and the wave count follows those.
    pub tg_size: bool,
    /// Local invocation id components that the hardware provides: 1 to 3.
    pub local_ids: u8,
    pub wgp_mode: bool,
    /// Each workgroup ends by starting mesh workgroups.
    #[serde(default)]
    pub is_task: bool,
}

/// What the four channels of a parameter carry: each a varying's `location * 4 + component`.
pub type Channels = [Option<u16>; 4];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vertex {
    pub ngg: bool,
    /// The hardware provides the primitive id, and no two primitives share their provoking vertex. An NGG shader is then not
    /// in the passthrough mode.
    pub primitive_id: bool,
    /// VGPR_COMP_CNT: the index of the last input VGPR that the hardware provides.
    pub vgpr_component_count: u8,
    /// The vertex buffer binding of each descriptor at [`UserData::VertexBuffers`].
    pub buffers: Vec<u32>,
    pub positions: Positions,
    pub parameters: Vec<Channels>,
    /// The vertices come from the tessellator, or with a `hull` their patches go to it.
    pub tessellation: Option<Tessellation>,
    /// The program ends in a control shader, runs on the HS stage and exports nothing.
    pub hull: Option<Hull>,
    pub geometry: Option<Geometry>,
    /// Before GFX9: the program exports nothing, and leaves its vertices to the next.
    #[serde(default)]
    pub feeds: Option<Feeds>,
    #[serde(default)]
    pub mesh: Option<Mesh>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Feeds {
    /// It runs on the LS stage, and writes to the LDS of the hull program's group.
    Hull,
    /// It runs on the ES stage, and writes this many words of each vertex to the ESGS ring.
    Geometry(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mesh {
    /// The size of a group: enough for the shader's invocations, for its vertices and for its primitives.
    pub lanes: u32,
    pub output: Shape,
    pub max_vertices: u32,
    pub max_primitives: u32,
    /// How many of the last parameters belong to primitives.
    pub primitive_parameters: u32,
    /// What the second channel of a primitive's export holds.
    pub layer: bool,
    pub viewport: bool,
    pub shading_rate: bool,
}

/// What the tessellator cuts up, or what a geometry shader emits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    Points,
    Lines,
    Triangles,
    Quads,
}

impl Shape {
    pub fn corners(self) -> u32 {
        self as u32 + 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Spacing {
    Equal,
    FractionalEven,
    FractionalOdd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tessellation {
    pub domain: Shape,
    pub spacing: Spacing,
    pub clockwise: bool,
    pub point_mode: bool,
}

impl Tessellation {
    /// How many outer and inner levels a patch has in the ring.
    pub fn levels(&self) -> [u32; 2] {
        match self.domain {
            Shape::Quads => [4, 2],
            Shape::Triangles => [3, 1],
            _ => [2, 0],
        }
    }

    pub fn primitive(&self) -> Shape {
        match self.domain {
            _ if self.point_mode => Shape::Points,
            Shape::Quads => Shape::Triangles,
            shape => shape,
        }
    }
}

/// A group of a control shader is one wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hull {
    pub input_vertices: u32,
    pub output_vertices: u32,
    /// The most in a group.
    pub patches: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Geometry {
    pub input_vertices: u32,
    pub output: Shape,
    pub max_vertices: u32,
    pub invocations: u32,
    /// The most input primitives in a group.
    pub primitives: u32,
    /// Each invocation of a primitive has a group of its own.
    pub splits_invocations: bool,
    /// GS_VGPR_COMP_CNT.
    pub vgpr_component_count: u8,
    /// Without NGG: the words of each vertex in the GSVS ring.
    #[serde(default)]
    pub output_words: u32,
}

impl Geometry {
    /// The most invocations in a group.
    pub fn lanes(&self) -> u32 {
        self.primitives * if self.splits_invocations { 1 } else { self.invocations }
    }
}

impl Vertex {
    /// The most vertices in an NGG group.
    pub const MOST_IN_GROUP: u32 = 256;

    /// Whether a wave has lanes of two kinds, each with a count from which it must set EXEC itself.
    #[inline]
    pub fn is_merged(&self, device: &Device) -> bool {
        self.ngg || device.merged_stages && (self.hull.is_some() || self.geometry.is_some())
    }

    pub fn needs_copy_shader(&self) -> bool {
        self.geometry.is_some() && !self.ngg
    }
}

/// What follows the position in the position exports: a vector of the first four if any is set, then the distances.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Positions {
    pub point_size: bool,
    pub layer: bool,
    pub viewport: bool,
    pub shading_rate: bool,
    /// Which of the eight distance channels clip, and which cull.
    pub clip_mask: u8,
    pub cull_mask: u8,
}

impl Positions {
    /// The number of position exports.
    pub fn exports(&self) -> u32 {
        let distances = self.clip_mask | self.cull_mask;
        let extras = self.point_size || self.layer || self.viewport || self.shading_rate;
        1 + u32::from(extras) + u32::from(distances & 0x0f != 0) + u32::from(distances & 0xf0 != 0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pixel {
    /// SPI_PS_INPUT_ENA: the input VGPRs that the hardware fills.
    pub input_enable: u32,
    /// SPI_PS_INPUT_ADDR: the input VGPRs that have a place.
    pub input_address: u32,
    pub attributes: Vec<Attribute>,
    /// By colour attachment.
    pub color_formats: [ExportFormat; 8],
    pub depth_format: ExportFormat,
    pub writes_depth: bool,
    pub writes_stencil: bool,
    pub writes_sample_mask: bool,
    pub kills: bool,
    pub writes_memory: bool,
    pub early_tests: bool,
    pub per_sample: bool,
}

/// The bits of [`Pixel::input_enable`], in the order of their VGPRs.
impl Pixel {
    pub const PERSPECTIVE_SAMPLE: u32 = 1 << 0;
    pub const PERSPECTIVE_CENTER: u32 = 1 << 1;
    pub const PERSPECTIVE_CENTROID: u32 = 1 << 2;
    pub const PERSPECTIVE_PULL_MODEL: u32 = 1 << 3;
    pub const LINEAR_SAMPLE: u32 = 1 << 4;
    pub const LINEAR_CENTER: u32 = 1 << 5;
    pub const LINEAR_CENTROID: u32 = 1 << 6;
    pub const LINE_STIPPLE: u32 = 1 << 7;
    pub const POSITION_X: u32 = 1 << 8;
    pub const POSITION_Y: u32 = 1 << 9;
    pub const POSITION_Z: u32 = 1 << 10;
    pub const POSITION_W: u32 = 1 << 11;
    pub const FRONT_FACE: u32 = 1 << 12;
    pub const ANCILLARY: u32 = 1 << 13;
    pub const SAMPLE_COVERAGE: u32 = 1 << 14;
    pub const POSITION_FIXED: u32 = 1 << 15;
    /// The VGPRs that each bit brings.
    pub const INPUT_VGPRS: [u8; 16] = [2, 2, 2, 3, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1];
}

/// One interpolated input of a pixel shader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attribute {
    pub flat: bool,
    /// The three vertices' values arrive as they are, not as differences.
    pub explicit: bool,
    pub fp16: bool,
    pub point_coord: bool,
    /// It comes from a mesh shader's primitive. These attributes are the last.
    #[serde(default)]
    pub per_primitive: bool,
    pub channels: Channels,
}

/// SPI_SHADER_COL_FORMAT and SPI_SHADER_Z_FORMAT, with the hardware's numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ExportFormat {
    #[default]
    Zero,
    R32,
    Gr32,
    Ar32,
    Fp16,
    Unorm16,
    Snorm16,
    Uint16,
    Sint16,
    Abgr32,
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
