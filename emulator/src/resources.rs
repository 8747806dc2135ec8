//! What a shader can reach: memory, and the descriptors and push constants that lead to it.

use std::collections::BTreeMap;

use crate::{Error, Format, Image, ImageLayout, Memory, Sampler};

/// A range of memory. `Resources::add_buffer` gives a whole buffer, which the caller may narrow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    pub address: u64,
    pub size: usize,
}

impl Buffer {
    /// The range that the descriptor of a uniform or storage buffer covers.
    pub(crate) fn in_whole_words(self) -> Buffer {
        Buffer { size: self.size.next_multiple_of(4), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub set: u32,
    pub binding: u32,
    pub element: u32,
}

impl Slot {
    /// The first element of a binding.
    pub fn new(set: u32, binding: u32) -> Slot {
        Slot { set, binding, element: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Descriptor {
    /// A uniform or storage buffer.
    Buffer(Buffer),
    TexelBuffer(Buffer, Format),
    /// A sampled image, storage image or input attachment.
    Image(Image),
    Sampler(Sampler),
    /// Also serves where only the image or only the sampler is wanted.
    ImageSampler(Image, Sampler),
}

/// Lasts across dispatches and draws. Slots that are left unbound hold null descriptors.
#[derive(Clone, Debug, Default)]
pub struct Resources {
    pub memory: Memory,
    pub descriptors: BTreeMap<Slot, Descriptor>,
    pub push_constants: Vec<u8>,
}

impl Resources {
    /// Zeros fill up the memory's last word, which a descriptor covers.
    pub fn add_buffer(&mut self, mut bytes: Vec<u8>) -> Buffer {
        let size = bytes.len();
        bytes.resize(size.next_multiple_of(4), 0);
        Buffer { size, address: self.memory.allocate(bytes) }
    }

    /// Adds an image whose texels are laid out as [`ImageLayout`] describes.
    pub fn add_image(&mut self, layout: ImageLayout, bytes: Vec<u8>) -> Result<Image, Error> {
        if !layout.is_valid() {
            return Err(Error::Setup(format!("no image can have the layout {layout:?}")));
        }
        if bytes.len() != layout.bytes() {
            return Err(Error::Setup(format!("the image needs {} bytes but has {}", layout.bytes(), bytes.len())));
        }
        Ok(Image::whole(self.memory.allocate(bytes), layout))
    }

    pub fn bind(&mut self, slot: Slot, descriptor: Descriptor) {
        self.descriptors.insert(slot, descriptor);
    }

    /// Adds a buffer and binds it.
    pub fn bind_buffer(&mut self, set: u32, binding: u32, bytes: Vec<u8>) -> Buffer {
        let buffer = self.add_buffer(bytes);
        self.bind(Slot::new(set, binding), Descriptor::Buffer(buffer));
        buffer
    }

    /// The contents of a buffer, or of all of an image.
    pub fn bytes(&self, range: impl Into<Buffer>) -> Result<&[u8], Error> {
        let Buffer { address, size } = range.into();
        self.memory.read(address, size).map_err(|fault| Error::Setup(fault.to_string()))
    }

    pub fn bytes_mut(&mut self, range: impl Into<Buffer>) -> Result<&mut [u8], Error> {
        let Buffer { address, size } = range.into();
        self.memory.write(address, size).map_err(|fault| Error::Setup(fault.to_string()))
    }
}

impl From<Image> for Buffer {
    fn from(image: Image) -> Buffer {
        Buffer { address: image.address, size: image.layout.bytes() }
    }
}
