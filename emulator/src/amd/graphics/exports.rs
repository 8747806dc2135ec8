//! Takes the vertices and primitives that a group has exported, and checks that it kept to the protocol.

use std::ops::Range;

use kiln_amd_isa::control::Export;
use kiln_amd_isa::program::Vertex;
use kiln_amd_isa::{Generation, Program};

use super::broke_protocol;
use super::launch::Launcher;
use crate::amd::descriptor::{BufferAddress, BufferView};
use crate::amd::loader::Loader;
use crate::amd::wave::{Wave, lanes};
use crate::raster::Corner;
use crate::{Buffer, Error, Memory, Texel};

const GS_ALLOC_REQ: u16 = 9;
const NULL_PRIMITIVE: u32 = 1 << 31;
/// The part of the attribute ring that every group gets, in units of 512 bytes.
pub const ATTRIBUTE_OFFSET: u32 = 3;

#[derive(Clone)]
pub struct Shaded {
    pub corner: Corner,
    pub parameters: Vec<Texel>,
}

pub struct ExportedPrimitive {
    /// Of its lane in the group.
    pub index: usize,
    pub corners: Vec<usize>,
    /// The second channel, if it is enabled.
    pub state: Option<u32>,
}

/// From GFX11, varyings go through memory.
#[derive(Clone, Copy)]
pub struct AttributeRing {
    pub descriptor: [u32; 4],
    pub memory: Buffer,
}

impl AttributeRing {
    pub fn new(program: &Program, state: &Vertex, loader: &mut Loader) -> Result<Option<AttributeRing>, String> {
        if state.parameters.len() > 32 {
            return Err("a vertex has at most 32 parameters".into());
        }
        if !program.device.attribute_ring {
            return Ok(None);
        }
        let stride = 16 * state.parameters.len().max(1) as u32;
        let memory = loader.map_ring((512 * ATTRIBUTE_OFFSET + Vertex::MOST_IN_GROUP * stride) as usize)?;
        let descriptor = BufferView::encode_attribute_ring(memory.address, stride, program.device.generation)?;
        Ok(Some(AttributeRing { descriptor, memory }))
    }

    fn read(&self, vertex: usize, parameter: usize, memory: &Memory) -> Option<Texel> {
        let (index, offset) = (Some(vertex as u32), 16 * parameter as u32);
        let at = BufferAddress { index, offset, scalar: 512 * ATTRIBUTE_OFFSET, lane: 0, pointer: None };
        let address = BufferView::decode(self.descriptor, Generation::Gfx11).ok()?.locate(at, 16)?;
        Some(crate::Format::RGBA32_FLOAT.decode(memory.read(address, 16).ok()?))
    }
}

/// A group that has run.
pub struct Finished<'a, 'p> {
    pub launcher: &'a mut Launcher<'p>,
    pub waves: &'a [Wave],
    pub ring: Option<AttributeRing>,
}

impl<'a> Finished<'a, '_> {
    fn place(&self, index: usize) -> (&'a Wave, usize) {
        (&self.waves[index / self.waves[0].size], index % self.waves[0].size)
    }

    /// The channels that a lane has exported last to a target, and whether it marked them done.
    fn exported(&mut self, index: usize, target: u8) -> Option<(Texel, bool)> {
        let ((wave, lane), junk) = (self.place(index), &mut self.launcher.junk);
        let export =
            wave.exports.iter().rfind(|export| export.control.target == target && export.lanes >> lane & 1 != 0)?;
        let channel =
            |at: usize| if export.control.enable >> at & 1 != 0 { export.data[at][lane] } else { junk.word() };
        Some(([0, 1, 2, 3].map(channel), export.control.done))
    }

    pub fn vertex(&mut self, index: usize, memory: &Memory) -> Result<Shaded, Error> {
        let ((wave, lane), state) = (self.place(index), self.launcher.state);
        let positions = state.positions;
        let has_extras = positions.point_size || positions.layer || positions.viewport || positions.shading_rate;
        let distances = positions.clip_mask | positions.cull_mask;
        let present = [true, has_extras, distances & 15 != 0, distances >> 4 != 0];
        let (mut vectors, mut target) = ([[0; 4]; 4], Export::POS0);
        for vector in (0..4).filter(|&vector| present[vector]) {
            let missing = || broke_protocol(wave, format!("lane {lane} has not exported pos{}", target - Export::POS0));
            let (values, done) = self.exported(index, target).ok_or_else(missing)?;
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
        let own =
            state.parameters.len().saturating_sub(state.mesh.map_or(0, |mesh| mesh.primitive_parameters as usize));
        Ok(Shaded { corner, parameters: self.parameters(index, 0..own, memory)? })
    }

    pub fn parameters(&mut self, index: usize, range: Range<usize>, memory: &Memory) -> Result<Vec<Texel>, Error> {
        let (wave, lane) = self.place(index);
        let parameter = |parameter| {
            let values = match self.ring {
                Some(ring) => ring.read(index, parameter, memory),
                None => self.exported(index, Export::PARAM0 + parameter as u8).map(|(values, _)| values),
            };
            values.ok_or_else(|| broke_protocol(wave, format!("lane {lane} has not exported param{parameter}")))
        };
        range.map(parameter).collect()
    }

    /// The numbers of vertices and primitives that an NGG group has asked room for, if it has asked.
    pub fn allocation(&self) -> Result<Option<[usize; 2]>, Error> {
        let requests = |wave: &'a Wave| wave.messages.iter().filter(|message| message.immediate == GS_ALLOC_REQ);
        match self.waves.iter().enumerate().find(|&(index, wave)| requests(wave).count() > usize::from(index == 0)) {
            Some((_, wave)) => Err(broke_protocol(wave, "wave 0 alone may send GS_ALLOC_REQ, and only once")),
            None => Ok(requests(&self.waves[0])
                .next()
                .map(|request| [request.m0 as usize & 0xfff, request.m0 as usize >> 12])),
        }
    }

    /// The primitives that are not null, of a group that must have exported this many vertices and primitives.
    pub fn primitives(&self, [vertices, count]: [usize; 2], corners: usize) -> Result<Vec<ExportedPrimitive>, Error> {
        let (bits, mut primitives, mut seen) = (self.launcher.index_bits(), Vec::new(), 0);
        let mut is_valid = true;
        for (number, wave) in self.waves.iter().enumerate() {
            for export in wave.exports.iter().filter(|export| export.control.target == Export::PRIMITIVE) {
                for lane in lanes(export.lanes) {
                    let (index, word) = (number * wave.size + lane, export.data[0][lane]);
                    (is_valid, seen) = (is_valid && index == seen, seen + 1);
                    if word & NULL_PRIMITIVE == 0 {
                        let corners = (0..corners).map(|at| word as usize >> (at * bits) & ((1 << (bits - 1)) - 1));
                        is_valid &= corners.clone().all(|corner| corner < vertices);
                        let state = (export.control.enable & 2 != 0).then_some(export.data[1][lane]);
                        primitives.push(ExportedPrimitive { index, corners: corners.collect(), state });
                    }
                }
            }
        }
        match is_valid && seen == count {
            true => Ok(primitives),
            false => {
                Err(broke_protocol(&self.waves[0], "the group has not exported the primitives that it has room for"))
            }
        }
    }
}
