//! Vertex waves, as a legacy VS or as an NGG shader that passes its primitives through.

use kiln_amd_isa::control::Export;
use kiln_amd_isa::program::Vertex;
use kiln_amd_isa::{Generation, Location, Program};

use super::broke_protocol;
use crate::amd::descriptor::{BufferAddress, BufferView};
use crate::amd::loader::{Loaded, Loader};
use crate::amd::machine::Machine;
use crate::amd::wave::{Wave, first_lanes, lanes};
use crate::junk::Junk;
use crate::raster::Corner;
use crate::{Draw, Error, Memory, Texel};

const VERTICES_IN_GROUP: usize = 128;
pub const PRIMITIVES_IN_GROUP: usize = VERTICES_IN_GROUP / 3;
const GS_ALLOC_REQ: u16 = 9;
const NULL_PRIMITIVE: u32 = 1 << 31;
/// The part of the attribute ring that every group gets, in units of 512 bytes.
const RING_OFFSET: u32 = 3;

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
    draw: &'a Draw,
    junk: Junk,
}

/// The vertices that a group shades, each once, and its primitives as positions among them.
struct Group {
    vertices: Vec<u32>,
    primitives: Vec<[usize; 3]>,
    instance: u32,
    first_primitive: u32,
}

impl<'a> VertexStage<'a> {
    pub fn new(loaded: Loaded<'a>, state: &'a Vertex, ring: Option<AttributeRing>, draw: &'a Draw) -> Self {
        VertexStage { loaded, state, ring, draw, junk: Junk::new(1) }
    }

    fn program(&self) -> &Program {
        self.loaded.code.program
    }

    /// Returns the shaded vertices, and the primitives that survive.
    pub fn shade(
        &mut self,
        primitives: &[[u32; 3]],
        [instance, first_primitive]: [u32; 2],
        machine: &mut Machine,
    ) -> Result<(Vec<Shaded>, Vec<[usize; 3]>), Error> {
        let mut vertices = primitives.as_flattened().to_vec();
        let primitives = if self.state.primitive_id {
            (0..primitives.len()).map(|number| [0, 1, 2].map(|corner| 3 * number + corner)).collect()
        } else {
            vertices.sort_unstable();
            vertices.dedup();
            primitives
                .iter()
                .map(|corners| corners.map(|index| vertices.partition_point(|&other| other < index)))
                .collect()
        };
        let group = Group { primitives, vertices, instance, first_primitive };

        if let Some(bytes) = self.ring.and_then(|ring| machine.memory.write(ring.address, ring.bytes).ok()) {
            bytes.copy_from_slice(&self.junk.bytes(bytes.len()));
        }
        let wave_size = self.program().wave_size as usize;
        let threads = group.vertices.len().max(if self.state.ngg { group.primitives.len() } else { 0 });
        let count = threads.div_ceil(wave_size);
        let mut waves: Vec<_> = (0..count).map(|index| self.start(&group, index, count, machine.memory)).collect();
        let mut lds = self.junk.bytes(self.loaded.code.program.lds_bytes as usize);
        machine.run(&self.loaded.code, &mut waves, &mut lds)?;

        let shaded =
            (0..group.vertices.len()).map(|index| self.collect(&waves[index / wave_size], index, machine.memory));
        let shaded = shaded.collect::<Result<_, _>>()?;
        Ok((shaded, if self.state.ngg { self.exported_primitives(&group, &waves)? } else { group.primitives }))
    }

    /// The distance between the vertex indices of an NGG primitive.
    fn index_bits(&self) -> usize {
        if self.program().device.generation >= Generation::Gfx12 { 9 } else { 10 }
    }

