//! Vertex waves, as a legacy VS or as an NGG shader that passes its primitives through or ends in a geometry shader.

use kiln_amd_isa::control::Export;
use kiln_amd_isa::program::{Shape, Vertex};
use kiln_amd_isa::{Generation, Location, Program};

use super::broke_protocol;
use crate::amd::descriptor::{BufferAddress, BufferView};
use crate::amd::loader::{Loaded, Loader};
use crate::amd::machine::Machine;
use crate::amd::wave::{Wave, first_lanes, lanes};
use crate::junk::Junk;
use crate::raster::Corner;
use crate::{Error, Memory, Texel};

const VERTICES_IN_GROUP: usize = 256;
/// Without a geometry shader.
const PRIMITIVES_IN_GROUP: usize = 42;
const GS_ALLOC_REQ: u16 = 9;
const NULL_PRIMITIVE: u32 = 1 << 31;
/// The part of the attribute ring that every group gets, in units of 512 bytes.
const RING_OFFSET: u32 = 3;

/// What a vertex is made from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Index(u32),
    /// The bits of u and v, and the patch's number in its hull group and in the draw.
    Domain([u32; 4]),
}

pub struct Primitive {
    pub corners: Vec<Source>,
    pub id: u32,
}

pub struct Shaded {
    pub corner: Corner,
    pub parameters: Vec<Texel>,
}

/// From GFX11, varyings go through memory.
#[derive(Clone, Copy)]
pub struct AttributeRing {
    pub descriptor: [u32; 4],
    address: u64,
    bytes: usize,
}

impl AttributeRing {
    pub fn new(program: &Program, state: &Vertex, loader: &mut Loader) -> Result<Option<AttributeRing>, String> {
        if state.parameters.len() > 32 {
            return Err("a vertex has at most 32 parameters".into());
        }
        if !program.device.attribute_ring {
            return Ok(None);
        }
        let stride = 16 * state.parameters.len().max(1);
        let bytes = 512 * RING_OFFSET as usize + VERTICES_IN_GROUP * stride;
        let address = Loader::address(loader.map(vec![0; bytes], true)?);
        let descriptor = BufferView::encode_attribute_ring(address, stride as u32, program.device.generation)?;
        Ok(Some(AttributeRing { descriptor, address, bytes }))
    }

    fn read(&self, vertex: usize, parameter: usize, memory: &Memory) -> Option<Texel> {
        let (index, offset) = (Some(vertex as u32), 16 * parameter as u32);
        let at = BufferAddress { index, offset, scalar: 512 * RING_OFFSET, lane: 0, pointer: None };
        let address = BufferView::decode(self.descriptor, Generation::Gfx11).ok()?.locate(at, 16)?;
        Some(crate::Format::RGBA32_FLOAT.decode(memory.read(address, 16).ok()?))
    }
}

pub struct VertexStage<'a> {
    loaded: Loaded<'a>,
    state: &'a Vertex,
    ring: Option<AttributeRing>,
    junk: Junk,
}

/// The vertices that a group shades, each once, and its primitives.
struct Group {
    vertices: Vec<Source>,
    lanes: Vec<PrimitiveLane>,
    instance: u32,
    /// How many vertices and primitives it must export, and how many corners those have.
    exports: [usize; 2],
    corners: usize,
}

struct PrimitiveLane {
    /// Positions among the group's vertices.
    corners: Vec<usize>,
    id: u32,
    invocation: u32,
}

fn packed(corners: &[usize], bits: usize) -> u32 {
    corners.iter().rev().fold(0, |word, corner| word << bits | corner) as u32
}

impl<'a> VertexStage<'a> {
    pub fn new(loaded: Loaded<'a>, state: &'a Vertex, ring: Option<AttributeRing>) -> Self {
        VertexStage { loaded, state, ring, junk: Junk::new(1) }
    }

    fn program(&self) -> &Program {
        self.loaded.code.program
    }

