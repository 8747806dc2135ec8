//! Comparisons and Boolean logic.
//!
//! A Boolean is a lane mask whose inactive lanes may hold anything. SCC is never allocated: a scalar comparison is
//! repeated right before each instruction that needs it there, which costs no more than testing a saved result.

use super::Selector;
use super::source::Source;
use crate::code::{self, native};
use crate::isa::{self, Generation};
use kiln_engine::ir::{Constraints, Modifiers, Op, Traits, Type};
use kiln_engine::{Inst, Value};

/// The vector comparisons of 16, 32 and 64 bits, and the scalar ones of 32 and 64. `v_nop` stands where there is none.
#[rustfmt::skip]
#[inline(always)]
fn comparisons(op: Op) -> Option<[isa::Op; 5]> {
    use isa::Op::*;
    Some(match op {
        Op::IEq => [v_cmp_eq_u16, v_cmp_eq_u32, v_cmp_eq_u64, s_cmp_eq_u32, s_cmp_eq_u64],
        Op::INe => [v_cmp_ne_u16, v_cmp_ne_u32, v_cmp_ne_u64, s_cmp_lg_u32, s_cmp_lg_u64],
        Op::ILt => [v_cmp_lt_i16, v_cmp_lt_i32, v_cmp_lt_i64, s_cmp_lt_i32, v_nop],
        Op::IGe => [v_cmp_ge_i16, v_cmp_ge_i32, v_cmp_ge_i64, s_cmp_ge_i32, v_nop],
        Op::ULt => [v_cmp_lt_u16, v_cmp_lt_u32, v_cmp_lt_u64, s_cmp_lt_u32, v_nop],
        Op::UGe => [v_cmp_ge_u16, v_cmp_ge_u32, v_cmp_ge_u64, s_cmp_ge_u32, v_nop],
        Op::FEq => [v_cmp_eq_f16, v_cmp_eq_f32, v_cmp_eq_f64, s_cmp_eq_f32, v_nop],
        Op::FNeu => [v_cmp_neq_f16, v_cmp_neq_f32, v_cmp_neq_f64, s_cmp_neq_f32, v_nop],
        Op::FNe => [v_cmp_lg_f16, v_cmp_lg_f32, v_cmp_lg_f64, s_cmp_lg_f32, v_nop],
        Op::FLt => [v_cmp_lt_f16, v_cmp_lt_f32, v_cmp_lt_f64, s_cmp_lt_f32, v_nop],
        Op::FGe => [v_cmp_ge_f16, v_cmp_ge_f32, v_cmp_ge_f64, s_cmp_ge_f32, v_nop],
        _ => return None,
    })
}

/// Instructions on lane masks, for wave32 and wave64.
pub(crate) mod masks {
    use crate::isa::Op::{self, *};
    pub const MOV: [Op; 2] = [s_mov_b32, s_mov_b64];
    pub const AND: [Op; 2] = [s_and_b32, s_and_b64];
    pub const OR: [Op; 2] = [s_or_b32, s_or_b64];
    pub const XOR: [Op; 2] = [s_xor_b32, s_xor_b64];
    pub const AND_NOT: [Op; 2] = [s_andn2_b32, s_andn2_b64];
    pub const SELECT: [Op; 2] = [s_cselect_b32, s_cselect_b64];
    pub const IS_NOT: [Op; 2] = [s_cmp_lg_u32, s_cmp_lg_u64];
    pub const WHOLE_QUADS: [Op; 2] = [s_wqm_b32, s_wqm_b64];
    pub const AND_SAVE: [Op; 2] = [s_and_saveexec_b32, s_and_saveexec_b64];
    pub const AND_NOT_SAVE: [Op; 2] = [s_andn1_saveexec_b32, s_andn1_saveexec_b64];
}

