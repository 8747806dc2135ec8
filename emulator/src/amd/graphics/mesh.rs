//! Task workgroups, the firmware that starts the mesh dispatches that they ask for, and mesh groups.

use kiln_amd_isa::program::{Mesh, UserData, Vertex, task_rings};
use kiln_amd_isa::{Generation, Program};

use super::broke_protocol;
use super::exports::{ATTRIBUTE_OFFSET, AttributeRing, Finished, Shaded};
use super::launch::{Launcher, vertex_state};
use super::pixel::PixelStage;
use crate::amd::compute::{checked_state, grid, run_group};
use crate::amd::descriptor::BufferView;
use crate::amd::loader::{Command, Loader};
use crate::amd::machine::Machine;
use crate::amd::wave::Wave;
use crate::junk::Junk;
use crate::{Buffer, Counts, Draw, Error, Memory, Options, Resources};

/// Close to the end of the rings, so that a dispatch wraps around them.
const FIRST_ENTRY: u32 = 2 * task_rings::ENTRIES - 3;
/// Vulkan's least limits on a mesh dispatch: along each axis, and in all.
const MOST_GROUPS: [u64; 2] = [65535, 1 << 22];

/// Draws a grid of task workgroups or, without a task program, of mesh workgroups. `draw` gives no vertices or instances.
pub fn draw_mesh(
    task: Option<&Program>,
    mesh: &Program,
    pixel: Option<&Program>,
    groups: [u32; 3],
    draw: &Draw,
    resources: &mut Resources,
    options: &mut Options,
) -> Result<Counts, Error> {
    draw.check()?;
    let (state, task_state) = (vertex_state(mesh)?, task.map(checked_state).transpose()?);
    let fits = |shape: &Mesh| (1..=Vertex::MOST_IN_GROUP).contains(&shape.lanes) && state.ngg;
    let Some(shape) = state.mesh.filter(fits).filter(|_| task_state.is_none_or(|state| state.is_task)) else {
        return Err(Error::Setup("a mesh draw needs a mesh program, and before it only a task program".into()));
    };
    Loader::scope(resources, |loader| {
        let ring = AttributeRing::new(mesh, state, loader).map_err(Error::Setup)?;
        let rings =
            task.map(|task| TaskRings::new(task.device.generation, loader)).transpose().map_err(Error::Setup)?;
        let command = Command {
            groups,
            draw: Some(draw),
            attribute_ring: ring.map_or([0; 4], |ring| ring.descriptor),
            task_rings: rings.map(|rings| rings.table),
            task_entry: FIRST_ENTRY,
            ..Command::default()
        };
        let mut meshes = MeshStage { launcher: Launcher::new(loader.load(mesh, command)?)?, shape, ring };
        let task = task.map(|task| loader.load(task, command)).transpose()?;
        let mut pixels = PixelStage::new(pixel.map(|program| loader.load(program, command)).transpose()?, state, draw)?;
        let (mut machine, mut junk) = (Machine::new(loader.memory(), options), Junk::new(3));
        if let (Some(task), Some(task_state), Some(rings)) = (task, task_state, rings) {
            for (entry, group) in (FIRST_ENTRY..).zip(grid(groups)) {
                rings.reset(entry, &mut meshes.launcher, machine.memory);
                run_group(&task, task_state, group, &mut machine, &mut junk)?;
                meshes.launcher.loaded.set_user_data(UserData::TaskEntry, entry);
                meshes.dispatch(rings.request(entry, machine.memory)?, &mut pixels, &mut machine)?;
            }
        } else {
            meshes.dispatch(groups, &mut pixels, &mut machine)?;
        }
        pixels.flush(&mut machine)?;
        Ok(machine.counts)
    })
}

#[derive(Clone, Copy)]
struct TaskRings {
    table: [u32; 6],
    dispatches: Buffer,
    payloads: Buffer,
}

fn entry_of(ring: Buffer, entry: u32) -> Buffer {
    let size = ring.size / task_rings::ENTRIES as usize;
    Buffer { address: ring.address + u64::from(entry % task_rings::ENTRIES) * size as u64, size }
}

/// The bit that marks an entry as ready flips with each pass through the ring.
fn ready_bit(entry: u32) -> u32 {
    entry / task_rings::ENTRIES % 2
}

impl TaskRings {
    fn new(generation: Generation, loader: &mut Loader) -> Result<TaskRings, String> {
        let dispatches = loader.map_ring((task_rings::ENTRIES * task_rings::DISPATCH_BYTES) as usize)?;
        let payloads = loader.map_ring((task_rings::ENTRIES * task_rings::PAYLOAD_BYTES) as usize)?;
        let [a, b, c, d] = BufferView::encode_raw(dispatches, generation)?;
        Ok(TaskRings {
            table: [a, b, c, d, payloads.address as u32, (payloads.address >> 32) as u32],
            dispatches,
            payloads,
        })
    }