    /// Shows `output` each primitive that comes out.
    pub fn shade(
        &mut self,
        primitives: &[Primitive],
        instance: u32,
        machine: &mut Machine,
        mut output: impl FnMut(&[&Shaded], &mut Machine) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let geometry = self.state.geometry;
        let (size, invocations, together) = geometry.map_or((PRIMITIVES_IN_GROUP, 1, 1), |geometry| {
            let together = if geometry.splits_invocations { 1 } else { geometry.invocations };
            (geometry.primitives.max(1) as usize, geometry.invocations.min(32), together.clamp(1, 32))
        });
        for primitives in primitives.chunks(size) {
            for first in (0..invocations).step_by(together as usize) {
                let group = self.group(primitives, first..first + together, instance)?;
                let (shaded, survivors) = self.shade_group(group, machine)?;
                for corners in survivors {
                    output(&corners.iter().map(|&index| &shaded[index]).collect::<Vec<_>>(), machine)?;
                }
            }
        }
        Ok(())
    }

    fn group(
        &self,
        primitives: &[Primitive],
        invocations: std::ops::Range<u32>,
        instance: u32,
    ) -> Result<Group, Error> {
        let mut vertices: Vec<_> = primitives.iter().flat_map(|primitive| primitive.corners.clone()).collect();
        // A vertex that carries its primitive's id serves no other primitive.
        if !self.state.primitive_id {
            vertices.sort_unstable();
            vertices.dedup();
        }
        let mut lanes = Vec::new();
        for (number, Primitive { corners, id }) in primitives.iter().enumerate() {
            let corners: Vec<_> = match self.state.primitive_id {
                true => (number * corners.len()..).take(corners.len()).collect(),
                false => corners.iter().map(|corner| vertices.partition_point(|other| other < corner)).collect(),
            };
            lanes.extend(invocations.clone().map(|invocation| PrimitiveLane {
                corners: corners.clone(),
                id: *id,
                invocation,
            }));
        }
        let (mut exports, mut corners) = ([vertices.len(), lanes.len()], primitives[0].corners.len());
        if let Some(geometry) = self.state.geometry {
            exports = [lanes.len() * geometry.max_vertices as usize; 2];
            if !self.state.ngg
                || geometry.input_vertices as usize != corners
                || exports[0].max(vertices.len()) > VERTICES_IN_GROUP
            {
                return Err(Error::Setup(
                    "the geometry program does not fit the draw's primitives or an NGG group".into(),
                ));
            }
            corners =
                1 + usize::from(geometry.output != Shape::Points) + usize::from(geometry.output == Shape::Triangles);
        }
        Ok(Group { vertices, lanes, instance, exports, corners })
    }

    /// Returns the shaded vertices, and the primitives that survive.
    fn shade_group(&mut self, group: Group, machine: &mut Machine) -> Result<(Vec<Shaded>, Vec<Vec<usize>>), Error> {
        if let Some(bytes) = self.ring.and_then(|ring| machine.memory.write(ring.address, ring.bytes).ok()) {
            bytes.copy_from_slice(&self.junk.bytes(bytes.len()));
        }
        let wave_size = self.program().wave_size as usize;
        let count = group.vertices.len().max(if self.state.ngg { group.exports[1] } else { 0 }).div_ceil(wave_size);
        let mut waves: Vec<_> = (0..count).map(|index| self.start(&group, index, count, machine.memory)).collect();
        let mut lds = self.junk.bytes(self.loaded.code.program.lds_bytes as usize);
        machine.run(&self.loaded.code, &mut waves, &mut lds)?;

        let shaded = (0..group.exports[0]).map(|index| self.collect(&waves[index / wave_size], index, machine.memory));
        let shaded = shaded.collect::<Result<_, _>>()?;
        match self.state.ngg {
            true => Ok((shaded, self.exported_primitives(&group, &waves)?)),
            false => Ok((shaded, group.lanes.into_iter().map(|lane| lane.corners).collect())),
        }
    }

    /// The distance between the vertex indices of an NGG primitive.
    fn index_bits(&self) -> usize {
        if self.program().device.generation >= Generation::Gfx12 { 9 } else { 10 }
    }

