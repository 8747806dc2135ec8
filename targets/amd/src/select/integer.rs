//! Integer and bit operations, and selects.

use super::Selector;
use super::source::Source;
use crate::code::{SCALAR, native};
use crate::isa::{self, Generation};
use kiln_engine::ir::{Bounds, File, Modifiers, Op, Operands, Type, Uses};
use kiln_engine::{Inst, Value};

/// The scalar and the vector instruction for 32 bits. `v_nop` stands where there is none.
#[rustfmt::skip]
#[inline(always)]
fn instructions(op: Op) -> [isa::Op; 2] {
    use isa::Op::*;
    match op {
        Op::IAdd => [s_add_i32, v_add_nc_u32],
        Op::ISub => [s_sub_i32, v_sub_nc_u32],
        Op::IMul => [s_mul_i32, v_mul_lo_u32],
        Op::UMulHigh => [s_mul_hi_u32, v_mul_hi_u32],
        Op::IMulHigh => [s_mul_hi_i32, v_mul_hi_i32],
        Op::IMin => [s_min_i32, v_min_i32],
        Op::IMax => [s_max_i32, v_max_i32],
        Op::UMin => [s_min_u32, v_min_u32],
        Op::UMax => [s_max_u32, v_max_u32],
        Op::And => [s_and_b32, v_and_b32],
        Op::Or => [s_or_b32, v_or_b32],
        Op::Xor => [s_xor_b32, v_xor_b32],
        Op::Not => [s_not_b32, v_not_b32],
        Op::Shl => [s_lshl_b32, v_lshlrev_b32],
        Op::UShr => [s_lshr_b32, v_lshrrev_b32],
        Op::IShr => [s_ashr_i32, v_ashrrev_i32],
        Op::BitReverse => [s_brev_b32, v_bfrev_b32],
        Op::FindLsb => [s_ff1_i32_b32, v_ffbl_b32],
        Op::UFindMsb => [s_flbit_i32_b32, v_ffbh_u32],
        Op::IFindMsb => [s_flbit_i32, v_ffbh_i32],
        Op::BitSelect => [v_nop, v_bfi_b32],
        Op::UDot4 => [v_nop, v_dot4_u32_u8],
        _ => [v_nop; 2],
    }
}

/// The vector instruction that does `outer(inner(a, b), c)` on `a`, `b` and `c`.
#[rustfmt::skip]
#[inline(always)]
fn fusion(outer: Op, inner: Op) -> Option<isa::Op> {
    use isa::Op::*;
    Some(match (outer, inner) {
        (Op::IAdd, Op::IAdd) => v_add3_u32,
        (Op::IAdd, Op::Shl) => v_lshl_add_u32,
        (Op::IAdd, Op::IMul) => v_mad_u32_u24,
        (Op::IAdd, Op::Xor) => v_xad_u32,
        (Op::IAdd, Op::BitCount) => v_bcnt_u32_b32,
        (Op::Shl, Op::IAdd) => v_add_lshl_u32,
        (Op::Or, Op::Shl) => v_lshl_or_b32,
        (Op::Or, Op::And) => v_and_or_b32,
        (Op::Or, Op::Or) => v_or3_b32,
        (Op::Xor, Op::Xor) => v_xor3_b32,
        (Op::And, Op::Not) => v_bfi_b32,
        (Op::IMin, Op::IMin) => v_min3_i32,
        (Op::IMax, Op::IMax) => v_max3_i32,
        (Op::UMin, Op::UMin) => v_min3_u32,
        (Op::UMax, Op::UMax) => v_max3_u32,
        (Op::IMin, Op::IMax) | (Op::IMax, Op::IMin) => v_med3_i32,
        (Op::UMin, Op::UMax) | (Op::UMax, Op::UMin) => v_med3_u32,
        _ => return None,
    })
}

const SHIFT_ADDS: [isa::Op; 4] =
    [isa::Op::s_lshl1_add_u32, isa::Op::s_lshl2_add_u32, isa::Op::s_lshl3_add_u32, isa::Op::s_lshl4_add_u32];

