//! Draws with OpenGL's conventions. Row 0 of the framebuffer is the bottom of the window.

use super::probe::Window;
use super::session::{Session, emulator_options};
use super::vertices::{Column, Table};
use super::{Result, failure, skip};
use crate::CompiledShader;
use kiln_emulator::{Compare, DepthTarget, Draw, Topology, VertexBuffer};
use kiln_engine::pipeline::{self, ColorTarget, Format, Numeric, PipelineState, Stage};
use kiln_inputs::ShaderTest;
use std::num::NonZeroU32;
use std::ops::Range;

const MODES: [(&str, Topology); 14] = [
    ("GL_PATCHES", Topology::Patches),
    ("GL_LINES_ADJACENCY", Topology::LinesWithAdjacency),
    ("GL_LINE_STRIP_ADJACENCY", Topology::LineStripWithAdjacency),
    ("GL_TRIANGLES_ADJACENCY", Topology::TrianglesWithAdjacency),
    ("GL_TRIANGLE_STRIP_ADJACENCY", Topology::TriangleStripWithAdjacency),
    ("GL_POINTS", Topology::Points),
    ("GL_LINES", Topology::Lines),
    ("GL_LINE_STRIP", Topology::LineStrip),
    ("GL_TRIANGLES", Topology::Triangles),
    ("GL_TRIANGLE_STRIP", Topology::TriangleStrip),
    ("GL_TRIANGLE_FAN", Topology::TriangleFan),
    ("GL_POLYGON", Topology::TriangleFan),
    ("GL_QUAD_STRIP", Topology::Triangles),
    ("GL_QUADS", Topology::Triangles),
];

/// The vertices of the triangles that make up quads. Both of a quad end in its provoking vertex.
fn quad_indices(mode: &str, count: u32) -> Option<Vec<u32>> {
    let (step, corners) = match mode {
        "GL_QUADS" => (4, [0, 1, 3, 1, 2, 3]),
        "GL_QUAD_STRIP" => (2, [0, 1, 3, 2, 0, 3]),
        _ => return None,
    };
    Some((0..count.saturating_sub(3)).step_by(step).flat_map(|first| corners.map(|corner| first + corner)).collect())
}

pub(super) struct Graphics<'a> {
    test: &'a ShaderTest,
    window: Window,
    table: Table,
    /// The table as the shader reads it.
    uploaded: Option<Upload>,
    color: [f32; 4],
    clip_distances: u8,
    tests_depth: bool,
    pub(super) provoking_last: bool,
    pub(super) patch_vertices: u32,
    /// The code for each state that a draw has had.
    compiled: Vec<(PipelineState, Vec<CompiledShader>)>,
}

type Upload = (Vec<pipeline::VertexAttribute>, VertexBuffer);

impl<'a> Graphics<'a> {
    pub(super) fn new(test: &'a ShaderTest, window: Window) -> Result<Graphics<'a>> {
        let (table, color, compiled) = (Table::parse(&test.vertex_data)?, [1.0; 4], Vec::new());
        Ok(Graphics {
            test,
            window,
            table,
            uploaded: None,
            color,
            clip_distances: 0,
            tests_depth: false,
            provoking_last: true,
            patch_vertices: 3,
            compiled,
        })
    }

    fn mentions(&self, stage: Stage, word: &str) -> bool {
        self.test.shaders.iter().any(|shader| shader.0 == stage && shader.1.text.contains(word))
    }

    pub(super) fn set_color(&mut self, color: [f32; 4]) {
        (self.color, self.uploaded) = (color, None);
    }

    pub(super) fn enable(&mut self, name: &str, is_on: bool) -> Result {
        let plane = name.strip_prefix("GL_CLIP_PLANE").or(name.strip_prefix("GL_CLIP_DISTANCE"));
        match (name, plane.and_then(|number| 1u8.checked_shl(number.parse().ok()?))) {
            (_, Some(_))
                if is_on
                    && ![Stage::Vertex, Stage::TessEval, Stage::Geometry]
                        .iter()
                        .any(|&stage| self.mentions(stage, "gl_ClipDistance")) =>
            {
                return skip("fixed-function clip planes");
            }
            (_, Some(bit)) => self.clip_distances = self.clip_distances & !bit | if is_on { bit } else { 0 },
            ("GL_DEPTH_TEST", _) => self.tests_depth = is_on,
            ("GL_VERTEX_PROGRAM_TWO_SIDE", _) if is_on && self.mentions(Stage::Vertex, "gl_Back") => {
                return skip("two-sided colours");
            }
            ("GL_VERTEX_PROGRAM_TWO_SIDE" | "GL_PROGRAM_POINT_SIZE", _) => {}
            _ => return skip(name),
        }
        Ok(())
    }

    pub(super) fn shade_flat(&self, is_flat: bool) -> Result {
        let reads_colors = ["gl_Color", "gl_SecondaryColor"].iter().any(|name| self.mentions(Stage::Fragment, name));
        if is_flat && reads_colors { skip("the flat shade model") } else { Ok(()) }
    }
}

impl Session<'_> {
    /// Each area is x, y, width and height.
    pub(super) fn draw_rect(
        &mut self,
        area: [f32; 4],
        texture_area: [f32; 4],
        is_patch: bool,
        instances: u32,
    ) -> Result {
        let corners = |[x, y, width, height]: [f32; 4]| {
            [[x, y], [x + width, y], [x, y + height], [x + width, y + height]].map(|[x, y]| [x, y, 0.0, 1.0])
        };
        let inputs = &self.program.reflection.attributes;
        let named = inputs.iter().find(|input| input.name == "piglit_vertex" || input.name == "gl_Vertex");
        let first = named.or(inputs.iter().find(|input| input.location == 0 && !input.name.starts_with("gl_")));
        let positions =
            ["gl_Vertex", first.map_or("", |input| &input.name)].map(|name| Column::of_vectors(name, &corners(area)));
        let coordinates =
            ["gl_MultiTexCoord0", "piglit_texcoord"].map(|name| Column::of_vectors(name, &corners(texture_area)));
        let upload = self.upload(&Table { columns: [coordinates, positions].concat(), vertices: 4 });
        let patch_vertices = std::mem::replace(&mut self.graphics.patch_vertices, 4);
        self.draw(upload, if is_patch { Topology::Patches } else { Topology::TriangleStrip }, 0..4, None, instances)?;
        self.graphics.patch_vertices = patch_vertices;
        Ok(())
    }

