//! Facts about a whole shader.

use super::{FpMode, ScalarKind, Shape, Spacing, Type};
use crate::pipeline::{DescriptorKind, Stage};

/// How far compilation has come, which decides the rules that the IR follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Mid-level SSA.
    #[default]
    Mid,
    /// Machine instructions in SSA form, with structured control flow.
    Selected,
    /// Every value has a `Register`. Phis remain, and copies before them put their operands in place.
    Allocated,
    /// Only real instructions and branches. Values merely name registers.
    Linear,
}

/// A descriptor binding that the module declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource {
    pub set: u32,
    pub binding: u32,
    pub kind: DescriptorKind,
    /// Zero for an array without a size.
    pub count: u32,
}

/// A variable that is indexed at run time, as a row of scalar slots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalArray {
    /// The range of `Info::local_slots` with the type of each slot.
    pub slots: std::ops::Range<u32>,
    /// Where the array is a constant table: its offset in `Info::constant_data`, at `slot_bytes` a slot.
    pub table: Option<u32>,
    /// The distance between slots in memory: eight if any has 64 bits, otherwise four.
    pub slot_bytes: u32,
}

/// A location that a vertex shader declares as input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VertexInput {
    pub location: u32,
    /// In 32-bit slots.
    pub components: u8,
    pub kind: ScalarKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FragmentInfo {
    pub early_tests: bool,
    /// The input sample mask lacks the samples that fail the early tests.
    pub post_depth_coverage: bool,
    /// The shader itself asks to run once per sample.
    pub per_sample: bool,
    /// Its demotions are those of `OpKill`, whose lanes must not keep a loop running.
    pub kills: bool,
    /// Helper lanes take part in all subgroup operations, and not only in those of a quad.
    pub full_quads: bool,
}

/// The modes of both tessellation stages. Linking gives each what either declared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TessellationInfo {
    pub domain: Shape,
    pub spacing: Spacing,
    pub clockwise: bool,
    pub point_mode: bool,
    /// Of a patch as the control shader writes it.
    pub vertices: u32,
    /// Linking packs the slots, and counts those that the evaluation shader reads of each vertex and of the patch.
    pub vertex_words: u16,
    pub patch_words: u16,
    pub levels_are_read: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GeometryInfo {
    /// Of a primitive, with the adjacent ones.
    pub input_vertices: u32,
    pub output: Shape,
    pub max_vertices: u32,
    pub invocations: u32,
}

/// How the hardware deals a tile of a cooperative matrix to the groups of 16 lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TileLayout {
    /// Every group holds both factors whole. Each component of the sum takes a word.
    #[default]
    Repeated,
    /// Each group holds a part of every tile, tightly packed.
    Spread,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MeshInfo {
    pub output: Shape,
    pub max_vertices: u32,
    pub max_primitives: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Info {
    pub stage: Stage,
    /// The stage whose code comes before `next_stage`.
    pub merged_with: Option<Stage>,
    /// The control or geometry shader that follows as a program of its own, and the slots that it takes of each vertex.
    pub feeds: Option<Stage>,
    pub output_words: u16,
    /// It only reads back the vertices that a geometry shader has emitted, and outputs them.
    pub is_copy_shader: bool,
    pub tessellation: TessellationInfo,
    pub geometry: GeometryInfo,
    pub mesh: MeshInfo,
    /// Of a control or geometry shader: the slots that linking left of each input vertex.
    pub input_words: u16,
    pub workgroup_size: [u32; 3],
    /// Zero until a target or a cooperative matrix settles it.
    pub subgroup_size: u32,
    /// Of a shader with cooperative matrices, which suits only the targets with this layout.
    pub tile_layout: Option<TileLayout>,
    /// Of a shader that multiplies matrices: whether the products waited for their vectors, which suits a target with no preamble.
    pub chains_matrices: Option<bool>,
    pub fp_mode: FpMode,
    pub tuning: super::Tuning,
    /// Signed zeros, infinities and NaNs must be preserved: a bit each for 16, 32 and 64-bit floats.
    pub preserve_specials: u8,
    /// Denormal results must be flushed, not merely may be: bits as above.
    pub must_flush: u8,
    pub shared_bytes: u32,
    /// Per lane.
    pub scratch_bytes: u32,
    pub push_constant_bytes: u32,
    pub clip_distances: u8,
    pub cull_distances: u8,
    pub fragment: FragmentInfo,
    pub resources: Vec<Resource>,
    pub vertex_inputs: Vec<VertexInput>,
    pub local_arrays: Vec<LocalArray>,
    pub local_slots: Vec<Type>,
    pub constant_data: Vec<u32>,
    /// Source positions as an index into `files` and a line number.
    pub lines: Vec<(u32, u32)>,
    pub files: Vec<String>,
}

impl Info {
    /// Resets everything, but keeps the lists' memory.
    pub(crate) fn clear(&mut self) {
        fn emptied<T>(list: &mut Vec<T>) -> Vec<T> {
            list.clear();
            std::mem::take(list)
        }
        *self = Info {
            resources: emptied(&mut self.resources),
            vertex_inputs: emptied(&mut self.vertex_inputs),
            local_arrays: emptied(&mut self.local_arrays),
            local_slots: emptied(&mut self.local_slots),
            constant_data: emptied(&mut self.constant_data),
            ..Info::default()
        };
    }

    /// Becomes a copy of `other` without its source positions, in the lists' own memory.
    pub fn copy_from(&mut self, other: &Info) {
        fn copied<T: Clone>(list: &mut Vec<T>, other: &[T]) -> Vec<T> {
            other.clone_into(list);
            std::mem::take(list)
        }
        *self = Info {
            resources: copied(&mut self.resources, &other.resources),
            vertex_inputs: copied(&mut self.vertex_inputs, &other.vertex_inputs),
            local_arrays: copied(&mut self.local_arrays, &other.local_arrays),
            local_slots: copied(&mut self.local_slots, &other.local_slots),
            constant_data: copied(&mut self.constant_data, &other.constant_data),
            lines: Vec::new(),
            files: Vec::new(),
            ..*other
        };
    }

    pub fn workgroup_invocations(&self) -> u32 {
        self.workgroup_size.iter().fold(1, |product, &size| product.saturating_mul(size))
    }
}
