//! Buffer descriptors, with their addressing and bounds checks.

use kiln_amd_isa::Generation::{self, *};

use super::{Field, decode_swizzle, encode_swizzle, field, formats};
use crate::{Buffer, Fault, Format, IDENTITY, Swizzle, VertexBuffer};

const ADDRESS_HIGH: Field = field(1, 0, 16);
const STRIDE: Field = field(1, 16, 14);
const NUMERIC_FORMAT: Field = field(3, 12, 3);
const DATA_FORMAT: Field = field(3, 15, 4);
const ELEMENT_SIZE: Field = field(3, 19, 2);
const INDEX_STRIDE: Field = field(3, 21, 2);
const ADD_LANE: Field = field(3, 23, 1);
const RESOURCE_LEVEL: Field = field(3, 24, 1);
const BOUNDS: Field = field(3, 28, 2);
const TYPE: Field = field(3, 30, 2);

fn unified_format(generation: Generation) -> Field {
    field(3, 12, if generation >= Gfx11 { 6 } else { 7 })
}

/// What is compared with the number of records, with GFX10's numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Bounds {
    IndexAndOffset,
    Index,
    Nothing,
    Offset,
}

pub struct BufferView {
    generation: Generation,
    base: u64,
    stride: u32,
    records: u32,
    bounds: Bounds,
    adds_lane: bool,
    has_format: bool,
    /// Interleaves elements of this many bytes from this many consecutive records.
    interleave: Option<(u32, u32)>,
    pub format: Option<Format>,
    pub swizzle: Swizzle,
}

/// One lane's address.
#[derive(Clone, Copy)]
pub struct BufferAddress {
    pub index: Option<u32>,
    pub offset: u32,
    pub scalar: u32,
    pub lane: u32,
    /// A 64-bit address, which no check applies to.
    pub pointer: Option<u64>,
}

impl BufferView {
    pub fn encode_raw(buffer: Buffer, generation: Generation) -> Result<[u32; 4], String> {
        encode(buffer, 0, Format::R32_FLOAT, IDENTITY, Bounds::Offset, generation)
    }

    pub fn encode_texels(buffer: Buffer, format: Format, generation: Generation) -> Result<[u32; 4], String> {
        let whole = Buffer { size: buffer.size - buffer.size % format.bytes().max(1), ..buffer };
        encode(whole, format.bytes() as u32, format, format.default_swizzle(), Bounds::IndexAndOffset, generation)
    }

    pub fn encode_vertices(vertices: VertexBuffer, generation: Generation) -> Result<[u32; 4], String> {
        let bounds = if vertices.stride == 0 { Bounds::Offset } else { Bounds::Index };
        encode(vertices.buffer, vertices.stride, Format::R32_UINT, IDENTITY, bounds, generation)
    }

    /// Records of 16-byte parameters, interleaved over 32 vertices.
    pub fn encode_attribute_ring(address: u64, stride: u32, generation: Generation) -> Result<[u32; 4], String> {
        let ring = Buffer { address, size: u32::MAX as usize };
        let mut words = encode(ring, stride, Format::RGBA32_FLOAT, IDENTITY, Bounds::IndexAndOffset, generation)?;
        words[1] |= 3 << 30;
        INDEX_STRIDE.set(&mut words, 2);
        Ok(words)
    }

    /// A ring in which each lane writes a record of `stride` bytes, with the words of `lanes` lanes interleaved.
    pub fn encode_interleaved(
        ring: Buffer,
        stride: u32,
        lanes: u32,
        generation: Generation,
    ) -> Result<[u32; 4], String> {
        let mut words = encode(ring, stride, Format::R32_FLOAT, IDENTITY, Bounds::Index, generation)?;
        words[1] |= 1 << 31;
        if stride != 0 {
            words[2] = 64;
        }
        // Where the lane is the index, these chips take the format for the high bits of the stride.
        if matches!(generation, Gfx8 | Gfx9) {
            words[3] &= !(15 << 15);
        }
        ELEMENT_SIZE.set(&mut words, (generation < Gfx9).into());
        INDEX_STRIDE.set(&mut words, lanes.ilog2() - 3);
        ADD_LANE.set(&mut words, 1);
        Ok(words)
    }

