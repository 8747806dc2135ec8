//! Conversions and bit casts.

use super::{resize, sign_extend, truncate};
use crate::importer::Importer;
use crate::module::Instruction;
use crate::types::Scalar;
use kiln_engine::ir::{Op, Type};
use kiln_engine::{Result, Value};
use kiln_passes::build::Builder;
use kiln_passes::lowering::Values;
use spirv::{Decoration, FPRoundingMode, Op as Spv};

/// The words that hold a row of scalars in memory. The last is padded with zeros.
pub fn to_words(ir: &mut Builder<'_>, scalar: Scalar, values: &[Value]) -> Values {
    match scalar {
        Scalar::I32 | Scalar::F32 | Scalar::Mixed => Values::from_slice(values),
        Scalar::Bool => values.iter().map(|&value| super::one_if(ir, value, Type::B32)).collect(),
        Scalar::I64 | Scalar::F64 => values.iter().flat_map(|&value| ir.unpack(value)).collect(),
        Scalar::F16 => {
            let zero = ir.constant(Type::B16, 0);
            values.chunks(2).map(|pair| ir.pack(pair[0], *pair.get(1).unwrap_or(&zero))).collect()
        }
        Scalar::I8 | Scalar::I16 => {
            let join = |parts: &[Value]| {
                // A component that was never set may have any bits, which must not reach the next.
                let (mut parts, last) = (Values::from_slice(parts), parts.len() - 1);
                parts[..last].iter_mut().for_each(|part| *part = super::truncate(ir, *part, scalar));
                (1..).zip(&parts[1..]).fold(parts[0], |word, (index, &part)| {
                    let shifted = ir.with_uint(Op::Shl, part, index * scalar.bits());
                    ir.binary(Op::Or, word, shifted)
                })
            };
            values.chunks(32 / scalar.bits() as usize).map(join).collect()
        }
    }
}

/// Scalar `index` of the row that some words hold.
#[inline]
pub fn from_words(ir: &mut Builder<'_>, scalar: Scalar, words: &[Value], index: usize) -> Value {
    match scalar {
        Scalar::I32 | Scalar::F32 | Scalar::Mixed => words[index],
        Scalar::Bool => super::compare_uint(ir, Op::INe, words[index], 0),
        Scalar::I64 | Scalar::F64 => ir.pack(words[2 * index], words[2 * index + 1]),
        Scalar::F16 => ir.convert([Op::Low, Op::High][index % 2], Type::B16, words[index / 2]),
        Scalar::I8 | Scalar::I16 => {
            let first_bit = index as u32 * scalar.bits();
            let word = words[first_bit as usize / 32];
            match first_bit % 32 {
                0 => truncate(ir, word, scalar),
                offset if offset + scalar.bits() == 32 => ir.with_uint(Op::UShr, word, offset),
                offset => ir.extract_bits(word, offset, scalar.bits()),
            }
        }
    }
}

impl Importer<'_> {
    pub fn convert(&mut self, inst: Instruction<'_>) -> Result<()> {
        let (shape, a, op) = (self.shape(inst)?, self.run(inst.word(2))?, inst.op());
        let (from, to, len) = (a.ty.scalar(), shape.scalar, a.ty.short_len() as usize);
        let is = |scalar: Scalar, float: bool| if float { scalar.is_float() } else { scalar.is_integer() };
        let fits = is(from, matches!(op, Spv::FConvert | Spv::ConvertFToU | Spv::ConvertFToS))
            && is(to, matches!(op, Spv::FConvert | Spv::ConvertUToF | Spv::ConvertSToF));
        ensure!(fits && len == shape.len, "cannot convert {} x {from:?} to {} x {to:?}", len, shape.len);
        let narrowing = match self.module.decoration(inst.result(), Decoration::FPRoundingMode) {
            Some(mode) if to == Scalar::F16 => match FPRoundingMode::from_u32(mode) {
                Some(FPRoundingMode::RTE) => Op::FToHalfEven,
                Some(FPRoundingMode::RTZ) => Op::FToHalfZero,
                _ => return Err(unsupported!("rounding toward an infinity")),
            },
            _ => Op::FToF,
        };
        self.map(inst, shape, [a], |ir, [a]| match op {
            Spv::UConvert | Spv::SConvert => resize(ir, a, from, to, op == Spv::SConvert),
            Spv::FConvert if from == to => a,
            Spv::FConvert => ir.convert(narrowing, to.ir(), a),
            Spv::ConvertUToF => {
                let extended = truncate(ir, a, from);
                ir.convert(Op::UToF, to.ir(), extended)
            }
            Spv::ConvertSToF => {
                let extended = sign_extend(ir, a, from);
                ir.convert(Op::IToF, to.ir(), extended)
            }
            _ => {
                let whole = ir.convert(if op == Spv::ConvertFToU { Op::FToU } else { Op::FToI }, to.ir(), a);
                truncate(ir, whole, to)
            }
        })
    }

    pub fn convert_pointer(&mut self, inst: Instruction<'_>) -> Result<()> {
        let to = self.type_of(inst.word(0))?.scalar;
        ensure!(to.is_integer(), "the result is neither an integer nor a physical pointer");
        let (value, from) = self.integer(inst.word(2))?;
        let result = resize(&mut self.ir, value, from, to, false);
        self.define(inst, &[result])
    }

    pub fn bitcast(&mut self, inst: Instruction<'_>) -> Result<()> {
        let (ty, run) = (self.type_ref(inst.word(0))?, self.run(inst.word(2))?);
        let (from, ty) = (&self.tables.types[run.ty], &self.tables.types[ty]);
        let is_number = |scalar: Scalar| scalar.is_integer() || scalar.is_float();
        let fits = ty.len <= 4 && from.len <= 4 && ty.len * ty.scalar.bits() == from.len * from.scalar.bits();
        ensure!(fits && is_number(ty.scalar) && is_number(from.scalar), "the operand and the result differ in size");
        if ty.len == from.len && ty.scalar.ir() == from.scalar.ir() {
            return self.bind(inst.result(), crate::importer::Run { ty: ty.this, ..run });
        }
        let (ty, a) = (ty.this, self.vector(inst.word(2))?);
        let words = to_words(&mut self.ir, a.scalar, &a);
        let run = self.fill(ty, |ir, index, scalar| from_words(ir, scalar, &words, index as usize))?;
        self.bind(inst.result(), run)
    }
}