    fn start(&mut self, group: &Group, index: usize, wave_count: usize, memory: &mut Memory) -> Wave {
        let label = format!("vertex wave {index}");
        let (mut wave, scratch_offset) = self.loaded.new_wave(index, label, memory, &mut self.junk);
        let (generation, first) = (wave.device.generation, index * wave.size);
        let [vertices, primitives] =
            [group.vertices.len(), group.primitives.len()].map(|total| total.saturating_sub(first).min(wave.size));

        let mut sgprs = self.loaded.user_data.clone();
        let mut first_vgpr = 0;
        if self.state.ngg {
            let group_info = group.primitives.len() << 22 | group.vertices.len() << 12;
            let wave_info = wave_count << 28 | index << 24 | primitives << 8 | vertices;
            let offset = if self.ring.is_some() { RING_OFFSET } else { scratch_offset.unwrap_or(0) };
            sgprs.resize(sgprs.len().max(2), 0);
            sgprs.splice(
                2..2,
                [group_info as u32, wave_info as u32, wave.sgprs[4], offset, wave.sgprs[6], wave.sgprs[7]],
            );
            let pack = |corners: [usize; 3]| {
                (0..self.draw.corners()).map(|at| corners[at] << (at * self.index_bits())).sum::<usize>()
            };
            let corners = |lane: usize| group.primitives[first + lane];
            if self.state.primitive_id && generation < Generation::Gfx12 {
                wave.provide(0, primitives, |lane| (corners(lane)[1] << 16 | corners(lane)[0]) as u32);
                wave.provide(1, primitives, |lane| corners(lane)[2] as u32);
            } else {
                wave.provide(0, primitives, |lane| pack(corners(lane)) as u32);
            }
            if self.state.primitive_id {
                let vgpr = if generation >= Generation::Gfx12 { 1 } else { 2 };
                wave.provide(vgpr, primitives, |lane| group.first_primitive + (first + lane) as u32);
            }
            first_vgpr = if generation >= Generation::Gfx12 { 3 } else { 5 };
        } else {
            sgprs.extend(scratch_offset);
            if self.state.primitive_id && self.state.vgpr_component_count >= 2 {
                wave.provide(2, vertices, |lane| group.first_primitive + (first + lane) as u32 / 3);
            }
        }
        wave.sgprs[..sgprs.len()].copy_from_slice(&sgprs);
        // An NGG shader must set EXEC from its counts. The hardware promises only that it is not zero.
        wave.set_mask(Location::EXEC, if self.state.ngg { 1 } else { first_lanes(vertices) });

        wave.provide(first_vgpr, vertices, |lane| group.vertices[first + lane]);
        let instance_vgpr = if (Generation::Gfx10..Generation::Gfx12).contains(&generation) { 3 } else { 1 };
        if usize::from(self.state.vgpr_component_count) >= instance_vgpr {
            wave.provide(first_vgpr + instance_vgpr, vertices, |_| group.instance);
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

    fn exported_primitives(&self, group: &Group, waves: &[Wave]) -> Result<Vec<[usize; 3]>, Error> {
        let counts = (group.primitives.len() << 12 | group.vertices.len()) as u32;
        for (index, wave) in waves.iter().enumerate() {
            let requests: Vec<_> =
                wave.messages.iter().filter(|message| message.0 == GS_ALLOC_REQ).map(|message| message.1).collect();
            // From GFX11 the hardware can allocate for a passthrough shader by itself.
            let may_skip = index > 0 || wave.device.generation >= Generation::Gfx11 && !self.state.primitive_id;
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
        let (bits, last) = (self.index_bits(), self.draw.corners() - 1);
        let unpack =
            |word: &u32| [0, 1, 2].map(|at: usize| *word as usize >> (at.min(last) * bits) & ((1 << (bits - 1)) - 1));
        let primitives: Vec<_> = words.iter().filter(|&word| word & NULL_PRIMITIVE == 0).map(unpack).collect();
        if words.len() != group.primitives.len()
            || primitives.as_flattened().iter().any(|&index| index >= group.vertices.len())
        {
            return Err(broke_protocol(&waves[0], "the group has not exported the primitives that it was given"));
        }
        Ok(primitives)
    }
}