    /// The VGPRs that describe a lane's primitive.
    fn primitive_vgprs(&self, lane: &PrimitiveLane) -> Vec<u32> {
        let part =
            |first: usize, count: usize, bits| packed(lane.corners.chunks(count).nth(first).unwrap_or(&[]), bits);
        let count = match self.state.geometry {
            Some(geometry) => geometry.vgpr_component_count,
            None if self.state.primitive_id => 2 - u8::from(self.program().device.generation >= Generation::Gfx12),
            None => return vec![packed(&lane.corners, self.index_bits())],
        };
        let mut vgprs = match self.program().device.generation {
            Generation::Gfx12 => vec![part(0, 3, 9) | lane.invocation << 27, lane.id, part(1, 3, 9)],
            _ => vec![part(0, 2, 16), part(1, 2, 16), lane.id, lane.invocation, part(2, 2, 16)],
        };
        // The last count also brings the fifth.
        vgprs.truncate(usize::from(count) + 1 + usize::from(count == 3));
        vgprs
    }

    fn start(&mut self, group: &Group, index: usize, wave_count: usize, memory: &mut Memory) -> Wave {
        let label = format!("vertex wave {index}");
        let (mut wave, scratch_offset) = self.loaded.new_wave(index, label, memory, &mut self.junk);
        let (generation, first) = (wave.device.generation, index * wave.size);
        let [vertices, primitives] =
            [group.vertices.len(), group.lanes.len()].map(|total| total.saturating_sub(first).min(wave.size));
        let patch_offset = self.state.tessellation.map(|_| super::hull::RING_OFFSET);

        let mut first_vgpr = 0;
        if self.state.ngg {
            // With a geometry shader, the count of vertices is of those that the group could emit.
            let group_info = group.lanes.len() << 22 | group.exports[0] << 12;
            let wave_info = wave_count << 28 | index << 24 | primitives << 8 | vertices;
            let offset = if self.ring.is_some() { RING_OFFSET } else { scratch_offset.unwrap_or(0) };
            let system = [group_info as u32, wave_info as u32, patch_offset.unwrap_or(wave.sgprs[4]), offset];
            self.loaded.set_merged_sgprs(&mut wave, system);
            for vgpr in 0..self.primitive_vgprs(&group.lanes[0]).len() {
                wave.provide(vgpr, primitives, |lane| self.primitive_vgprs(&group.lanes[first + lane])[vgpr]);
            }
            first_vgpr = if generation >= Generation::Gfx12 { 3 } else { 5 };
        } else {
            let mut sgprs = self.loaded.user_data.clone();
            sgprs.extend(patch_offset.into_iter().flat_map(|offset| [self.junk.word(), offset]).chain(scratch_offset));
            wave.sgprs[..sgprs.len()].copy_from_slice(&sgprs);
            if self.state.primitive_id && self.state.vgpr_component_count >= 2 {
                wave.provide(2, vertices, |lane| group.lanes[(first + lane) / group.corners].id);
            }
        }
        // An NGG shader must set EXEC from its counts. The hardware promises only that it is not zero.
        wave.set_mask(Location::EXEC, if self.state.ngg { 1 } else { first_lanes(vertices) });

        let instance_vgpr = if (Generation::Gfx10..Generation::Gfx12).contains(&generation) { 3 } else { 1 };
        let components = 0..=usize::from(self.state.vgpr_component_count.min(3));
        for component in components.filter(|&at| patch_offset.is_some() || at == 0 || at == instance_vgpr) {
            wave.provide(first_vgpr + component, vertices, |lane| match group.vertices[first + lane] {
                Source::Domain(inputs) => inputs[component],
                Source::Index(index) if component == 0 => index,
                Source::Index(_) => group.instance,
            });
        }
        wave
    }

