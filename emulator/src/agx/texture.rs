//! Texture reads and image writes.

use super::alu::float_value;
use super::loader::{SAMPLER_TAG, TEXTURE_TAG, WRITER_TAG};
use super::machine::Step;
use super::threads::{LANES, Plane, illegal, lanes};
use crate::image::{Lod, Lookup, Texture, cube};
use crate::{Descriptor, Fault, Format, Sampler, Swizzle, Texel};
use kiln_agx_isa::program::descriptor::TEXEL_BUFFER_WIDTH;
use kiln_agx_isa::{self as isa, Dim, Field, Kind, Op};
use std::array::from_fn;

/// The operands of a read.
struct Request {
    dim: Dim,
    mode: isa::Lod,
    coordinates: Vec<Plane>,
    lod: Vec<Plane>,
    reference: Plane,
    offsets: Plane,
}

fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

fn half(bits: u64) -> f32 {
    float_value(bits & 0xffff, 1) as f32
}

/// The address, format and swizzle of a texel, or for one out of range no address.
fn locate(descriptor: Descriptor, dim: Dim, words: [u32; 3], level: u32) -> Option<(Option<u64>, Format, Swizzle)> {
    let [x, y, z] = words;
    match descriptor {
        Descriptor::TexelBuffer(buffer, format) => {
            let offset = (u64::from(y) * u64::from(TEXEL_BUFFER_WIDTH) + u64::from(x)) * format.bytes() as u64;
            let inside = offset + format.bytes() as u64 <= buffer.size as u64;
            Some((inside.then(|| buffer.address + offset), format, format.default_swizzle()))
        }
        Descriptor::Image(image) | Descriptor::ImageSampler(image, _) => {
            let (position, sample) = match dim {
                Dim::D1 | Dim::D1Array => ([x, 0, y & 0xffff], 0),
                Dim::D2Samples | Dim::D2SamplesArray => ([x, y, z >> 16], z & 0xffff),
                Dim::D3 => (words, 0),
                _ => ([x, y, z & 0xffff], 0),
            };
            Some((
                image.offset(level, position, sample).map(|offset| image.address + offset as u64),
                image.layout.format,
                image.swizzle,
            ))
        }
        _ => None,
    }
}

impl Request {
    fn offset(&self, lane: usize) -> [i32; 3] {
        [28, 24, 20].map(|shift| (self.offsets[lane] as i32) << shift >> 28)
    }

    fn position(&self, lane: usize) -> [f32; 3] {
        from_fn(|axis| if axis < self.dim.axes().into() { single(self.coordinates[axis][lane]) } else { 0.0 })
    }

    fn lookup(&self, lane: usize, has_quads: bool, compares: bool) -> Lookup {
        let (axes, own) = (usize::from(self.dim.axes()), self.position(lane));
        let face = matches!(self.dim, Dim::Cube | Dim::CubeArray).then(|| cube::face(own));
        let flat =
            |position: [f32; 3]| face.map(|face| cube::project(position, face)).map_or(position, |[s, t]| [s, t, 0.0]);
        let between = |from: [f32; 3], to: [f32; 3]| from_fn(|axis| flat(to)[axis] - flat(from)[axis]);
        let lod = |index: usize| self.lod[index][lane];
        let implicit = || match has_quads {
            true => {
                Lod::Gradients([1, 2].map(|step| between(self.position(lane & !3), self.position(lane & !3 | step))))
            }
            false => Lod::Explicit(0.0),
        };
        let explicit = || {
            Lod::Gradients([0, 1].map(|side| {
                let gradient: [f32; 3] = from_fn(|axis| if axis < axes { single(lod(2 * axis + side)) } else { 0.0 });
                let Some(face) = face else { return gradient };
                let ([s, t, major], [ds, dt, growth]) = (cube::frame(own, face), cube::frame(gradient, face));
                [(s, ds), (t, dt), (0.0, 0.0)]
                    .map(|(along, change)| (change * major - along * growth) / (2.0 * major * major))
            }))
        };
        let (lod, bias, min_lod) = match self.mode {
            isa::Lod::Automatic => (implicit(), 0.0, f32::MIN),
            isa::Lod::Bias | isa::Lod::UniformBias => (implicit(), half(lod(0)), f32::MIN),
            isa::Lod::BiasAndMinimum => (implicit(), half(lod(0)), half(lod(1))),
            isa::Lod::Level | isa::Lod::UniformLevel => (Lod::Explicit(half(lod(0))), 0.0, f32::MIN),
            isa::Lod::Gradients => (explicit(), 0.0, f32::MIN),
            isa::Lod::GradientsAndMinimum => (explicit(), 0.0, half(lod(2 * axes))),
        };
        let index = self.coordinates.get(axes).map_or(0, |plane| plane[lane] as u32 & 0xffff);
        let (layer, reference) =
            (face.map_or(index, |face| 6 * index + face as u32), compares.then(|| single(self.reference[lane])));
        Lookup { coordinates: flat(own), layer, offset: self.offset(lane), lod, bias, min_lod, reference }
    }
}

impl Step<'_, '_> {
    /// What a hardware descriptor stands for; nothing if it is null.
    fn described(&self, word: u64, tag: u64) -> Result<Option<Descriptor>, Fault> {
        let found = self.loaded.described.get((word ^ if word == 0 { 0 } else { tag }) as usize);
        found
            .copied()
            .ok_or_else(|| Fault::BadDescriptor(format!("{word:#x} is not of the kind that the instruction takes")))
    }

