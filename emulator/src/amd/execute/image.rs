//! Image loads, stores, atomics, queries and sampling.

use kiln_amd_isa::control::{self, Dim};
use kiln_amd_isa::{Class, Generation, Instruction, Op, Program};

use super::atomic::Atomic;
use super::buffer::{Channels, unswizzle};
use super::{Action, action, has_word, unsupported};
use crate::amd::alu::MAX_LANES;
use crate::amd::descriptor::{decode_image, decode_sampler};
use crate::amd::machine::Context;
use crate::amd::wave::{Wave, lanes, whole_quads};
use crate::float::F16;
use crate::image::{Lod, Lookup, Texture, cube};
use crate::{Fault, Format, Image, Sampler, Shape, Texel};

/// An image instruction, with the parts of its address that its mnemonic names.
struct Access {
    instruction: Instruction,
    control: control::Image,
    offsets: bool,
    bias: bool,
    compare: bool,
    gradients: bool,
    g16: bool,
    lod: bool,
    level_zero: bool,
    lod_clamp: bool,
    gathers: bool,
    atomic: Option<Atomic>,
}

/// One lane's address. Floats are kept as the bits of an f32.
#[derive(Clone, Copy, Default)]
struct Address {
    offsets: u32,
    bias: u32,
    reference: u32,
    gradients: [[u32; 3]; 2],
    position: [u32; 3],
    layer: u32,
    sample: u32,
    /// The level, the level of detail, or its lower limit.
    last: u32,
}

pub fn prepare(instruction: &Instruction, program: &Program) -> Result<Action, Fault> {
    let has = |word| has_word(instruction, word);
    let (control, info) = (control::Image::unpack(instruction.control), instruction.op.info());
    if has("pck") || has("gather4h") {
        return Err(unsupported(instruction));
    }
    let wide = control.dmask.count_ones() == if has("cmpswap") || has("fcmpswap") { 4 } else { 2 };
    let atomic = info.atomic.then(|| Atomic::new(instruction, 2, wide).ok_or_else(|| unsupported(instruction)));
    let access = Access {
        instruction: *instruction,
        control,
        offsets: has("o"),
        bias: has("b"),
        compare: has("c"),
        gradients: has("d"),
        g16: has("g16"),
        lod: has("l") || has("mip") || has("resinfo"),
        level_zero: has("lz"),
        lod_clamp: has("cl"),
        gathers: instruction.op.is_gather(program.device),
        atomic: atomic.transpose()?,
    };
    action(move |wave, context| if wave.exec() == 0 { Ok(()) } else { access.run(wave, context) })
}

impl Access {
    fn run(&self, wave: &mut Wave, context: &mut Context) -> Result<(), Fault> {
        let (info, exec) = (self.instruction.op.info(), wave.exec());
        let Some(image) = decode_image(wave.words(self.instruction.src[0]), wave.device.generation)? else {
            lanes(exec).for_each(|lane| self.deliver(wave, lane, Format::R32_UINT, [0; 4]));
            return Ok(());
        };
        // Derivatives come from the whole quad, whatever EXEC says.
        let mut addresses = [Address::default(); MAX_LANES];
        for lane in lanes(whole_quads(exec)) {
            addresses[lane] = self.address(wave, self.dim(wave, &image), lane)?;
        }
        if info.class == Class::Sample {
            let mut sampler = decode_sampler(wave.words(self.instruction.src[1]), wave.device.generation)?;
            sampler.unnormalized |= self.control.unorm;
            return self.sample(wave, context, &image, &sampler, &addresses);
        }
        lanes(exec).try_for_each(|lane| self.access_texel(wave, context, &image, lane, &addresses[lane]))
    }

    /// Before GFX10 the descriptor says what the coordinates are, and the instruction only whether there is a layer.
    fn dim(&self, wave: &Wave, image: &Image) -> Dim {
        let layered = usize::from(self.control.dim.is_layered());
        match image.layout.shape {
            _ if wave.device.generation >= Generation::Gfx10 => self.control.dim,
            _ if image.layout.samples > 1 => [Dim::D2Msaa, Dim::D2MsaaArray][layered],
            Shape::D1 | Shape::D1Array => [Dim::D1, Dim::D1Array][layered],
            Shape::D2 | Shape::D2Array => [Dim::D2, Dim::D2Array][layered],
            Shape::D3 => Dim::D3,
            Shape::Cube => Dim::Cube,
        }
    }

