//! A draw: vertex shading, the rasteriser, fragment shading, and what a driver's epilogue and the tile's store do.

use super::loader::{Command, Loaded, Loader};
use super::machine::Machine;
use super::pixels::{Coefficient, Pixels, Shaded};
use super::threads::{LANES, Threads, lanes};
use crate::raster::{self, Corner, Setup};
use crate::{Counts, Draw, Error, Fault, Options, Resources, Topology};
use kiln_agx_isa::program::{Fragment, Place, Shading, Stage, Varying};
use kiln_agx_isa::{Operand, Program};
use std::array::from_fn;

const VERTEX_ID: Operand = Operand::register(10, 2);
const INSTANCE_ID: Operand = Operand::register(12, 2);

/// A shaded vertex.
type Outputs = Vec<(Varying, u32)>;

fn find(outputs: &Outputs, wanted: Varying) -> Option<u32> {
    outputs.iter().find(|(varying, _)| *varying == wanted).map(|&(_, bits)| bits)
}

fn corner(outputs: &Outputs) -> Corner {
    let float = |varying: Varying, default: f32| find(outputs, varying).map_or(default, f32::from_bits);
    Corner {
        position: from_fn(|axis| float(Varying::Position(axis as u8), 0.0)),
        point_size: float(Varying::PointSize, 1.0),
        clip_distances: from_fn(|index| float(Varying::ClipDistance(index as u8), 0.0)),
        cull_distances: [0.0; 8],
        layer: find(outputs, Varying::LayerAndViewport).unwrap_or(0) & 0xffff,
    }
}

fn broke_protocol(threads: &Threads, loaded: &Loaded, why: &str) -> Error {
    let (pc, fault) = (loaded.code[threads.next - 1].0 as u32, Box::new(Fault::Illegal(why.into())));
    Error::Execution { pc, instruction: "stop".into(), wave: threads.label.clone(), fault }
}

fn shade_vertices(
    loaded: &mut Loaded,
    declared: &[Varying],
    ids: &[u32],
    instance: u32,
    machine: &mut Machine,
) -> Result<Vec<Outputs>, Error> {
    let mut threads = loaded.start(format!("vertex wave from {}", ids[0]), ids.len(), machine);
    threads.varyings = vec![None; declared.len()];
    if threads.registers.len() < INSTANCE_ID.registers().end {
        return Err(Error::Setup("a vertex shader must declare the registers of its vertex and instance".into()));
    }
    threads.write(VERTEX_ID, &from_fn(|lane| ids.get(lane).copied().unwrap_or(0).into()));
    threads.write(INSTANCE_ID, &[instance.into(); LANES]);
    machine.run(loaded, std::slice::from_mut(&mut threads), &mut [])?;
    if !threads.stored_last || threads.varyings.contains(&None) {
        return Err(broke_protocol(&threads, loaded, "each output must be stored, and the last store marked"));
    }
    let outputs = |lane: usize| {
        declared
            .iter()
            .zip(threads.varyings.iter().flatten())
            .map(|(&varying, plane)| (varying, plane[lane] as u32))
            .collect()
    };
    Ok((0..ids.len()).map(outputs).collect())
}

struct FragmentStage<'a> {
    shader: Option<(Loaded<'a>, &'a Fragment)>,
    draw: &'a Draw,
    queue: Vec<Shaded>,
}

