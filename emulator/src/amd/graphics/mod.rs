//! A draw: any hull waves and the tessellator, vertex waves, the rasteriser, and pixel waves.

mod hull;
mod pixel;
mod vertex;

use kiln_amd_isa::Program;
use kiln_amd_isa::program::Stage;

use super::loader::{Command, Loader};
use super::machine::Machine;
use super::wave::Wave;
use crate::raster::Setup;
use crate::{Counts, Draw, Error, Options, Resources};
use hull::{HullStage, Rings};
use pixel::PixelStage;
use vertex::{AttributeRing, Primitive, Source, VertexStage};

/// Draws into the images that `draw` names. Without a pixel program only the depth is written.
pub fn draw(
    vertex: &Program,
    pixel: Option<&Program>,
    draw: &Draw,
    resources: &mut Resources,
    options: &mut Options,
) -> Result<Counts, Error> {
    draw_patches(None, vertex, pixel, draw, resources, options)
}

/// As [`draw`], with the hull program that goes before a tessellation evaluation program.
pub fn draw_patches(
    hull: Option<&Program>,
    vertex: &Program,
    pixel: Option<&Program>,
    draw: &Draw,
    resources: &mut Resources,
    options: &mut Options,
) -> Result<Counts, Error> {
    let Stage::Vertex(vertex_state) = &vertex.stage else {
        return Err(Error::Setup("a draw must start with a vertex program".into()));
    };
    draw.check()?;
    let has_patches = draw.topology == crate::Topology::Patches;
    if hull.is_some() != has_patches
        || vertex_state.tessellation.is_some() != has_patches
        || vertex_state.hull.is_some()
    {
        return Err(Error::Setup("patches, a hull program and an evaluation program go together".into()));
    }
    Loader::scope(resources, |loader| {
        let ring = AttributeRing::new(vertex, vertex_state, loader).map_err(Error::Setup)?;
        let rings = hull.map(|hull| Rings::new(hull.device.generation, loader)).transpose().map_err(Error::Setup)?;
        let rings = rings.unwrap_or_default();
        let command = Command {
            tessellation_rings: rings.descriptors,
            draw: Some(draw),
            attribute_ring: ring.map_or([0; 4], |ring| ring.descriptor),
            ..Command::default()
        };
        let mut vertices = VertexStage::new(loader.load(vertex, command)?, vertex_state, ring);
        let mut hull = hull.map(|hull| HullStage::new(loader.load(hull, command)?, rings)).transpose()?;
        let pixel = pixel.map(|program| loader.load(program, command)).transpose()?;
        let mut pixels = PixelStage::new(pixel, vertex_state, draw)?;
        let mut machine = Machine::new(loader.memory(), options);
        let mut rasterise = |primitives: &[Primitive], instance, machine: &mut Machine| {
            vertices.shade(primitives, instance, machine, |corners, machine| {
                let outline: Vec<_> = corners.iter().map(|vertex| vertex.corner).collect();
                let padded = [0, 1, 2].map(|at: usize| corners[at.min(corners.len() - 1)]);
                Setup::new(&outline, draw).map_or(Ok(()), |setup| pixels.add(&setup, padded, machine))
            })
        };
        let primitive = |(id, corners): (u32, Vec<u32>)| Primitive {
            corners: corners.into_iter().map(Source::Index).collect(),
            id: id / draw.primitives_per_id,
        };
        let primitives: Vec<_> = (0..).zip(draw.primitives(vertex_state.geometry.is_some())).map(primitive).collect();
        for instance in 0..draw.instances.len() as u32 {
            let Some(stage) = &mut hull else {
                rasterise(&primitives, instance, &mut machine)?;
                continue;
            };
            let (list, size, patches) =
                (draw.vertex_list(), stage.hull.input_vertices as usize, stage.hull.patches as usize);
            for (first, group) in (0..).step_by(patches).zip(list[..list.len() / size * size].chunks(size * patches)) {
                rasterise(&stage.shade(group, first, instance, draw, &mut machine)?, instance, &mut machine)?;
            }
        }
        pixels.flush(&mut machine)?;
        Ok(machine.counts)
    })
}

/// A wave ended without doing what its stage requires.
fn broke_protocol(wave: &Wave, why: impl Into<String>) -> Error {
    let fault = Box::new(crate::Fault::Illegal(why.into()));
    Error::Execution { pc: wave.pc - 4, instruction: "s_endpgm".into(), wave: wave.label.clone(), fault }
}
