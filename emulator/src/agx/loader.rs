//! Does what a driver does: lays out descriptors, fills the uniforms and runs the preamble.
//!
//! The hardware's texture and sampler descriptors are not modelled. In their place is an index into a table.

use super::machine::Machine;
use super::threads::Threads;
use crate::{Buffer, Descriptor, Draw, Error, Image, Memory, Resources, Sampler, Shape, Slot, Topology};
use kiln_agx_isa::program::{Binding, Input, Layout, descriptor::*};
use kiln_agx_isa::{Instruction, Program, decode_all, device};

/// Above every buffer.
const TABLES: u64 = 0x7000_0000_0000;
/// Marks a word as a hardware descriptor.
pub const TEXTURE_TAG: u64 = 0x7e87 << 32;
pub const WRITER_TAG: u64 = 0x9be0 << 32;
pub const SAMPLER_TAG: u64 = 0x5a39 << 32;

pub struct Loaded<'a> {
    pub program: &'a Program,
    pub code: Vec<(usize, Instruction)>,
    pub uniforms: Vec<u16>,
    /// What the hardware's descriptors stand for. The first is the null descriptor.
    pub described: Vec<Option<Descriptor>>,
    /// The descriptors in the state registers.
    pub textures: [u64; 128],
    pub samplers: [u64; 128],
}

/// The parameters of a dispatch or draw.
#[derive(Clone, Copy, Default)]
pub struct Command<'a> {
    pub groups: [u32; 3],
    pub draw: Option<&'a Draw>,
}

pub struct Loader<'a> {
    pub resources: &'a mut Resources,
    next: u64,
}

fn put(bytes: &mut [u8], offset: u32, words: &[u32]) {
    bytes[offset as usize..]
        .chunks_mut(4)
        .zip(words)
        .for_each(|(place, word)| place.copy_from_slice(&word.to_le_bytes()));
}

fn split(number: u64) -> [u32; 2] {
    [number as u32, (number >> 32) as u32]
}

fn put_buffer(bytes: &mut [u8], buffer: Buffer) {
    put(bytes, BUFFER_ADDRESS, &split(buffer.address));
    put(bytes, BUFFER_SIZE, &[buffer.size as u32]);
}

fn put_image(bytes: &mut [u8], image: &Image) {
    let (size, layers) = (image.size(0), if image.layout.shape == Shape::Cube { 6 } else { 1 });
    put(bytes, IMAGE_SIZE, &size);
    put(bytes, IMAGE_LEVELS, &[image.levels()]);
    put(bytes, IMAGE_SAMPLES, &[image.layout.samples]);
    put(bytes, IMAGE_LAST_LAYER, &[(size[2] / layers).saturating_sub(1)]);
    put(bytes, IMAGE_ADDRESS, &split(image.address + image.offset(0, [0; 3], 0).unwrap_or(0) as u64));
    put(bytes, IMAGE_PITCHES, &[size[0], size[0] * size[1]]);
}

fn put_sampler(bytes: &mut [u8], sampler: &Sampler, index: u64) {
    put(bytes, SAMPLER, &split(SAMPLER_TAG | index));
    put(bytes, SAMPLER_INDEX, &[index as u32]);
    put(bytes, SAMPLER_BIAS, &[sampler.lod_bias.to_bits()]);
}

/// Writes one element of a binding, if the descriptor is of its kind.
fn describe(bytes: &mut [u8], layout: Layout, descriptor: &Descriptor, index: u64) -> Option<()> {
    match (layout, descriptor) {
        (Layout::Buffer, Descriptor::Buffer(buffer)) => put_buffer(bytes, buffer.in_whole_words()),
        (Layout::Sampler, Descriptor::Sampler(sampler) | Descriptor::ImageSampler(_, sampler)) => {
            put_sampler(bytes, sampler, index)
        }
        (Layout::Image, Descriptor::Image(image) | Descriptor::ImageSampler(image, _)) if image.is_valid() => {
            put_image(bytes, image)
        }
        (Layout::Combined, Descriptor::ImageSampler(image, sampler)) if image.is_valid() => {
            put_image(bytes, image);
            put_sampler(&mut bytes[Layout::Image.bytes() as usize..], sampler, index);
        }
        (Layout::Image | Layout::Combined, Descriptor::TexelBuffer(buffer, format)) if format.is_valid() => {
            put(bytes, IMAGE_SIZE, &[(buffer.size / format.bytes()) as u32]);
            put(bytes, IMAGE_ADDRESS, &split(buffer.address));
        }
        _ => return None,
    }
    if matches!(layout, Layout::Image | Layout::Combined) {
        put(bytes, TEXTURE, &split(TEXTURE_TAG | index));
        put(bytes, WRITER, &split(WRITER_TAG | index));
    }
    Some(())
}

