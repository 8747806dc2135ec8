//! Fragment inputs, from coefficient registers. Each holds the plane of one varying over the pixel's tile.

use super::{Lowerer, lacks, read_special};
use crate::code::native;
use crate::isa::program::{self, Fragment, Input, Shading};
use crate::isa::{self, Control, Field, special};
use kiln_engine::ir::*;
use kiln_engine::{Error, Inst, Result, Shader, Value};
use kiln_passes::build::Builder;
use kiln_passes::lowering::Abstract;
use smallvec::SmallVec;

/// The registers of 1/w and of the depth.
const INVERSE_W: u32 = 0;
const DEPTH: u32 = 1;
const MOST_COEFFICIENTS: usize = 184;
const TILE_SIZE: u32 = 32;

/// What the registers after the first two hold, sorted.
pub(super) type Inputs = SmallVec<[(Shading, u16); 32]>;

fn interpolation(source: &Shader, inst: Inst) -> Option<Interpolation> {
    let weights = source.operands(inst).first().filter(|&&weight| source.producer(weight) == Op::Barycentric)?;
    Some(source.immediate(source.definition(*weights)))
}

fn key(source: &Shader, inst: Inst) -> (Shading, u16) {
    let slot = source.immediate::<Varying>(inst).slot;
    match interpolation(source, inst) {
        _ if matches!(slot, slot::POINT_COORD..slot::DEPTH) => (Shading::Linear, slot),
        Some(Interpolation { no_perspective: false, .. }) => (Shading::Perspective, slot),
        Some(_) => (Shading::Linear, slot),
        None => (Shading::Flat, slot),
    }
}

fn pixel(b: &mut Builder<'_>, axis: u32) -> Value {
    read_special(b, special::THREAD_IN_GRID + axis, 0xffff)
}

fn centre(b: &mut Builder<'_>, pixel: Value) -> Value {
    let corner = b.convert(Op::UToF, Type::B32, pixel);
    b.with_uint(Op::FAdd, corner, 0.5f32.to_bits())
}

/// The slopes along x and y, and the value at the tile's corner.
fn plane(b: &mut Builder<'_>, register: u32) -> [Value; 3] {
    let register = b.uint(register);
    let terms = b.values(native(Op::NativeVarying, isa::Op::LoadPlane, Control::NONE), Type::B32, 3, &[register]);
    [terms[0], terms[1], terms[2]]
}

fn at_offset(b: &mut Builder<'_>, register: u32, offset: &[Value], divisor: Value) -> Value {
    let terms = plane(b, register);
    let value = (0..2).fold(terms[2], |sum, axis| {
        let pixel = pixel(b, axis as u32);
        let in_tile = b.with_uint(Op::URem, pixel, TILE_SIZE);
        let centre = centre(b, in_tile);
        let position = b.binary(Op::FAdd, centre, offset[axis]);
        b.ternary(Op::FFma, position, terms[axis], sum)
    });
    // An odd denormal as the first slope marks a plane whose last term is the result, without the division.
    let (mark, one) = (b.with_uint(Op::And, terms[0], 0x7f80_0001), b.uint(1));
    let (is_constant, quotient) = (b.compare(Op::IEq, mark, one), b.binary(Op::FDiv, value, divisor));
    b.select(is_constant, terms[2], quotient)
}

impl Lowerer<'_> {
    pub(super) fn assign_coefficients(&mut self, source: &Shader) -> Result<()> {
        use program::Varying::*;
        let state = &self.setup.state;
        if state.may_multisample() && (state.sample_shading || source.info.fragment.per_sample) {
            return Err(lacks("shading each sample"));
        }
        if source.info.fragment.post_depth_coverage {
            return Err(lacks("post-depth coverage"));
        }
        for &inst in source.order.iter().filter(|&&inst| matches!(source.op(inst), Op::LoadInput | Op::Interpolate)) {
            let varying = source.immediate::<Varying>(inst);
            if varying.vertex != 0 {
                return Err(lacks("per-vertex fragment inputs"));
            }
            if source.op(inst) == Op::Interpolate && interpolation(source, inst).is_none() {
                return Err(lacks("choosing an interpolation by control flow"));
            }
            self.inputs.extend(Some(key(source, inst)).filter(|_| varying.slot != slot::LAYER));
        }
        self.inputs.sort_unstable();
        self.inputs.dedup();
        if self.inputs.len() + 2 > MOST_COEFFICIENTS {
            return Err(Error::limit(format_args!("{} fragment inputs", self.inputs.len())));
        }
        let name = |&(shading, slot): &(Shading, u16)| match slot {
            slot::PRIMITIVE_ID => (PrimitiveId, shading),
            slot::POINT_COORD..slot::DEPTH => (PointCoord((slot - slot::POINT_COORD) as u8), shading),
            _ => (User(slot), shading),
        };
        let position = [3, 2].map(|axis| (Position(axis), Shading::Linear));
        let coefficients = position.into_iter().chain(self.inputs.iter().map(name)).collect();
        self.abi.program.stage = program::Stage::Fragment(Fragment { coefficients, ..Fragment::default() });
        Ok(())
    }

    pub(super) fn frag_coord(&mut self, b: &mut Builder<'_>, component: u8) -> Value {
        if component < 2 {
            let pixel = pixel(b, component.into());
            return centre(b, pixel);
        }
        let register = b.uint(if component == 2 { DEPTH } else { INVERSE_W });
        b.value(native(Op::NativeVarying, isa::Op::Iterate, Field::Channels.is(1)), Type::B32, &[register])
    }

    pub(super) fn fragment_input(&mut self, b: &mut Builder<'_>, inst: &Abstract<'_>) -> Value {
        let original = inst.source.definition(inst.results[0]);
        let (shading, slot) = key(inst.source, original);
        let Ok(index) = self.inputs.binary_search(&(shading, slot)) else {
            return read_special(b, special::GROUP + 2, 0xffff);
        };
        if shading == Shading::Flat {
            // The hardware lays out the plane of a fan differently.
            let ([_, in_fan, usual], is_fan, zero) =
                (plane(b, index as u32 + 2), self.input(b, Input::IsFan), b.uint(0));
            let is_usual = b.compare(Op::IEq, is_fan, zero);
            return b.select(is_usual, usual, in_fan);
        }
        let point = interpolation(inst.source, original).unwrap_or_default().point;
        if point == SamplePoint::AtOffset {
            let one = b.float(Type::B32, 1.0);
            let divisor = if shading == Shading::Linear { one } else { at_offset(b, INVERSE_W, inst.operands, one) };
            return at_offset(b, index as u32 + 2, inst.operands, divisor);
        }
        // One instruction gives all that is read of a location.
        let is_alike = |&&(other, place): &&(Shading, u16)| other == shading && place / 4 == slot / 4;
        let before = self.inputs[..index].iter().rev().take_while(is_alike).count();
        let count = before + self.inputs[index..].iter().take_while(is_alike).count();
        let mut operands = SmallVec::<[Value; 2]>::from_slice(&[b.uint((index - before) as u32 + 2)]);
        let mode = match point {
            SamplePoint::Centroid if self.setup.state.may_multisample() => 2,
            SamplePoint::AtSample if self.setup.state.may_multisample() => 3,
            _ => 0,
        };
        operands.extend(inst.operands.first().copied().filter(|_| mode == 3));
        let op = if shading == Shading::Perspective { isa::Op::Project } else { isa::Op::Iterate };
        let control = Field::Channels.is(count as u32).with(Field::Interpolation, mode);
        b.values(native(Op::NativeVarying, op, control), Type::B32, count, &operands)[before]
    }
}
