//! Image operations as the hardware's opcodes and address lists.
//!
//! A lowered image instruction takes the image, the sampler or an undefined value, its addresses and then its data. A
//! texel buffer's takes the descriptor and the index, and if it has data, an offset and that.

use super::descriptors::{beside_descriptor, descriptor_words};
use super::{Lowerer, alu};
use crate::abi::FMASK_OFFSET;
use crate::code::native;
use crate::isa::control::{Buffer, Dim, Image};
use crate::isa::{self, Generation};
use crate::select::{atomics, cache_policy};
use kiln_engine::ir::*;
use kiln_engine::{Error, Result, Value};
use kiln_passes::build::Builder;
use kiln_passes::lowering::{Abstract, Values};
use smallvec::SmallVec;

type Addresses = SmallVec<[Value; 16]>;

/// In the first word of its descriptor.
const UNNORMALIZED_SAMPLER: u32 = 1 << 15;

/// How a sample or gather chooses its level, in the order of the tables below.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Level {
    Automatic,
    Clamped,
    Explicit,
    Biased,
    BiasedClamped,
    Zero,
    Gradients,
    GradientsClamped,
}

/// By level; then plain, with a comparison, with an offset, and with both.
#[rustfmt::skip]
const SAMPLES: [[isa::Op; 4]; 8] = { use isa::Op::*; [
    [image_sample, image_sample_c, image_sample_o, image_sample_c_o],
    [image_sample_cl, image_sample_c_cl, image_sample_cl_o, image_sample_c_cl_o],
    [image_sample_l, image_sample_c_l, image_sample_l_o, image_sample_c_l_o],
    [image_sample_b, image_sample_c_b, image_sample_b_o, image_sample_c_b_o],
    [image_sample_b_cl, image_sample_c_b_cl, image_sample_b_cl_o, image_sample_c_b_cl_o],
    [image_sample_lz, image_sample_c_lz, image_sample_lz_o, image_sample_c_lz_o],
    [image_sample_d, image_sample_c_d, image_sample_d_o, image_sample_c_d_o],
    [image_sample_d_cl, image_sample_c_d_cl, image_sample_d_cl_o, image_sample_c_d_cl_o],
]};

const GATHERS: [isa::Op; 4] = {
    use isa::Op::*;
    [image_gather4_lz, image_gather4_c_lz, image_gather4_lz_o, image_gather4_c_lz_o]
};

fn present(values: &[Value]) -> impl Iterator<Item = Value> {
    values.iter().copied().take_while(|value| value.is_some())
}

fn is_zero(b: &Builder<'_>, value: Value) -> bool {
    value.is_none() || b.as_constant(value) == Some(0)
}