    pub(super) fn draw_arrays(&mut self, mode: &str, first: u32, count: u32, instances: u32) -> Result {
        let Some(&(_, topology)) = MODES.iter().find(|row| row.0 == mode) else { return skip(mode) };
        let (table, end) = (&self.graphics.table, first.saturating_add(count));
        let upload = match self.graphics.uploaded.clone() {
            // Without data, the shader makes its vertices from their numbers.
            _ if table.columns.is_empty() && end <= 1 << 20 => {
                self.upload(&Table { columns: Vec::new(), vertices: end })
            }
            _ if end > table.vertices => return Err(failure("the draw goes past the vertex data")),
            Some(upload) => upload,
            None => self.upload(&table.clone()),
        };
        self.graphics.uploaded = Some(upload.clone());
        self.draw(upload, topology, first..end, quad_indices(mode, count), instances)
    }

    fn upload(&mut self, table: &Table) -> Upload {
        let (attributes, bytes) = table.interleave(&self.program.reflection.attributes, self.graphics.color);
        let stride = attributes.first().map_or(0, |attribute| attribute.stride);
        (attributes, VertexBuffer { buffer: self.resources.add_buffer(bytes), stride })
    }

    fn draw(
        &mut self,
        (attributes, buffer): Upload,
        topology: Topology,
        vertices: Range<u32>,
        quads: Option<Vec<u32>>,
        instances: u32,
    ) -> Result {
        let format = Some(Format { bits: [8; 4], numeric: Numeric::Unorm, bgra: false });
        let state = PipelineState {
            vertex_attributes: Some(attributes),
            color_targets: Some(vec![ColorTarget { format, write_mask: 15, ..ColorTarget::default() }]),
            topology: match topology {
                Topology::Points => pipeline::Topology::Points,
                Topology::Lines | Topology::LineStrip => pipeline::Topology::Lines,
                Topology::LinesWithAdjacency | Topology::LineStripWithAdjacency => {
                    pipeline::Topology::LinesWithAdjacency
                }
                Topology::TrianglesWithAdjacency | Topology::TriangleStripWithAdjacency => {
                    pipeline::Topology::TrianglesWithAdjacency
                }
                Topology::Patches => pipeline::Topology::Patches,
                _ => pipeline::Topology::Triangles,
            },
            provoking_last: self.graphics.provoking_last,
            patch_control_points: if topology == Topology::Patches { self.graphics.patch_vertices } else { 0 },
            ..PipelineState::default()
        };
        let known = self.graphics.compiled.iter().position(|known| known.0 == state);
        if known.is_none() {
            let code = self.compile(false, state.clone())?;
            self.graphics.compiled.push((state, code));
        }
        self.bind_units()?;
        let Graphics { ref compiled, ref window, clip_distances, tests_depth, provoking_last, .. } = self.graphics;
        let shaders = &compiled[known.unwrap_or(compiled.len() - 1)].1;
        let plain = Draw::new(self.color_target, 0);
        let draw = Draw {
            topology,
            vertices,
            primitives_per_id: NonZeroU32::MIN.saturating_add(quads.is_some().into()),
            indices: quads,
            instances: 0..instances,
            vertex_buffers: vec![buffer],
            scissor: window.scissor.clone().unwrap_or(plain.scissor.clone()),
            // Counter-clockwise in a window whose y runs up.
            front_is_clockwise: true,
            provoking_last,
            depth_from_minus_one: true,
            domain_from_lower_left: true,
            clip_distances,
            depth: tests_depth.then_some(DepthTarget { image: self.depth_target, compare: Compare::Less, write: true }),
            ..plain
        };
        CompiledShader::draw_pipeline(shaders, &draw, &mut self.resources, &mut emulator_options())
            .map_err(|error| failure(error.message()))?;
        Ok(())
    }
}
