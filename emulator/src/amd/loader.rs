//! What a driver does before a dispatch or draw: maps the code, descriptor sets and tables, and finds the user SGPRs.
//! It goes by the program's metadata alone.

use std::collections::BTreeMap;

use kiln_amd_isa::program::{ADDRESS_HIGH, Binding, DescriptorKind, Stage, UserData};
use kiln_amd_isa::{Generation, Program};

use super::descriptor::{BufferView, encode_image, encode_sampler};
use super::machine::Code;
use super::wave::Wave;
use crate::junk::Junk;
use crate::{Buffer, Descriptor, Draw, Error, Memory, Resources, Slot};

/// What the loader maps lies from here up, where 32-bit pointers can reach it.
const WINDOW: u64 = (ADDRESS_HIGH as u64) << 32;
/// Unmapped space between two mappings.
const GAP: u32 = 0x2_0000;
/// The limit on a descriptor set, and on a wave's scratch memory.
const LARGEST_MAPPING: u64 = 16 << 20;
/// Where the sampler lies in a combined descriptor.
const SAMPLER_OFFSET: usize = 80;
const MAX_WAVES_IN_GROUP: u32 = 32;

type Table = Vec<u8>;

/// The values that come from the command.
#[derive(Clone, Copy, Default)]
pub struct Command<'a> {
    pub groups: [u32; 3],
    pub draw: Option<&'a Draw>,
    /// The attribute ring's descriptor.
    pub attribute_ring: [u32; 4],
    /// The descriptors of the rings of patches and of levels.
    pub tessellation_rings: [[u32; 4]; 2],
    /// By `GeometryRing`.
    pub geometry_rings: [[u32; 4]; 4],
    /// The descriptor of the ring of mesh dispatches and the address of the ring of payloads, after a task program.
    pub task_rings: Option<[u32; 6]>,
    pub task_entry: u32,
}

pub struct Loader<'a> {
    resources: &'a mut Resources,
    next: u32,
}

/// A program that is ready to start waves.
pub struct Loaded<'a> {
    pub code: Code<'a>,
    pub user_data: Vec<u32>,
    scratch_base: u64,
    /// Each wave's offset from `scratch_base`.
    scratch_offsets: Vec<u32>,
}

fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn check(program: &Program) -> Result<(), String> {
    let device = program.device;
    let problem = match program {
        Program { wave_size, .. } if *wave_size != 64 && !(*wave_size == 32 && device.wave32) => {
            "a wave size that it lacks"
        }
        Program { vgprs: 257.., .. } => "more VGPRs than it has",
        _ if program.lds_bytes > device.lds_limit => "more LDS than it has",
        _ if program.user_data.len() > 32 => "more user SGPRs than it has",
        _ if scratch_bytes_per_wave(program) > LARGEST_MAPPING => "more scratch memory than it has",
        _ if program.instruction_bytes as usize > program.code.len() => "instructions past the end of the code",
        _ if program.push_constant_bytes > 1 << 16 => "more than 64 KiB of push constants",
        _ => return Ok(()),
    };
    Err(format!("the program asks {device} for {problem}"))
}

fn scratch_bytes_per_wave(program: &Program) -> u64 {
    u64::from(program.scratch_bytes_per_lane).next_multiple_of(4) * u64::from(program.wave_size)
}

impl<'a> Loader<'a> {
    /// Runs `body`, and then unmaps whatever it loaded.
    pub fn scope<T>(resources: &mut Resources, body: impl FnOnce(&mut Loader) -> Result<T, Error>) -> Result<T, Error> {
        let result = body(&mut Loader { resources, next: GAP });
        resources.memory.unmap_from(WINDOW);
        result
    }

    pub fn memory(&mut self) -> &mut Memory {
        &mut self.resources.memory
    }

    /// Returns the 32-bit pointer.
    pub fn map(&mut self, bytes: Vec<u8>, writable: bool) -> Result<u32, String> {
        let pointer = self.next;
        let end = u64::from(pointer) + (bytes.len() as u64).next_multiple_of(256) + u64::from(GAP);
        self.next = end.try_into().map_err(|_| "the program and its tables need more than 4 GiB")?;
        self.resources.memory.map(Loader::address(pointer), bytes, writable);
        Ok(pointer)
    }

    /// Maps memory through which one stage passes its results to the next.
    pub fn map_ring(&mut self, size: usize) -> Result<Buffer, String> {
        Ok(Buffer { address: Loader::address(self.map(vec![0; size], true)?), size })
    }

    pub fn address(pointer: u32) -> u64 {
        WINDOW | u64::from(pointer)
    }