    fn address(&self, wave: &Wave, dim: Dim, lane: usize) -> Result<Address, Fault> {
        let floats = self.instruction.op.info().class == Class::Sample;
        let mut next_word = 0;
        // Reads a group of values, which starts in a register of its own.
        let mut read = |values: &mut [u32], halves: bool| {
            for (index, value) in values.iter_mut().enumerate() {
                let register = self.instruction.address(next_word + if halves { index / 2 } else { index });
                let Some(plane) = wave.vgprs.get(usize::from(register.number())).filter(|_| register.is_vgpr()) else {
                    return Err(Fault::UnallocatedRegister(format!("{register:?}")));
                };
                let half = plane[lane] >> (index % 2 * 16) & 0xffff;
                *value = match (halves, floats) {
                    (false, _) => plane[lane],
                    (true, false) => half,
                    (true, true) => (F16.value(half.into()) as f32).to_bits(),
                };
            }
            next_word += if halves { values.len().div_ceil(2) } else { values.len() };
            Ok(())
        };
        let (mut address, a16) = (Address::default(), self.control.a16);
        let Address { offsets, bias, reference, .. } = &mut address;
        for (value, present, halves) in
            [(offsets, self.offsets, false), (bias, self.bias, a16), (reference, self.compare, false)]
        {
            read(&mut std::slice::from_mut(value)[..present.into()], halves)?;
        }
        let axes = usize::from(dim.gradients());
        for gradient in address.gradients.iter_mut().filter(|_| self.gradients) {
            read(&mut gradient[..axes], self.g16 || a16 && wave.device.generation < Generation::Gfx10)?;
        }
        let count = if self.instruction.op == Op::image_get_resinfo { 0 } else { dim.coordinates().into() };
        let mut values = [0; 5];
        read(&mut values[..count + usize::from(self.lod || self.lod_clamp)], a16)?;
        address.position[..axes].copy_from_slice(&values[..axes]);
        address.layer = if dim.is_layered() { values[axes] } else { 0 };
        address.sample = if matches!(dim, Dim::D2Msaa | Dim::D2MsaaArray) { values[count.max(1) - 1] } else { 0 };
        address.last = values[count];
        Ok(address)
    }

    fn selected(&self) -> impl Iterator<Item = usize> {
        lanes(if self.gathers { 15 } else { self.control.dmask.into() })
    }

    /// Writes the channels that `dmask` selects, and reports the texel as resident.
    fn deliver(&self, wave: &mut Wave, lane: usize, format: Format, texel: Texel) {
        let first = self.instruction.dst[0];
        let dwords = self.instruction.dst_dwords(0, wave.device, wave.size as u32) as u16;
        if self.control.tfe || self.control.lwe || self.atomic.is_some() {
            (0..dwords).for_each(|word| wave.plane_mut(first.offset(word))[lane] = 0);
        }
        if self.instruction.op.info().loads {
            let channels = Channels { first, d16: self.control.d16, packed: wave.device.packed_d16 };
            self.selected()
                .enumerate()
                .for_each(|(index, channel)| channels.write(wave, lane, format, index, texel[channel]));
        }
    }

    fn access_texel(
        &self,
        wave: &mut Wave,
        context: &mut Context,
        image: &Image,
        lane: usize,
        address: &Address,
    ) -> Result<(), Fault> {
        let (op, format, level) = (self.instruction.op, image.layout.format, address.last);
        let [x, y, z] = address.position;
        let position = [x, y, if image.layout.shape == Shape::D3 { z } else { address.layer }];
        let locate = |sample| image.offset(level, position, sample).map(|offset| image.address + offset as u64);
        let load = |sample| -> Result<Texel, Fault> {
            let bytes = locate(sample).map(|address| context.memory.read(address, format.bytes())).transpose()?;
            Ok(format.swizzle(bytes.map_or([0; 4], |bytes| format.decode(bytes)), image.swizzle))
        };
        if op == Op::image_get_resinfo {
            let [width, height, depth] = if level < image.levels() { image.size(level) } else { [0; 3] };
            let height = if image.layout.shape == Shape::D1Array { depth } else { height };
            self.deliver(wave, lane, Format::R32_UINT, [width, height, depth, image.levels()]);
        } else if self.gathers {
            let [a, b, c, d] = [0, 1, 2, 3].map(|sample| load(address.sample & !3 | sample));
            self.deliver(wave, lane, format, [a?, b?, c?, d?].map(|texel| texel[self.gathered_channel()]));
        } else if op.info().loads {
            self.deliver(wave, lane, format, load(address.sample)?);
        } else if let Some(atomic) = &self.atomic {
            let target = locate(address.sample).map(|address| context.memory.write(address, atomic.bytes()));
            atomic.run(wave, lane, target.transpose()?);
        } else if let Some(target) = locate(address.sample) {
            let channels =
                Channels { first: self.instruction.src[2], d16: self.control.d16, packed: wave.device.packed_d16 };
            let mut values = [0; 4];
            self.selected()
                .enumerate()
                .for_each(|(index, channel)| values[channel] = channels.read(wave, lane, format, index));
            format.encode(unswizzle(values, image.swizzle), context.memory.write(target, format.bytes())?);
        }
        Ok(())
    }