    pub fn decode(words: [u32; 4], generation: Generation) -> Result<BufferView, Fault> {
        if TYPE.get(&words) != 0 {
            return Err(Fault::BadDescriptor(format!("{words:08x?} is no buffer")));
        }
        let stride = STRIDE.get(&words);
        let element_bytes = match generation {
            Gfx6 | Gfx7 | Gfx8 => (words[1] >> 31 != 0).then_some(2 << ELEMENT_SIZE.get(&words)),
            Gfx9 | Gfx10 | Gfx10_3 => (words[1] >> 31 != 0).then_some(4),
            _ => (words[1] >> 30 != 0).then_some(2 << (words[1] >> 30)),
        };
        let (format, bounds) = if generation < Gfx10 {
            let counts_bytes = stride == 0 || generation == Gfx8 && element_bytes.is_none();
            let format = formats::format(DATA_FORMAT.get(&words), NUMERIC_FORMAT.get(&words));
            (format, if counts_bytes { Bounds::Offset } else { Bounds::Index })
        } else {
            let bounds = [Bounds::IndexAndOffset, Bounds::Index, Bounds::Nothing, Bounds::Offset];
            (formats::decode(unified_format(generation).get(&words), generation), bounds[BOUNDS.get(&words) as usize])
        };
        Ok(BufferView {
            generation,
            base: u64::from(ADDRESS_HIGH.get(&words)) << 32 | u64::from(words[0]),
            stride,
            records: words[2],
            bounds,
            has_format: if generation < Gfx10 { DATA_FORMAT } else { unified_format(generation) }.get(&words) != 0,
            adds_lane: ADD_LANE.get(&words) != 0,
            interleave: element_bytes.map(|bytes| (bytes, 8 << INDEX_STRIDE.get(&words))),
            format,
            swizzle: decode_swizzle(&words),
        })
    }

    /// A descriptor without a format is null, even for untyped accesses.
    pub fn is_bound(&self) -> bool {
        self.has_format || self.adds_lane
    }

    /// The address and size that scalar loads see.
    pub fn scalar_range(&self) -> (u64, u64) {
        (self.base, u64::from(self.records) * u64::from(if self.generation == Gfx8 { 1 } else { self.stride.max(1) }))
    }

    /// The address of `size` bytes, unless they are out of bounds.
    #[inline]
    pub fn locate(&self, at: BufferAddress, size: usize) -> Option<u64> {
        if let Some(pointer) = at.pointer {
            return Some((self.base + u64::from(at.offset) + u64::from(at.scalar)).wrapping_add(pointer));
        }
        let index = at.index.unwrap_or(0).wrapping_add(if self.adds_lane { at.lane } else { 0 });
        let offset = match self.interleave {
            None => index.wrapping_mul(self.stride).wrapping_add(at.offset),
            Some((bytes, records)) => {
                let row = (index / records).wrapping_mul(self.stride).wrapping_add(at.offset / bytes * bytes);
                row.wrapping_mul(records).wrapping_add(index % records * bytes + at.offset % bytes)
            }
        };
        let total = offset.wrapping_add(at.scalar);
        let fits = |start: u32, limit: u32| u64::from(start) + size as u64 <= limit.into();
        let in_bounds = match self.bounds {
            Bounds::Nothing => self.records != 0,
            Bounds::Index => index < self.records,
            Bounds::Offset if self.interleave.is_none() || self.stride == 0 => {
                // The scalar offset of GFX6 and GFX7 escapes the check.
                fits(if self.generation <= Gfx7 { offset } else { total }, self.records)
            }
            Bounds::IndexAndOffset | Bounds::Offset => index < self.records && fits(at.offset, self.stride),
        };
        in_bounds.then_some(self.base + u64::from(total))
    }
}

fn encode(
    buffer: Buffer,
    stride: u32,
    format: Format,
    swizzle: Swizzle,
    bounds: Bounds,
    generation: Generation,
) -> Result<[u32; 4], String> {
    let size = u32::try_from(buffer.size).map_err(|_| "a buffer descriptor covers less than 4 GiB")?;
    if stride >= 1 << 14 {
        return Err(format!("a stride of {stride} bytes is too large"));
    }
    let records = if stride == 0 || generation == Gfx8 { size } else { size.div_ceil(stride) };
    let mut words = [buffer.address as u32, 0, records, 0];
    ADDRESS_HIGH.set(&mut words, (buffer.address >> 32) as u32);
    STRIDE.set(&mut words, stride);
    encode_swizzle(&mut words, swizzle);
    let code = formats::encode(format, generation)?;
    if format.numeric == crate::Numeric::Srgb {
        return Err("a texel buffer cannot be sRGB".into());
    }
    if generation < Gfx10 {
        DATA_FORMAT.set(&mut words, code);
        NUMERIC_FORMAT.set(&mut words, code >> 6);
    } else {
        unified_format(generation).set(&mut words, code);
        BOUNDS.set(&mut words, bounds as u32);
        RESOURCE_LEVEL.set(&mut words, (generation < Gfx11).into());
    }
    Ok(words)
}
