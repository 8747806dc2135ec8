//! The product of cooperative matrices, as one `matrix_product` for each triple of tiles.

use super::Matrix;
use super::layout::TILE;
use crate::importer::Importer;
use crate::math::bfloat::{narrow, widen};
use crate::math::{Integers, compare_uint, resize, resize_float};
use crate::module::Instruction;
use crate::types::Scalar;
use kiln_engine::ir::{Builtin, MatrixProduct, Op, TileElement, Type};
use kiln_engine::store::NewInst;
use kiln_engine::{Result, Value};
use kiln_passes::build::Builder;
use kiln_passes::lowering::Values;
use spirv::{CooperativeMatrixOperands as Flags, CooperativeMatrixUse as Role};

/// The words of each tile as the hardware takes it. Those of a factor are zero past the end of its lines.
fn whole_tiles(ir: &mut Builder<'_>, matrix: &Matrix, words: &[Value], lane: Value) -> Values {
    let (along, per_word, bits) = (matrix.tiles()[1], matrix.per_word(), matrix.scalar().bits());
    let (zero, mut tiles) = (ir.uint(0), Values::new());
    for (tile, own) in (0..).zip(words.chunks(matrix.tile_words() as usize)) {
        let remaining = matrix.line_length - tile % along * TILE;
        for index in 0..matrix.stretch() / per_word {
            let mut word = own.get(index as usize).copied().unwrap_or(zero);
            if remaining < TILE && matrix.role != Role::MatrixAccumulatorKHR {
                let start = matrix.start_of(ir, lane);
                let mask = (0..per_word).fold(zero, |mask, part| {
                    let is_inside = compare_uint(ir, Op::ULt, start, remaining.saturating_sub(index * per_word + part));
                    let wider = ir.uint(u32::MAX >> (32 - (part + 1) * bits));
                    ir.select(is_inside, wider, mask)
                });
                word = ir.binary(Op::And, word, mask);
            }
            tiles.push(word);
        }
    }
    tiles
}

impl Importer<'_> {
    fn tile_element(&self, matrix: &Matrix) -> Option<TileElement> {
        match matrix.scalar() {
            Scalar::F16 => Some(TileElement::F16),
            Scalar::I16 if self.tables.types[matrix.component].is_bfloat => Some(TileElement::Bfloat),
            Scalar::I8 => Some(TileElement::I8),
            _ => None,
        }
    }

    pub(super) fn multiply_matrices(&mut self, inst: Instruction<'_>) -> Result<()> {
        let (ty, flags) = (self.type_ref(inst.word(0))?, Flags::from_bits_retain(inst.word(5)));
        let [a, b, c] = [2, 3, 4].map(|word| self.matrix_operand(inst.word(word)));
        let ((a, a_words), (b, b_words), (c, mut sums), result) = (a?, b?, c?, self.matrix_of(ty)?);
        let fits = [a.role, b.role, c.role] == [Role::MatrixAKHR, Role::MatrixBKHR, Role::MatrixAccumulatorKHR]
            && (a.lines, a.line_length, b.lines) == (c.line_length, b.line_length, c.lines);
        ensure!(fits && result.is_shaped_like(&c), "the matrices do not fit each other in size or use");
        let is_integer =
            |matrix: &Matrix| matrix.scalar().is_integer() && !self.tables.types[matrix.component].is_bfloat;
        let saturates = flags.contains(Flags::SATURATING_ACCUMULATION_KHR) && is_integer(&result);
        let factors = self.tile_element(&a).filter(|&element| {
            Some(element) == self.tile_element(&b)
                && [is_integer(&c), is_integer(&result)] == [element == TileElement::I8; 2]
                && (!saturates || result.scalar() == Scalar::I32)
        });
        let Some(factors) = factors else {
            let [a, b, c] = [a, b, result].map(|matrix| matrix.scalar());
            return Err(unsupported!("the cooperative matrix product {a:?} x {b:?} into {c:?}, which no GPU has"));
        };
        let product = MatrixProduct {
            factors,
            narrow_sum: factors != TileElement::I8
                && [c, result].iter().all(|sum| self.tile_element(sum) == Some(factors)),
            signed_left: flags.contains(Flags::MATRIX_A_SIGNED_COMPONENTS_KHR) && is_integer(&a),
            signed_right: flags.contains(Flags::MATRIX_B_SIGNED_COMPONENTS_KHR) && is_integer(&b),
        };
        let is_float = !is_integer(&c);
        let wide = c.holding(if is_float { Scalar::F32 } else { Scalar::I32 });
        let sum = if product.narrow_sum { c } else { wide };
        let ([rows, depth], columns) = (a.tiles(), b.tiles()[0]);
        self.spend((rows * depth * columns * TILE * 2) as usize)?;
        let lane = self.system_value(Builtin::LaneId, 0);
        let ir = &mut self.ir;
        if c.scalar() != sum.scalar() {
            let widened = c.unpack(ir, &sums).into_iter().map(|value| match c.scalar() {
                Scalar::F16 => resize_float(ir, value, Type::B32),
                _ if is_float => widen(ir, value),
                narrow => resize(ir, value, narrow, Scalar::I32, flags.contains(Flags::MATRIX_C_SIGNED_COMPONENTS_KHR)),
            });
            sums = widened.collect();
        }

        // Only the last addition saturates, so there the products start from zero.
        let addends = saturates.then(|| {
            let zeros = Values::from_elem(ir.uint(0), sums.len());
            std::mem::replace(&mut sums, zeros)
        });
        let [left, right, whole] =
            [(a, &a_words), (b, &b_words), (sum, &sums)].map(|(matrix, words)| whole_tiles(ir, &matrix, words, lane));
        let [factor_words, sum_words] = [a, sum].map(|matrix| (matrix.stretch() / matrix.per_word()) as usize);
        sums.clear();
        for (tile, words) in (0..).zip(whole.chunks(sum_words)) {
            let mut words = Values::from_slice(words);
            for step in 0..depth {
                for (factor, line) in [(&left, tile % rows), (&right, tile / rows)] {
                    words.extend_from_slice(&factor[(line * depth + step) as usize * factor_words..][..factor_words]);
                }
                words = ir.values(NewInst::from(Op::MatrixProduct).with(product), Type::B32, sum_words, &words);
            }
            sums.extend_from_slice(&words[..sum.tile_words() as usize]);
        }
        let add = if flags.contains(Flags::MATRIX_RESULT_SIGNED_COMPONENTS_KHR) { Op::IAddSat } else { Op::UAddSat };
        for (sum, &addend) in sums.iter_mut().zip(addends.iter().flatten()) {
            *sum = ir.binary(add, *sum, addend);
        }

        if result.scalar() != sum.scalar() {
            let narrowed = sums.iter().map(|&value| match result.scalar() {
                Scalar::F16 => resize_float(ir, value, Type::B16),
                _ if is_float => narrow(ir, value),
                scalar => Integers::Wrapping.result(ir, value, scalar),
            });
            let components: Values = narrowed.collect();
            sums = result.pack(ir, &components);
        }
        let run = self.run_from(ty, &sums);
        self.bind(inst.result(), run)
    }
}
