//! Integer and Boolean instructions.

use super::{Compared, Integers, compare_uint, one_if, resize, sign_extend, to_words, truncate};
use crate::importer::{Importer, Run, Shape, Vector};
use crate::module::Instruction;
use crate::types::Scalar;
use kiln_engine::ir::{Op, Type};
use kiln_engine::{Result, Value};
use kiln_passes::build::Builder;
use kiln_passes::lowering::Values;
use spirv::Op as Spv;

/// A mask of the low `count` bits, for any count up to the width.
fn low_bits(ir: &mut Builder<'_>, ty: Type, count: Value) -> Value {
    let all = ir.constant(ty, u64::MAX);
    let above = ir.binary(Op::Shl, all, count);
    let below = ir.unary(Op::Not, above);
    let partial = compare_uint(ir, Op::ULt, count, ty.bits());
    ir.select(partial, below, all)
}

fn extract_field(ir: &mut Builder<'_>, base: Value, offset: Value, count: Value, signed: bool) -> Value {
    let ty = ir.ty(base);
    if ty == Type::B32 {
        let field = ir.ternary(if signed { Op::IBitExtract } else { Op::UBitExtract }, base, offset, count);
        let partial = compare_uint(ir, Op::ULt, count, 32);
        return ir.select(partial, field, base);
    }
    let width = ir.uint(64);
    let spare = ir.binary(Op::ISub, width, count);
    let above = ir.binary(Op::ISub, spare, offset);
    let at_top = ir.binary(Op::Shl, base, above);
    let field = ir.binary(if signed { Op::IShr } else { Op::UShr }, at_top, spare);
    let (empty, zero) = (compare_uint(ir, Op::IEq, count, 0), ir.constant(ty, 0));
    ir.select(empty, zero, field)
}

fn saturating_add(ir: &mut Builder<'_>, a: Value, b: Value, scalar: Scalar, signed: bool) -> Value {
    if scalar != Scalar::I64 {
        // At the top of a word, narrow integers saturate where words do.
        let spare = 32 - scalar.bits();
        let [a, b] = [a, b].map(|value| ir.with_uint(Op::Shl, value, spare));
        let sum = ir.binary(if signed { Op::IAddSat } else { Op::UAddSat }, a, b);
        return ir.with_uint(Op::UShr, sum, spare);
    }
    let sum = ir.binary(Op::IAdd, a, b);
    let (overflowed, limit) = if signed {
        let (shrank, negative) = (ir.compare(Op::ILt, sum, a), compare_uint(ir, Op::ILt, b, 0));
        let [least, most] = [i64::MIN, i64::MAX].map(|limit| ir.constant(Type::B64, limit as u64));
        (ir.binary(Op::Xor, shrank, negative), ir.select(negative, least, most))
    } else {
        (ir.compare(Op::ULt, sum, a), ir.constant(Type::B64, u64::MAX))
    };
    ir.select(overflowed, limit, sum)
}

