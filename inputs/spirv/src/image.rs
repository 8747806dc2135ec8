//! Image instructions.

use crate::importer::{Importer, Run, Vector};
use crate::math::{compare_uint, resize, resize_float};
use crate::module::Instruction;
use crate::storage::{Place, Pointer};
use crate::types::{Class, ImageType, Scalar};
use kiln_engine::ir::{
    AtomicOp, Builtin, DescriptorPart, ImageAccess, ImageDim, ImageOp, ImageOperands, Op, ScalarKind, Type, Varying,
    slot,
};
use kiln_engine::pipeline::{DescriptorKind, Stage};
use kiln_engine::store::NewInst;
use kiln_engine::{Result, Value};
use kiln_passes::lowering::Values;
use spirv::{ImageOperands as Mask, Op as Spv};

const IMAGE_KINDS: [DescriptorKind; 6] = {
    use DescriptorKind::*;
    [CombinedImageSampler, SampledImage, StorageImage, UniformTexelBuffer, StorageTexelBuffer, InputAttachment]
};
const SAMPLER_KINDS: [DescriptorKind; 2] = [DescriptorKind::CombinedImageSampler, DescriptorKind::Sampler];

pub fn translates(opcode: u16) -> bool {
    let is_within = |first: Spv, last: Spv| (first as u16..=last as u16).contains(&opcode);
    is_within(Spv::SampledImage, Spv::ImageQuerySamples)
        || is_within(Spv::ImageSparseSampleImplicitLod, Spv::ImageSparseTexelsResident)
        || [Spv::ImageSparseRead as u16, Spv::ImageTexelPointer as u16].contains(&opcode)
}

/// An image instruction while it is being put together.
struct Request {
    ty: ImageType,
    access: ImageAccess,
    operands: ImageOperands,
    is_invariant: bool,
    /// The four offsets of a gather that has them.
    offsets: Option<Run>,
}

