//! Barycentrics and the interpolation of fragment inputs.

use super::Lowerer;
use crate::abi::Argument;
use crate::code::native;
use crate::isa::control::{Interp, Parameter};
use crate::isa::program::{Attribute, Pixel, Stage, UserData};
use crate::isa::{self, Generation};
use kiln_engine::ir::*;
use kiln_engine::store::NewInst;
use kiln_engine::{Error, Result, Shader, Value};
use kiln_passes::build::Builder;

const MOST_ATTRIBUTES: usize = 32;

/// The attribute and channel of a varying, which it gets at its first use.
fn place_attribute(pixel: &mut Pixel, varying: Varying, flat: bool) -> (usize, usize) {
    let point_coord = (slot::POINT_COORD..slot::POINT_COORD + 2).contains(&varying.slot);
    let channel = usize::from(if point_coord { varying.slot - slot::POINT_COORD } else { varying.slot % 4 });
    let (explicit, per_primitive) = (varying.vertex != 0, varying.per_primitive);
    let wanted = Attribute { flat, explicit, point_coord, per_primitive, ..Attribute::default() };
    let matches = |known: &Attribute| {
        Attribute { channels: [None; 4], ..*known } == wanted
            && known.channels.iter().flatten().all(|slot| slot / 4 == varying.slot / 4)
    };
    let index = pixel.attributes.iter().position(matches).unwrap_or_else(|| {
        pixel.attributes.push(wanted);
        pixel.attributes.len() - 1
    });
    pixel.attributes[index].channels[channel] = Some(varying.slot);
    (index, channel)
}

impl Lowerer<'_> {
    /// The attributes of primitives must follow all those of vertices, so this runs before each is placed.
    #[cold]
    pub(super) fn place_vertex_attributes(&mut self, source: &Shader) {
        let Stage::Pixel(pixel) = &mut self.abi.program.stage else { return };
        if !self.device.mesh_shaders || pixel.attributes.iter().any(|attribute| attribute.per_primitive) {
            return;
        }
        for &inst in &source.order {
            let op @ (Op::LoadInput | Op::Interpolate) = source.op(inst) else { continue };
            let varying = source.immediate::<Varying>(inst);
            if !varying.per_primitive && varying.slot != slot::LAYER {
                place_attribute(pixel, varying, op == Op::LoadInput);
            }
        }
    }

    /// `weights` are the barycentrics, or none for an input that is not interpolated.
    pub(super) fn fragment_input(&mut self, b: &mut Builder<'_>, varying: Varying, weights: &[Value]) -> Result<Value> {
        if varying.slot == slot::LAYER && self.device.generation >= Generation::Gfx9 {
            let ancillary = self.pixel_input(b, Pixel::ANCILLARY);
            return Ok(b.extract_bits(
                ancillary,
                16,
                if self.device.generation >= Generation::Gfx12 { 14 } else { 13 },
            ));
        }
        let Stage::Pixel(pixel) = &mut self.abi.program.stage else {
            return Err(Error::invalid("a compute shader reads a stage input"));
        };
        let (index, channel) = place_attribute(pixel, varying, weights.is_empty());
        if index >= MOST_ATTRIBUTES {
            return Err(Error::limit(format_args!("more than {MOST_ATTRIBUTES} input locations")));
        }
        let parameter =
            [Parameter::P0, Parameter::P0, Parameter::P10, Parameter::P20][usize::from(varying.vertex.min(3))];
        let mut control = Interp { attribute: index as u8, channel: channel as u8, ..Interp::default() };
        let inst = if weights.is_empty() {
            control.parameter = parameter;
            native(Op::LoadInput, isa::Op::v_interp_mov_f32)
        } else {
            native(Op::Interpolate, isa::Op::v_interp_p2_f32)
        };
        Ok(b.value(inst.with(control.pack()), Type::B32, weights))
    }

    pub(super) fn barycentric(
        &mut self,
        b: &mut Builder<'_>,
        source: &Shader,
        how: Interpolation,
        operands: &[Value],
    ) -> [Value; 2] {
        let multisampled = self.setup.state.may_multisample();
        let input = match how.point {
            SamplePoint::Center | SamplePoint::Centroid | SamplePoint::Sample if self.runs_per_sample() => {
                Pixel::PERSPECTIVE_SAMPLE
            }
            SamplePoint::Centroid if multisampled => Pixel::PERSPECTIVE_CENTROID,
            _ => Pixel::PERSPECTIVE_CENTER,
        };
        let weights = self.weights(b, input, how.no_perspective);
        // Where it gives the centre too, the hardware skips the centroid in a wave whose pixels are all fully covered.
        if input == Pixel::PERSPECTIVE_CENTROID && self.uses_centre(source, how.no_perspective) {
            let centre = self.weights(b, Pixel::PERSPECTIVE_CENTER, how.no_perspective);
            let (mask, zero) = (self.argument(b, Argument::PrimitiveMask), b.uint(0));
            let is_covered = b.compare(Op::ILt, mask, zero);
            return [0, 1].map(|index| b.select(is_covered, centre[index], weights[index]));
        }
        let offset = match how.point {
            SamplePoint::AtOffset => [operands[0], operands[1]]
                .map(|offset| if b.ty(offset) == Type::B32 { offset } else { b.convert(Op::FToF, Type::B32, offset) }),
            SamplePoint::AtSample if multisampled => self.sample_offset(b, operands[0]),
            _ => return weights,
        };
        weights.map(|centre| {
            [false, true].into_iter().zip(offset).fold(centre, |weight, (vertical, distance)| {
                let slope = b.value(
                    NewInst::from(Op::Derivative).with(Derivative { vertical, fine: false }),
                    Type::B32,
                    &[centre],
                );
                b.ternary(Op::FFma, slope, distance, weight)
            })
        })
    }

    /// `input` is the bit of the perspective weights.
    fn weights(&mut self, b: &mut Builder<'_>, input: u32, no_perspective: bool) -> [Value; 2] {
        let input = if no_perspective { input * Pixel::LINEAR_SAMPLE } else { input };
        [0, 1].map(|index| self.argument(b, Argument::PixelInput(input, index)))
    }

    fn uses_centre(&mut self, source: &Shader, no_perspective: bool) -> bool {
        *self.centre_is_used[usize::from(no_perspective)].get_or_insert_with(|| {
            source.find_ops(0, const { &OpSet::of(&[Op::Barycentric]) }).any(|inst| {
                let how = source.immediate::<Interpolation>(inst);
                how.no_perspective == no_perspective && how.point != SamplePoint::Centroid
            })
        })
    }

    fn sample_offset(&mut self, b: &mut Builder<'_>, sample: Value) -> [Value; 2] {
        let table = self.pointer(b, UserData::SamplePositions);
        let sample = if self.setup.state.unknown.samples {
            let count = self.user(b, UserData::SampleCount);
            let last = b.with_uint(Op::IAdd, count, u32::MAX);
            b.binary(Op::And, sample, last)
        } else {
            b.with_uint(Op::And, sample, self.setup.state.samples.next_power_of_two() - 1)
        };
        let offset = b.with_uint(Op::Shl, sample, 3);
        let access = MemoryAccess { space: Space::Global, align_log2: 3, ..MemoryAccess::default() };
        let position = b.values(NewInst::from(Op::LoadInvariant).with(access), Type::B32, 2, &[table, offset]);
        [0, 1].map(|axis| b.with_uint(Op::FAdd, position[axis], (-0.5f32).to_bits()))
    }
}