impl Selector<'_> {
    /// The instructions and sources of a comparison of numbers.
    #[inline(always)]
    fn comparison(&mut self, inst: Inst) -> Option<([isa::Op; 5], [Source; 2])> {
        let row = comparisons(self.mid.op(inst))?;
        let [a, b] = self.two_operands(inst);
        (a.halves() != 0).then_some((row, [a, b]))
    }

    /// The scalar instruction for a comparison, if there is one that can read its operands.
    fn scalar_comparison(&mut self, inst: Inst) -> Option<(isa::Op, [Source; 2])> {
        let (row, sources) = self.comparison(inst)?;
        let op = row[if sources[0].halves() == 4 { 4 } else { 3 }];
        let readable = |&source: &Source| source.flags() == 0 && source.halves() != 1 && self.is_scalar(source);
        (op != isa::Op::v_nop && sources.iter().all(readable) && self.device.has(op)).then_some((op, sources))
    }

    #[inline(never)]
    pub(super) fn boolean_or_deferred(&mut self, inst: Inst, op: Op, result: Value) -> Source {
        match self.defers_comparison(inst, result) {
            true => Source::deferred(result, Type::BOOL, self.block),
            false => self.boolean(inst, op),
        }
    }

    /// A scalar comparison always waits for its users, and a vector one for a branch or demotion that comes right after.
    fn defers_comparison(&mut self, inst: Inst, result: Value) -> bool {
        if self.comparison(inst).is_none() {
            return false;
        }
        let mut value = result;
        for &next in &self.mid.order[self.position + 1..] {
            let is_sole_user = self.mid.use_count(value) == 1 && self.mid.operands(next).first() == Some(&value);
            match self.mid.op(next) {
                Op::Not if is_sole_user => value = self.mid.result(next),
                Op::If | Op::BreakIf | Op::Demote if is_sole_user => return true,
                _ => break,
            }
        }
        self.scalar_comparison(inst).is_some()
    }

    /// Whether the condition is at hand on the scalar unit.
    pub(super) fn is_scalar_condition(&mut self, condition: Source) -> bool {
        match self.deferred(condition) {
            Some(inst) => self.scalar_comparison(inst).is_some(),
            None => condition.has(Source::FULL),
        }
    }

    /// The vector instruction and the sources of a deferred comparison, with its inversion.
    pub(super) fn vector_comparison(&mut self, condition: Source) -> Option<(isa::Op, [Source; 2])> {
        let (row, sources) = self.comparison(self.deferred(condition)?)?;
        let op = row[usize::from(sources[0].halves() / 2)];
        Some((if condition.has(Source::NEG) { op.info().inverse? } else { op }, sources))
    }

    /// Puts a uniform condition in SCC for the next instruction, which must be glued. Tells whether it is inverted.
    pub(super) fn test(&mut self, condition: Source) -> bool {
        if let Some((op, sources)) = self.deferred(condition).and_then(|inst| self.scalar_comparison(inst)) {
            if matches!(op, isa::Op::s_cmp_eq_u32 | isa::Op::s_cmp_lg_u32) && self.left_scc_nonzero(sources) {
                return condition.has(Source::NEG) != (op == isa::Op::s_cmp_eq_u32);
            }
            self.compare_scalars(op, sources);
            return condition.has(Source::NEG);
        }
        let mask = self.forced(condition);
        let inst = self.out.definition(mask.value());
        let is_in_scc = self.scc == mask.value() && inst >= self.epoch && self.out.order.last() == Some(&inst);
        if !mask.has(Source::CLEAN) || !is_in_scc && self.device.generation < Generation::Gfx8 {
            self.mask_op(masks::AND, mask.value(), self.exec);
        } else if !is_in_scc {
            let zero = self.mask_constant(false);
            self.emit(
                native(Op::Native, self.by_wave(masks::IS_NOT)),
                &[mask.value(), zero],
                &[],
                Constraints::default(),
            );
        }
        mask.has(Source::NEG)
    }

    /// Whether the last instruction gave the first source and set SCC where that is not the second, which is zero.
    fn left_scc_nonzero(&self, [value, other]: [Source; 2]) -> bool {
        use isa::Op::*;
        let inst = self.out.definition(value.value());
        self.constant_of(other) == Some(0)
            && inst >= self.epoch
            && self.out.order.last() == Some(&inst)
            && matches!(
                code::machine_op(self.out.get(inst)),
                Some(
                    s_and_b32
                        | s_or_b32
                        | s_xor_b32
                        | s_andn2_b32
                        | s_lshl_b32
                        | s_lshr_b32
                        | s_ashr_i32
                        | s_bfe_u32
                        | s_bfe_i32
                )
            )
    }

    fn compare_scalars(&mut self, op: isa::Op, sources: [Source; 2]) {
        if sources[0].halves() == 4 {
            self.salu_wide(op, &sources);
        } else {
            let operands = self.scalars(&sources);
            self.emit(native(Op::Native, op), &operands, &[], Constraints::default());
        }
    }

    /// A mask with every bit equal to SCC.
    pub(super) fn mask_from_scc(&mut self) -> Source {
        let operands = [true, false].map(|all| self.mask_constant(all));
        let select = native(Op::Native, self.by_wave(masks::SELECT)).flagged(Modifiers::GLUED);
        self.scc = self.emit_value(select, self.mask, &operands);
        Source::full_mask(self.scc)
    }

    pub(super) fn mask_op(&mut self, ops: [isa::Op; 2], a: Value, b: Value) -> Value {
        self.scc = self.emit_value(native(Op::Native, self.by_wave(ops)), self.mask, &[a, b]);
        self.scc
    }

    /// A mask that is not a constant.
    pub(super) fn mask_register(&mut self, mask: Value) -> Value {
        match self.out.ty(mask).is_allocated() {
            true => mask,
            false => self.emit_value(native(Op::Native, self.by_wave(masks::MOV)), self.mask, &[mask]),
        }
    }

    /// The mask of the active lanes in which the condition holds.
    pub(super) fn active_where(&mut self, condition: Source) -> Value {
        if let Some((op, sources)) = self.vector_comparison(condition) {
            return self.valu(op, &sources).value();
        }
        let mask = self.forced(condition);
        if mask.has(Source::NEG) {
            return self.mask_op(masks::AND_NOT, self.exec, mask.value());
        }
        let inst = self.out.definition(mask.value());
        let is_comparison =
            || code::machine_op(self.out.get(inst)).is_some_and(|op| op.info().format == isa::Format::Vopc);
        if inst.is_some() && inst >= self.epoch && is_comparison() {
            mask.value()
        } else {
            self.mask_op(masks::AND, mask.value(), self.exec)
        }
    }

    pub(super) fn boolean(&mut self, inst: Inst, op: Op) -> Source {
        if !op.is(Traits::ARITHMETIC) {
            return self.first_lanes(inst);
        }
        let [a, b, c] = self.operands(inst);
        match op {
            Op::Not => a.negated(),
            Op::And | Op::Or | Op::Xor => self.logic(op, a, b),
            Op::IEq if a.halves() == 0 => self.logic(Op::Xor, a, b).negated(),
            Op::INe if a.halves() == 0 => self.logic(Op::Xor, a, b),
            Op::Select if self.is_scalar_condition(a) => {
                let [b, c] = [b, c].map(|source| self.plain(source));
                let operands = if self.test(a) { [c.value(), b.value()] } else { [b.value(), c.value()] };
                let select = native(Op::Native, self.by_wave(masks::SELECT)).flagged(Modifiers::GLUED);
                Source::new(self.emit_value(select, self.mask, &operands), 0).with(b.flags() & c.flags())
            }
            Op::Select => self.select_masks(a, b, c),
            _ => match (self.scalar_comparison(inst), comparisons(op)) {
                (Some((op, sources)), _) => {
                    self.compare_scalars(op, sources);
                    self.mask_from_scc()
                }
                (_, Some(row)) => self.valu(row[usize::from(a.halves() / 2)], &[a, b]),
                _ => Source::NONE,
            },
        }
    }

    pub(super) fn select_masks(&mut self, condition: Source, if_true: Source, if_false: Source) -> Source {
        let condition = self.forced(condition);
        match (self.constant_of(if_true), self.constant_of(if_false)) {
            _ if self.is_undefined(if_true) => self.forced(if_false).without(Source::CLEAN | Source::FULL),
            _ if self.is_undefined(if_false) => self.forced(if_true).without(Source::CLEAN | Source::FULL),
            (Some(0), _) => self.logic(Op::And, condition.negated(), if_false),
            (Some(_), _) => self.logic(Op::Or, condition, if_false),
            (_, Some(0)) => self.logic(Op::And, condition, if_true),
            (_, Some(_)) => self.logic(Op::Or, condition.negated(), if_true),
            _ => {
                let (taken, other) =
                    (self.logic(Op::And, condition, if_true), self.logic(Op::And, condition.negated(), if_false));
                self.logic(Op::Or, taken, other)
            }
        }
    }

    /// Inversions move to the result, by De Morgan's laws, or into `s_andn2`.
    fn logic(&mut self, op: Op, a: Source, b: Source) -> Source {
        let (a, b) = (self.forced(a), self.forced(b));
        if op == Op::Or {
            return self.logic(Op::And, a.negated(), b.negated()).negated();
        }
        let (a, b) = if a.has(Source::NEG) { (b, a) } else { (a, b) };
        let both = a.flags() & b.flags();
        let (ops, flags) = match op {
            Op::Xor => (
                masks::XOR,
                (a.flags() ^ b.flags()) & Source::NEG | if both & Source::FULL != 0 { both & !Source::NEG } else { 0 },
            ),
            _ if a.has(Source::NEG) => (masks::OR, both),
            // Lanes that a wider comparison covered may be set in one mask and not in the other.
            _ if b.has(Source::NEG) => (masks::AND_NOT, if b.has(Source::FULL) { a.flags() } else { 0 }),
            _ => (masks::AND, both),
        };
        Source::new(self.mask_op(ops, a.value(), b.value()), 0).with(flags)
    }
}
