//! Geometry waves without NGG, with the ES waves before them where the two are not merged, and the assembly of what
//! they emit into primitives for the copy shader.

use kiln_amd_isa::Generation;
use kiln_amd_isa::program::{Feeds, Geometry, Shape, Vertex};

use super::broke_protocol;
use super::launch::{Group, Launcher, Primitive, RING_OFFSET, Source, wave_id};
use crate::amd::descriptor::BufferView;
use crate::amd::loader::Loader;
use crate::amd::machine::Machine;
use crate::amd::wave::{Wave, lanes};
use crate::{Buffer, Error};

const CUT: u16 = 0x12;
const EMIT: u16 = 0x22;
const DONE: u16 = 3;
const WAVE_SIZE: u32 = 64;
/// How many lanes the GSVS ring interleaves.
const OUTPUT_LANES: u32 = 16;

/// The ESGS ring and the GSVS ring.
#[derive(Clone, Copy)]
pub struct Rings {
    pub descriptors: [[u32; 4]; 4],
    memory: [Buffer; 2],
    /// The words that each lane writes to them.
    words: [u32; 2],
}

impl Rings {
    pub fn new(
        generation: Generation,
        geometry: Geometry,
        feeds: Option<Feeds>,
        loader: &mut Loader,
    ) -> Result<Rings, String> {
        let input_words = if let Some(Feeds::Geometry(words)) = feeds { words } else { 0 };
        let words = [input_words, geometry.output_words.saturating_mul(geometry.max_vertices)];
        if words.iter().any(|&words| words >= 1 << 12) {
            return Err("a geometry ring holds less than 16 KiB for each lane".into());
        }
        let mut map = |lanes: u32, words: u32| loader.map_ring((RING_OFFSET + 4 * lanes * words) as usize);
        let [inputs, outputs] = [map(Vertex::MOST_IN_GROUP, words[0])?, map(WAVE_SIZE, words[1])?];
        let descriptors = [
            BufferView::encode_interleaved(inputs, 0, WAVE_SIZE, generation)?,
            BufferView::encode_raw(inputs, generation)?,
            BufferView::encode_interleaved(outputs, 4 * words[1], OUTPUT_LANES, generation)?,
            BufferView::encode_raw(outputs, generation)?,
        ];
        Ok(Rings { descriptors, memory: [inputs, outputs], words })
    }

    /// The offset in words of a vertex in the ESGS ring.
    fn input(&self, vertex: usize) -> u32 {
        RING_OFFSET / 4 + vertex as u32 / WAVE_SIZE * WAVE_SIZE * self.words[0] + vertex as u32 % WAVE_SIZE
    }

    /// The offset in words of an emitted vertex in the GSVS ring.
    fn output(&self, lane: u32, vertex: u32) -> u32 {
        RING_OFFSET / 4 + (lane / OUTPUT_LANES * self.words[1] + vertex) * OUTPUT_LANES + lane % OUTPUT_LANES
    }
}

pub struct GeometryStage<'a> {
    /// The program on the ES stage.
    feeder: Option<Launcher<'a>>,
    launcher: Launcher<'a>,
    pub geometry: Geometry,
    rings: Rings,
}

impl<'a> GeometryStage<'a> {
    pub fn new(feeder: Option<Launcher<'a>>, launcher: Launcher<'a>, rings: Rings) -> Result<Self, Error> {
        let fits = |geometry: &Geometry| {
            (1..=WAVE_SIZE).contains(&geometry.primitives.saturating_mul(geometry.invocations))
                && geometry.primitives.saturating_mul(geometry.input_vertices) < Vertex::MOST_IN_GROUP
                && launcher.wave_size() == WAVE_SIZE as usize
        };
        match launcher.state.geometry.filter(fits) {
            Some(geometry) => Ok(GeometryStage { feeder, launcher, geometry, rings }),
            None => Err(Error::Setup("the invocations of a geometry group without NGG must fit one wave64".into())),
        }
    }

