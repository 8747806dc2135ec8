//! The functions of GLSL.std.450 that pack floats into words and back.

use super::{Floats, from_words, signed_bits, to_words, truncate};
use crate::importer::{Importer, Vector};
use crate::module::Instruction;
use crate::types::Scalar;
use kiln_engine::Result;
use kiln_engine::ir::{Op, Type};

/// The integer that stands for one.
fn full_scale(field: Scalar, signed: bool) -> f64 {
    f64::from((1u32 << (field.bits() - u32::from(signed))) - 1)
}

impl Importer<'_> {
    pub(super) fn pack_normalized(&mut self, inst: Instruction<'_>, field: Scalar, signed: bool) -> Result<()> {
        let floats = self.vector_of(inst.word(4), Scalar::F32, 32 / field.bits() as usize)?;
        let ir = &mut self.ir;
        let fields = floats.map(|value| {
            let clamped = if signed {
                let above = ir.with_float(Op::FMax, value, -1.0);
                ir.with_float(Op::FMin, above, 1.0)
            } else {
                ir.unary(Op::FSat, value)
            };
            let scaled = ir.with_float(Op::FMul, clamped, full_scale(field, signed));
            let rounded = ir.unary(Op::FRoundEven, scaled);
            let whole = ir.convert(if signed { Op::FToI } else { Op::FToU }, Type::B32, rounded);
            if signed { truncate(ir, whole, field) } else { whole }
        });
        let word = to_words(ir, field, &fields);
        self.define(inst, &word)
    }

    pub(super) fn unpack_normalized(&mut self, inst: Instruction<'_>, field: Scalar, signed: bool) -> Result<()> {
        let word = self.scalar_of(inst.word(4), Scalar::I32)?;
        let ir = &mut self.ir;
        let floats = Vector::from_fn(Scalar::F32, 32 / field.bits() as usize, |index| {
            let (op, whole) = match signed {
                true => (Op::IToF, signed_bits(ir, word, index as u32 * field.bits(), field.bits())),
                false => (Op::UToF, from_words(ir, field, &[word], index)),
            };
            let float = ir.convert(op, Type::B32, whole);
            let scaled = ir.with_float(Op::FMul, float, 1.0 / full_scale(field, signed));
            if signed { ir.with_float(Op::FMax, scaled, -1.0) } else { scaled }
        });
        self.define(inst, &floats)
    }

    pub(super) fn pack_halves(&mut self, inst: Instruction<'_>) -> Result<()> {
        let floats = self.vector_of(inst.word(4), Scalar::F32, 2)?;
        // Vulkan leaves the rounding open unless a mode fixes it, and toward zero takes one instruction for both.
        let rounding = if self.entry.rounds_halves_to_even { Op::FToHalfEven } else { Op::FToHalfZero };
        let halves = floats.map(|value| self.ir.convert(rounding, Type::B16, value));
        let word = self.ir.pack(halves[0], halves[1]);
        self.define(inst, &[word])
    }

    pub(super) fn unpack_halves(&mut self, inst: Instruction<'_>) -> Result<()> {
        let word = self.scalar_of(inst.word(4), Scalar::I32)?;
        let floats = self.ir.unpack(word).map(|half| self.ir.convert(Op::FToF, Type::B32, half));
        self.define(inst, &floats)
    }
}