impl Importer<'_> {
    /// The operands start at word `first`.
    #[inline(never)]
    pub fn integer_binary(&mut self, inst: Instruction<'_>, first: usize, op: Op, kind: Integers) -> Result<()> {
        let shape = self.integer_shape(inst)?;
        let operands = self.runs_like(inst, first, shape)?;
        self.map(inst, shape, operands, |ir, [a, b]| kind.apply(ir, op, a, b, shape.scalar))
    }

    /// An integer vector of any width.
    pub fn integers(&mut self, id: u32, len: usize) -> Result<Vector> {
        let vector = self.vector(id)?;
        ensure!(vector.scalar.is_integer() && vector.len() == len, "%{id} is not {len} x integer");
        Ok(vector)
    }

    pub fn shift(&mut self, inst: Instruction<'_>, op: Op, kind: Integers) -> Result<()> {
        let shape = self.integer_shape(inst)?;
        let (base, counts) = (self.vector_like(inst.word(2), shape)?, self.integers(inst.word(3), shape.len)?);
        self.define_each(inst, shape, |ir, index| {
            let base = kind.operand(ir, base[index], shape.scalar);
            let count = resize(ir, counts[index], counts.scalar, Scalar::I32, false);
            let result = ir.binary(op, base, count);
            kind.result(ir, result, shape.scalar)
        })
    }

    pub fn integer_unary(&mut self, inst: Instruction<'_>) -> Result<()> {
        let shape = self.integer_shape(inst)?;
        let (a, op) = (self.vector_like(inst.word(2), shape)?, inst.op());
        self.define_each(inst, shape, |ir, index| {
            let result = match op {
                Spv::Not => ir.unary(Op::Not, a[index]),
                Spv::SNegate => {
                    let zero = ir.constant(shape.scalar.ir(), 0);
                    ir.binary(Op::ISub, zero, a[index])
                }
                _ => {
                    let reversed = ir.unary(Op::BitReverse, a[index]);
                    ir.with_uint(Op::UShr, reversed, shape.scalar.ir().bits() - shape.scalar.bits())
                }
            };
            truncate(ir, result, shape.scalar)
        })
    }

    /// Counts or finds bits.
    pub fn count_bits(&mut self, inst: Instruction<'_>, first: usize, op: Op) -> Result<()> {
        let shape = self.integer_shape(inst)?;
        let a = self.integers(inst.word(first), shape.len)?;
        self.define_each(inst, shape, |ir, index| {
            let bits = match op {
                Op::IFindMsb => sign_extend(ir, a[index], a.scalar),
                _ => truncate(ir, a[index], a.scalar),
            };
            let count = ir.convert(op, Type::B32, bits);
            resize(ir, count, Scalar::I32, shape.scalar, op != Op::BitCount)
        })
    }

    pub fn insert_bit_field(&mut self, inst: Instruction<'_>) -> Result<()> {
        let shape = self.integer_shape(inst)?;
        let (base, field) = (self.vector_like(inst.word(2), shape)?, self.vector_like(inst.word(3), shape)?);
        let (offset, count) = (self.uint(inst.word(4))?, self.uint(inst.word(5))?);
        let mask = low_bits(&mut self.ir, shape.scalar.ir(), count);
        let mask = self.ir.binary(Op::Shl, mask, offset);
        self.define_each(inst, shape, |ir, index| {
            let field = ir.binary(Op::Shl, field[index], offset);
            if shape.scalar != Scalar::I64 {
                return ir.ternary(Op::BitSelect, mask, field, base[index]);
            }
            let differing = ir.binary(Op::Xor, field, base[index]);
            let flipped = ir.binary(Op::And, differing, mask);
            ir.binary(Op::Xor, base[index], flipped)
        })
    }

    pub fn extract_bit_field(&mut self, inst: Instruction<'_>, kind: Integers) -> Result<()> {
        let shape = self.integer_shape(inst)?;
        let base = self.vector_like(inst.word(2), shape)?;
        let (offset, count) = (self.uint(inst.word(3))?, self.uint(inst.word(4))?);
        self.define_each(inst, shape, |ir, index| {
            let field = extract_field(ir, base[index], offset, count, kind == Integers::Signed);
            kind.result(ir, field, shape.scalar)
        })
    }

    /// Arithmetic that gives a struct of the low and the high part.
    pub fn extended_arithmetic(&mut self, inst: Instruction<'_>) -> Result<()> {
        let a = self.vector(inst.word(2))?;
        let (b, scalar) = (self.vector_of(inst.word(3), a.scalar, a.len())?, a.scalar);
        ensure!(scalar.is_integer(), "the operands are not integers");
        let (ir, op) = (&mut self.ir, inst.op());
        let (mut lows, mut highs) = (Values::new(), Values::new());
        for (&a, &b) in a.iter().zip(b.iter()) {
            let kind = if op == Spv::SMulExtended { Integers::Signed } else { Integers::Wrapping };
            let [a, b] = [a, b].map(|value| kind.operand(ir, value, scalar));
            let whole = match op {
                Spv::IAddCarry => ir.binary(Op::IAdd, a, b),
                Spv::ISubBorrow => ir.binary(Op::ISub, a, b),
                _ => ir.binary(Op::IMul, a, b),
            };
            let low = truncate(ir, whole, scalar);
            lows.push(low);
            highs.push(match op {
                Spv::IAddCarry | Spv::ISubBorrow => {
                    let (less, more) = if op == Spv::IAddCarry { (low, a) } else { (a, b) };
                    let carried = ir.compare(Op::ULt, less, more);
                    one_if(ir, carried, scalar.ir())
                }
                _ if scalar.is_narrow() => ir.extract_bits(whole, scalar.bits(), scalar.bits()),
                Spv::UMulExtended => ir.binary(Op::UMulHigh, a, b),
                _ => ir.binary(Op::IMulHigh, a, b),
            });
        }
        lows.extend(highs);
        self.define(inst, &lows)
    }

    pub fn integer_dot(&mut self, inst: Instruction<'_>) -> Result<()> {
        let scalar = self.integer_shape(inst)?.scalar;
        let a = self.vector(inst.word(2))?;
        let b = self.vector_of(inst.word(3), a.scalar, a.len())?;
        ensure!(
            a.scalar.is_integer() && (a.len() > 1 || a.scalar == Scalar::I32),
            "the operands are not integer vectors"
        );
        let (op, a_signed, b_signed) = match inst.op() {
            Spv::SDot | Spv::SDotAccSat => (Op::SDot4, true, true),
            Spv::UDot | Spv::UDotAccSat => (Op::UDot4, false, false),
            _ => (Op::SUDot4, true, false),
        };
        let ir = &mut self.ir;
        let mut sum = if a.len() == 1 || a.scalar == Scalar::I8 {
            let ([a, b], zero) = ([a, b].map(|bytes| to_words(ir, bytes.scalar, &bytes)[0]), ir.uint(0));
            let sum = ir.ternary(op, a, b, zero);
            resize(ir, sum, Scalar::I32, scalar, a_signed)
        } else {
            let zero = ir.constant(scalar.ir(), 0);
            let sum = (0..a.len()).fold(zero, |sum, index| {
                let x = resize(ir, a[index], a.scalar, scalar, a_signed);
                let y = resize(ir, b[index], b.scalar, scalar, b_signed);
                let product = ir.binary(Op::IMul, x, y);
                ir.binary(Op::IAdd, sum, product)
            });
            truncate(ir, sum, scalar)
        };
        if matches!(inst.op(), Spv::SDotAccSat | Spv::UDotAccSat | Spv::SUDotAccSat) {
            let accumulator = self.scalar_of(inst.word(4), scalar)?;
            sum = saturating_add(&mut self.ir, sum, accumulator, scalar, a_signed);
        }
        self.define(inst, &[sum])
    }

    /// The operands of a comparison, in the order that the IR wants.
    #[inline(always)]
    pub(super) fn compared(&mut self, inst: Instruction<'_>, how: Compared) -> Result<(Shape, [Run; 2])> {
        let (shape, a) = (self.shape(inst)?, self.run(inst.word(2))?);
        ensure!(shape.ty.holds(Scalar::Bool, a.ty.short_len() as usize), "the result has the wrong type");
        let b = self.run_holding(inst.word(3), a.ty.scalar(), shape.len)?;
        Ok((shape, if matches!(how, Compared::Swapped | Compared::NegatedSwapped) { [b, a] } else { [a, b] }))
    }

    pub fn compare_integers(&mut self, inst: Instruction<'_>, op: Op, how: Compared) -> Result<()> {
        let (shape, operands) = self.compared(inst, how)?;
        let scalar = operands[0].ty.scalar();
        ensure!(scalar.is_integer(), "the operands are not integers");
        let kind = if matches!(op, Op::ILt | Op::IGe) { Integers::Signed } else { Integers::Unsigned };
        self.map(inst, shape, operands, |ir, [a, b]| {
            let (a, b) = (kind.operand(ir, a, scalar), kind.operand(ir, b, scalar));
            ir.compare(op, a, b)
        })
    }

    pub fn logical(&mut self, inst: Instruction<'_>) -> Result<()> {
        let (shape, op) = (self.shape(inst)?, inst.op());
        ensure!(shape.scalar == Scalar::Bool, "the result is not Boolean");
        let a = self.vector_like(inst.word(2), shape)?;
        let b = if op == Spv::LogicalNot { a } else { self.vector_like(inst.word(3), shape)? };
        self.define_each(inst, shape, |ir, index| {
            let result = match op {
                Spv::LogicalAnd => ir.binary(Op::And, a[index], b[index]),
                Spv::LogicalOr => ir.binary(Op::Or, a[index], b[index]),
                Spv::LogicalNot => a[index],
                _ => ir.binary(Op::Xor, a[index], b[index]),
            };
            if matches!(op, Spv::LogicalNot | Spv::LogicalEqual) { ir.unary(Op::Not, result) } else { result }
        })
    }

    pub fn reduce_booleans(&mut self, inst: Instruction<'_>, op: Op) -> Result<()> {
        let a = self.vector(inst.word(2))?;
        ensure!(a.scalar == Scalar::Bool, "the operand is not Boolean");
        let result = a[1..].iter().fold(a[0], |all, &next| self.ir.binary(op, all, next));
        self.define(inst, &[result])
    }
}