impl Lowerer<'_> {
    pub(super) fn image(
        &mut self,
        b: &mut Builder<'_>,
        inst: &Abstract<'_>,
        operands: &[Value],
        results: &mut Values,
    ) -> Result<()> {
        let access = ImageAccess::unpack(inst.inst.immediate);
        let widen = |b: &mut Builder<'_>, value: Value| {
            if b.ty(value) == Type::B16 { b.convert(Op::FToF, Type::B32, value) } else { value }
        };
        let operands: Addresses = operands.iter().map(|&value| widen(b, value)).collect();
        let parts = ImageOperands::unflatten(access, &operands);
        let behaviour = inst.inst.opcode.op;
        let count = inst.results.len();
        *results = match access.op {
            _ if access.dim == ImageDim::Buffer => self.texel_buffer(b, behaviour, access, &parts, count)?,
            ImageOp::Sample | ImageOp::Gather | ImageOp::Lod => self.sample(b, behaviour, access, parts, count)?,
            ImageOp::Fetch | ImageOp::Store | ImageOp::Atomic => self.texel(b, behaviour, access, parts, count)?,
            ImageOp::Size | ImageOp::Levels => self.size(b, access, &parts),
            ImageOp::Samples => {
                let word = beside_descriptor(b, parts.image, Type::B32, 12)?;
                let (offset, width) = if self.device.generation >= Generation::Gfx12 { (15, 5) } else { (16, 4) };
                // A null descriptor gives zero.
                let (one, log2) = (b.with_uint(Op::UMin, word, 1), b.extract_bits(word, offset, width));
                Values::from_slice(&[b.binary(Op::Shl, one, log2)])
            }
        };
        for (value, &result) in results.iter_mut().zip(inst.results) {
            if inst.source.ty(result) == Type::B16 {
                *value = b.convert(Op::FToF, Type::B16, *value);
            }
        }
        Ok(())
    }

    /// GFX9 keeps a 1D image as a 2D one.
    fn pads_1d(&self, access: ImageAccess) -> bool {
        access.dim == ImageDim::D1 && self.device.generation == Generation::Gfx9
    }

    fn dim(&self, access: ImageAccess) -> Dim {
        let layered = |plain, array| if access.arrayed { array } else { plain };
        match access.dim {
            ImageDim::D1 if !self.pads_1d(access) => layered(Dim::D1, Dim::D1Array),
            ImageDim::D3 if access.storage && self.device.generation <= Generation::Gfx8 => Dim::D2Array,
            ImageDim::D3 => Dim::D3,
            ImageDim::Cube if access.storage => Dim::D2Array,
            ImageDim::Cube => Dim::Cube,
            _ if access.multisampled => layered(Dim::D2Msaa, Dim::D2MsaaArray),
            _ => layered(Dim::D2, Dim::D2Array),
        }
    }

    fn sample(
        &mut self,
        b: &mut Builder<'_>,
        behaviour: Op,
        access: ImageAccess,
        mut parts: ImageOperands,
        count: usize,
    ) -> Result<Values> {
        let axes = access.dimensions();
        if parts.coordinates[axes].is_some() {
            parts.coordinates[axes] = b.unary(Op::FRoundEven, parts.coordinates[axes]);
        }
        if access.dim == ImageDim::Cube {
            self.project_cube(b, &mut parts);
        } else if self.pads_1d(access) {
            parts.coordinates = [parts.coordinates[0], b.float(Type::B32, 0.5), parts.coordinates[1], Value::NONE];
            if parts.gradient_x[0].is_some() {
                (parts.gradient_x[1], parts.gradient_y[1]) = (b.uint(0), b.uint(0));
            }
        }
        if access.op == ImageOp::Gather && access.integer && self.device.generation <= Generation::Gfx8 {
            self.centre_integer_gather(b, access, &mut parts);
        }
        let clamped = parts.min_lod.is_some();
        let level = match () {
            _ if parts.gradient_x[0].is_some() => [Level::Gradients, Level::GradientsClamped][usize::from(clamped)],
            _ if behaviour != Op::ImageSample || access.op == ImageOp::Gather => {
                if is_zero(b, parts.lod) {
                    Level::Zero
                } else {
                    Level::Explicit
                }
            }
            _ if !is_zero(b, parts.bias) => [Level::Biased, Level::BiasedClamped][usize::from(clamped)],
            _ => [Level::Automatic, Level::Clamped][usize::from(clamped)],
        };
        let has_offset = present(&parts.offset).any(|offset| !is_zero(b, offset));
        let variant = usize::from(parts.depth_reference.is_some()) + 2 * usize::from(has_offset);
        let (op, dmask) = match access.op {
            ImageOp::Lod => (isa::Op::image_get_lod, 3),
            ImageOp::Gather if level != Level::Zero || parts.bias.is_some() => {
                return Err(Error::unsupported("a texture gather with a bias or a level of detail"));
            }
            ImageOp::Gather => (GATHERS[variant], if variant & 1 != 0 { 1 } else { 1 << (access.component & 3) }),
            _ => (SAMPLES[level as usize][variant], if variant & 1 != 0 { 1 } else { 15 }),
        };
        let mut operands = Addresses::from_slice(&[parts.image, parts.sampler]);
        if has_offset {
            operands.push(present(&parts.offset).zip([0, 8, 16]).fold(b.uint(0), |packed, (offset, shift)| {
                let bits = b.with_uint(Op::And, offset, 63);
                let placed = b.with_uint(Op::Shl, bits, shift);
                b.binary(Op::Or, packed, placed)
            }));
        }
        operands.extend(Some(parts.bias).filter(|_| matches!(level, Level::Biased | Level::BiasedClamped)));
        operands.extend(
            present(&[parts.depth_reference]).chain(present(&parts.gradient_x)).chain(present(&parts.gradient_y)),
        );
        operands.extend(present(&parts.coordinates));
        operands.extend(Some(parts.lod).filter(|_| level == Level::Explicit));
        operands.extend(present(&[parts.min_lod]).filter(|_| !matches!(level, Level::Zero | Level::Explicit)));
        let mut dim = self.dim(access);
        if access.op == ImageOp::Lod {
            dim = self.dim(ImageAccess { arrayed: false, ..access });
        }
        let address_count = operands.len() as u8 - 2;
        let control = Image { dmask, dim, address_count, tfe: access.sparse, lwe: access.sparse, ..Image::default() };
        Ok(b.values(native(behaviour, op).with(control.pack()), Type::B32, count, &operands))
    }

    /// Up to GFX8 an integer gather picks texels as nearest filtering would, so it must start half a texel earlier.
    fn centre_integer_gather(&mut self, b: &mut Builder<'_>, access: ImageAccess, parts: &mut ImageOperands) {
        let query = ImageOperands { image: parts.image, ..ImageOperands::default() };
        let size = self.size(b, ImageAccess { op: ImageOp::Size, ..access }, &query);
        // Only a plain 2D image may have a sampler whose coordinates count texels.
        let sampler = (access.dim == ImageDim::D2 && !access.arrayed).then(|| descriptor_words(b, parts.sampler));
        let counts_texels = sampler.flatten().map(|words| {
            let (bit, zero) = (b.with_uint(Op::And, words[0], UNNORMALIZED_SAMPLER), b.uint(0));
            b.compare(Op::INe, bit, zero)
        });
        for (coordinate, mut extent) in parts.coordinates.iter_mut().zip(size).take(2) {
            if let Some(counts_texels) = counts_texels {
                let one = b.uint(1);
                extent = b.select(counts_texels, one, extent);
            }
            let extent = b.convert(Op::UToF, Type::B32, extent);
            let (texel, half) = (b.unary(Op::FRcp, extent), b.float(Type::B32, -0.5));
            *coordinate = b.ternary(Op::FFma, texel, half, *coordinate);
        }
    }

    /// Turns a direction into coordinates between 1 and 2 on a face, and the face's number.
    fn project_cube(&mut self, b: &mut Builder<'_>, parts: &mut ImageOperands) {
        use isa::Op::{v_cubeid_f32, v_cubema_f32, v_cubesc_f32, v_cubetc_f32};
        let [x, y, z, mut layer] = parts.coordinates;
        let [s, t, twice_major, mut face] =
            [v_cubesc_f32, v_cubetc_f32, v_cubema_f32, v_cubeid_f32].map(|op| alu(b, op, &[x, y, z]));
        let length = b.unary(Op::FAbs, twice_major);
        let (scale, centre) = (b.unary(Op::FRcp, length), b.float(Type::B32, 1.5));
        for gradient in
            [&mut parts.gradient_x, &mut parts.gradient_y].into_iter().filter(|gradient| gradient[0].is_some())
        {
            // The quotient rule on s / |2 major|.
            let [along_s, along_t, along_major] = on_face(b, *gradient, face, twice_major);
            let doubled = b.with_uint(Op::FMul, along_major, (-2f32).to_bits());
            let shrink = b.binary(Op::FMul, doubled, scale);
            let [ds, dt] = [(s, along_s), (t, along_t)].map(|(position, along)| {
                let change = b.ternary(Op::FFma, position, shrink, along);
                b.binary(Op::FMul, change, scale)
            });
            *gradient = [ds, dt, Value::NONE];
        }
        if layer.is_some() {
            if self.device.generation <= Generation::Gfx8 {
                layer = b.with_uint(Op::FMax, layer, 0);
            }
            let eight = b.float(Type::B32, 8.0);
            face = b.ternary(Op::FFma, layer, eight, face);
        }
        let [s, t] = [s, t].map(|position| b.ternary(Op::FFma, position, scale, centre));
        parts.coordinates = [s, t, face, Value::NONE];
    }

    fn texel(
        &mut self,
        b: &mut Builder<'_>,
        behaviour: Op,
        access: ImageAccess,
        mut parts: ImageOperands,
        count: usize,
    ) -> Result<Values> {
        for (coordinate, offset) in parts.coordinates.iter_mut().zip(present(&parts.offset)) {
            *coordinate = b.binary(Op::IAdd, *coordinate, offset);
        }
        if self.pads_1d(access) {
            parts.coordinates = [parts.coordinates[0], b.uint(0), parts.coordinates[1], Value::NONE];
        }
        let mut operands = Addresses::from_slice(&[parts.image, b.undef(Type::B32)]);
        operands.extend(present(&parts.coordinates));
        let unorm = self.device.generation < Generation::Gfx12;
        let mut control = Image { dmask: 15, dim: self.dim(access), unorm, tfe: access.sparse, ..Image::default() };
        let has_level = !is_zero(b, parts.lod) && !access.multisampled;
        if access.multisampled && !access.storage && self.device.generation < Generation::Gfx11 {
            parts.sample = self.stored_sample(b, access, &operands, parts.sample)?;
        }
        operands.extend(present(&[parts.sample]).chain(Some(parts.lod).filter(|_| has_level)));
        control.address_count = operands.len() as u8 - 2;
        let data = data_words(b, &parts.data);
        let op = match access.op {
            ImageOp::Fetch => [isa::Op::image_load, isa::Op::image_load_mip][usize::from(has_level)],
            ImageOp::Store => [isa::Op::image_store, isa::Op::image_store_mip][usize::from(has_level)],
            _ => atomics::image(self.device, access.atomic)?,
        };
        if !data.is_empty() {
            control.dmask = (1 << data.len()) - 1;
        }
        control.cache = cache_policy(self.device, behaviour, access.coherent, false);
        operands.extend(data);
        Ok(emit(b, native(behaviour, op).with(control.pack()), &operands, access, &parts, count))
    }

    /// A compressed multisampled image stores each colour once. FMASK says which of them a sample has.
    fn stored_sample(
        &mut self,
        b: &mut Builder<'_>,
        access: ImageAccess,
        operands: &[Value],
        sample: Value,
    ) -> Result<Value> {
        let mut operands = Addresses::from_slice(operands);
        let format_word = beside_descriptor(b, operands[0], Type::B32, FMASK_OFFSET + 4)?;
        operands[0] = beside_descriptor(b, operands[0], Type::B256, FMASK_OFFSET)?;
        let dim = self.dim(ImageAccess { multisampled: false, ..access });
        let control = Image { dmask: 1, dim, unorm: true, address_count: operands.len() as u8 - 2, ..Image::default() };
        let loaded = b.value(native(Op::ImageRead, isa::Op::image_load).with(control.pack()), Type::B32, &operands);
        let (zero, identity, width) = (b.uint(0), b.uint(0x7654_3210), b.uint(3));
        let has_fmask = b.compare(Op::INe, format_word, zero);
        let (map, shift) = (b.select(has_fmask, loaded, identity), b.with_uint(Op::Shl, sample, 2));
        Ok(b.ternary(Op::UBitExtract, map, shift, width))
    }

    fn size(&mut self, b: &mut Builder<'_>, access: ImageAccess, parts: &ImageOperands) -> Values {
        let level = if parts.lod.is_some() { parts.lod } else { b.uint(0) };
        if access.op == ImageOp::Size
            && !access.arrayed
            && access.dim != ImageDim::D3
            && let Some(words) = descriptor_words(b, parts.image)
        {
            let [width, height] = self.size_in_descriptor(b, &words, Some(level).filter(|_| !access.multisampled));
            return Values::from_slice(&[width, height][..access.dimensions().min(2)]);
        }
        let control = Image { dmask: 15, dim: self.dim(access), address_count: 1, ..Image::default() };
        let operands = [parts.image, b.undef(Type::B32), level];
        let all =
            b.values(native(Op::ImageRead, isa::Op::image_get_resinfo).with(control.pack()), Type::B32, 4, &operands);
        if access.op == ImageOp::Levels {
            return Values::from_slice(&all[3..]);
        }
        let mut sizes = Values::from_slice(&all[..if access.dim == ImageDim::Cube { 2 } else { access.dimensions() }]);
        if access.arrayed {
            let layers = all[if access.dim == ImageDim::D1 && !self.pads_1d(access) { 1 } else { 2 }];
            sizes.push(if access.dim == ImageDim::Cube { b.with_uint(Op::UDiv, layers, 6) } else { layers });
        }
        sizes
    }

    /// A few scalar instructions are far quicker than asking the texture unit. A null descriptor gives zeros.
    fn size_in_descriptor(&self, b: &mut Builder<'_>, words: &[Value], level: Option<Value>) -> [Value; 2] {
        let generation = self.device.generation;
        let mut width = b.extract_bits(words[2], 0, 14);
        let height = b.extract_bits(words[2], 14, if generation >= Generation::Gfx10 { 16 } else { 14 });
        if generation >= Generation::Gfx10 {
            let (high, low) = (b.with_uint(Op::Shl, width, 2), b.with_uint(Op::UShr, words[1], 30));
            width = b.binary(Op::IAdd, high, low);
        }
        let one = b.with_uint(Op::UMin, words[1], 1);
        let sizes = [width, height].map(|less_one| b.binary(Op::IAdd, less_one, one));
        let Some(level) = level else { return sizes };
        let first_level = if generation >= Generation::Gfx12 {
            b.extract_bits(words[1], 25, 5)
        } else {
            b.extract_bits(words[3], 12, 4)
        };
        let level = b.binary(Op::IAdd, first_level, level);
        sizes.map(|size| {
            let reduced = b.binary(Op::UShr, size, level);
            b.binary(Op::UMax, reduced, one)
        })
    }

    fn texel_buffer(
        &mut self,
        b: &mut Builder<'_>,
        behaviour: Op,
        access: ImageAccess,
        parts: &ImageOperands,
        count: usize,
    ) -> Result<Values> {
        use isa::Op::*;
        let data = data_words(b, &parts.data);
        let op = match access.op {
            ImageOp::Fetch => buffer_load_format_xyzw,
            ImageOp::Store => {
                [buffer_store_format_x, buffer_store_format_xy, buffer_store_format_xyz, buffer_store_format_xyzw]
                    [data.len() - 1]
            }
            ImageOp::Atomic => atomics::buffer(self.device, access.atomic, b.ty(parts.data[0]) == Type::B64)?,
            ImageOp::Size => {
                let mut size = beside_descriptor(b, parts.image, Type::B32, 8)?;
                // GFX8 counts bytes.
                if self.device.generation == Generation::Gfx8 {
                    let word = beside_descriptor(b, parts.image, Type::B32, 4)?;
                    let stride = b.extract_bits(word, 16, 14);
                    // That of a null descriptor is zero.
                    let stride = b.with_uint(Op::UMax, stride, 1);
                    size = b.binary(Op::UDiv, size, stride);
                }
                return Ok(Values::from_slice(&[size]));
            }
            other => return Err(Error::invalid(format_args!("{other:?} of a texel buffer"))),
        };
        let mut operands = Addresses::from_slice(&[parts.image, parts.coordinates[0]]);
        operands.extend((!data.is_empty()).then(|| b.uint(0)));
        operands.extend(data);
        let cache = cache_policy(self.device, behaviour, access.coherent, false);
        let control = Buffer { idxen: true, tfe: access.sparse, cache, ..Buffer::default() };
        Ok(emit(b, native(behaviour, op).with(control.pack()), &operands, access, parts, count))
    }
}