impl Importer<'_> {
    pub fn image_instruction(&mut self, inst: Instruction<'_>) -> Result<()> {
        let is_write = inst.is(Spv::ImageWrite);
        match self.use_image(inst) {
            // Optimisers leave such uses on paths that never run.
            Err(_) if self.is_undefined_handle(inst.word(if is_write { 0 } else { 2 })) => {
                if is_write {
                    Ok(())
                } else {
                    self.undef(inst)
                }
            }
            result => result,
        }
    }

    /// Whether the operand is an image, or one with a sampler, that names no binding.
    #[cold]
    fn is_undefined_handle(&mut self, id: u32) -> bool {
        let is_image = self.run(id).is_ok_and(|run| self.tables.types.image(run.ty).is_ok());
        is_image
            && self
                .vector(id)
                .is_ok_and(|handle| handle.iter().step_by(2).any(|&root| self.ir.shader.producer(root) == Op::Undef))
    }

    fn use_image(&mut self, inst: Instruction<'_>) -> Result<()> {
        use Spv::*;
        match inst.op() {
            SampledImage => {
                let (image, sampler) = (self.vector(inst.word(2))?, self.vector_of(inst.word(3), Scalar::I32, 2)?);
                self.define(inst, &[image[0], *image.get(1).unwrap_or(&image[0]), sampler[0], sampler[1]])
            }
            Image => {
                let both = self.vector_of(inst.word(2), Scalar::I32, 4)?;
                self.define(inst, &both[..2])
            }
            ImageTexelPointer => {
                let ty = self.type_ref(self.pointer_declaration(inst.word(0))?.1)?;
                let (coordinates, sample) = (self.run(inst.word(3))?, self.uint(inst.word(4))?);
                let image = self.pointer(inst.word(2))?;
                let image = self.load(&image)?;
                self.tables.texels.push((image, coordinates, sample));
                self.bind_pointer(inst, Pointer::new(Place::Texel, ty, self.tables.texels.len() as u32 - 1))
            }
            ImageSparseTexelsResident => {
                let code = self.uint(inst.word(2))?;
                let is_resident = compare_uint(&mut self.ir, Op::IEq, code, 0);
                self.define(inst, &[is_resident])
            }
            ImageFetch | ImageRead | ImageSparseFetch | ImageSparseRead => self.fetch(inst),
            ImageWrite => self.write_texel(inst),
            ImageQuerySize | ImageQuerySizeLod => self.query(inst, ImageOp::Size),
            ImageQueryLevels => self.query(inst, ImageOp::Levels),
            ImageQuerySamples => self.query(inst, ImageOp::Samples),
            ImageQueryLod => self.query(inst, ImageOp::Lod),
            ImageQueryFormat | ImageQueryOrder => Err(unsupported!("{}", inst.name())),
            _ => self.sample(inst),
        }
    }

    /// Starts a request with the descriptors of an image or sampled image.
    fn request(&mut self, image: Run, op: ImageOp) -> Result<Request> {
        let ty = self.tables.types.image(image.ty)?;
        let mut operands = ImageOperands::default();
        let (root, index) = (self.scalar_in(image, 0), self.scalar_in(image, 1));
        let resource = self.resource_of(root, &IMAGE_KINDS)?;
        operands.image = self.descriptor(resource, DescriptorPart::Image, index);
        if matches!(op, ImageOp::Sample | ImageOp::Gather | ImageOp::Lod) {
            let can_sample = !ty.access.multisampled && !ty.is_attachment && ty.access.dim != ImageDim::Buffer;
            ensure!(
                self.tables.types[image.ty].class == Class::SampledImage && can_sample,
                "the image cannot be sampled"
            );
            let (root, index) = (self.scalar_in(image, 2), self.scalar_in(image, 3));
            let sampler = self.resource_of(root, &SAMPLER_KINDS)?;
            operands.sampler = self.descriptor(sampler, DescriptorPart::Sampler, index);
        }
        let qualifiers = self.resource_qualifiers(resource);
        let access = ImageAccess { op, coherent: qualifiers.is_coherent(), ..ty.access };
        Ok(Request { ty, access, operands, is_invariant: qualifiers.is_invariant(), offsets: None })
    }

    /// At least `least` numbers, widened to 32 bits.
    fn numbers(&mut self, run: Run, least: usize, are_floats: bool) -> Result<Vector> {
        let ty = &self.tables.types[run.ty];
        let (scalar, len) = (ty.scalar, ty.len as usize);
        let fits = if are_floats { scalar.is_float() } else { scalar.is_integer() };
        ensure!(fits && (least..=4).contains(&len), "an operand has the wrong type or too few components");
        Ok(Vector::from_fn(scalar, len, |index| {
            let value = self.scalar_in(run, index as u32);
            match are_floats {
                true => resize_float(&mut self.ir, value, Type::B32),
                false => resize(&mut self.ir, value, scalar, Scalar::I32, true),
            }
        }))
    }

    /// Fills `into` from the first components of an operand.
    fn read_numbers(&mut self, id: u32, are_floats: bool, into: &mut [Value]) -> Result<()> {
        let run = self.run(id)?;
        into.copy_from_slice(&self.numbers(run, into.len(), are_floats)?[..into.len()]);
        Ok(())
    }

    /// Reads the optional operands, whose mask is at word `first`.
    fn optional_operands(&mut self, inst: Instruction<'_>, first: usize, request: &mut Request) -> Result<()> {
        use std::slice::from_mut as one;
        let mask = Mask::from_bits_retain(inst.word(first));
        // For HLSL's `GatherCmp`, glslang repeats the reference as a bias.
        let has_stray_bias =
            inst.is(Spv::ImageDrefGather) && mask.contains(Mask::BIAS) && inst.word(first + 1) == inst.word(first - 1);
        let mask = if has_stray_bias { mask.difference(Mask::BIAS) } else { mask };
        let mut ids = (first + 1 + usize::from(has_stray_bias)..).map(|index| inst.word(index));
        let mut next = |flags: Mask| mask.intersects(flags).then(|| ids.next().unwrap_or(0));
        let (operands, axes) = (&mut request.operands, request.access.dimensions());
        let samples = matches!(request.access.op, ImageOp::Sample | ImageOp::Gather);
        let allowed = match request.access.op {
            ImageOp::Sample => Mask::BIAS | Mask::LOD | Mask::GRAD | Mask::MIN_LOD,
            ImageOp::Gather => Mask::CONST_OFFSETS | Mask::OFFSETS,
            _ if request.access.multisampled => Mask::SAMPLE,
            _ => Mask::LOD,
        };
        let restricted = Mask::BIAS | Mask::LOD | Mask::GRAD | Mask::MIN_LOD | Mask::CONST_OFFSETS | Mask::OFFSETS;
        if !allowed.contains(mask & (restricted | Mask::SAMPLE)) {
            return Err(unsupported!("{} with the operands {mask:?}", inst.name()));
        }
        ensure!((mask & (Mask::BIAS | Mask::LOD | Mask::GRAD)).bits().count_ones() <= 1, "the level is given twice");
        ensure!(mask.contains(Mask::SAMPLE) == request.access.multisampled, "the sample's index is missing");
        let mut read = |id: Option<u32>, are_floats, into: &mut [Value]| {
            id.map_or(Ok(()), |id| self.read_numbers(id, are_floats, into))
        };
        read(next(Mask::BIAS), true, one(&mut operands.bias))?;
        read(next(Mask::LOD), samples, one(&mut operands.lod))?;
        read(next(Mask::GRAD), true, &mut operands.gradient_x[..axes])?;
        read(next(Mask::GRAD), true, &mut operands.gradient_y[..axes])?;
        read(next(Mask::CONST_OFFSET | Mask::OFFSET), false, &mut operands.offset[..axes])?;
        let constant_offsets = next(Mask::CONST_OFFSETS);
        read(next(Mask::SAMPLE), false, one(&mut operands.sample))?;
        read(next(Mask::MIN_LOD), true, one(&mut operands.min_lod))?;
        let scopes = [next(Mask::MAKE_TEXEL_AVAILABLE), next(Mask::MAKE_TEXEL_VISIBLE)];
        request.offsets = constant_offsets.or(next(Mask::OFFSETS)).map(|id| self.run(id)).transpose()?;
        request.access.coherent |= scopes != [None; 2] || mask.contains(Mask::VOLATILE_TEXEL);
        request.is_invariant &= !mask.contains(Mask::NON_PRIVATE_TEXEL);
        Ok(())
    }

    /// Emits the request, with `count` results and any residency code.
    fn submit(&mut self, op: Op, request: &Request, ty: Type, count: usize) -> Values {
        let mut access = request.access;
        let operands = request.operands.flatten(&mut access);
        self.ir.values(NewInst::from(op).with(access), ty, count + usize::from(access.sparse), &operands)
    }

    /// Defines the result from 32-bit channels, which any residency code follows.
    fn define_texel(&mut self, inst: Instruction<'_>, request: &Request, results: &[Value]) -> Result<()> {
        let mut ty = self.type_ref(inst.word(0))?;
        let (channels, code) = results.split_at(results.len() - usize::from(request.access.sparse));
        if request.access.sparse {
            ty = self.tables.types.part(ty, 1)?.0;
        }
        let (scalar, len) = (self.tables.types[ty].scalar, self.tables.types[ty].len as usize);
        ensure!(len <= channels.len() && (scalar.is_float() || scalar.is_integer()), "the result has the wrong type");
        let ir = &mut self.ir;
        let mut values = Values::from_slice(code);
        values.extend((0..len).map(|index| match scalar {
            // A 64-bit texel has one channel, which comes in two words.
            Scalar::I64 if index == 0 && channels.len() == 4 => ir.pack(channels[0], channels[1]),
            Scalar::I64 => ir.constant(Type::B64, u64::from(index == 3)),
            _ if scalar.is_float() => resize_float(ir, channels[index], scalar.ir()),
            _ => resize(ir, channels[index], Scalar::I32, scalar, false),
        }));
        self.define(inst, &values)
    }

    fn sample(&mut self, inst: Instruction<'_>) -> Result<()> {
        let sparse = inst.opcode() >= Spv::ImageSparseSampleImplicitLod as u16;
        let first = if sparse { Spv::ImageSparseSampleImplicitLod } else { Spv::ImageSampleImplicitLod };
        // The sparse instructions come in the order of the others, but for the fetch that lies before the gathers.
        let form = inst.opcode() - first as u16;
        let is_gather = form > 8;
        let (is_implicit, is_projective) = (!is_gather && form & 1 == 0, !is_gather && form & 4 != 0);
        let compares = form & 2 != 0;
        let image = self.run(inst.word(2))?;
        let mut request = self.request(image, if is_gather { ImageOp::Gather } else { ImageOp::Sample })?;
        request.access.sparse = sparse;
        let count = request.access.dimensions() + usize::from(request.access.arrayed);
        let coordinates = self.run(inst.word(3))?;
        let coordinates = self.numbers(coordinates, count + usize::from(is_projective), true)?;
        let operands = &mut request.operands;
        operands.coordinates[..count].copy_from_slice(&coordinates[..count]);
        if compares {
            self.read_numbers(inst.word(4), true, std::slice::from_mut(&mut operands.depth_reference))?;
        } else if is_gather {
            request.access.component = self.literal(inst.word(4))? as u8 & 3;
        }
        if is_projective {
            let scale = self.ir.unary(Op::FRcp, coordinates[count]);
            let divided = operands.coordinates.iter_mut().chain([&mut operands.depth_reference]);
            divided.filter(|value| value.is_some()).for_each(|value| *value = self.ir.binary(Op::FMul, *value, scale));
        }
        self.optional_operands(inst, 4 + usize::from(compares || is_gather), &mut request)?;
        let has_level = request.operands.lod.is_some() || request.operands.gradient_x[0].is_some();
        ensure!(is_gather || has_level != is_implicit, "the level of detail is missing or not allowed");
        if is_implicit {
            self.expect_derivatives("sampling with an implicit level")?;
        }
        let op = if is_implicit { Op::ImageSample } else { Op::ImageRead };
        let results = match request.offsets {
            Some(offsets) => self.gather_apart(&mut request, offsets)?,
            None => self.submit(op, &request, Type::B32, if compares && !is_gather { 1 } else { 4 }),
        };
        self.define_texel(inst, &request, &results)
    }

    /// Gathers once for each of four offsets. The last channel of a gather is the texel at its own offset.
    fn gather_apart(&mut self, request: &mut Request, offsets: Run) -> Result<Values> {
        let (element, _) = self.tables.types.part(offsets.ty, 3)?;
        let fits = self.tables.types[offsets.ty].class == Class::Array && request.access.dim == ImageDim::D2;
        ensure!(fits && self.tables.types[element].len == 2, "the offsets are not four pairs");
        let (mut results, mut code) = (Values::new(), None);
        for index in 0..4 {
            let offset = self.numbers(Run { ty: element, start: offsets.start + 2 * index }, 2, false)?;
            request.operands.offset[..2].copy_from_slice(&offset);
            let gathered = self.submit(Op::ImageRead, request, Type::B32, 4);
            results.push(gathered[3]);
            code = gathered.get(4).map(|&own| code.map_or(own, |earlier| self.ir.binary(Op::Or, earlier, own)));
        }
        results.extend(code);
        Ok(results)
    }

    /// Starts a request for one texel.
    fn texel_request(&mut self, image: Run, coordinates: Run, op: ImageOp) -> Result<Request> {
        let mut request = self.request(image, op)?;
        let has_layer = request.access.arrayed && request.access.dim != ImageDim::Cube && !request.ty.is_attachment;
        let count = request.access.dimensions() + usize::from(has_layer);
        let into = &mut request.operands.coordinates;
        into[..count].copy_from_slice(&self.numbers(coordinates, count, false)?[..count]);
        if request.ty.is_attachment {
            self.expect_stage(Stage::Fragment, "an input attachment")?;
            for (axis, coordinate) in (0..).zip(&mut into[..2]) {
                let position = self.system_value(Builtin::FragCoord, axis);
                let pixel = self.ir.convert(Op::FToI, Type::B32, position);
                *coordinate = self.ir.binary(Op::IAdd, pixel, *coordinate);
            }
            let layer = Varying { slot: slot::LAYER, kind: ScalarKind::Sint, ..Varying::default() };
            into[2] = self.ir.value(NewInst::from(Op::LoadInput).with(layer), Type::B32, &[]);
        }
        Ok(request)
    }

    /// Starts a request from an instruction whose image is at word `first` and whose optional operands are at `mask`.
    fn texel_instruction(&mut self, inst: Instruction<'_>, first: usize, mask: usize, op: ImageOp) -> Result<Request> {
        let (image, coordinates) = (self.run(inst.word(first))?, self.run(inst.word(first + 1))?);
        let mut request = self.texel_request(image, coordinates, op)?;
        self.optional_operands(inst, mask, &mut request)?;
        let offsets = std::mem::take(&mut request.operands.offset);
        for (coordinate, offset) in request.operands.coordinates.iter_mut().zip(offsets).filter(|pair| pair.1.is_some())
        {
            *coordinate = self.ir.binary(Op::IAdd, *coordinate, offset);
        }
        Ok(request)
    }

    fn fetch(&mut self, inst: Instruction<'_>) -> Result<()> {
        let mut request = self.texel_instruction(inst, 2, 4, ImageOp::Fetch)?;
        request.access.sparse = matches!(inst.op(), Spv::ImageSparseFetch | Spv::ImageSparseRead);
        let op = if request.is_invariant && !request.access.coherent { Op::ImageRead } else { Op::ImageLoad };
        let results = self.submit(op, &request, Type::B32, 4);
        self.define_texel(inst, &request, &results)
    }

    fn write_texel(&mut self, inst: Instruction<'_>) -> Result<()> {
        let mut request = self.texel_instruction(inst, 0, 3, ImageOp::Store)?;
        ensure!(request.access.storage, "only storage images can be written");
        let texel = self.run(inst.word(2))?;
        let ty = self.tables.types[texel.ty];
        let mut channels = self.numbers(texel, 1, ty.scalar.is_float())?;
        if ty.scalar == Scalar::I64 {
            let red = self.scalar_in(texel, 0);
            let words = self.ir.unpack(red);
            channels = Vector::from_fn(Scalar::I32, 2, |index| words[index]);
        } else if ty.scalar.is_narrow() && !ty.signed {
            channels = self.vector(inst.word(2))?;
        }
        request.operands.data = std::array::from_fn(|index| *channels.get(index).unwrap_or(&self.ir.undef(Type::B32)));
        self.submit(Op::ImageStore, &request, Type::B32, 0);
        Ok(())
    }

    /// `texel` is the root of a texel pointer.
    pub fn image_atomic(&mut self, texel: u32, atomic: AtomicOp, data: &[Value]) -> Result<Value> {
        let (image, coordinates, sample) = self.tables.texels[texel as usize];
        let mut request = self.texel_request(image, coordinates, ImageOp::Atomic)?;
        let ty = self.ir.ty(data[0]);
        ensure!(
            request.access.storage && ty == request.ty.texel.ir() && ty.bits() >= 32,
            "the image allows no such atomic"
        );
        request.access.atomic = atomic;
        request.operands.data[..data.len()].copy_from_slice(data);
        if request.access.multisampled {
            request.operands.sample = self.ir.reach(sample);
        }
        Ok(self.submit(Op::ImageAtomic, &request, ty, 1)[0])
    }

    fn query(&mut self, inst: Instruction<'_>, query: ImageOp) -> Result<()> {
        let image = self.run(inst.word(2))?;
        let mut request = self.request(image, query)?;
        let axes = request.access.dimensions();
        let (op, count) = match query {
            ImageOp::Lod => {
                self.expect_derivatives("a query of the level of detail")?;
                self.read_numbers(inst.word(3), true, &mut request.operands.coordinates[..axes])?;
                (Op::ImageSample, 2)
            }
            ImageOp::Size => {
                if inst.is(Spv::ImageQuerySizeLod) {
                    request.operands.lod = self.uint(inst.word(3))?;
                }
                let is_cube = request.access.dim == ImageDim::Cube;
                (Op::ImageRead, axes - usize::from(is_cube) + usize::from(request.access.arrayed))
            }
            _ => (Op::ImageRead, 1),
        };
        request.access.coherent = false;
        let results = self.submit(op, &request, Type::B32, count);
        if self.type_of(inst.word(0))?.scalar == Scalar::I64 {
            return Err(unsupported!("image queries with 64-bit results"));
        }
        self.define_texel(inst, &request, &results)
    }
}
