//! The fixed-function parts of a draw, for any GPU: primitive assembly, clipping, coverage and the output merger.
//! They follow Vulkan's conventions, with one sample per pixel.

mod merge;
mod setup;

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
    /// Clip space has depths from -w to w, as in OpenGL.
    pub depth_from_minus_one: bool,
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
            depth_from_minus_one: false,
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

    /// The number of vertices in each primitive.
    pub(crate) fn corners(&self) -> usize {
        match self.topology {
            Topology::Points => 1,
            Topology::Lines | Topology::LineStrip => 2,
            _ => 3,
        }
    }

    /// Each primitive's vertices in winding order, counted from `vertices.start`. The provoking vertex is the first or
    /// the last of them, as `provoking_last` says. Points and lines repeat their last vertex.
    pub(crate) fn primitives(&self) -> impl Iterator<Item = [u32; 3]> {
        let count = self.indices.as_ref().map_or(self.vertices.len(), Vec::len);
        let is_list = matches!(self.topology, Topology::Points | Topology::Lines | Topology::Triangles);
        let starts = (0..(count + 1).saturating_sub(self.corners())).step_by(if is_list { self.corners() } else { 1 });
        starts.map(|i| {
            let positions = match (self.topology, self.provoking_last) {
                (Topology::Points, _) => [i; 3],
                (Topology::Lines | Topology::LineStrip, _) => [i, i + 1, i + 1],
                (Topology::Triangles, _) => [i, i + 1, i + 2],
                (Topology::TriangleStrip, false) => [i, i + 1 + i % 2, i + 2 - i % 2],
                (Topology::TriangleStrip, true) => [i + i % 2, i + 1 - i % 2, i + 2],
                (Topology::TriangleFan, false) => [i + 1, i + 2, 0],
                (Topology::TriangleFan, true) => [0, i + 1, i + 2],
            };
            positions.map(|position| self.indices.as_ref().map_or(position as u32, |indices| indices[position]))
        })
    }
}