impl FragmentStage<'_> {
    fn coefficient(
        &self,
        (varying, shading): (Varying, Shading),
        setup: &Setup,
        vertices: [&Outputs; 3],
        primitive: u32,
    ) -> Coefficient {
        let words = vertices.map(|outputs| find(outputs, varying).unwrap_or(0));
        let flat = |bits: u32| match (self.draw.topology, self.draw.provoking_last) {
            (Topology::TriangleFan, false) => Coefficient::Flat([0, bits, !bits]),
            _ => Coefficient::Flat([0, 0, bits]),
        };
        Coefficient::Plane(match (varying, shading) {
            (Varying::Position(2), _) => setup.depth_plane(),
            (Varying::Position(_), _) => setup.plane([1.0; 3], true),
            (Varying::PointCoord(axis), _) => {
                setup.plane(from_fn(|vertex| (vertex == usize::from(axis) + 1).into()), false)
            }
            (Varying::PrimitiveId, _) => return flat(primitive),
            (_, Shading::Flat) => return flat(words[if self.draw.provoking_last { 2 } else { 0 }]),
            _ => setup.plane(words.map(|bits| f32::from_bits(bits).into()), shading == Shading::Perspective),
        })
    }

    /// Rasterises a primitive, and runs each SIMD group that its quads fill.
    fn add(
        &mut self,
        setup: &Setup,
        vertices: [&Outputs; 3],
        primitive: u32,
        machine: &mut Machine,
    ) -> Result<(), Error> {
        let state = self.shader.as_ref().map(|(_, state)| *state);
        let wanted = state.iter().flat_map(|state| &state.coefficients);
        let coefficients: std::rc::Rc<[_]> =
            wanted.map(|&wanted| self.coefficient(wanted, setup, vertices, primitive)).collect();
        let layer = corner(vertices[if self.draw.provoking_last { 2 } else { 0 }]).layer;
        let tests_early = state.is_none_or(|state| !state.runs_tests || state.tests_first);
        for mut quad in setup.quads(self.draw) {
            let depths = from_fn(|index| setup.at(quad.pixel(index)).depth);
            for index in lanes(quad.covered.into()).filter(|_| tests_early) {
                let passes = raster::Fragment { pixel: quad.pixel(index), layer }.test_depth(
                    depths[index],
                    self.draw,
                    machine.memory,
                );
                quad.covered &= !(u8::from(!passes?) << index);
            }
            if quad.covered != 0 && state.is_some() {
                self.queue.push(Shaded {
                    quad,
                    layer,
                    is_front: setup.is_front,
                    depths,
                    coefficients: coefficients.clone(),
                });
            }
            if 4 * self.queue.len() == LANES {
                self.flush(machine)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, machine: &mut Machine) -> Result<(), Error> {
        let (Some((loaded, state)), Some(first)) = (&mut self.shader, self.queue.first()) else { return Ok(()) };
        let label = format!("pixel wave at {},{}", first.quad.origin[0], first.quad.origin[1]);
        let mut threads = loaded.start(label, 4 * self.queue.len(), machine);
        threads.pixels = Some(Pixels::new(std::mem::take(&mut self.queue), !state.runs_tests));
        machine.run(loaded, std::slice::from_mut(&mut threads), &mut [])?;
        let pixels = threads.pixels.take().unwrap_or_default();
        if pixels.alive & !pixels.tested != 0 {
            return Err(broke_protocol(&threads, loaded, "a sample is neither killed nor tested"));
        }
        for lane in lanes(pixels.alive) {
            let shaded = &pixels.quads[lane / 4];
            let fragment = raster::Fragment { pixel: shaded.quad.pixel(lane % 4), layer: shaded.layer };
            if state.runs_tests
                && !state.tests_first
                && !fragment.test_depth(shaded.depths[lane % 4], self.draw, machine.memory)?
            {
                continue;
            }
            for color in state.colors.iter().filter(|color| !color.second_source) {
                let Some(Some(target)) = self.draw.colors.get(color.location as usize) else { continue };
                let stored = match color.place {
                    Place::Tile(offset) => pixels.tile.get(&(offset, lane)).copied(),
                    Place::Registers(first) => {
                        threads.registers.get(first as usize..first as usize + 8).map(|halves| {
                            (
                                from_fn(|channel| {
                                    u32::from(halves[2 * channel][lane])
                                        | u32::from(halves[2 * channel + 1][lane]) << 16
                                }),
                                15,
                            )
                        })
                    }
                };
                let (texel, channels) =
                    stored.ok_or_else(|| broke_protocol(&threads, loaded, "a declared colour is missing"))?;
                fragment.write_color(texel, channels, target, machine.memory)?;
            }
        }
        Ok(())
    }
}

/// Draws into the images that `draw` names. Without a fragment program only the depth is written.
pub fn draw(
    vertex: &Program,
    fragment: Option<&Program>,
    draw: &Draw,
    resources: &mut Resources,
    options: &mut Options,
) -> Result<Counts, Error> {
    let Stage::Vertex { outputs } = &vertex.stage else {
        return Err(Error::Setup("a draw must start with a vertex program".into()));
    };
    draw.check()?;
    if draw.topology == Topology::Patches {
        return Err(Error::Setup("this GPU draws no patches".into()));
    }
    Loader::scope(resources, |loader| {
        let command = Command { draw: Some(draw), ..Command::default() };
        let mut vertex = loader.load(vertex, command)?;
        let shader = fragment.map(|program| match &program.stage {
            Stage::Fragment(state) => Ok((loader.load(program, command)?, state)),
            _ => Err(Error::Setup("a draw must end with a fragment program".into())),
        });
        let mut fragments = FragmentStage { shader: shader.transpose()?, draw, queue: Vec::new() };
        let mut machine = Machine::new(loader.memory(), options);
        vertex.run_preamble(&mut machine)?;
        fragments.shader.iter_mut().try_for_each(|(loaded, _)| loaded.run_preamble(&mut machine))?;
        let mut primitives = draw.primitives(false);
        primitives.iter_mut().flatten().for_each(|index| *index = index.wrapping_add(draw.vertices.start));
        let mut ids = primitives.concat();
        ids.sort_unstable();
        ids.dedup();
        for instance in 0..draw.instances.len() as u32 {
            let mut shaded = Vec::new();
            for group in ids.chunks(LANES) {
                shaded.extend(shade_vertices(&mut vertex, outputs, group, instance, &mut machine)?);
            }
            for (index, primitive) in (0u32..).zip(&primitives) {
                // Points and lines repeat their last vertex.
                let corners = [0, 1, 2].map(|corner: usize| primitive[corner.min(primitive.len() - 1)]);
                let vertices = corners.map(|id| &shaded[ids.partition_point(|&other| other < id)]);
                if let Some(setup) = Setup::new(&vertices.map(corner)[..primitive.len()], draw) {
                    fragments.add(&setup, vertices, index / draw.primitives_per_id, &mut machine)?;
                }
            }
        }
        fragments.flush(&mut machine)?;
        Ok(machine.counts)
    })
}