    /// Maps a table that scalar loads read. They fetch whole cache lines, so reading up to a line too far is harmless.
    fn map_table(&mut self, mut bytes: Vec<u8>) -> Result<u32, String> {
        bytes.extend(Junk::new(self.next).bytes(64));
        self.map(bytes, false)
    }

    pub fn load<'p>(&mut self, program: &'p Program, command: Command) -> Result<Loaded<'p>, Error> {
        self.try_load(program, command).map_err(Error::Setup)
    }

    fn try_load<'p>(&mut self, program: &'p Program, command: Command) -> Result<Loaded<'p>, String> {
        check(program)?;
        let generation = program.device.generation;
        let code = Code::new(program, Loader::address(self.map_table(program.code.clone())?));

        // Each wave's scratch is a mapping of its own, and none lies at the base, so a lost wave offset goes astray.
        let scratch_pointer = self.next - GAP / 2;
        let waves = match &program.stage {
            _ if program.scratch_bytes_per_lane == 0 => 0,
            Stage::Compute(compute) => compute.workgroup_size.iter().product::<u32>().div_ceil(program.wave_size),
            _ => MAX_WAVES_IN_GROUP / 4,
        };
        let scratch = || vec![0; scratch_bytes_per_wave(program) as usize];
        let scratch_offsets =
            (0..waves).map(|_| Ok(self.map(scratch(), true)? - scratch_pointer)).collect::<Result<_, String>>()?;
        let scratch_base = Loader::address(scratch_pointer) << 16 >> 16;

        let (push_constants, sets) = self.tables(program)?;
        let mut set_pointers = [0; 32];
        for (set, bytes) in sets {
            *set_pointers.get_mut(set as usize).ok_or("a descriptor set's number is above 31")? =
                self.map_table(bytes)?;
        }
        let draw = || command.draw.ok_or("only a draw has vertices and instances");
        let mut user_data = Vec::new();
        for &data in &program.user_data {
            user_data.push(match data {
                UserData::Unused => Junk::new(user_data.len() as u32).word(),
                UserData::ScratchBaseLo => scratch_base as u32,
                // Before GFX9 the pair starts a buffer descriptor, so it has the bit that interleaves the lanes.
                UserData::ScratchBaseHi => (scratch_base >> 32) as u32 | u32::from(generation < Generation::Gfx9) << 31,
                UserData::NumWorkgroups(axis) => command.groups[usize::from(axis) % 3],
                UserData::BaseVertex => draw()?.vertices.start,
                UserData::BaseInstance => draw()?.instances.start,
                UserData::DrawIndex | UserData::ViewIndex => 0,
                UserData::VertexBuffers => self.map_table(vertex_descriptors(program, draw()?)?)?,
                UserData::DescriptorSet(set) => set_pointers[usize::from(set) % 32],
                UserData::DescriptorSetTable => self.map_table(bytes_of(&set_pointers))?,
                UserData::PushConstantPointer => self.map_table(push_constants.clone())?,
                UserData::PushConstant(index) => {
                    push_constants.as_chunks().0.get(usize::from(index)).map_or(0, |&bytes| u32::from_le_bytes(bytes))
                }
                UserData::SamplePositions => self.map_table(bytes_of(&[0.5f32.to_bits(); 2]))?,
                UserData::SampleCount => 1,
                UserData::TessellationRings => self.map_table(bytes_of(command.tessellation_rings.as_flattened()))?,
                UserData::GeometryRings => self.map_table(bytes_of(command.geometry_rings.as_flattened()))?,
                UserData::TaskRings => self
                    .map_table(bytes_of(&command.task_rings.ok_or("only a draw with a task program has a payload")?))?,
                UserData::TaskEntry => command.task_entry,
                UserData::AttributeRing => self.map_table(bytes_of(&command.attribute_ring))?,
            });
        }
        Ok(Loaded { code, user_data, scratch_base, scratch_offsets })
    }

    /// The push constants with the dynamic buffers' descriptors after them, and each descriptor set.
    fn tables(&self, program: &Program) -> Result<(Table, BTreeMap<u32, Table>), String> {
        let mut push_constants = self.resources.push_constants.clone();
        push_constants.resize(push_constants.len().max(program.push_constant_bytes as usize).next_multiple_of(4), 0);
        let mut sets = BTreeMap::new();
        for &Binding { set, binding, kind, count, offset, stride } in &program.bindings {
            let table = if kind.is_dynamic() { &mut push_constants } else { sets.entry(set).or_default() };
            let end = u64::from(offset) + u64::from(count) * u64::from(stride);
            if end > LARGEST_MAPPING {
                return Err(format!("descriptor set {set} is too large"));
            }
            table.resize(table.len().max(end as usize), 0);
            let first = Slot::new(set, binding);
            for (slot, descriptor) in self.resources.descriptors.range(first..Slot { element: count, ..first }) {
                let name = |why| format!("set {set}, binding {binding}: {why}");
                let bytes = encode(descriptor, kind, program.device.generation).map_err(name)?;
                let place = &mut table[(offset + slot.element * stride) as usize..][..stride as usize];
                place
                    .get_mut(..bytes.len())
                    .ok_or_else(|| name("the stride is too small".into()))?
                    .copy_from_slice(&bytes);
            }
        }
        Ok((push_constants, sets))
    }
}