    fn collect(&mut self, wave: &Wave, index: usize, memory: &Memory) -> Result<Shaded, Error> {
        let (lane, positions) = (index % wave.size, self.state.positions);
        let mut exported = |target: u8| {
            let export =
                wave.exports.iter().rfind(|export| export.control.target == target && export.lanes >> lane & 1 != 0)?;
            let channel =
                |at: usize| if export.control.enable >> at & 1 != 0 { export.data[at][lane] } else { self.junk.word() };
            Some(([0, 1, 2, 3].map(channel), export.control.done))
        };
        let has_extras = positions.point_size || positions.layer || positions.viewport || positions.shading_rate;
        let distances = positions.clip_mask | positions.cull_mask;
        let present = [true, has_extras, distances & 15 != 0, distances >> 4 != 0];
        let (mut vectors, mut target) = ([[0; 4]; 4], Export::POS0);
        for vector in (0..4).filter(|&vector| present[vector]) {
            let missing = || broke_protocol(wave, format!("lane {lane} has not exported pos{}", target - Export::POS0));
            let (values, done) = exported(target).ok_or_else(missing)?;
            if done == present[vector + 1..].contains(&true) {
                return Err(broke_protocol(wave, "the last position export, and no other, must be marked done"));
            }
            (vectors[vector], target) = (values, target + 1);
        }
        let distance = |mask: u8| {
            std::array::from_fn(
                |at| if mask >> at & 1 != 0 { f32::from_bits(vectors[2 + at / 4][at % 4]) } else { 0.0 },
            )
        };
        let corner = Corner {
            position: vectors[0].map(f32::from_bits),
            point_size: if positions.point_size { f32::from_bits(vectors[1][0]) } else { 1.0 },
            clip_distances: distance(positions.clip_mask),
            cull_distances: distance(positions.cull_mask),
            layer: if positions.layer { vectors[1][2] & 0x1fff } else { 0 },
        };
        let parameters = (0..self.state.parameters.len()).map(|parameter| {
            let values = match self.ring {
                Some(ring) => ring.read(index, parameter, memory),
                None => exported(Export::PARAM0 + parameter as u8).map(|(values, _)| values),
            };
            values.ok_or_else(|| broke_protocol(wave, format!("lane {lane} has not exported param{parameter}")))
        });
        Ok(Shaded { corner, parameters: parameters.collect::<Result<_, _>>()? })
    }

    fn exported_primitives(&self, group: &Group, waves: &[Wave]) -> Result<Vec<Vec<usize>>, Error> {
        let counts = (group.exports[1] << 12 | group.exports[0]) as u32;
        for (index, wave) in waves.iter().enumerate() {
            let requests: Vec<_> =
                wave.messages.iter().filter(|message| message.0 == GS_ALLOC_REQ).map(|message| message.1).collect();
            // From GFX11 the hardware can allocate for a passthrough shader by itself.
            let passes_through = self.state.geometry.is_none() && !self.state.primitive_id;
            let may_skip = index > 0 || wave.device.generation >= Generation::Gfx11 && passes_through;
            if !(requests.is_empty() && may_skip || index == 0 && requests == [counts]) {
                return Err(broke_protocol(
                    wave,
                    format!("wave 0 alone must send GS_ALLOC_REQ, once, with M0 = {counts:#x}"),
                ));
            }
        }
        let exports =
            waves.iter().flat_map(|wave| &wave.exports).filter(|export| export.control.target == Export::PRIMITIVE);
        let words: Vec<_> = exports.flat_map(|export| lanes(export.lanes).map(|lane| export.data[0][lane])).collect();
        let bits = self.index_bits();
        let unpack =
            |word: &u32| (0..group.corners).map(|at| *word as usize >> (at * bits) & ((1 << (bits - 1)) - 1)).collect();
        let primitives: Vec<Vec<_>> = words.iter().filter(|&word| word & NULL_PRIMITIVE == 0).map(unpack).collect();
        if words.len() != group.exports[1] || primitives.iter().flatten().any(|&index| index >= group.exports[0]) {
            return Err(broke_protocol(&waves[0], "the group has not exported the primitives that it was given"));
        }
        Ok(primitives)
    }
}
