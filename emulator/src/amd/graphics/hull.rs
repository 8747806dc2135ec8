//! Hull waves, which run a vertex and a control shader, and the tessellation of the patches that they leave.

use kiln_amd_isa::program::{Hull, Stage, Tessellation};
use kiln_amd_isa::{Generation, Location, Program};

use super::vertex::{Primitive, Source};
use crate::amd::descriptor::BufferView;
use crate::amd::loader::{Loaded, Loader};
use crate::amd::machine::Machine;
use crate::junk::Junk;
use crate::raster::tessellator::tessellate;
use crate::{Buffer, Draw, Error};

/// Where every group's part of each ring starts, and how large it is.
pub const RING_OFFSET: u32 = 0x2400;
const GROUP_BYTES: usize = 32 << 10;
const RING_BYTES: usize = RING_OFFSET as usize + GROUP_BYTES;

/// The ring of patches, and that of levels.
#[derive(Clone, Copy, Default)]
pub struct Rings {
    pub descriptors: [[u32; 4]; 2],
    addresses: [u64; 2],
}

impl Rings {
    pub fn new(generation: Generation, loader: &mut Loader) -> Result<Rings, String> {
        let mut rings = Rings::default();
        for (descriptor, address) in rings.descriptors.iter_mut().zip(&mut rings.addresses) {
            *address = Loader::address(loader.map(vec![0; RING_BYTES], true)?);
            *descriptor = BufferView::encode_raw(Buffer { address: *address, size: RING_BYTES }, generation)?;
        }
        Ok(rings)
    }
}

pub struct HullStage<'a> {
    loaded: Loaded<'a>,
    pub hull: Hull,
    modes: Tessellation,
    vgpr_component_count: u8,
    rings: Rings,
    junk: Junk,
}

impl<'a> HullStage<'a> {
    pub fn new(loaded: Loaded<'a>, rings: Rings) -> Result<Self, Error> {
        let Program { stage, wave_size, .. } = loaded.code.program;
        if let Stage::Vertex(state) = stage
            && let (Some(hull), Some(modes)) = (state.hull, state.tessellation)
            && hull.input_vertices.min(hull.output_vertices) != 0
            && (1..=*wave_size).contains(&hull.patches.saturating_mul(hull.input_vertices.max(hull.output_vertices)))
        {
            let vgpr_component_count = state.vgpr_component_count;
            return Ok(HullStage { loaded, hull, modes, vgpr_component_count, rings, junk: Junk::new(2) });
        }
        Err(Error::Setup("patches need a hull program whose groups fit one wave".into()))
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
        for address in self.rings.addresses {
            if let Ok(bytes) = machine.memory.write(address, RING_BYTES) {
                bytes.copy_from_slice(&self.junk.bytes(RING_BYTES));
            }
        }
        let (mut wave, scratch_offset) = self.loaded.new_wave(0, "hull wave".into(), machine.memory, &mut self.junk);
        let (patches, size) = (vertices.len() as u32 / self.hull.input_vertices, self.hull.output_vertices);
        let invocations = (patches * size) as usize;
        let counts = 1 << 28 | invocations << 8 | vertices.len();
        self.loaded.set_merged_sgprs(&mut wave, [RING_OFFSET, counts as u32, RING_OFFSET, scratch_offset.unwrap_or(0)]);
        wave.set_mask(Location::EXEC, 1);
        wave.provide(0, invocations, |lane| first_patch + lane as u32 / size);
        wave.provide(1, invocations, |lane| (lane as u32 % size) << 8 | (lane as u32 / size));
        wave.provide(2, vertices.len(), |lane| vertices[lane]);
        let instance_vgpr = match wave.device.generation {
            Generation::Gfx12 => 1,
            generation => 2 + u8::from(generation >= Generation::Gfx10),
        };
        if self.vgpr_component_count >= instance_vgpr {
            wave.provide(2 + usize::from(instance_vgpr), vertices.len(), |_| instance);
        }
        let mut lds = self.junk.bytes(self.loaded.code.program.lds_bytes as usize);
        machine.run(&self.loaded.code, &mut [wave], &mut lds)?;

        let count = self.modes.levels().iter().sum::<u32>() as usize;
        let ring = machine.memory.read(self.rings.addresses[1] + u64::from(RING_OFFSET), GROUP_BYTES);
        let mut primitives = Vec::new();
        for (patch, bytes) in (0..patches).zip(ring.map_err(|fault| Error::Setup(fault.to_string()))?.chunks(4 * count))
        {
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