fn vertex_descriptors(program: &Program, draw: &Draw) -> Result<Vec<u8>, String> {
    let Stage::Vertex(vertex) = &program.stage else { return Err("only a vertex shader has vertex buffers".into()) };
    let descriptors = vertex.buffers.iter().map(|&binding| match draw.vertex_buffers.get(binding as usize) {
        Some(&buffer) => BufferView::encode_vertices(buffer, program.device.generation),
        None => Err(format!("the draw has no vertex buffer {binding}")),
    });
    Ok(bytes_of(descriptors.collect::<Result<Vec<_>, _>>()?.as_flattened()))
}

fn encode(descriptor: &Descriptor, kind: DescriptorKind, generation: Generation) -> Result<Vec<u8>, String> {
    use DescriptorKind::*;
    let image_words = |image| encode_image(image, kind == StorageImage, generation);
    Ok(match (kind, descriptor) {
        (UniformBuffer | StorageBuffer | DynamicUniformBuffer | DynamicStorageBuffer, Descriptor::Buffer(buffer)) => {
            bytes_of(&BufferView::encode_raw(buffer.in_whole_words(), generation)?)
        }
        (UniformTexelBuffer | StorageTexelBuffer, Descriptor::TexelBuffer(buffer, format)) => {
            bytes_of(&BufferView::encode_texels(*buffer, *format, generation)?)
        }
        (
            SampledImage | StorageImage | InputAttachment,
            Descriptor::Image(image) | Descriptor::ImageSampler(image, _),
        ) => bytes_of(&image_words(image)?),
        (Sampler, Descriptor::Sampler(sampler) | Descriptor::ImageSampler(_, sampler)) => {
            bytes_of(&encode_sampler(sampler, generation))
        }
        (CombinedImageSampler, Descriptor::ImageSampler(image, sampler)) => {
            let mut bytes = bytes_of(&image_words(image)?);
            bytes.resize(SAMPLER_OFFSET, 0);
            [bytes, bytes_of(&encode_sampler(sampler, generation))].concat()
        }
        _ => return Err(format!("the shader wants a {kind:?} there")),
    })
}

impl Loaded<'_> {
    /// Changes a user SGPR for the waves to come, if the program has it.
    pub fn set_user_data(&mut self, data: UserData, value: u32) {
        if let Some(index) = self.code.program.user_data.iter().position(|&own| own == data) {
            self.user_data[index] = value;
        }
    }

    /// Fills the SGPRs of a merged program, where the hardware's own follow the first two of the user's.
    pub fn set_merged_sgprs(&self, wave: &mut Wave, system: [u32; 4]) {
        let (first, rest) = self.user_data.split_at(self.user_data.len().min(2));
        wave.sgprs[..first.len()].copy_from_slice(first);
        wave.sgprs[2..6].copy_from_slice(&system);
        wave.sgprs[8..8 + rest.len()].copy_from_slice(rest);
    }

    /// Makes wave `index` of a group, with junk in its registers and its scratch memory. Also returns its scratch offset,
    /// if the hardware passes that in an SGPR.
    pub fn new_wave(&self, index: usize, label: String, memory: &mut Memory, junk: &mut Junk) -> (Wave, Option<u32>) {
        let program = self.code.program;
        let mut wave = Wave::new(program, label, junk);
        let Some(&offset) = self.scratch_offsets.get(index) else { return (wave, None) };
        let (address, size) = (self.scratch_base + u64::from(offset), scratch_bytes_per_wave(program) as usize);
        if let Ok(bytes) = memory.write(address, size) {
            bytes.copy_from_slice(&junk.bytes(size));
        }
        if program.device.architected_scratch {
            wave.flat_scratch = address;
            return (wave, None);
        }
        (wave, Some(offset))
    }
}
