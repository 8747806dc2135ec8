//! Starts the waves of the stages before the rasteriser, and sorts their work into groups.

use std::ops::Range;

use kiln_amd_isa::program::{Feeds, Stage, Vertex};
use kiln_amd_isa::{Device, Generation, Location, Program};

use crate::amd::loader::Loaded;
use crate::amd::machine::Machine;
use crate::amd::wave::{Wave, first_lanes};
use crate::junk::Junk;
use crate::{Buffer, Error, Memory};

/// Where every group's part of the rings of patches, levels and geometry starts.
pub const RING_OFFSET: u32 = 0x2400;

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

/// The vertices that a group shades, each once, and its primitives.
pub struct Group {
    pub vertices: Vec<Source>,
    pub lanes: Vec<PrimitiveLane>,
    pub instance: u32,
}

pub struct PrimitiveLane {
    /// Positions among the group's vertices.
    pub corners: Vec<usize>,
    pub id: u32,
    pub invocation: u32,
}

pub fn packed(corners: &[usize], bits: usize) -> u32 {
    corners.iter().rev().fold(0, |word, corner| word << bits | corner) as u32
}

impl Group {
    pub fn new(primitives: &[Primitive], invocations: Range<u32>, instance: u32, shares_vertices: bool) -> Group {
        let mut vertices: Vec<_> = primitives.iter().flat_map(|primitive| primitive.corners.clone()).collect();
        if shares_vertices {
            vertices.sort_unstable();
            vertices.dedup();
        }
        let mut lanes = Vec::new();
        for (number, &Primitive { ref corners, id }) in primitives.iter().enumerate() {
            let corners: Vec<_> = match shares_vertices {
                true => corners.iter().map(|corner| vertices.partition_point(|other| other < corner)).collect(),
                false => (number * corners.len()..).take(corners.len()).collect(),
            };
            lanes.extend(invocations.clone().map(|invocation| PrimitiveLane {
                corners: corners.clone(),
                id,
                invocation,
            }));
        }
        Group { vertices, lanes, instance }
    }

    /// The vertices and the primitives of one wave.
    pub fn share(&self, index: usize, wave_size: usize) -> (&[Source], &[PrimitiveLane]) {
        let range = |total: usize| (index * wave_size).min(total)..((index + 1) * wave_size).min(total);
        (&self.vertices[range(self.vertices.len())], &self.lanes[range(self.lanes.len())])
    }
}

pub fn vertex_state(program: &Program) -> Result<&Vertex, Error> {
    match &program.stage {
        Stage::Vertex(state) => Ok(state),
        _ => Err(Error::Setup("only vertex programs can come before a draw's pixel program".into())),
    }
}

/// A program of one of these stages.
pub struct Launcher<'a> {
    pub loaded: Loaded<'a>,
    pub state: &'a Vertex,
    pub junk: Junk,
}

impl<'a> Launcher<'a> {
    pub fn new(loaded: Loaded<'a>) -> Result<Self, Error> {
        Ok(Launcher { state: vertex_state(loaded.code.program)?, loaded, junk: Junk::new(1) })
    }

