//! The fixed-function parts of a draw, for any GPU: primitive assembly, clipping, coverage and the output merger.
//! They follow Vulkan's conventions, with one sample per pixel.

mod merge;
mod setup;
pub(crate) mod tessellator;

pub(crate) use merge::Fragment;
pub use merge::{Blend, BlendEquation, BlendFactor, BlendOp, ColorTarget, DepthTarget};
pub(crate) use setup::{Corner, Point, Quad, Setup};

use crate::{Buffer, Error, Image};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Topology {
    Points,
    Lines,
    LineStrip,
    #[default]
    Triangles,
    TriangleStrip,
    TriangleFan,
    LinesWithAdjacency,
    LineStripWithAdjacency,
    TrianglesWithAdjacency,
    TriangleStripWithAdjacency,
    /// Of as many vertices as the hull program takes.
    Patches,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Viewport {
    pub origin: [f32; 2],
    /// A negative height turns the picture upside down.
    pub size: [f32; 2],
    pub depth_range: [f32; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VertexBuffer {
    pub buffer: Buffer,
    pub stride: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Draw {
    pub topology: Topology,
    /// The vertices to draw. With `indices`, only its start counts, and is added to each index.
    pub vertices: std::ops::Range<u32>,
    pub indices: Option<Vec<u32>>,
    pub instances: std::ops::Range<u32>,
    /// Indexed by binding.
    pub vertex_buffers: Vec<VertexBuffer>,
    pub viewport: Viewport,
    /// Columns and rows outside these ranges are left alone.
    pub scissor: [std::ops::Range<u32>; 2],
    pub front_is_clockwise: bool,
    pub cull_front: bool,
    pub cull_back: bool,
    /// Flat inputs come from a primitive's last vertex, as in OpenGL.
    pub provoking_last: bool,
    /// This many primitives in a row share an id: two for the triangles of OpenGL's quads.
    pub primitives_per_id: std::num::NonZeroU32,
    /// Clip space has depths from -w to w, as in OpenGL.
    pub depth_from_minus_one: bool,
    /// The tessellation domain has its origin at the lower left, as in OpenGL, which turns each winding around.
    pub domain_from_lower_left: bool,
    /// A bit for each clip distance that clips, if the shader writes it.
    pub clip_distances: u8,
    /// Indexed by location.
    pub colors: Vec<Option<ColorTarget>>,
    pub depth: Option<DepthTarget>,
}

impl Draw {
    /// One instance of a list of triangles over all of `target`, without culling, depth test or blending.
    pub fn new(target: Image, vertices: u32) -> Draw {
        let [width, height, _] = target.size(0);
        Draw {
            topology: Topology::Triangles,
            vertices: 0..vertices,
            indices: None,
            instances: 0..1,
            vertex_buffers: Vec::new(),
            viewport: Viewport { origin: [0.0; 2], size: [width as f32, height as f32], depth_range: [0.0, 1.0] },
            scissor: [0..width, 0..height],
            front_is_clockwise: false,
            cull_front: false,
            cull_back: false,
            provoking_last: false,
            primitives_per_id: std::num::NonZeroU32::MIN,
            depth_from_minus_one: false,
            domain_from_lower_left: false,
            clip_distances: 0xff,
            colors: vec![Some(ColorTarget { image: target, write_mask: 0xf, blend: None })],
            depth: None,
        }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let mut targets =
            self.colors.iter().flatten().map(|target| target.image).chain(self.depth.map(|depth| depth.image));
        match targets.find(|image| !image.is_valid() || image.layout.samples != 1) {
            Some(image) => Err(Error::Setup(format!("a draw needs valid targets with one sample, not {image:?}"))),
            None if self.scissor.iter().any(|range| range.end > 16384) => {
                Err(Error::Setup("the scissor reaches past 16384 pixels".into()))
            }
            None => Ok(()),
        }
    }

    /// The vertices in turn, counted from `vertices.start`.
    pub(crate) fn vertex_list(&self) -> Vec<u32> {
        self.indices.clone().unwrap_or_else(|| (0..self.vertices.len() as u32).collect())
    }

    /// Each primitive's vertices in winding order, with the adjacent ones if `keeps_adjacent`. The provoking vertex is the
    /// first or the last of them, as `provoking_last` says.
    pub(crate) fn primitives(&self, keeps_adjacent: bool) -> Vec<Vec<u32>> {
        use Topology::*;
        let (size, step) = match self.topology {
            Points | Patches => (1, 1),
            Lines => (2, 2),
            LineStrip => (2, 1),
            Triangles => (3, 3),
            TriangleStrip | TriangleFan => (3, 1),
            LinesWithAdjacency => (4, 4),
            LineStripWithAdjacency => (4, 1),
            TrianglesWithAdjacency => (6, 6),
            TriangleStripWithAdjacency => (6, 2),
        };
        let list = self.vertex_list();
        let primitive = |i: usize| {
            let (before, after) =
                (if i == 0 { 1 } else { i.saturating_sub(2) }, i + 5 + usize::from(i + 8 <= list.len()));
            let positions = match (self.topology, self.provoking_last) {
                (TriangleStrip, false) => vec![i, i + 1 + i % 2, i + 2 - i % 2],
                (TriangleStrip, true) => vec![i + i % 2, i + 1 - i % 2, i + 2],
                (TriangleFan, false) => vec![i + 1, i + 2, 0],
                (TriangleFan, true) => vec![0, i + 1, i + 2],
                (TriangleStripWithAdjacency, _) if i.is_multiple_of(4) => vec![i, before, i + 2, after, i + 4, i + 3],
                (TriangleStripWithAdjacency, false) => vec![i, i + 3, i + 4, after, i + 2, before],
                (TriangleStripWithAdjacency, true) => vec![i + 2, before, i, i + 3, i + 4, after],
                _ => (i..i + size).collect(),
            };
            let is_kept = |at: usize| {
                keeps_adjacent || size < 4 || if size == 4 { at == 1 || at == 2 } else { at.is_multiple_of(2) }
            };
            (0..size).filter(|&at| is_kept(at)).map(|at| list[positions[at]]).collect()
        };
        (0..(list.len() + 1).saturating_sub(size)).step_by(step).map(primitive).collect()
    }
}
