//! Joining two halves into a value, and taking one apart.

use super::Selector;
use super::source::Source;
use crate::code::{SCALAR, VECTOR, VECTOR_HALF};
use crate::isa::Op::{s_pack_lh_b32_b16, s_pack_ll_b32_b16, v_pack_b32_f16, v_perm_b32};
use crate::isa::program::ADDRESS_HIGH;
use kiln_engine::Inst;
use kiln_engine::ir::{Constraints, File, Op, Type};

impl Selector<'_> {
    pub(super) fn half_of(&mut self, whole: Source, high: bool) -> Source {
        if whole.halves() == 4 {
            return self.words(whole)[usize::from(high)];
        }
        let word = self.plain(whole);
        match self.constant_of(word) {
            Some(bits) => self.constant_source(Type::B16, if high { bits >> 16 } else { bits & 0xffff }),
            None if high && !self.is_undefined(word) => Source::new(word.value(), 1).with(Source::HIGH_HALF),
            None => Source::new(word.value(), 1),
        }
    }

    pub(super) fn pack(&mut self, inst: Inst, low: Source, high: Source) -> Source {
        if low.halves() == 1 {
            let halves = [self.mid.operand(inst, 0), self.mid.operand(inst, 1)];
            return self.packed(halves).unwrap_or_else(|| self.pack_halves(low, high));
        }
        let (low, high) = (self.plain(low), self.plain(high));
        if self.mid.constant(self.mid.operand(inst, 1)) == Some(ADDRESS_HIGH.into()) && self.is_scalar(low) {
            // Each pointer gets a high word of its own, so that the pair is put together only once.
            let parts = [self.sgpr(low), self.fresh(SCALAR, high.value())];
            return Source::new(self.joined(Type::B64.in_file(File::Scalar), parts), 4);
        }
        Source::pair(low.value(), high.value())
    }

    pub(super) fn pack_halves(&mut self, low: Source, high: Source) -> Source {
        let (low, high) = (self.forced(low), self.forced(high));
        let signed = (low.flags() | high.flags()) & Source::SIGN != 0;
        // It would flush an integer half that looks like a denormal.
        if signed && self.device.has(v_pack_b32_f16) && self.fp_mode().keep_denormals_16_64 {
            return self.valu(v_pack_b32_f16, &[low, high]);
        }
        let [low, high] = [low, high].map(|half| if signed { self.plain(half) } else { half });
        let are_halves = [low, high].iter().all(|half| self.out.ty(half.value()) == VECTOR_HALF);
        if are_halves {
            // Where both can be written in place, the pair costs nothing.
            let flags = self.out.get::<Constraints>(self.out.definition(high.value())).flags;
            if flags & (Constraints::LOW_RESULT | Constraints::WIDE_WRITE) == 0 {
                return Source::word(self.joined(VECTOR, [low.value(), high.value()]));
            }
        }
        let [low_word, high_word] = [low, high].map(|half| self.as_word(half.value()));
        let (from_high, to_high) = (low.has(Source::HIGH_HALF), !high.has(Source::HIGH_HALF));
        let [low_is_zero, high_is_zero] =
            [low, high].map(|half| self.constant_of(half) == Some(0) || self.is_undefined(half));
        let scalar = self.is_scalar(low) && self.is_scalar(high);
        if !low_is_zero && !high_is_zero {
            if scalar && !from_high && self.device.has(s_pack_ll_b32_b16) {
                return self.salu(if to_high { s_pack_ll_b32_b16 } else { s_pack_lh_b32_b16 }, &[low_word, high_word]);
            } else if !scalar && self.device.has(v_perm_b32) {
                let bytes = self
                    .uint(if to_high { 0x0504_0000 } else { 0x0706_0000 } | if from_high { 0x0302 } else { 0x0100 });
                return self.valu(v_perm_b32, &[high_word, low_word, bytes]);
            }
        }
        let mut part = |word: Source, (op, operand): (Op, u32)| {
            let operand = self.uint(operand);
            self.word_op(op, word, operand)
        };
        let lower = (!low_is_zero || high_is_zero)
            .then(|| part(low_word, if from_high { (Op::UShr, 16) } else { (Op::And, 0xffff) }));
        let upper =
            (!high_is_zero).then(|| part(high_word, if to_high { (Op::Shl, 16) } else { (Op::And, 0xffff_0000) }));
        lower.into_iter().chain(upper).reduce(|lower, upper| self.word_op(Op::Or, lower, upper)).unwrap_or(Source::NONE)
    }
}