impl Selector<'_> {
    fn mid_operands(&self, inst: Inst) -> [Value; 3] {
        self.mid.get::<Operands>(inst).0.padded()
    }

    fn has_24_bit_factors(&self, inst: Inst) -> bool {
        self.mid_operands(inst)[..2].iter().all(|&factor| self.mid.get::<Bounds>(factor).max < 1 << 24)
    }

    /// The word and the byte of it that the instruction extracts.
    pub(super) fn byte_of(&self, inst: Inst) -> Option<(Value, u64)> {
        let [word, second, third] = self.mid_operands(inst);
        let constant = |value: Value| value.is_some().then(|| self.mid.constant(value)).flatten();
        match (self.mid.op(inst), constant(second)?, constant(third)) {
            (Op::And, 0xff, _) => Some((word, 0)),
            (Op::UShr, 24, _) => Some((word, 3)),
            (Op::UBitExtract, offset @ (0 | 8 | 16 | 24), Some(8)) => Some((word, offset / 8)),
            _ => None,
        }
    }

    #[inline(never)]
    pub(super) fn integer_or_deferred(&mut self, inst: Inst, op: Op, result: Value) -> Source {
        if self.defers_integer(inst, op, self.mid.get(result)) {
            return Source::deferred(result, Type::B32, self.block);
        }
        if matches!(op, Op::IAdd | Op::ISub | Op::And | Op::Or | Op::Xor | Op::Shl | Op::UShr | Op::IShr)
            && let sources @ [a, b] = self.two_operands(inst)
            && Source::are_words(&sources)
        {
            return self.word_op(op, a, b);
        }
        self.integer(inst, op, result)
    }

    #[inline(always)]
    fn defers_integer(&mut self, inst: Inst, op: Op, uses: Uses) -> bool {
        let fuses = match (uses.user, op) {
            (Op::UToF, _) => self.byte_of(inst).is_some(),
            _ if uses.count != 1 => false,
            (Op::IAdd, Op::IMul) => self.has_24_bit_factors(inst),
            (user, _) => fusion(user, op).is_some_and(|fused| self.device.has(fused)),
        };
        fuses
            && self.mid.ty(self.mid.result(inst)) == Type::B32
            && !self.operands(inst).iter().any(|source| source.has(Source::DEFERRED))
    }

    #[inline(never)]
    pub(super) fn integer(&mut self, inst: Inst, op: Op, result: Value) -> Source {
        let [a, b, c] = self.operands(inst);
        match op {
            Op::Select => return self.select(result, a, b, c),
            Op::Pack => return self.pack(inst, a, b),
            Op::Low | Op::High => return self.half_of(a, op == Op::High),
            _ if a.halves() == 4 => return self.wide_integer(op, a, b),
            _ => {}
        }
        if (a.flags() | b.flags()) & Source::DEFERRED != 0
            && let Some(fused) =
                self.fuse(op, result, a, b).or_else(|| (op != Op::Shl).then(|| self.fuse(op, result, b, a))?)
        {
            return fused;
        }
        let sources = [self.plain(a), self.plain(b), self.plain(c)];
        self.unfused(inst, op, sources).sized(self.mid.ty(result).halves)
    }

    #[inline]
    fn unfused(&mut self, inst: Inst, op: Op, [a, b, c]: [Source; 3]) -> Source {
        use isa::Op::*;
        let scalar = self.is_scalar(a) && (b.value().is_none() || self.is_scalar(b));
        match op {
            Op::IMul if !scalar && self.has_24_bit_factors(inst) => self.valu(v_mul_u32_u24, &[a, b]),
            Op::IAbs if scalar => self.salu(s_abs_i32, &[a]),
            Op::IAbs => {
                let zero = self.uint(0);
                let negated = self.word_op(Op::ISub, zero, a);
                self.word_op(Op::IMax, a, negated)
            }
            Op::BitCount if scalar => self.salu(s_bcnt1_i32_b32, &[a]),
            Op::BitCount => {
                let zero = self.uint(0);
                self.valu(v_bcnt_u32_b32, &[a, zero])
            }
            Op::UFindMsb | Op::IFindMsb => {
                // The hardware counts from the top and gives -1 for none, which stays negative when its low bits flip.
                let (from_top, top, none) = (self.word_op(op, a, Source::NONE), self.uint(31), self.uint(u32::MAX));
                let flipped = self.word_op(Op::Xor, from_top, top);
                self.word_op(Op::IMax, flipped, none)
            }
            Op::UBitExtract | Op::IBitExtract => {
                let [on_scalar, on_vector] =
                    if op == Op::UBitExtract { [s_bfe_u32, v_bfe_u32] } else { [s_bfe_i32, v_bfe_i32] };
                match (self.constant_of(b), self.constant_of(c)) {
                    (Some(offset), Some(width)) if scalar => {
                        let field = self.uint((width as u32 & 31) << 16 | offset as u32 & 31);
                        self.salu(on_scalar, &[a, field])
                    }
                    _ => self.valu(on_vector, &[a, b, c]),
                }
            }
            Op::UAddSat => self.valu_with(self.vector_op(Op::IAdd), isa::Modifiers::CLAMP, &[a, b]),
            Op::USubSat => self.valu_with(self.vector_op(Op::ISub), isa::Modifiers::CLAMP, &[a, b]),
            Op::IAddSat => self.valu_with(v_add_nc_i32, isa::Modifiers::CLAMP, &[a, b]),
            Op::SDot4 if self.device.has(v_dot4_i32_i8) => self.valu(v_dot4_i32_i8, &[a, b, c]),
            Op::SDot4 => self.valu_with(v_dot4_i32_iu8, isa::Modifiers::new(0b11, 0, false, 0), &[a, b, c]),
            Op::BitSelect | Op::UDot4 => self.valu(instructions(op)[1], &[a, b, c]),
            _ => self.word_op(op, a, b),
        }
    }

    #[inline]
    fn vector_op(&self, op: Op) -> isa::Op {
        match op {
            Op::IAdd if self.device.generation < Generation::Gfx9 => isa::Op::v_add_co_u32,
            Op::ISub if self.device.generation < Generation::Gfx9 => isa::Op::v_sub_co_u32,
            _ => instructions(op)[1],
        }
    }

    /// A 32-bit operation of one or two sources without flags, on the scalar unit if it can read them.
    pub(super) fn word_op(&mut self, op: Op, a: Source, b: Source) -> Source {
        let ([on_scalar, _], on_vector) = (instructions(op), self.vector_op(op));
        let scalar = self.is_scalar(a) && (b.value().is_none() || self.is_scalar(b));
        match op {
            _ if on_vector == isa::Op::v_nop => Source::NONE,
            _ if scalar && self.device.has(on_scalar) => {
                self.salu(on_scalar, &[a, b][..1 + usize::from(b.value().is_some())])
            }
            Op::Shl | Op::UShr | Op::IShr => self.valu_of(on_vector, [b, a]),
            _ if b.value().is_some() => self.valu_of(on_vector, [a, b]),
            _ => self.valu_of(on_vector, [a]),
        }
    }

    /// One instruction for `outer` and the deferred instruction behind `first`.
    fn fuse(&mut self, outer: Op, result: Value, first: Source, other: Source) -> Option<Source> {
        let inst = self.deferred(first).filter(|_| !first.has(Source::SIGN))?;
        let inner = self.mid.op(inst);
        let fused = fusion(outer, inner).filter(|&fused| self.device.has(fused))?;
        let [a, b, _] = self.operands(inst);
        let (a, b, other) = (self.plain(a), self.plain(b), self.plain(other));
        let inner_is_scalar = self.is_scalar(a) && (b.value().is_none() || self.is_scalar(b));
        if inner_is_scalar && self.is_scalar(other) && self.mid.is_uniform(result) {
            let shift = b.value().is_some().then(|| self.constant_of(b)).flatten();
            let (op, sources) = match (outer, inner, shift) {
                (Op::And, Op::Not, _) => (isa::Op::s_andn2_b32, [other, a]),
                (Op::IAdd, Op::Shl, Some(shift @ 1..=4)) => (SHIFT_ADDS[shift as usize - 1], [a, other]),
                _ => return None,
            };
            return self.device.has(op).then(|| self.salu(op, &sources));
        }
        match fused {
            isa::Op::v_bfi_b32 => {
                let zero = self.uint(0);
                Some(self.valu(fused, &[a, zero, other]))
            }
            isa::Op::v_bcnt_u32_b32 => Some(self.valu(fused, &[a, other])),
            isa::Op::v_med3_i32 | isa::Op::v_med3_u32 => {
                let flip = if fused == isa::Op::v_med3_i32 { 1 << 31 } else { 0 };
                let bounds = self.constant_of(b).zip(self.constant_of(other)).map(|(x, y)| (x ^ flip).cmp(&(y ^ flip)));
                let both = match outer {
                    Op::IMin | Op::UMin if bounds.is_some_and(|order| order.is_le()) => fused,
                    Op::IMax | Op::UMax if bounds.is_some_and(|order| order.is_ge()) => fused,
                    Op::IMin => isa::Op::v_maxmin_i32,
                    Op::UMin => isa::Op::v_maxmin_u32,
                    Op::IMax => isa::Op::v_minmax_i32,
                    _ => isa::Op::v_minmax_u32,
                };
                self.device.has(both).then(|| self.valu(both, &[a, b, other]))
            }
            _ => {
                // Two instructions are no worse than one and a copy that makes room on the constant bus.
                let literals = [a, b, other].iter().filter(|source| self.is_literal(source.value())).count() as u32;
                let sgprs =
                    [a, b, other].iter().filter(|source| self.out.ty(source.value()).file == File::Scalar).count()
                        as u32;
                let fits = sgprs + literals <= self.device.constant_bus && literals <= self.device.vop3_literal.into();
                fits.then(|| self.valu(fused, &[a, b, other]))
            }
        }
    }

    fn wide_integer(&mut self, op: Op, a: Source, b: Source) -> Source {
        use isa::Op::*;
        let (a, b) = (self.plain(a), self.plain(b));
        let [on_scalar, on_vector, before_gfx8] = match op {
            Op::IAdd | Op::ISub => return self.wide_sum(op, a, b),
            Op::Shl => [s_lshl_b64, v_lshlrev_b64, v_lshl_b64],
            Op::UShr => [s_lshr_b64, v_lshrrev_b64, v_lshr_b64],
            Op::IShr => [s_ashr_i64, v_ashrrev_i64, v_ashr_i64],
            _ => return Source::NONE,
        };
        match () {
            _ if self.is_scalar(a) && self.is_scalar(b) => self.salu_wide(on_scalar, &[a, b]),
            _ if self.device.has(on_vector) => {
                // A spare VGPR after the allocated ones keeps the count out of the very last.
                let spare = self.device.has_hazard(isa::Hazard::Shift64HighRegister);
                self.abi.whole_wave_vgprs = self.abi.whole_wave_vgprs.max(spare.into());
                self.valu(on_vector, &[b, a])
            }
            _ => self.valu(before_gfx8, &[a, b]),
        }
    }

    pub(super) fn wide_sum(&mut self, op: Op, a: Source, b: Source) -> Source {
        use isa::Op::*;
        let ([a_low, a_high], [b_low, b_high]) = (self.words(a), self.words(b));
        if self.is_scalar(a) && self.is_scalar(b) {
            let [low_op, high_op] = if op == Op::IAdd { [s_add_u32, s_addc_u32] } else { [s_sub_u32, s_subb_u32] };
            let highs = self.scalars(&[a_high, b_high]);
            let low = self.salu(low_op, &[a_low, b_low]).value();
            return Source::pair(
                low,
                self.emit_value(native(Op::Native, high_op).flagged(Modifiers::GLUED), SCALAR, &highs),
            );
        }
        let [low_op, high_op] =
            if op == Op::IAdd { [v_add_co_u32, v_add_co_ci_u32] } else { [v_sub_co_u32, v_sub_co_ci_u32] };
        let low = self.valu(low_op, &[a_low, b_low]);
        let carry = Source::new(self.out.results(self.out.definition(low.value()))[1], 0);
        let high = self.valu(high_op, &[a_high, b_high, carry]);
        Source::pair(low.value(), high.value())
    }

    fn select(&mut self, result: Value, condition: Source, if_true: Source, if_false: Source) -> Source {
        let (if_true, if_false) = (self.forced(if_true), self.forced(if_false));
        let on_scalar = self.mid.is_uniform(result)
            && [if_true, if_false].iter().all(|&source| self.is_scalar(source) && !source.has(Source::WIDENED))
            && self.is_scalar_condition(condition);
        if if_true.halves() == 4 {
            let ([true_low, true_high], [false_low, false_high]) = (self.words(if_true), self.words(if_false));
            let low = self.select_word(on_scalar, condition, true_low, false_low);
            return Source::pair(low, self.select_word(on_scalar, condition, true_high, false_high));
        }
        Source::new(self.select_word(on_scalar, condition, if_true, if_false), if_true.halves())
    }

    pub(super) fn select_word(
        &mut self,
        on_scalar: bool,
        condition: Source,
        if_true: Source,
        if_false: Source,
    ) -> Value {
        if on_scalar {
            let mut operands = self.scalars(&[if_true, if_false]);
            if self.test(condition) {
                operands.swap(0, 1);
            }
            return self.emit_value(
                native(Op::Native, isa::Op::s_cselect_b32).flagged(Modifiers::GLUED),
                SCALAR,
                &operands,
            );
        }
        let condition = self.forced(condition);
        let [first, second] = if condition.has(Source::NEG) { [if_true, if_false] } else { [if_false, if_true] };
        let mask = self.mask_register(condition.value());
        self.valu_of(isa::Op::v_cndmask_b32, [first, second, Source::new(mask, 0)]).value()
    }
}
