//! bfloat16, which is held like a 16-bit integer. Conversions and the dot product go by way of a 32-bit float.

use super::{Floats, compare_uint, one_if, resize, resize_float, truncate};
use crate::importer::Importer;
use crate::module::Instruction;
use crate::types::Scalar;
use kiln_engine::ir::{Op, Type};
use kiln_engine::{Result, Value};
use kiln_passes::build::Builder;
use spirv::{Decoration, FPRoundingMode, Op as Spv};

const INFINITY: u32 = 0x7f80_0000;

pub fn widen(ir: &mut Builder<'_>, value: Value) -> Value {
    ir.with_uint(Op::Shl, value, 16)
}

/// Rounds a 32-bit float to the nearest, ties to even.
pub fn narrow(ir: &mut Builder<'_>, value: Value) -> Value {
    let odd = ir.extract_bits(value, 16, 1);
    let bias = ir.with_uint(Op::IAdd, odd, 0x7fff);
    let rounded = ir.binary(Op::IAdd, value, bias);
    high_half(ir, value, rounded)
}

/// The bfloat16 in `rounded`, unless `value` is a NaN, which must stay one.
fn high_half(ir: &mut Builder<'_>, value: Value, rounded: Value) -> Value {
    let (magnitude, quiet) = (ir.with_uint(Op::And, value, u32::MAX >> 1), ir.with_uint(Op::Or, value, 1 << 22));
    let is_number = compare_uint(ir, Op::ULt, magnitude, INFINITY + 1);
    let word = ir.select(is_number, rounded, quiet);
    ir.with_uint(Op::UShr, word, 16)
}

/// A 32-bit float that rounds as the double does: toward zero, and odd if that lost anything.
fn round_to_odd(ir: &mut Builder<'_>, double: Value) -> Value {
    let single = resize_float(ir, double, Type::B32);
    let back = resize_float(ir, single, Type::B64);
    let [exact, rounded] = [double, back].map(|value| ir.unary(Op::FAbs, value));
    let (grew, differs) = (ir.compare(Op::FLt, exact, rounded), ir.compare(Op::FNe, exact, rounded));
    let [excess, sticky] = [grew, differs].map(|condition| one_if(ir, condition, Type::B32));
    let truncated = ir.binary(Op::ISub, single, excess);
    ir.binary(Op::Or, truncated, sticky)
}

impl Importer<'_> {
    /// Translates the instruction if it computes with bfloat16, and tells if it did.
    pub fn bfloat_instruction(&mut self, inst: Instruction<'_>) -> Result<bool> {
        use Spv::*;
        let op = inst.op();
        if !matches!(op, FConvert | ConvertFToU | ConvertFToS | ConvertUToF | ConvertSToF | Dot) {
            return Ok(false);
        }
        let (shape, operand) = (self.shape(inst)?, self.run(inst.word(2))?);
        let [widens, narrows] = [operand.ty, shape.ty].map(|ty| self.tables.types[ty].is_bfloat);
        if !widens && !narrows {
            return Ok(false);
        }
        let (operand, to) = (self.vector(inst.word(2))?, shape.scalar);
        if op == Dot {
            let factors = [operand, self.vector_of(inst.word(3), operand.scalar, operand.len())?];
            ensure!(widens && narrows, "the operands and the result differ in type");
            let [a, b] = factors.map(|factor| factor.map(|value| widen(&mut self.ir, value)));
            let sum = self.ir.dot(&a, &b);
            let sum = narrow(&mut self.ir, sum);
            return self.define(inst, &[sum]).map(|()| true);
        }
        let from = operand.scalar;
        let fits = |is_bfloat: bool, scalar: Scalar, float: bool| {
            float == (is_bfloat || scalar.is_float()) && scalar != Scalar::Bool
        };
        let fits = fits(widens, from, !matches!(op, ConvertUToF | ConvertSToF))
            && fits(narrows, to, !matches!(op, ConvertFToU | ConvertFToS));
        ensure!(fits && operand.len() == shape.len, "the operand cannot be converted to the result");
        let truncates =
            self.module.decoration(inst.result(), Decoration::FPRoundingMode) == Some(FPRoundingMode::RTZ as u32);
        let convert = |ir: &mut Builder<'_>, index: usize| {
            let value = operand[index];
            let single = match op {
                _ if widens => widen(ir, value),
                ConvertUToF | ConvertSToF => {
                    let whole = resize(
                        ir,
                        value,
                        from,
                        if from == Scalar::I64 { from } else { Scalar::I32 },
                        op == ConvertSToF,
                    );
                    ir.convert(if op == ConvertSToF { Op::IToF } else { Op::UToF }, Type::B32, whole)
                }
                _ if from == Scalar::F64 => round_to_odd(ir, value),
                _ => resize_float(ir, value, Type::B32),
            };
            match op {
                _ if narrows && truncates => high_half(ir, single, single),
                _ if narrows => narrow(ir, single),
                FConvert => resize_float(ir, single, to.ir()),
                _ => {
                    let whole = ir.convert(if op == ConvertFToU { Op::FToU } else { Op::FToI }, to.ir(), single);
                    truncate(ir, whole, to)
                }
            }
        };
        self.define_each(inst, shape, convert).map(|()| true)
    }
}
