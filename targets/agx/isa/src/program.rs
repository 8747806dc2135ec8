//! A compiled shader with all that a loader needs, and the file that holds it.

use serde::{Deserialize, Serialize};

const MAGIC: &[u8; 8] = b"KILNAGX1";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    pub stage: Stage,
    /// The offset of the main shader. Unless it is zero, the code starts with a preamble that runs once before.
    pub main: u32,
    /// In halves, like the next two.
    pub registers: u32,
    pub preamble_registers: u32,
    pub uniforms: u32,
    /// The uniforms that the loader fills, by their first half.
    pub inputs: Vec<(u16, Input)>,
    pub bindings: Vec<Binding>,
    pub push_constant_bytes: u32,
    pub texture_states: u32,
    /// The loader fills the first with an unfiltered sampler that has a transparent border.
    pub sampler_states: u32,
    pub shared_bytes: u32,
    /// Per thread.
    pub stack_bytes: u32,
    pub constant_data: Vec<u32>,
    #[serde(skip)]
    pub code: Vec<u8>,
}

/// What a uniform holds when the preamble starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Input {
    // 64-bit addresses.
    DescriptorSet(u32),
    PushConstants,
    ConstantData,
    /// A table with a buffer descriptor for each vertex binding.
    VertexBuffers,
    // 32 bits.
    Groups(u8),
    BaseVertex,
    BaseInstance,
    DrawIndex,
    ViewIndex,
    /// One for a triangle fan whose first vertex provokes, and otherwise zero.
    IsFan,
    Word(u32),
    // 16 bits.
    Half(u16),
}

impl Input {
    pub fn halves(self) -> u16 {
        match self {
            Input::DescriptorSet(_) | Input::PushConstants | Input::ConstantData | Input::VertexBuffers => 4,
            Input::Half(_) => 1,
            _ => 2,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub set: u32,
    pub binding: u32,
    pub layout: Layout,
    pub count: u32,
    /// In bytes from the start of the set.
    pub offset: u32,
}

/// What each element of a binding holds; see [`descriptor`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    Buffer,
    /// Also a texel buffer.
    Image,
    Sampler,
    /// An image, then a sampler.
    Combined,
}

impl Layout {
    pub fn bytes(self) -> u32 {
        [16, 96, 16, 112][self as usize]
    }
}

/// The offsets in bytes of the parts of descriptors.
pub mod descriptor {
    pub const BUFFER_ADDRESS: u32 = 0;
    pub const BUFFER_SIZE: u32 = 8;
    /// Only for a vertex buffer.
    pub const BUFFER_STRIDE: u32 = 12;

    /// The hardware's descriptors for reading and for writing.
    pub const TEXTURE: u32 = 0;
    pub const WRITER: u32 = 24;
    /// Width, height, and depth or layers. A texel buffer's width is all its texels.
    pub const IMAGE_SIZE: u32 = 48;
    pub const IMAGE_LEVELS: u32 = 60;
    pub const IMAGE_SAMPLES: u32 = 64;
    /// The last layer of an array, or its last cube.
    pub const IMAGE_LAST_LAYER: u32 = 68;
    /// For atomics: the first texel's address, then the texels in a row and in a layer.
    pub const IMAGE_ADDRESS: u32 = 72;
    pub const IMAGE_PITCHES: u32 = 80;
    /// A texel buffer is a 2D image of this width.
    pub const TEXEL_BUFFER_WIDTH: u32 = 16384;

    /// The hardware's descriptor, its index in the sampler heap, and the bias as a 32-bit float.
    pub const SAMPLER: u32 = 0;
    pub const SAMPLER_INDEX: u32 = 8;
    pub const SAMPLER_BIAS: u32 = 12;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Compute {
        workgroup_size: [u32; 3],
    },
    /// What each index of `st_var` holds.
    Vertex {
        outputs: Vec<Varying>,
    },
    Fragment(Fragment),
}

impl Default for Stage {
    fn default() -> Stage {
        Stage::Compute { workgroup_size: [1; 3] }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Varying {
    /// In a fragment shader, the depth and 1/w.
    Position(u8),
    /// Four times the location, plus the component.
    User(u16),
    PointSize,
    /// The layer in the low half and the viewport in the high one.
    LayerAndViewport,
    ClipDistance(u8),
    PrimitiveId,
    PointCoord(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Shading {
    Perspective,
    Linear,
    Flat,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fragment {
    /// What each coefficient register holds.
    pub coefficients: Vec<(Varying, Shading)>,
    pub colors: Vec<Color>,
    /// The size of a sample in the tilebuffer.
    pub sample_bytes: u32,
    /// The shader starts the depth test itself, with `sample_mask` or `zs_emit`.
    pub runs_tests: bool,
    /// It does so before anything else, and the pixels that fail go on as helpers.
    #[serde(default)]
    pub tests_first: bool,
    pub writes_depth: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Color {
    pub location: u32,
    /// The second source of dual-source blending.
    pub second_source: bool,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    /// Stored at this offset in the sample.
    Tile(u32),
    /// Left in four words from this half on, for an epilogue that takes the place of the last `stop`.
    Registers(u32),
}

impl Program {
    /// The magic bytes, the length of the JSON as 32 bits, the JSON of all but the code, and the code.
    pub fn to_container(&self) -> Vec<u8> {
        let header = serde_json::to_vec(self).expect("it has no maps");
        [MAGIC, &(header.len() as u32).to_le_bytes()[..], &header, &self.code].concat()
    }

    pub fn from_container(bytes: &[u8]) -> Result<Program, String> {
        let (length, rest) =
            bytes.strip_prefix(MAGIC).and_then(|rest| rest.split_first_chunk()).ok_or("this is no AGX container")?;
        let (header, code) =
            rest.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or("the container is cut short")?;
        let program =
            serde_json::from_slice(header).map_err(|error| format!("the container's header is malformed: {error}"))?;
        Ok(Program { code: code.into(), ..program })
    }
}