    /// The image of each active thread. The heap and the texture are operands 1 and 2.
    fn images(&self, tag: u64) -> Result<Vec<(usize, Option<Descriptor>)>, Fault> {
        let (heap, texture) = (self.read(1)[0], self.read(2));
        let word = |lane: usize| match self.instruction.operands[1].kind {
            Kind::Uniform => self.descriptor(heap, texture[lane]),
            _ => self.loaded.textures.get(texture[lane] as usize).copied().ok_or_else(|| self.unsupported()),
        };
        lanes(self.threads.active).map(|lane| Ok((lane, self.described(word(lane)?, tag)?))).collect()
    }

    fn sampler(&self, index: u64) -> Result<Sampler, Fault> {
        let word = match self.instruction.operands[3].kind {
            Kind::Sampler => *self.loaded.samplers.get(index as usize).ok_or_else(|| self.unsupported())?,
            _ => SAMPLER_TAG | index,
        };
        Ok(match self.described(word, SAMPLER_TAG)? {
            // The hardware has no bias of its own.
            Some(Descriptor::Sampler(sampler) | Descriptor::ImageSampler(_, sampler)) => {
                Sampler { lod_bias: 0.0, ..sampler }
            }
            _ => Sampler::default(),
        })
    }

    fn texel(&self, request: &Request, lane: usize, descriptor: Descriptor, sampler: u64) -> Result<Texel, Fault> {
        let no_image = || Fault::BadDescriptor("this is no image".into());
        if self.instruction.op == Op::Fetch {
            let word = |axis: usize| request.coordinates.get(axis).map_or(0, |plane| plane[lane] as u32);
            let words = from_fn(|axis| word(axis).wrapping_add_signed(request.offset(lane)[axis]));
            let (address, format, swizzle) =
                locate(descriptor, request.dim, words, request.lod[0][lane] as u32).ok_or_else(no_image)?;
            let bytes = address.map(|address| self.memory.read(address, format.bytes())).transpose()?;
            return Ok(format.swizzle(bytes.map_or([0; 4], |bytes| format.decode(bytes)), swizzle));
        }
        let (Descriptor::Image(image) | Descriptor::ImageSampler(image, _)) = descriptor else {
            return Err(no_image());
        };
        let texture = Texture {
            image: &image,
            bytes: self.memory.read(image.address, image.layout.bytes())?,
            sampler: &self.sampler(sampler)?,
        };
        let gather = self.field(Field::Gather) as usize;
        let has_quads = self.threads.pixels.is_some() && (gather == 0 || request.mode != isa::Lod::Automatic);
        let lookup = request.lookup(lane, has_quads, self.field(Field::Shadow) != 0);
        Ok(match gather {
            _ if self.field(Field::QueryLod) != 0 => {
                [texture.level(&lookup), texture.lod(&lookup), 0.0, 0.0].map(f32::to_bits)
            }
            0 => texture.sample(&lookup),
            _ => texture.gather(&lookup, gather / 2 % 4),
        })
    }

    pub fn read_texture(&mut self) -> Result<(), Fault> {
        let [result, _, _, _, coordinates, lod, _] = self.instruction.operands;
        let modes = Dim::from_bits(self.field(Field::Dim)).zip(isa::Lod::from_bits(self.field(Field::Lod)));
        let (dim, mode) =
            modes.filter(|_| result.size == 2 && coordinates.size == 2).ok_or_else(|| self.unsupported())?;
        let (reference, samplers, shift) = (self.read(6), self.read(3), 32 * self.field(Field::Shadow));
        let lod = if lod.kind == Kind::Register { self.threads.elements(lod) } else { vec![self.read(5)] };
        let request = Request {
            dim,
            mode,
            coordinates: self.threads.elements(coordinates),
            lod,
            reference,
            offsets: reference.map(|bits| bits >> shift),
        };
        // All registers are overwritten, whatever the mask. The fifth is even where the texels are resident.
        let mut elements: Vec<Plane> =
            (0..8).map(|index| [u64::from(self.junk.word()) & !u64::from(index == 4); LANES]).collect();
        for (lane, descriptor) in self.images(TEXTURE_TAG)? {
            let texel =
                descriptor.map_or(Ok([0; 4]), |descriptor| self.texel(&request, lane, descriptor, samplers[lane]))?;
            lanes(self.field(Field::Mask))
                .zip(&mut elements)
                .for_each(|(channel, element)| element[lane] = texel[channel].into());
        }
        self.threads.write_elements(result, &elements);
        Ok(())
    }

    pub fn write_image(&mut self) -> Result<(), Fault> {
        let [data, _, _, coordinates, ..] = self.instruction.operands;
        let dim = Dim::from_bits(self.field(Field::Dim))
            .filter(|_| coordinates.size == 2 && data.size == 2)
            .ok_or_else(|| self.unsupported())?;
        let (data, coordinates, levels) =
            (self.threads.elements(data), self.threads.elements(coordinates), self.read(4));
        for (lane, descriptor) in self.images(WRITER_TAG)? {
            let Some(descriptor) = descriptor else { continue };
            let words = from_fn(|axis| coordinates.get(axis).map_or(0, |plane| plane[lane] as u32));
            let (address, format, swizzle) =
                locate(descriptor, dim, words, levels[lane] as u32).ok_or_else(|| illegal("this is no image"))?;
            let mut texel = [0; 4];
            for (channel, place) in
                swizzle.iter().enumerate().rev().filter_map(|(channel, from)| Some((channel, from.index()?)))
            {
                texel[place] = data[channel][lane] as u32;
            }
            if let Some(address) = address {
                format.encode(texel, self.memory.write(address, format.bytes())?);
            }
        }
        Ok(())
    }
}
