//! The state that a loader gives each hardware stage.

use serde::{Deserialize, Serialize};

use crate::Device;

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
    /// The vertex buffer binding of each descriptor at [`UserData::VertexBuffers`](super::UserData::VertexBuffers).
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
    /// By colour location.
    pub color_formats: [ExportFormat; 8],
    pub depth_format: ExportFormat,
    pub writes_depth: bool,
    pub writes_stencil: bool,
    pub writes_sample_mask: bool,
    /// Alpha to coverage must read the fourth channel of the depth export, and not the first colour.
    #[serde(default)]
    pub writes_coverage_alpha: bool,
    pub kills: bool,
    pub writes_memory: bool,
    pub early_tests: bool,
    /// The input coverage lacks the samples that fail the early tests.
    #[serde(default)]
    pub post_depth_coverage: bool,
    pub per_sample: bool,
    /// An SGPR after the primitive mask says how the vertices of each quad's triangle are rotated.
    #[serde(default)]
    pub loads_provoking_vertex: bool,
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
