//! Statements that write results or involve other invocations.

use super::floats::{exact_bits, tame};
use super::{
    Generator, Role, apply, assign, barrier, builtin, convert, number, resize, select, test, when, with_constant,
};
use crate::ops::Op::{self, *};
use crate::program::{Action, Builtin, Collective, Expr, Source, Space, Span, Stmt, Variable};
use crate::types::{BOOL, Scalar, Ty, U32, U64};

pub const ATOMICS: [Op; 10] = [Add, Add, Sub, And, Or, Xor, UMin, UMax, SMin, SMax];
/// In each output array that results are reported to, for each invocation.
const SLOTS: usize = 4;

impl Generator {
    /// Stores a value in a slot of its own.
    pub(super) fn report(&mut self, block: &mut Vec<Stmt>, mut value: Expr) {
        if value.ty.0 == Scalar::Bool {
            let ty = value.ty.of(Scalar::U32);
            value = select(value, Expr::splat(ty, 1), Expr::splat(ty, 0));
        }
        let has_room = |&(name, taken): &(usize, usize)| self.program.variables[name].ty == value.ty && taken < SLOTS;
        let index = self.reports.iter().position(has_room).unwrap_or(self.reports.len());
        if index == self.reports.len() {
            let length = self.program.invocations() * self.program.groups * SLOTS;
            let name = self.variable(Space::Output, value.ty, Some(length));
            self.reports.push((name, 0));
        }
        let (name, taken) = self.reports[index];
        self.reports[index].1 += 1;
        block.push(assign(self.slot(name, SLOTS, number(taken)), value));
    }

    /// Mixes a recent variable into the checksum.
    pub(super) fn mix(&mut self, block: &mut Vec<Stmt>) {
        let recent = self.scope.iter().rev().take(3).filter(|(_, role)| !matches!(role, Role::Total(_)));
        let Some(&(name, role)) = self.rng.choice(recent.collect::<Vec<_>>()) else { return };
        let mut value = self.element(name, role, 0, false);
        if value.ty.1 > 1 || value.ty.0.is_float() || value.ty == U64 {
            return self.report(block, value);
        }
        value = if value.ty == BOOL { select(value, number(3), number(4)) } else { resize(value, Scalar::U32) };
        let checksum = self.at(self.checksum, []);
        block.push(assign(checksum.clone(), apply(Add, [with_constant(Mul, checksum, 31), value])));
    }

    /// Writes to shared memory what other invocations will read.
    pub(super) fn exchange(&mut self, block: &mut Vec<Stmt>) {
        let Some((board, _)) = self.find(|_, role| role == Role::Board) else { return };
        let place = self.slot(board, 1, number(0));
        let (value, condition) = (self.expression(place.ty, 2, false), self.expression(BOOL, 1, false));
        let mut store = assign(place, self.bind(block, value, Role::Frozen));
        if self.chance(30) {
            store = when(self.bind(block, condition, Role::Frozen), vec![store]);
        }
        block.extend([barrier(), store, barrier()]);
        let read = self.element(board, Role::Board, 1, false);
        self.bind(block, read, Role::Free);
    }

    /// Loads and stores in one array that may hit the same element, so their order matters.
    pub(super) fn churn(&mut self, block: &mut Vec<Stmt>) {
        let is_array = |variable: &Variable, role| {
            matches!(role, Role::Slots(_)) || role == Role::Free && variable.length.is_some()
        };
        let Some((name, role)) = self.find(is_array) else { return };
        for step in 0..self.rng.usize(2..6) {
            let place = self.element(name, role, 2, false);
            if step % 2 == 0 {
                self.report(block, place);
            } else {
                let value = if self.chance(50) { self.constant(place.ty) } else { self.leaf(place.ty, false) };
                block.push(assign(place, value));
            }
        }
    }

    pub(super) fn atomic(&mut self, block: &mut Vec<Stmt>) {
        let types = [U32, if self.extras { U64 } else { U32 }];
        let found =
            self.find(|variable, role| matches!(role, Role::Slots(_) | Role::Total(_)) && types.contains(&variable.ty));
        let Some((name, role)) = found else { return };
        let (same_place, same_value) = (self.chance(50), self.chance(40));
        let place = self.element(name, role, 1, same_place);
        let value = self.expression(place.ty, 1, same_value);
        if let Role::Total(op) = role {
            return block.push(Stmt::new(Action::Atomic(Some(op)), [place, value]));
        }
        let (ty, old) = (place.ty, self.local(place.ty, None));
        let mut args = vec![place.clone(), value, self.at(old, [])];
        let action = match self.rng.u32(..6) {
            0 => Action::Atomic(None),
            1 => {
                args.push(select(self.expression(BOOL, 1, false), place, self.leaf(ty, false)));
                Action::CompareExchange
            }
            _ => Action::Atomic(Some(self.pick(&ATOMICS))),
        };
        block.push(Stmt::new(action, args));
        self.scope.push((old, Role::Free));
    }