fn data_words(b: &mut Builder<'_>, data: &[Value]) -> Values {
    let mut words = Values::new();
    for value in present(data) {
        if b.ty(value) == Type::B64 { words.extend(b.unpack(value)) } else { words.push(value) }
    }
    words
}

/// Emits a texel access, whose 64-bit atomic result the hardware gives as two words.
fn emit(
    b: &mut Builder<'_>,
    inst: kiln_engine::store::NewInst,
    operands: &[Value],
    access: ImageAccess,
    parts: &ImageOperands,
    count: usize,
) -> Values {
    if access.op == ImageOp::Atomic && count == 1 && b.ty(parts.data[0]) == Type::B64 {
        let words = b.values(inst, Type::B32, 2, operands);
        return Values::from_slice(&[b.pack(words[0], words[1])]);
    }
    b.values(inst, Type::B32, count, operands)
}

/// A vector's components along a cube face's s and t axes and along its outward normal.
fn on_face(b: &mut Builder<'_>, [x, y, z]: [Value; 3], face: Value, major: Value) -> [Value; 3] {
    let [zero, two, four] = [0.0, 2.0, 4.0].map(|number| b.float(Type::B32, number));
    let (positive, is_z, past_x) =
        (b.compare(Op::FGe, major, zero), b.compare(Op::FGe, face, four), b.compare(Op::FGe, face, two));
    let [signed_x, signed_y, signed_z] = [x, y, z].map(|value| {
        let negated = b.unary(Op::FNeg, value);
        b.select(positive, value, negated)
    });
    let (down, back) = (b.unary(Op::FNeg, y), b.unary(Op::FNeg, signed_z));
    // For faces on the x, y and z axes.
    [[back, x, signed_x], [down, signed_z, down], [signed_x, signed_y, signed_z]].map(|[on_x, on_y, on_z]| {
        let not_z = b.select(past_x, on_y, on_x);
        b.select(is_z, on_z, not_z)
    })
}