    fn gathered_channel(&self) -> usize {
        self.control.dmask.trailing_zeros() as usize % 4
    }

    fn sample(
        &self,
        wave: &mut Wave,
        context: &Context,
        image: &Image,
        sampler: &Sampler,
        addresses: &[Address],
    ) -> Result<(), Fault> {
        let texture = Texture { image, bytes: context.memory.read(image.address, image.layout.bytes())?, sampler };
        let mut format = image.layout.format;
        for lane in lanes(wave.exec()) {
            let lookup = self.lookup(image, sampler.unnormalized, addresses, lane, wave.device.generation);
            let texel = match self.instruction.op {
                Op::image_get_lod => {
                    format = Format::RGBA32_FLOAT;
                    [texture.level(&lookup), texture.lod(&lookup).max(-128.0), 0.0, 0.0].map(f32::to_bits)
                }
                _ if self.gathers => texture.gather(&lookup, self.gathered_channel()),
                _ => texture.sample(&lookup),
            };
            self.deliver(wave, lane, format, texel);
        }
        Ok(())
    }

    fn lookup(
        &self,
        image: &Image,
        unnormalized: bool,
        addresses: &[Address],
        lane: usize,
        generation: Generation,
    ) -> Lookup {
        let is_cube = image.layout.shape == Shape::Cube;
        // A cube's coordinates run from 1 to 2, and its layer is eight times the cube's index plus the face.
        let place = |address: &Address| {
            let layer = f32::from_bits(address.layer);
            let layer = if generation < Generation::Gfx11 { layer.floor() } else { layer.round_ties_even() } as u32;
            (address.position.map(|bits| f32::from_bits(bits) - f32::from(is_cube)), layer)
        };
        let face_of = |layer: u32| (layer as usize % 8).min(5);
        let address = &addresses[lane];
        let (mut coordinates, layer) = place(address);
        // Before GFX9 an integer format forces nearest filtering, which moves a gather by half a texel.
        if self.gathers && generation < Generation::Gfx9 && image.layout.format.is_integer() {
            let size = if unnormalized { [1; 3] } else { image.size(0) };
            (0..2).for_each(|axis| coordinates[axis] += 0.5 / size[axis] as f32);
        }
        let lod = if self.lod || self.level_zero {
            Lod::Explicit(if self.lod { f32::from_bits(address.last) } else { 0.0 })
        } else if self.gradients {
            Lod::Gradients(address.gradients.map(|gradient| gradient.map(f32::from_bits)))
        } else {
            let [origin, right, below] = [0, 1, 2].map(|corner| {
                let (position, own_layer) = place(&addresses[lane & !3 | corner]);
                if !is_cube || face_of(own_layer) == face_of(layer) {
                    return position;
                }
                let [s, t] =
                    cube::project(cube::direction([position[0], position[1]], face_of(own_layer)), face_of(layer));
                [s, t, 0.0]
            });
            Lod::Gradients([right, below].map(|other| [0, 1, 2].map(|axis| other[axis] - origin[axis])))
        };
        Lookup {
            coordinates,
            layer: if is_cube { layer / 8 * 6 + face_of(layer) as u32 } else { layer },
            offset: [0, 8, 16].map(|shift| (address.offsets << (26 - shift)) as i32 >> 26),
            lod,
            bias: f32::from_bits(address.bias),
            min_lod: if self.lod_clamp { f32::from_bits(address.last) } else { f32::NEG_INFINITY },
            reference: self.compare.then_some(f32::from_bits(address.reference)),
        }
    }
}
