//! Products of matrix tiles, as WMMA.
//!
//! The sum comes first among the operands, where it can be tied to the result. The last lowering moves it behind the factors.

use super::source::Source;
use super::{Grouped, Selector};
use crate::code::{VECTOR, native};
use crate::isa::{self, Instruction, Location};
use kiln_engine::ir::{Constraints, MatrixProduct, Modifiers, Op, TileElement};
use kiln_engine::{Inst, Result};
use smallvec::SmallVec;

impl Selector<'_> {
    pub(super) fn matrix_product(&mut self, inst: Inst) -> Result<()> {
        let (mid, product) = (self.mid, self.mid.immediate::<MatrixProduct>(inst));
        let op = match (product.factors, product.narrow_sum) {
            (TileElement::F16, false) => isa::Op::v_wmma_f32_16x16x16_f16,
            (TileElement::F16, true) => isa::Op::v_wmma_f16_16x16x16_f16,
            (TileElement::Bfloat, false) => isa::Op::v_wmma_f32_16x16x16_bf16,
            (TileElement::Bfloat, true) => isa::Op::v_wmma_bf16_16x16x16_bf16,
            (TileElement::I8, _) => isa::Op::v_wmma_i32_16x16x16_iu8,
        };
        let sample = Instruction::with_operands(op, &[], &[Location::vgpr(0); 3]);
        let [factor_words, sum_words] =
            [0, 2].map(|slot| sample.src_dwords(slot, self.device, self.abi.program.wave_size) as usize);
        let sizes = (mid.operands(inst).len(), mid.results(inst).len());
        if !self.device.has(op) || sizes != (sum_words + 2 * factor_words, sum_words) {
            return Err(self.unselectable(inst));
        }
        let sources: SmallVec<[Source; 24]> = mid.operands(inst).iter().map(|&operand| self.get(operand)).collect();
        let (sum, factors) = sources.split_at(sum_words);
        let starts_at_zero = mid.operands(inst)[..sum_words].iter().all(|&word| mid.constant(word) == Some(0));
        let mut operands = Grouped::default();
        match starts_at_zero {
            true => operands.push(self.constant(0)),
            false => self.push_vgprs(&mut operands, sum),
        }
        let first_factor = operands.len();
        factors.chunks(factor_words).for_each(|factor| self.push_vgprs(&mut operands, factor));
        // The result may not overlap a factor.
        for index in 0..first_factor {
            if operands[first_factor..].contains(&operands[index]) {
                operands.values[index] = self.fresh(VECTOR, operands[index]);
            }
        }
        let constraints = Constraints {
            tied: u16::from(!starts_at_zero),
            flags: if starts_at_zero { Constraints::EARLY_CLOBBER } else { 0 },
            ..operands.constraints()
        };
        let signs =
            isa::Modifiers::new(u8::from(product.signed_left) | u8::from(product.signed_right) << 1, 0, false, 0);
        let new = native(Op::NativeCrossLane, op).flagged(Modifiers(signs.0.into()));
        let first = self.emit_words(new, &operands, VECTOR, sum_words, constraints);
        self.set_words(mid.results(inst), first);
        Ok(())
    }
}
