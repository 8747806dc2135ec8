//! Textures and images.
//!
//! A lowered read takes the heap, the texture, the sampler, the coordinates, the level of detail, the reference and the
//! offset. A constant texture or sampler is a state register. Sizes come from the words beside the hardware's descriptor.

use super::descriptors::Descriptor;
use super::memory::{Access, only_if, scaled_index};
use super::{Lowerer, lacks};
use crate::code::native;
use crate::isa::program::descriptor::*;
use crate::isa::{self, Control, Dim, Field, Lod};
use kiln_engine::ir::*;
use kiln_engine::{Result, Value};
use kiln_passes::build::Builder;
use kiln_passes::lowering::{Abstract, Values};
use smallvec::SmallVec;

const TEXTURE_STATES: usize = 32;
/// Without the first, which fetches use.
const SAMPLER_STATES: usize = 15;
/// A column that no image has, even after a texel offset.
const OUTSIDE: u32 = 0xfff0;

/// The state register that holds a descriptor at a constant place, while they last.
fn state(b: &Builder<'_>, states: &mut SmallVec<[(u16, u32); 8]>, most: usize, descriptor: Descriptor) -> Option<u32> {
    let heap = b.shader.immediate::<u64>(b.shader.definition(descriptor.heap)) as u16;
    let key = (heap, b.as_constant(descriptor.offset)? as u32);
    if !states.contains(&key) && states.len() < most {
        states.push(key);
    }
    states.iter().position(|&known| known == key).map(|index| index as u32)
}

fn order_accesses(b: &mut Builder<'_>, after_atomic: bool) {
    use isa::Op::*;
    let all =
        [MemoryBarrier, MemoryBarrier2, ImageBarrier1, ImageBarrier2, ImageBarrier3, ImageBarrier4, FlushToTexture];
    for &op in if after_atomic { &all[..] } else { &all[2..6] } {
        b.effect(native(Op::NativeEffect, op, Control::NONE), &[]);
    }
}

fn query(b: &mut Builder<'_>, access: ImageAccess, image: Descriptor, lod: Value, index: usize) -> Value {
    let axes = if access.dim == ImageDim::Cube { 2 } else { access.dimensions() };
    match access.op {
        ImageOp::Levels => image.word(b, IMAGE_LEVELS),
        ImageOp::Samples => image.word(b, IMAGE_SAMPLES),
        _ if index >= axes => {
            let layers = image.word(b, IMAGE_SIZE + 8);
            b.with_uint(Op::UDiv, layers, if access.dim == ImageDim::Cube { 6 } else { 1 })
        }
        _ => {
            let size = image.word(b, IMAGE_SIZE + 4 * index as u32);
            if lod.is_none() || b.as_constant(lod) == Some(0) {
                return size;
            }
            let (shrunk, least) = (b.binary(Op::UShr, size, lod), b.with_uint(Op::UMin, size, 1));
            b.binary(Op::UMax, shrunk, least)
        }
    }
}

/// The coordinates of one texel. What the hardware would not find out of range moves the first one outside.
fn texel_coordinates(
    b: &mut Builder<'_>,
    access: ImageAccess,
    image: Descriptor,
    parts: &ImageOperands,
) -> (Dim, Values) {
    let [mut x, mut y, z, _] = parts.coordinates;
    let require_below = |b: &mut Builder<'_>, x: Value, value: Value, field: u32| {
        let (limit, outside) =
            (image.word(b, field), b.uint(if access.dim == ImageDim::Buffer { u32::MAX } else { OUTSIDE }));
        let inside = b.compare(Op::ULt, value, limit);
        b.select(inside, x, outside)
    };
    if access.dim == ImageDim::Buffer {
        x = require_below(b, x, x, IMAGE_SIZE);
        return (Dim::D2, [Op::URem, Op::UDiv].map(|op| b.with_uint(op, x, TEXEL_BUFFER_WIDTH)).into_iter().collect());
    }
    if parts.lod.is_some() && b.as_constant(parts.lod) != Some(0) {
        x = require_below(b, x, parts.lod, IMAGE_LEVELS);
    }
    let layer = if access.dim == ImageDim::D1 { std::mem::replace(&mut y, Value::NONE) } else { z };
    let is_layered = access.arrayed || access.dim == ImageDim::Cube;
    if is_layered {
        x = require_below(b, x, layer, IMAGE_SIZE + 8);
    }
    let (dim, index) = match (access.dim, is_layered, parts.sample.is_some()) {
        (ImageDim::D1, false, _) => (Dim::D1, Value::NONE),
        (ImageDim::D1, true, _) => (Dim::D1Array, layer),
        (ImageDim::D3, ..) => (Dim::D3, z),
        (_, false, false) => (Dim::D2, Value::NONE),
        (_, true, false) => (Dim::D2Array, layer),
        (_, false, true) => (Dim::D2Samples, parts.sample),
        (_, true, true) => {
            let high = b.with_uint(Op::Shl, layer, 16);
            (Dim::D2SamplesArray, b.binary(Op::IAdd, high, parts.sample))
        }
    };
    (dim, [x, y, index].into_iter().filter(|value| value.is_some()).collect())
}

