//! A draw: any hull waves and the tessellator, any geometry waves, vertex waves, the rasteriser, and pixel waves.

mod exports;
mod geometry;
mod hull;
mod launch;
mod mesh;
mod pixel;
mod vertex;

pub use mesh::draw_mesh;

use kiln_amd_isa::Program;
use kiln_amd_isa::program::{Feeds, Vertex};

use super::loader::{Command, Loader};
use super::machine::Machine;
use super::wave::Wave;
use crate::{Counts, Draw, Error, Options, Resources, Topology};
use exports::AttributeRing;
use geometry::GeometryStage;
use hull::HullStage;
use launch::{Launcher, Primitive, Source, vertex_state};
use pixel::PixelStage;
use vertex::VertexStage;

/// Draws into the images that `draw` names. Without a pixel program only the depth is written.
pub fn draw(
    vertex: &Program,
    pixel: Option<&Program>,
    draw: &Draw,
    resources: &mut Resources,
    options: &mut Options,
) -> Result<Counts, Error> {
    draw_stages(std::slice::from_ref(vertex), pixel, draw, resources, options)
}

type Staged<'a> = (&'a Program, &'a Vertex);

/// A draw's programs by their hardware stages.
struct Stages<'a> {
    local: Option<Staged<'a>>,
    hull: Option<Staged<'a>>,
    export: Option<Staged<'a>>,
    /// Without NGG.
    geometry: Option<Staged<'a>>,
    last: Staged<'a>,
}

impl<'a> Stages<'a> {
    fn sort(programs: &'a [Program], draw: &Draw) -> Result<Stages<'a>, Error> {
        let copy = programs.last().and_then(|last| last.copy_shader.as_ref()).map(|copy| &copy.program);
        let staged = programs.iter().chain(copy).map(|program| Ok((program, vertex_state(program)?)));
        let mut rest = staged.collect::<Result<Vec<_>, Error>>()?.into_iter().peekable();
        let mut take = |fits: fn(&Vertex) -> bool| rest.next_if(|(_, state)| fits(state));
        let (local, hull) = (take(|state| state.feeds == Some(Feeds::Hull)), take(|state| state.hull.is_some()));
        let (export, geometry) = (take(|state| state.feeds.is_some()), take(Vertex::needs_copy_shader));
        let last = take(|state| {
            state.feeds.is_none() && state.hull.is_none() && state.mesh.is_none() && !state.needs_copy_shader()
        });
        let is_whole =
            rest.next().is_none() && (local.is_none() || hull.is_some()) && (export.is_none() || geometry.is_some());
        let Some(last) = last.filter(|_| is_whole) else {
            return Err(Error::Setup("the programs are not those of one pipeline, in its order".into()));
        };
        let has_patches = draw.topology == Topology::Patches;
        if hull.is_some() != has_patches || export.or(geometry).unwrap_or(last).1.tessellation.is_some() != has_patches
        {
            return Err(Error::Setup("patches, a hull program and an evaluation program go together".into()));
        }
        Ok(Stages { local, hull, export, geometry, last })
    }
}

/// As [`draw`], with all the programs that a pipeline with tessellation or a geometry shader has before the rasteriser.
pub fn draw_stages(
    programs: &[Program],
    pixel: Option<&Program>,
    draw: &Draw,
    resources: &mut Resources,
    options: &mut Options,
) -> Result<Counts, Error> {
    draw.check()?;
    let stages = Stages::sort(programs, draw)?;
    let (last, state) = stages.last;
    Loader::scope(resources, |loader| {
        let (generation, feeds) = (last.device.generation, stages.export.and_then(|export| export.1.feeds));
        let ring = AttributeRing::new(last, state, loader).map_err(Error::Setup)?;
        let patch_rings =
            stages.hull.map(|_| hull::Rings::new(generation, loader)).transpose().map_err(Error::Setup)?;
        let emitter = stages.geometry.and_then(|staged| staged.1.geometry);
        let vertex_rings = emitter.map(|emitter| geometry::Rings::new(generation, emitter, feeds, loader));
        let vertex_rings = vertex_rings.transpose().map_err(Error::Setup)?;
        let command = Command {
            draw: Some(draw),
            attribute_ring: ring.map_or([0; 4], |ring| ring.descriptor),
            tessellation_rings: patch_rings.map(|rings| rings.descriptors).unwrap_or_default(),
            geometry_rings: vertex_rings.map(|rings| rings.descriptors).unwrap_or_default(),
            ..Command::default()
        };
        let mut launch = |(program, _)| Launcher::new(loader.load(program, command)?);
        let mut vertices = VertexStage { launcher: launch(stages.last)?, ring };
        let mut hull = match stages.hull.zip(patch_rings) {
            Some((own, rings)) => {
                Some(HullStage::new(stages.local.map(&mut launch).transpose()?, launch(own)?, rings)?)
            }
            None => None,
        };
        let mut geometry = match stages.geometry.zip(vertex_rings) {
            Some((own, rings)) => {
                Some(GeometryStage::new(stages.export.map(&mut launch).transpose()?, launch(own)?, rings)?)
            }
            None => None,
        };
        let mut pixels = PixelStage::new(pixel.map(|program| loader.load(program, command)).transpose()?, state, draw)?;
        let mut machine = Machine::new(loader.memory(), options);
        let mut rasterise = |primitives: &[Primitive], instance, machine: &mut Machine| {
            let Some(stage) = &mut geometry else { return vertices.shade(primitives, instance, &mut pixels, machine) };
            primitives.chunks(stage.geometry.primitives as usize).try_for_each(|group| {
                vertices.shade(&stage.shade(group, instance, draw.provoking_last, machine)?, 0, &mut pixels, machine)
            })
        };
        let primitive = |(id, corners): (u32, Vec<u32>)| Primitive {
            corners: corners.into_iter().map(Source::Index).collect(),
            id: id / draw.primitives_per_id,
        };
        let keeps_adjacent = emitter.or(state.geometry).is_some();
        let primitives: Vec<_> = (0..).zip(draw.primitives(keeps_adjacent)).map(primitive).collect();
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
