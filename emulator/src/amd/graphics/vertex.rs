//! The waves that export vertices: a legacy VS, which may be a copy shader, or an NGG shader that passes its primitives
//! through or ends in a geometry shader.

use kiln_amd_isa::Generation;
use kiln_amd_isa::program::Vertex;

use super::broke_protocol;
use super::exports::{ATTRIBUTE_OFFSET, AttributeRing, Finished, Shaded};
use super::launch::{Group, Launcher, Primitive, RING_OFFSET};
use super::pixel::PixelStage;
use crate::amd::machine::Machine;
use crate::amd::wave::Wave;
use crate::{Error, Memory};

/// Without a geometry shader.
const PRIMITIVES_IN_GROUP: usize = 42;

pub struct VertexStage<'a> {
    pub launcher: Launcher<'a>,
    pub ring: Option<AttributeRing>,
}

impl VertexStage<'_> {
    pub fn shade(
        &mut self,
        primitives: &[Primitive],
        instance: u32,
        pixels: &mut PixelStage,
        machine: &mut Machine,
    ) -> Result<(), Error> {
        let state = self.launcher.state;
        let (size, invocations, together) = state.geometry.map_or((PRIMITIVES_IN_GROUP, 1, 1), |geometry| {
            let together = if geometry.splits_invocations { 1 } else { geometry.invocations };
            (geometry.primitives.max(1) as usize, geometry.invocations.min(32), together.clamp(1, 32))
        });
        for primitives in primitives.chunks(size) {
            for first in (0..invocations).step_by(together as usize) {
                // A vertex that carries its primitive's id serves no other primitive.
                let group = Group::new(primitives, first..first + together, instance, !state.primitive_id);
                let (shaded, survivors) = self.shade_group(group, machine)?;
                for corners in survivors {
                    pixels.add(&corners.iter().map(|&index| &shaded[index]).collect::<Vec<_>>(), machine)?;
                }
            }
        }
        Ok(())
    }

    /// How many vertices and primitives a group must export, and how many corners those have.
    fn exports(&self, group: &Group) -> Result<([usize; 2], usize), Error> {
        let corners = group.lanes[0].corners.len();
        let Some(geometry) = self.launcher.state.geometry else {
            return Ok(([group.vertices.len(), group.lanes.len()], corners));
        };
        let count = group.lanes.len() * geometry.max_vertices as usize;
        if geometry.input_vertices as usize != corners
            || count.max(group.vertices.len()) > Vertex::MOST_IN_GROUP as usize
        {
            return Err(Error::Setup("the geometry program does not fit the draw's primitives or an NGG group".into()));
        }
        Ok(([count; 2], geometry.output.corners().min(3) as usize))
    }

    /// Returns the shaded vertices, and the primitives that survive.
    fn shade_group(&mut self, group: Group, machine: &mut Machine) -> Result<(Vec<Shaded>, Vec<Vec<usize>>), Error> {
        let ((exports, corners), state) = (self.exports(&group)?, self.launcher.state);
        self.ring.into_iter().for_each(|ring| self.launcher.spoil(ring.memory, machine.memory));
        let count =
            group.vertices.len().max(if state.ngg { exports[1] } else { 0 }).div_ceil(self.launcher.wave_size());
        // With a geometry shader, the count of vertices is of those that the group could emit.
        let system = [(group.lanes.len() << 22 | exports[0] << 12) as u32, ATTRIBUTE_OFFSET];
        let start = |index| match state.ngg {
            true => self.launcher.geometry_wave(&group, [index, count], system, machine.memory),
            false => self.legacy_wave(&group, index, machine.memory),
        };
        let mut waves: Vec<_> = (0..count).map(start).collect();
        self.launcher.run(&mut waves, machine)?;

        let mut finished = Finished { launcher: &mut self.launcher, waves: &waves, ring: self.ring };
        let shaded = (0..exports[0]).map(|index| finished.vertex(index, machine.memory)).collect::<Result<_, _>>()?;
        if !state.ngg {
            return Ok((shaded, group.lanes.into_iter().map(|lane| lane.corners).collect()));
        }
        let splits = state.geometry.is_some_and(|geometry| geometry.splits_invocations);
        if splits && state.tessellation.is_some() && waves[0].device.generation < Generation::Gfx11 {
            return Err(Error::Setup("before GFX11, geometry invocations cannot be split after tessellation".into()));
        }
        // From GFX11 the hardware can allocate for a passthrough shader by itself.
        let passes_through = state.geometry.is_none() && !state.primitive_id;
        let implied = (waves[0].device.generation >= Generation::Gfx11 && passes_through).then_some(exports);
        if finished.allocation()?.or(implied) != Some(exports) {
            let why = format!("GS_ALLOC_REQ must ask for {} vertices and {} primitives", exports[0], exports[1]);
            return Err(broke_protocol(&waves[0], why));
        }
        Ok((shaded, finished.primitives(exports, corners)?.into_iter().map(|primitive| primitive.corners).collect()))
    }

    fn legacy_wave(&mut self, group: &Group, index: usize, memory: &mut Memory) -> Wave {
        let launcher = &mut self.launcher;
        let ((vertices, _), state) = (group.share(index, launcher.wave_size()), launcher.state);
        let system = [launcher.junk.word(), RING_OFFSET];
        let system = if state.tessellation.is_some() { &system[..] } else { &[] };
        let mut wave = launcher.separate_wave(index, system, vertices.len(), memory);
        launcher.provide_vertices(&mut wave, 0, vertices, group.instance);
        if state.primitive_id && state.vgpr_component_count >= 2 {
            let (first, corners) = (index * wave.size, group.lanes[0].corners.len());
            wave.provide(2, vertices.len(), |lane| group.lanes[(first + lane) / corners].id);
        }
        wave
    }
}