fn filtered_coordinates(
    b: &mut Builder<'_>,
    access: ImageAccess,
    image: Descriptor,
    parts: &ImageOperands,
) -> (Dim, Values) {
    let mut coordinates = Values::from_slice(&parts.coordinates[..access.dimensions()]);
    if access.arrayed && access.op != ImageOp::Lod {
        let rounded = b.unary(Op::FRoundEven, parts.coordinates[access.dimensions()]);
        let (layer, last) = (b.convert(Op::FToU, Type::B32, rounded), image.word(b, IMAGE_LAST_LAYER));
        coordinates.push(b.binary(Op::UMin, layer, last));
    }
    let dims = match access.dim {
        ImageDim::D1 | ImageDim::Buffer => [Dim::D1, Dim::D1Array],
        ImageDim::D2 => [Dim::D2, Dim::D2Array],
        ImageDim::D3 => [Dim::D3; 2],
        ImageDim::Cube => [Dim::Cube, Dim::CubeArray],
    };
    (dims[usize::from(access.arrayed)], coordinates)
}

/// The level of detail that gradients give on the face of a cube.
fn cube_level(b: &mut Builder<'_>, image: Descriptor, parts: &ImageOperands) -> Value {
    let [x, y, z, _] = parts.coordinates;
    let [along_x, along_y, along_z] = [x, y, z].map(|axis| b.unary(Op::FAbs, axis));
    let longer = b.binary(Op::FMax, along_x, along_y);
    let (faces_y, faces_z) = (b.compare(Op::FGe, along_y, along_x), b.compare(Op::FGe, along_z, longer));
    // The face's two axes, whose order and signs change no length, and then its normal.
    let [[s, t, major], across, down] = [[x, y, z], parts.gradient_x, parts.gradient_y].map(|[x, y, z]| {
        let (minor, major) = (b.select(faces_y, x, y), b.select(faces_y, y, x));
        [minor, b.select(faces_z, major, z), b.select(faces_z, z, major)]
    });
    let (inverse, width) = (b.unary(Op::FRcp, major), image.word(b, IMAGE_SIZE));
    let width = b.convert(Op::UToF, Type::B32, width);
    let scale = b.binary(Op::FMul, width, inverse);
    let [first, second] = [across, down].map(|[along_s, along_t, outward]| {
        let growth = b.binary(Op::FMul, outward, inverse);
        let shrinkage = b.unary(Op::FNeg, growth);
        let [u, v] = [(s, along_s), (t, along_t)].map(|(position, step)| {
            let change = b.ternary(Op::FFma, position, shrinkage, step);
            let texels = b.binary(Op::FMul, change, scale);
            b.binary(Op::FMul, texels, texels)
        });
        b.binary(Op::FAdd, u, v)
    });
    let square = b.binary(Op::FMax, first, second);
    // A face spans two units, which takes one level off.
    let (twice, half, less) = (b.unary(Op::FLog2, square), b.float(Type::B32, 0.5), b.float(Type::B32, -1.0));
    b.ternary(Op::FFma, twice, half, less)
}