    pub fn device(&self) -> &'static Device {
        self.loaded.code.program.device
    }

    pub fn wave_size(&self) -> usize {
        self.loaded.code.program.wave_size as usize
    }

    pub fn is_merged(&self) -> bool {
        self.state.is_merged(self.device())
    }

    /// Makes sure that nothing of an earlier group is left.
    pub fn spoil(&mut self, ring: Buffer, memory: &mut Memory) {
        if let Ok(bytes) = memory.write(ring.address, ring.size) {
            bytes.copy_from_slice(&self.junk.bytes(ring.size));
        }
    }

    pub fn new_lds(&mut self) -> Vec<u8> {
        self.junk.bytes(self.loaded.code.program.lds_bytes as usize)
    }

    /// Runs a group with an LDS of its own.
    pub fn run(&mut self, waves: &mut [Wave], machine: &mut Machine) -> Result<(), Error> {
        let (mut lds, turned) = (self.new_lds(), if machine.is_reversed() { waves.len() } else { 0 });
        waves[..turned].reverse();
        machine.run(&self.loaded.code, waves, &mut lds)?;
        waves[..turned].reverse();
        Ok(())
    }

    fn new_wave(&mut self, index: usize, memory: &mut Memory) -> (Wave, Option<u32>) {
        let kind = match self.state {
            Vertex { hull: Some(_), .. } => "hull",
            Vertex { geometry: Some(_), .. } => "geometry",
            Vertex { mesh: Some(_), .. } => "mesh",
            _ => "vertex",
        };
        self.loaded.new_wave(index, format!("{kind} wave {index}"), memory, &mut self.junk)
    }

    /// A wave of a program that is not merged, whose system SGPRs follow the user's.
    pub fn separate_wave(&mut self, index: usize, system: &[u32], lanes: usize, memory: &mut Memory) -> Wave {
        let (mut wave, scratch_offset) = self.new_wave(index, memory);
        let sgprs = self.loaded.user_data.iter().chain(system).copied().chain(scratch_offset);
        wave.sgprs.iter_mut().zip(sgprs).for_each(|(sgpr, value)| *sgpr = value);
        wave.set_mask(Location::EXEC, first_lanes(lanes));
        wave
    }

    /// `system` is s2 to s5, of which the last gives way to a scratch offset.
    pub fn merged_wave(&mut self, index: usize, mut system: [u32; 4], memory: &mut Memory) -> Wave {
        let (mut wave, scratch_offset) = self.new_wave(index, memory);
        system[3] = scratch_offset.unwrap_or(system[3]);
        self.loaded.set_merged_sgprs(&mut wave, system);
        // The shader must set EXEC from its counts. The hardware promises only that it is not zero.
        wave.set_mask(Location::EXEC, 1);
        wave
    }

    /// A wave of a merged geometry or NGG program, with its part of a group. `system` is s2 and s5.
    pub fn geometry_wave(
        &mut self,
        group: &Group,
        [index, count]: [usize; 2],
        system: [u32; 2],
        memory: &mut Memory,
    ) -> Wave {
        let (vertices, lanes) = group.share(index, self.wave_size());
        let wave_info = count << 28 | index << 24 | (wave_id(index) as usize) << 16 | lanes.len() << 8 | vertices.len();
        let patch_offset = if self.state.tessellation.is_some() { RING_OFFSET } else { self.junk.word() };
        let mut wave = self.merged_wave(index, [system[0], wave_info as u32, patch_offset, system[1]], memory);
        for (lane, primitive) in lanes.iter().enumerate() {
            wave.vgprs.iter_mut().zip(self.primitive_vgprs(primitive)).for_each(|(plane, word)| plane[lane] = word);
        }
        let first_vgpr = if self.device().generation >= Generation::Gfx12 { 3 } else { 5 };
        self.provide_vertices(&mut wave, first_vgpr, vertices, group.instance);
        wave
    }

    /// The distance between the vertex indices of an NGG primitive.
    pub fn index_bits(&self) -> usize {
        if self.device().generation >= Generation::Gfx12 { 9 } else { 10 }
    }

    /// The VGPRs that describe a lane's primitive.
    fn primitive_vgprs(&self, lane: &PrimitiveLane) -> Vec<u32> {
        let part =
            |first: usize, count: usize, bits| packed(lane.corners.chunks(count).nth(first).unwrap_or(&[]), bits);
        let count = match self.state.geometry {
            Some(geometry) => geometry.vgpr_component_count,
            None if self.state.primitive_id => 2 - u8::from(self.device().generation >= Generation::Gfx12),
            None => return vec![packed(&lane.corners, self.index_bits())],
        };
        let mut vgprs = match self.device().generation {
            Generation::Gfx12 => vec![part(0, 3, 9) | lane.invocation << 27, lane.id, part(1, 3, 9)],
            _ => vec![part(0, 2, 16), part(1, 2, 16), lane.id, lane.invocation, part(2, 2, 16)],
        };
        // The last count also brings the fifth.
        vgprs.truncate(usize::from(count) + 1 + usize::from(count == 3));
        vgprs
    }

    /// Fills the input VGPRs of a vertex or evaluation shader, as far as the program asks for them.
    pub fn provide_vertices(&self, wave: &mut Wave, first_vgpr: usize, vertices: &[Source], instance: u32) {
        let is_local = self.state.hull.is_some() || self.state.feeds == Some(Feeds::Hull);
        let instance_vgpr = match wave.device.generation {
            Generation::Gfx12 => 1,
            generation if generation >= Generation::Gfx10 => 3,
            _ => 1 + usize::from(is_local),
        };
        for component in 0..=usize::from(self.state.vgpr_component_count.min(3)) {
            let value = |lane: usize| match vertices[lane] {
                Source::Domain(inputs) => Some(inputs[component]),
                Source::Index(index) if component == 0 => Some(index),
                Source::Index(_) if component == instance_vgpr => Some(instance),
                Source::Index(_) => (component == 1 && self.state.feeds == Some(Feeds::Hull)).then_some(lane as u32),
            };
            if !vertices.is_empty() && value(0).is_some() {
                wave.provide(first_vgpr + component, vertices.len(), |lane| value(lane).unwrap_or(0));
            }
        }
    }
}

/// What the hardware knows a geometry wave by.
pub fn wave_id(index: usize) -> u32 {
    0x35 + index as u32
}