    /// The result is not yet in scope.
    fn gather(&mut self, block: &mut Vec<Stmt>, collective: Collective, ty: Ty, operands: &[Expr]) -> Expr {
        let name = self.local(ty, None);
        block.push(Stmt::new(Action::Subgroup(collective), [&[self.at(name, [])], operands].concat()));
        self.at(name, [])
    }

    pub(super) fn collective(&mut self, block: &mut Vec<Stmt>) {
        let (ty, uniform) = (self.any_type(), self.chance(20));
        let (value, condition) = (self.expression(ty, 1, uniform), self.expression(BOOL, 1, uniform));
        let span = self.pick(&[Span::All, Span::Inclusive, Span::Exclusive]);
        let result = match self.rng.u32(..20) {
            0..3 => {
                let vote = self.pick(&[Collective::Elect, Collective::All, Collective::Any]);
                self.gather(block, vote, BOOL, &[condition])
            }
            3 if ty.1 == 1 && !ty.0.is_float() => self.gather(block, Collective::AllEqual, BOOL, &[value]),
            4 => self.gather(block, Collective::Ballot, U64, &[condition]),
            5 => self.gather(block, Collective::Count(span), U32, &[condition]),
            6 | 7 => self.gather(block, Collective::First, ty, &[value]),
            8..16 if !(ty.0.is_float() && self.program.strict_floats) => self.reduce(block, value, span),
            _ => self.read_lane(block, value),
        };
        self.scope.push((result.variable(), Role::Free));
    }

    fn reduce(&mut self, block: &mut Vec<Stmt>, mut value: Expr, span: Span) -> Expr {
        let (ty, span) = (value.ty, if self.chance(20) { Span::Cluster(1 << self.rng.u32(..6)) } else { span });
        let op = match ty.0 {
            Scalar::Bool => self.pick(&[Both, Either, Differ]),
            scalar if scalar.is_integer() => self.pick(&[Add, Add, Mul, And, Or, Xor, UMin, UMax, SMin, SMax]),
            _ if span == Span::Exclusive => FAdd,
            _ => self.pick(&[FAdd, FMin, FMax]),
        };
        // Over many lanes, most of these would otherwise come out as zero or an extreme, which hides a wrong identity.
        value = match op {
            FAdd => self.whole(ty, exact_bits(ty.0) - 6, 1, false),
            Mul | And | UMin | SMin => with_constant(Or, with_constant(Shr, value, 1), self.rng.u64(..64) * 2 + 1),
            SMax => with_constant(And, with_constant(Or, value, ty.0.sign_bit()), !2),
            _ => value,
        };
        let result = self.gather(block, Collective::Reduce(op, span), ty, &[value]);
        block.extend((op == FAdd).then(|| assign(result.clone(), tame(result.clone()))));
        result
    }

    /// What comes from an inactive lane is replaced.
    fn read_lane(&mut self, block: &mut Vec<Stmt>, value: Expr) -> Expr {
        use Source::*;
        let (source, lane) =
            (self.pick(&[Shuffle, Shuffle, Xor, Up, Down, Broadcast, QuadBroadcast, QuadSwap]), builtin(Builtin::Lane));
        let operand = match source {
            Broadcast => number(self.rng.usize(..32)),
            QuadBroadcast => number(self.rng.usize(..4)),
            QuadSwap => number(self.rng.usize(..3)),
            _ if self.chance(40) => number(self.pick(&[1, 2, 3, 4, 8, 15, 16, 31, 32])),
            _ => {
                let uniform = source != Shuffle || self.chance(25);
                self.below(64, 1, uniform)
            }
        };
        let other = match source {
            Shuffle | Broadcast => operand.clone(),
            Xor => apply(Op::Xor, [lane, operand.clone()]),
            Up => apply(Sub, [lane, operand.clone()]),
            Down => apply(Add, [lane, operand.clone()]),
            QuadBroadcast => apply(Or, [with_constant(And, lane, !3), operand.clone()]),
            QuadSwap => apply(Op::Xor, [lane, with_constant(Add, operand.clone(), 1)]),
        };
        let ty = value.ty;
        let active = self.gather(block, Collective::Ballot, U64, &[Expr::splat(BOOL, 1)]);
        let result = self.gather(block, Collective::Read(source), ty, &[value, operand]);
        let bit = convert(UConvert, Scalar::U32, [apply(Shr, [active, with_constant(And, other.clone(), 63)])]);
        let is_missing =
            apply(Either, [test(Equal, [with_constant(And, bit, 1), number(0)]), test(UGreater, [other, number(63)])]);
        block.push(when(is_missing, vec![assign(result.clone(), self.constant(ty))]));
        result
    }
}