/// The hardware's samplers have no bias, so it is added here.
fn level_of_detail(
    b: &mut Builder<'_>,
    access: ImageAccess,
    image: Descriptor,
    sampler: Descriptor,
    parts: &ImageOperands,
    operands: &mut Values,
) -> Lod {
    if access.op == ImageOp::Gather && parts.lod.is_none() && parts.bias.is_none() {
        return Lod::Automatic;
    }
    let mut bias = sampler.word(b, SAMPLER_BIAS);
    if parts.gradient_x[0].is_some() && access.dim == ImageDim::Cube {
        // The hardware's gradients are not known to work for cubes.
        let level = cube_level(b, image, parts);
        let biased = b.binary(Op::FAdd, level, bias);
        let level = if parts.min_lod.is_some() { b.binary(Op::FMax, biased, parts.min_lod) } else { biased };
        operands.push(b.convert(Op::FToF, Type::B16, level));
        return Lod::Level;
    }
    if parts.gradient_x[0].is_some() {
        let scale = b.unary(Op::FExp2, bias);
        let pairs = (0..access.dimensions()).flat_map(|axis| [parts.gradient_x[axis], parts.gradient_y[axis]]);
        operands.extend(pairs.map(|gradient| b.binary(Op::FMul, gradient, scale)));
        if parts.min_lod.is_none() {
            return Lod::Gradients;
        }
        let (least, padding) = (b.convert(Op::FToF, Type::B16, parts.min_lod), b.constant(Type::B16, 0));
        operands.push(b.pack(least, padding));
        return Lod::GradientsAndMinimum;
    }
    for term in [parts.lod, parts.bias].into_iter().filter(|term| term.is_some()) {
        bias = b.binary(Op::FAdd, bias, term);
    }
    operands.extend(
        [bias, parts.min_lod]
            .into_iter()
            .filter(|value| value.is_some())
            .map(|value| b.convert(Op::FToF, Type::B16, value)),
    );
    match (parts.lod.is_some(), parts.min_lod.is_some()) {
        (true, _) => Lod::Level,
        (_, true) => Lod::BiasAndMinimum,
        _ => Lod::Bias,
    }
}

/// The hardware has no image atomics, so they go to the texel's address.
fn atomic(
    b: &mut Builder<'_>,
    access: ImageAccess,
    image: Descriptor,
    parts: &ImageOperands,
    results: usize,
) -> Values {
    let [x, y, z, _] = parts.coordinates;
    let position = if access.dim == ImageDim::D1 { [x, Value::NONE, y] } else { [x, y, z] };
    let (mut inside, mut index) = (b.boolean(true), b.uint(0));
    for (axis, coordinate) in (0..).zip(position).filter(|(_, coordinate)| coordinate.is_some()) {
        let size = image.word(b, IMAGE_SIZE + 4 * axis);
        let pitch = if axis == 0 { b.uint(1) } else { image.word(b, IMAGE_PITCHES + 4 * (axis - 1)) };
        let (below, step) = (b.compare(Op::ULt, coordinate, size), b.binary(Op::IMul, coordinate, pitch));
        (inside, index) = (b.binary(Op::And, inside, below), b.binary(Op::IAdd, index, step));
    }
    if parts.sample.is_some() {
        let samples = image.word(b, IMAGE_SAMPLES);
        let (below, first) = (b.compare(Op::ULt, parts.sample, samples), b.binary(Op::IMul, index, samples));
        (inside, index) = (b.binary(Op::And, inside, below), b.binary(Op::IAdd, first, parts.sample));
    }
    let fields = MemoryAccess { space: Space::Global, align_log2: 2, atomic: access.atomic, ..Default::default() };
    let data = &parts.data[..1 + usize::from(access.atomic == AtomicOp::CompareExchange)];
    only_if(b, inside, |b| {
        let (base, offset) = (image.address(b, IMAGE_ADDRESS), scaled_index(b, index, 2));
        Access { op: Op::Atomic, fields, data, ty: Type::B32, results }.emit(b, base, offset)
    })
}