    /// Leaves an entry as the pass before could have.
    fn reset(&self, entry: u32, launcher: &mut Launcher, memory: &mut Memory) {
        let request = entry_of(self.dispatches, entry);
        [request, entry_of(self.payloads, entry)].into_iter().for_each(|part| launcher.spoil(part, memory));
        if let Ok(last) = memory.write(request.address + 12, 4) {
            last.copy_from_slice(&(ready_bit(entry) ^ 1).to_le_bytes());
        }
    }

    fn request(&self, entry: u32, memory: &Memory) -> Result<[u32; 3], Error> {
        let Buffer { address, size } = entry_of(self.dispatches, entry);
        let words = memory.read(address, size).map_err(|fault| Error::Setup(fault.to_string()))?.as_chunks().0;
        let [x, y, z, ready] = std::array::from_fn(|index| u32::from_le_bytes(words[index]));
        match ready == ready_bit(entry) {
            true => Ok([x, y, z]),
            false => Err(Error::Setup("a task workgroup has not marked its mesh dispatch as ready".into())),
        }
    }
}

struct MeshStage<'a> {
    launcher: Launcher<'a>,
    shape: Mesh,
    ring: Option<AttributeRing>,
}

impl MeshStage<'_> {
    fn dispatch(&mut self, groups: [u32; 3], pixels: &mut PixelStage, machine: &mut Machine) -> Result<(), Error> {
        let sizes = groups.map(u64::from);
        if sizes.iter().any(|&size| size > MOST_GROUPS[0]) || sizes.iter().product::<u64>() > MOST_GROUPS[1] {
            return Err(Error::Setup(format!("a dispatch of {groups:?} mesh workgroups is too large")));
        }
        (0..3).for_each(|axis| {
            self.launcher.loaded.set_user_data(UserData::NumWorkgroups(axis), groups[usize::from(axis)])
        });
        let count = (self.shape.lanes as usize).div_ceil(self.launcher.wave_size());
        for group in (0..).zip(grid(groups)) {
            self.ring.into_iter().for_each(|ring| self.launcher.spoil(ring.memory, machine.memory));
            let mut waves: Vec<_> = (0..count).map(|index| self.start(group, [index, count], machine.memory)).collect();
            self.launcher.run(&mut waves, machine)?;
            self.rasterise(&waves, pixels, machine)?;
        }
        Ok(())
    }

    /// From GFX11 the workgroup's id is in SGPRs. Before, only its first lane gets its index.
    fn start(&mut self, (number, [x, y, z]): (u32, [u32; 3]), [index, count]: [usize; 2], memory: &mut Memory) -> Wave {
        let has_ids = self.launcher.device().generation >= Generation::Gfx11;
        let [group_info, counts, other] = [(); 3].map(|()| self.launcher.junk.word());
        let wave_info = (count << 28 | index << 24) as u32 | counts & 0xffff;
        let system = [group_info, wave_info, if has_ids { y << 16 | x } else { other }, z << 16 | ATTRIBUTE_OFFSET];
        let mut wave = self.launcher.merged_wave(index, system, memory);
        if !has_ids && index == 0 {
            wave.provide(5, 1, |_| number);
        }
        wave
    }

    fn rasterise(&mut self, waves: &[Wave], pixels: &mut PixelStage, machine: &mut Machine) -> Result<(), Error> {
        let (shape, parameters) = (self.shape, self.launcher.state.parameters.len());
        let mut finished = Finished { launcher: &mut self.launcher, waves, ring: self.ring };
        let is_valid = |&[vertices, primitives]: &[usize; 2]| {
            vertices <= shape.max_vertices.min(shape.lanes) as usize
                && primitives <= shape.max_primitives as usize
                && (vertices == 0) == (primitives == 0)
        };
        let Some(counts) = finished.allocation()?.filter(is_valid) else {
            return Err(broke_protocol(
                &waves[0],
                "GS_ALLOC_REQ must ask for nothing, or for a mesh within the limits",
            ));
        };
        let vertices: Vec<_> =
            (0..counts[0]).map(|index| finished.vertex(index, machine.memory)).collect::<Result<_, _>>()?;
        for primitive in finished.primitives(counts, shape.output.corners().min(3) as usize)? {
            let own = parameters.saturating_sub(shape.primitive_parameters as usize)..parameters;
            let own = finished.parameters(primitive.index, own, machine.memory)?;
            let layer = match primitive.state {
                _ if !shape.layer => 0,
                Some(state) if waves[0].device.generation >= Generation::Gfx11 => state & 0x1fff,
                Some(state) => state >> 17 & 7,
                None => return Err(broke_protocol(&waves[0], "a primitive has been exported without its layer")),
            };
            let corner = |&index: &usize| {
                let mut shaded: Shaded = vertices[index].clone();
                shaded.parameters.extend(&own);
                shaded.corner.layer = layer;
                shaded
            };
            let corners: Vec<_> = primitive.corners.iter().map(corner).collect();
            pixels.add(&corners.iter().collect::<Vec<_>>(), machine)?;
        }
        Ok(())
    }
}