    /// Runs one group. The vertices of the primitives that it gives stay in the ring until the next.
    pub fn shade(
        &mut self,
        primitives: &[Primitive],
        instance: u32,
        provoking_last: bool,
        machine: &mut Machine,
    ) -> Result<Vec<Primitive>, Error> {
        if primitives[0].corners.len() != self.geometry.input_vertices as usize {
            return Err(Error::Setup("the geometry program does not fit the draw's primitives".into()));
        }
        self.rings.memory.into_iter().for_each(|ring| self.launcher.spoil(ring, machine.memory));
        let group = Group::new(primitives, 0..self.geometry.invocations, instance, true);
        let count = group.vertices.len().div_ceil(WAVE_SIZE as usize);
        let mut waves = match self.launcher.is_merged() {
            true => (0..count)
                .map(|index| self.launcher.geometry_wave(&group, [index, count], [RING_OFFSET, 0], machine.memory))
                .collect(),
            false => vec![self.feed(&group, machine)?],
        };
        self.launcher.run(&mut waves, machine)?;
        if let Some(wave) = waves[1..].iter().find(|wave| !wave.messages.is_empty()) {
            return Err(broke_protocol(wave, "a wave without invocations has sent a message"));
        }
        let strips = self.strips(&waves[0], group.lanes.len())?;
        Ok(strips.iter().flat_map(|strip| assemble(strip, self.geometry.output, provoking_last)).collect())
    }

    /// Runs the ES waves, and gives the geometry wave that reads their vertices.
    fn feed(&mut self, group: &Group, machine: &mut Machine) -> Result<Wave, Error> {
        let feeder =
            self.feeder.as_mut().ok_or_else(|| Error::Setup("the geometry program needs an ES program".into()))?;
        for (index, vertices) in group.vertices.chunks(WAVE_SIZE as usize).enumerate() {
            let system = [RING_OFFSET, feeder.junk.word(), 4 * self.rings.input(index * WAVE_SIZE as usize)];
            let system = &system[if feeder.state.tessellation.is_some() { 0 } else { 2 }..];
            let mut wave = feeder.separate_wave(index, system, vertices.len(), machine.memory);
            feeder.provide_vertices(&mut wave, 0, vertices, group.instance);
            feeder.run(&mut [wave], machine)?;
        }
        let lanes = &group.lanes;
        let mut wave = self.launcher.separate_wave(0, &[RING_OFFSET, wave_id(0)], lanes.len(), machine.memory);
        for (corner, vgpr) in (0..lanes[0].corners.len()).zip([0, 1, 3, 4, 5, 6]) {
            wave.provide(vgpr, lanes.len(), |lane| self.rings.input(lanes[lane].corners[corner]));
        }
        wave.provide(2, lanes.len(), |lane| lanes[lane].id);
        wave.provide(7, lanes.len(), |lane| lanes[lane].invocation);
        Ok(wave)
    }

    /// Follows a wave's messages. Gives the strips of one invocation after the other, as offsets in the GSVS ring.
    fn strips(&self, wave: &Wave, invocations: usize) -> Result<Vec<Vec<u32>>, Error> {
        let done = wave.messages.iter().position(|message| message.immediate == DONE);
        if done != Some(wave.messages.len().wrapping_sub(1))
            || wave.messages.iter().any(|message| message.m0 != wave_id(0))
        {
            return Err(broke_protocol(wave, "GS_DONE must be the last message, and each needs the wave's id in M0"));
        }
        let (mut strips, mut emitted) = (vec![vec![Vec::new()]; invocations], vec![0; invocations]);
        for message in &wave.messages[..wave.messages.len() - 1] {
            if !matches!(message.immediate, CUT | EMIT)
                || lanes(message.lanes).last().is_none_or(|lane| lane >= invocations)
            {
                return Err(broke_protocol(wave, "a message is no emit or cut, or has no invocations as its lanes"));
            }
            for lane in lanes(message.lanes) {
                match strips[lane].last_mut().filter(|_| message.immediate == EMIT) {
                    Some(_) if emitted[lane] == self.geometry.max_vertices => {
                        return Err(broke_protocol(wave, format!("lane {lane} has emitted too many vertices")));
                    }
                    Some(strip) => {
                        strip.push(self.rings.output(lane as u32, emitted[lane]));
                        emitted[lane] += 1;
                    }
                    None => strips[lane].push(Vec::new()),
                }
            }
        }
        Ok(strips.concat())
    }
}

/// Every other triangle swaps the two vertices that do not provoke.
fn assemble(strip: &[u32], shape: Shape, provoking_last: bool) -> impl Iterator<Item = Primitive> {
    strip.windows(shape.corners().min(3) as usize).enumerate().map(move |(index, corners)| {
        let mut corners: Vec<_> = corners.iter().copied().map(Source::Index).collect();
        if corners.len() == 3 && index % 2 == 1 {
            corners.swap(1, if provoking_last { 0 } else { 2 });
        }
        Primitive { corners, id: 0 }
    })
}