impl Lowerer<'_> {
    /// The heap and the texture operand.
    fn texture(&mut self, b: &mut Builder<'_>, image: Descriptor, part: u32) -> [Value; 2] {
        let image = Descriptor { offset: b.with_uint(Op::IAdd, image.offset, part), ..image };
        match state(b, &mut self.abi.textures, TEXTURE_STATES, image) {
            Some(index) => [b.undef(Type::B64), b.uint(index)],
            None => [image.heap, image.offset],
        }
    }

    pub(super) fn image(
        &mut self,
        b: &mut Builder<'_>,
        inst: &Abstract<'_>,
        ty: Type,
        results: &mut Values,
    ) -> Result<()> {
        let access = ImageAccess::unpack(inst.inst.immediate);
        let parts = ImageOperands::unflatten(access, inst.operands);
        let image = self.open(b, parts.image)?;
        if ty == Type::B64 || parts.data[0].is_some() && b.ty(parts.data[0]) == Type::B64 {
            return Err(lacks("64-bit images"));
        }
        if matches!(access.op, ImageOp::Size | ImageOp::Levels | ImageOp::Samples) {
            results.extend((0..inst.results.len()).map(|index| query(b, access, image, parts.lod, index)));
            return Ok(());
        }
        if !matches!(access.op, ImageOp::Store | ImageOp::Atomic) {
            return self.read_image(b, inst, image, &parts, results);
        }
        if access.op == ImageOp::Store && parts.sample.is_some() {
            return Err(lacks("stores to multisampled images"));
        }
        let allowed = self.may_write(b);
        *results = only_if(b, allowed, |b| {
            if access.op == ImageOp::Atomic {
                return atomic(b, access, image, &parts, inst.results.len());
            }
            let (dim, coordinates) = texel_coordinates(b, access, image, &parts);
            let mut operands: Values =
                parts.data.map(|value| if value.is_some() { value } else { b.undef(b.ty(parts.data[0])) })[..].into();
            operands.extend(self.texture(b, image, WRITER));
            operands.extend(coordinates);
            operands.push(if parts.lod.is_some() { parts.lod } else { b.uint(0) });
            let control = Field::Dim.is(dim as u32).with(Field::Coherency, 3 * u32::from(access.coherent));
            b.effect(native(Op::ImageStore, isa::Op::ImageWrite, control), &operands);
            Values::new()
        });
        // Reads go through another cache than writes.
        if self.loads_images {
            order_accesses(b, access.op == ImageOp::Atomic);
        }
        Ok(())
    }

    fn read_image(
        &mut self,
        b: &mut Builder<'_>,
        inst: &Abstract<'_>,
        image: Descriptor,
        parts: &ImageOperands,
        results: &mut Values,
    ) -> Result<()> {
        let (access, kind) = (ImageAccess::unpack(inst.inst.immediate), inst.inst.opcode.op);
        let mut operands = Values::from_slice(&self.texture(b, image, TEXTURE));
        let (op, dim, lod) = if access.op == ImageOp::Fetch {
            let (dim, coordinates) = texel_coordinates(b, access, image, parts);
            operands.push(b.uint(0));
            operands.extend(coordinates);
            let has_level = parts.lod.is_some() && b.as_constant(parts.lod) != Some(0);
            operands.extend(Some(parts.lod).filter(|_| has_level));
            (isa::Op::Fetch, dim, if has_level { Lod::Level } else { Lod::Automatic })
        } else {
            let (sampler, (dim, coordinates)) =
                (self.open(b, parts.sampler)?, filtered_coordinates(b, access, image, parts));
            operands.push(match state(b, &mut self.abi.samplers, SAMPLER_STATES, sampler) {
                Some(index) => b.uint(index + 1),
                None => sampler.word(b, SAMPLER_INDEX),
            });
            operands.extend(coordinates);
            (isa::Op::Sample, dim, level_of_detail(b, access, image, sampler, parts, &mut operands))
        };
        operands.extend(Some(parts.depth_reference).filter(|value| value.is_some()));
        if parts.offset[0].is_some() {
            let offsets = (0..).zip(parts.offset).filter(|(_, offset)| offset.is_some());
            operands.push(offsets.fold(b.uint(0), |packed, (axis, offset)| {
                let nibble = b.with_uint(Op::And, offset, 15);
                let shifted = b.with_uint(Op::Shl, nibble, 4 * axis);
                b.binary(Op::IAdd, packed, shifted)
            }));
        }
        let flags = [
            (Field::Shadow, parts.depth_reference.is_some()),
            (Field::TexelOffset, parts.offset[0].is_some()),
            (Field::QueryLod, access.op == ImageOp::Lod),
            (Field::Writable, kind == Op::ImageLoad),
            (Field::CoherentImage, kind == Op::ImageLoad && access.coherent),
            (Field::Sparse, access.sparse),
        ];
        let gather = if access.op == ImageOp::Gather { 2 * u32::from(access.component & 3) + 1 } else { 0 };
        let control = Field::Dim.is(dim as u32).with(Field::Lod, lod as u32).with(Field::Gather, gather);
        let control = flags.into_iter().fold(control, |control, (field, set)| control.with(field, set.into()));
        let ty = inst.source.ty(inst.results[0]);
        let texel = b.values(native(kind, op, control), Type::B32, 4 << u32::from(access.sparse), &operands);
        let channels = &texel[..inst.results.len() - usize::from(access.sparse)];
        results
            .extend(channels.iter().map(|&value| if ty == Type::B16 { b.convert(Op::FToF, ty, value) } else { value }));
        // Only the lowest bit of the hardware's residency code has a known meaning.
        results.extend(texel.get(4).map(|&code| b.with_uint(Op::And, code, 1)));
        Ok(())
    }
}
