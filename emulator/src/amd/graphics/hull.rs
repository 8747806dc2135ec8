//! Hull waves, which run a control shader with or after its vertex shader, and the tessellation of their patches.

use kiln_amd_isa::Generation;
use kiln_amd_isa::program::{Hull, Tessellation};

use super::launch::{Launcher, Primitive, RING_OFFSET, Source};
use crate::amd::descriptor::BufferView;
use crate::amd::loader::Loader;
use crate::amd::machine::Machine;
use crate::amd::wave::Wave;
use crate::raster::tessellator::tessellate;
use crate::{Buffer, Draw, Error};

/// How large a group's part of each ring is.
const GROUP_BYTES: [usize; 2] = [32 << 10, 2 << 10];
/// Before GFX9, what must come before a group's levels.
const CONTROL_WORD: u32 = 1 << 31;

/// The ring of patches, and that of levels.
#[derive(Clone, Copy)]
pub struct Rings {
    pub descriptors: [[u32; 4]; 2],
    memory: [Buffer; 2],
}

impl Rings {
    pub fn new(generation: Generation, loader: &mut Loader) -> Result<Rings, String> {
        let [patches, levels] = GROUP_BYTES.map(|bytes| loader.map_ring(RING_OFFSET as usize + bytes));
        let memory = [patches?, levels?];
        let [patches, levels] = memory.map(|ring| BufferView::encode_raw(ring, generation));
        Ok(Rings { descriptors: [patches?, levels?], memory })
    }
}

pub struct HullStage<'a> {
    /// The program on the LS stage.
    feeder: Option<Launcher<'a>>,
    launcher: Launcher<'a>,
    pub hull: Hull,
    modes: Tessellation,
    rings: Rings,
}

impl<'a> HullStage<'a> {
    pub fn new(feeder: Option<Launcher<'a>>, launcher: Launcher<'a>, rings: Rings) -> Result<Self, Error> {
        if let (Some(hull), Some(modes)) = (launcher.state.hull, launcher.state.tessellation)
            && hull.input_vertices.min(hull.output_vertices) != 0
            && let lanes = hull.patches.saturating_mul(hull.input_vertices.max(hull.output_vertices))
            && (1..=launcher.wave_size()).contains(&(lanes as usize))
        {
            return Ok(HullStage { feeder, launcher, hull, modes, rings });
        }
        Err(Error::Setup("patches need a hull program whose groups fit one wave".into()))
    }

    /// Gives the group's hull wave, after running any LS wave.
    fn start(
        &mut self,
        vertices: &[Source],
        invocations: usize,
        instance: u32,
        lds: &mut [u8],
        machine: &mut Machine,
    ) -> Result<Wave, Error> {
        if self.launcher.is_merged() {
            let counts = (1 << 28 | invocations << 8 | vertices.len()) as u32;
            let mut wave = self.launcher.merged_wave(0, [RING_OFFSET, counts, RING_OFFSET, 0], machine.memory);
            self.launcher.provide_vertices(&mut wave, 2, vertices, instance);
            return Ok(wave);
        }
        let feeder = self.feeder.as_mut().ok_or_else(|| Error::Setup("the hull program needs an LS program".into()))?;
        let mut wave = feeder.separate_wave(0, &[], vertices.len(), machine.memory);
        feeder.provide_vertices(&mut wave, 0, vertices, instance);
        machine.run(&feeder.loaded.code, &mut [wave], lds)?;
        Ok(self.launcher.separate_wave(0, &[RING_OFFSET; 2], invocations, machine.memory))
    }

    /// Runs one group, whose first patch has the number `first_patch`. Its patches stay in the ring until the next.
    pub fn shade(
        &mut self,
        vertices: &[u32],
        first_patch: u32,
        instance: u32,
        draw: &Draw,
        machine: &mut Machine,
    ) -> Result<Vec<Primitive>, Error> {
        self.rings.memory.into_iter().for_each(|ring| self.launcher.spoil(ring, machine.memory));
        let (patches, size) = (vertices.len() as u32 / self.hull.input_vertices, self.hull.output_vertices);
        let (invocations, mut lds) = ((patches * size) as usize, self.launcher.new_lds());
        let vertices: Vec<_> = vertices.iter().copied().map(Source::Index).collect();
        let mut wave = self.start(&vertices, invocations, instance, &mut lds, machine)?;
        wave.provide(0, invocations, |lane| first_patch + lane as u32 / size);
        wave.provide(1, invocations, |lane| (lane as u32 % size) << 8 | (lane as u32 / size));
        machine.run(&self.launcher.loaded.code, std::slice::from_mut(&mut wave), &mut lds)?;

        let count = self.modes.levels().iter().sum::<u32>() as usize;
        let ring = machine.memory.read(self.rings.memory[1].address + u64::from(RING_OFFSET), GROUP_BYTES[1]);
        let mut ring = ring.map_err(|fault| Error::Setup(fault.to_string()))?;
        if wave.device.generation < Generation::Gfx9 {
            let missing = || super::broke_protocol(&wave, "the levels do not start with the control word");
            ring = ring.strip_prefix(&CONTROL_WORD.to_le_bytes()).ok_or_else(missing)?;
        }
        let mut primitives = Vec::new();
        for (patch, bytes) in (0..patches).zip(ring.chunks(4 * count)) {
            let mut levels: Vec<_> = bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
            if count == 2 {
                levels.reverse();
            }
            let id = first_patch + patch;
            primitives.extend(tessellate(self.modes, &levels, draw.domain_from_lower_left).into_iter().map(|points| {
                let corners = points.into_iter().map(|[u, v]| Source::Domain([u.to_bits(), v.to_bits(), patch, id]));
                Primitive { corners: corners.collect(), id }
            }));
        }
        Ok(primitives)
    }
}