impl Loader<'_> {
    /// Runs `body`, and then unmaps the tables that it loaded.
    pub fn scope<R>(resources: &mut Resources, body: impl FnOnce(&mut Loader) -> R) -> R {
        let result = body(&mut Loader { resources, next: TABLES });
        resources.memory.unmap_from(TABLES);
        result
    }

    pub fn memory(&mut self) -> &mut Memory {
        &mut self.resources.memory
    }

    fn table(&mut self, bytes: Vec<u8>) -> u64 {
        self.next += 1 << 34;
        self.resources.memory.map(self.next, bytes, false);
        self.next
    }

    fn descriptor_set(&mut self, loaded: &mut Loaded, set: u32) -> Result<u64, Error> {
        let (mut bytes, null) = (Vec::new(), Buffer { address: self.table(vec![0; 1 << 16]), size: 0 });
        let bindings = || loaded.program.bindings.iter().filter(|binding| binding.set == set);
        for &Binding { binding, layout, count, offset, .. } in bindings() {
            let end = u64::from(offset) + u64::from(count) * u64::from(layout.bytes());
            if end > 1 << 28 {
                return Err(Error::Setup(format!("descriptor set {set} is too large")));
            }
            bytes.resize(bytes.len().max(end as usize), 0);
            let is_shared = bindings().filter(|other| other.binding == binding).count() > 1;
            for (element, place) in (0..count).zip(bytes[offset as usize..].chunks_mut(layout.bytes() as usize)) {
                let bound = self.resources.descriptors.get(&Slot { set, binding, element });
                match bound.map(|bound| describe(place, layout, bound, loaded.described.len() as u64)) {
                    Some(Some(())) => loaded.described.push(bound.copied()),
                    Some(None) if !is_shared => {
                        return Err(Error::Setup(format!("set {set}, binding {binding} needs a valid {layout:?}")));
                    }
                    _ if layout == Layout::Buffer => put_buffer(place, null),
                    _ => {}
                }
            }
        }
        Ok(self.table(bytes))
    }

    pub fn load<'p>(&mut self, program: &'p Program, command: Command) -> Result<Loaded<'p>, Error> {
        let code = decode_all(&program.code)
            .map_err(|offset| Error::Setup(format!("there is no instruction at {offset:#x}")))?;
        if program.registers.max(program.preamble_registers) > device::REGISTERS
            || program.uniforms > device::UNIFORMS
            || program.shared_bytes > device::SHARED_BYTES
        {
            return Err(Error::Setup("the program asks for more than the GPU has".into()));
        }
        let uniforms = (0..program.uniforms).map(|half| (half.wrapping_mul(0x9e37_79b9) >> 13) as u16 | 1).collect();
        let mut loaded = Loaded {
            program,
            code,
            uniforms,
            described: vec![None],
            textures: [u64::MAX; 128],
            samplers: [u64::MAX; 128],
        };
        let of_draw = |field: fn(&Draw) -> u32| command.draw.map_or(0, field).into();
        for &(first, input) in &program.inputs {
            let value = match input {
                Input::DescriptorSet(set) => self.descriptor_set(&mut loaded, set)?,
                Input::PushConstants => {
                    let mut bytes = self.resources.push_constants.clone();
                    bytes.resize(bytes.len().max(program.push_constant_bytes.min(1 << 16) as usize), 0);
                    self.table(bytes)
                }
                Input::ConstantData => {
                    self.table(program.constant_data.iter().flat_map(|word| word.to_le_bytes()).collect())
                }
                Input::VertexBuffers => {
                    let mut bytes = vec![0; 32 * Layout::Buffer.bytes() as usize];
                    let buffers = command.draw.iter().flat_map(|draw| &draw.vertex_buffers);
                    for (place, bound) in bytes.chunks_mut(Layout::Buffer.bytes() as usize).zip(buffers) {
                        put_buffer(place, bound.buffer);
                        put(place, BUFFER_STRIDE, &[bound.stride]);
                    }
                    self.table(bytes)
                }
                Input::Groups(axis) => command.groups[usize::from(axis % 3)].into(),
                Input::BaseVertex => of_draw(|draw| draw.vertices.start),
                Input::BaseInstance => of_draw(|draw| draw.instances.start),
                Input::IsFan => of_draw(|draw| (draw.topology == Topology::TriangleFan && !draw.provoking_last).into()),
                Input::DrawIndex | Input::ViewIndex => 0,
                Input::Word(bits) => bits.into(),
                Input::Half(bits) => bits.into(),
            };
            let halves = loaded.uniforms.get_mut(usize::from(first)..usize::from(first) + usize::from(input.halves()));
            let halves = halves.ok_or_else(|| Error::Setup(format!("{input:?} is beyond the program's uniforms")))?;
            halves.iter_mut().zip(0..).for_each(|(half, index)| *half = (value >> (16 * index)) as u16);
        }
        Ok(loaded)
    }
}

impl Loaded<'_> {
    pub fn run_preamble(&mut self, machine: &mut Machine) -> Result<(), Error> {
        if self.program.main == 0 {
            return Ok(());
        }
        let threads = Threads::new("the preamble".into(), 1, self.program.preamble_registers, 0, &mut machine.junk);
        machine.run(self, &mut [threads], &mut [])
    }

    /// A SIMD group at the start of the main shader.
    pub fn start(&self, label: String, count: usize, machine: &mut Machine) -> Threads {
        let first = self.code.partition_point(|&(offset, _)| offset < self.program.main as usize);
        Threads::new(label, count, self.program.registers, first, &mut machine.junk)
    }
}
