//! What is compiled: SPIR-V stages and the Vulkan state that shapes their code.

pub use kiln_vulkan::{DescriptorKind, Numeric};
use std::sync::Arc;

/// A shader stage, in pipeline order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    Vertex,
    TessControl,
    TessEval,
    Geometry,
    Task,
    Mesh,
    Fragment,
    #[default]
    Compute,
}

impl Stage {
    pub const ALL: [Stage; 8] = {
        use Stage::*;
        [Vertex, TessControl, TessEval, Geometry, Task, Mesh, Fragment, Compute]
    };

    /// The usual file extension, which is also the stage's name in statistics.
    pub fn name(self) -> &'static str {
        ["vert", "tesc", "tese", "geom", "task", "mesh", "frag", "comp"][self as usize]
    }

    pub fn has_workgroups(self) -> bool {
        matches!(self, Stage::Compute | Stage::Task | Stage::Mesh)
    }

    pub fn from_name(name: &str) -> Option<Stage> {
        Stage::ALL.into_iter().find(|stage| stage.name().eq_ignore_ascii_case(name))
    }
}

/// Stages that are linked and compiled together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pipeline {
    /// In pipeline order. A lone graphics stage keeps all its varyings.
    pub stages: Vec<StageSource>,
    pub state: PipelineState,
}

/// One entry point of a SPIR-V module.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StageSource {
    pub stage: Stage,
    /// The module's words, in the host's byte order.
    pub spirv: Arc<[u32]>,
    /// `None` takes the module's first entry point for `stage`.
    pub entry: Option<String>,
    pub specialization: Vec<Specialization>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Specialization {
    pub id: u32,
    pub value: SpecializationValue,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SpecializationValue {
    Bits(u64),
    /// `true`, `-7`, `0.25` or raw bits as `0x3c00`, read according to the constant's type.
    Text(String),
}

impl VertexAttribute {
    /// A 64-bit attribute of three or four channels covers two locations.
    #[inline]
    pub fn covers(&self, location: u32) -> bool {
        location.wrapping_sub(self.location) < self.format.bytes().div_ceil(16)
    }
}

/// Fixed-function state. Whatever is `None` is derived from what the shaders declare.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PipelineState {
    pub layout: Option<PipelineLayout>,
    /// The set and binding of each sampler with a Y'CbCr conversion, which no shader may use.
    pub ycbcr_bindings: Vec<(u32, u32)>,
    /// By default: binding 0, packed in location order, in 32-bit formats of each input's type.
    pub vertex_attributes: Option<Vec<VertexAttribute>>,
    /// An input that `vertex_attributes` leaves out has its default format, in the first free binding. Otherwise it reads (0, 0, 0, 1).
    pub completes_vertex_attributes: bool,
    /// Pairs of a per-instance binding and how many instances share an element of it, where that is not one.
    pub instance_divisors: Vec<(u32, u32)>,
    /// Indexed by location. By default every output has a four-channel 32-bit target.
    pub color_targets: Option<Vec<ColorTarget>>,
    pub topology: Topology,
    /// The polygon mode is, or may be, that which draws a triangle's vertices as points.
    pub polygons_as_points: bool,
    /// Zero takes the control shader's output size.
    pub patch_control_points: u32,
    /// Zero and one both mean a single sample.
    pub samples: u32,
    pub sample_shading: bool,
    /// The shading rate may make a fragment cover several pixels.
    pub coarse_shading: bool,
    pub alpha_to_coverage: bool,
    /// Every colour that is not an integer gets an alpha of one, after alpha to coverage has read the shader's.
    pub alpha_to_one: bool,
    /// A logic operation may apply to the colours, or a write mask that `color_targets` does not show.
    pub combines_colors: bool,
    /// The views of a multiview pass; zero without multiview.
    pub view_mask: u32,
    pub robust_buffer_access: bool,
    /// Flat inputs come from a primitive's last vertex, as in OpenGL.
    pub provoking_last: bool,
    /// By `Stage`: the subgroup size that it requires, or zero.
    pub subgroup_sizes: [u32; Stage::ALL.len()],
    pub unknown: UnknownState,
}

/// State that a draw sets, or a library that is linked later. The code must suit any value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct UnknownState {
    /// `PipelineState::topology` is only the likeliest.
    pub topology: bool,
    pub samples: bool,
    pub alpha_to_coverage: bool,
    /// It may read a second source.
    pub blend_equation: bool,
}

impl PipelineState {
    pub fn may_multisample(&self) -> bool {
        self.samples > 1 || self.unknown.samples
    }

    /// How many instances share an element of a per-instance binding. Zero means all of them.
    pub fn instance_divisor(&self, binding: u32) -> u32 {
        self.instance_divisors.iter().find(|pair| pair.0 == binding).map_or(1, |pair| pair.1)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PipelineLayout {
    /// Sorted by set, then binding.
    pub bindings: Vec<Binding>,
    pub push_constant_bytes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Binding {
    pub set: u32,
    pub binding: u32,
    pub kind: DescriptorKind,
    pub count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VertexAttribute {
    pub location: u32,
    pub binding: u32,
    pub offset: u32,
    pub stride: u32,
    pub per_instance: bool,
    pub format: Format,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ColorTarget {
    /// `None` where the location has no attachment.
    pub format: Option<Format>,
    /// Bit 0 is red.
    pub write_mask: u8,
    pub blends: bool,
    /// A blend factor reads the source's alpha.
    pub blend_reads_alpha: bool,
    pub dual_source: bool,
}

/// The layout of a vertex attribute or texel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    /// Width of red, green, blue and alpha; zero where the channel is absent.
    pub bits: [u8; 4],
    pub numeric: Numeric,
    /// Blue is stored in the lowest bits, and red in blue's place.
    pub bgra: bool,
}

impl Format {
    pub fn channels(self) -> u32 {
        self.bits.iter().filter(|&&bits| bits != 0).count() as u32
    }

    pub fn bytes(self) -> u32 {
        self.bits.iter().map(|&bits| u32::from(bits)).sum::<u32>().div_ceil(8)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Topology {
    Points,
    Lines,
    #[default]
    Triangles,
    LinesWithAdjacency,
    TrianglesWithAdjacency,
    Patches,
}
