//! Float expressions that have one right result.
//!
//! With float controls they use the correctly rounded operations, on any values. Without, they keep to whole numbers that
//! are small enough never to round, so that fusing and reassociating change nothing.

use super::{Generator, apply, convert, select, test, with_constant};
use crate::ops::Op::{self, *};
use crate::program::{Expr, Node};
use crate::types::{Scalar, Ty, U32};

const ROUNDINGS: [Op; 4] = [Floor, Ceil, Trunc, RoundEven];
#[rustfmt::skip]
const COMPARISONS: [Op; 12] = [
    FEqual, FDiffer, FLess, FAtMost, FGreater, FAtLeast,
    FNotDiffer, FNotEqual, FNotAtLeast, FNotGreater, FNotAtMost, FNotLess,
];

fn float(ty: Ty, value: f64) -> Expr {
    Expr::splat(ty, ty.0.round(value))
}

fn scale(value: Expr, exponent: i32) -> Expr {
    let factor = float(value.ty, 2f64.powi(exponent));
    apply(FMul, [value, factor])
}

/// Whole numbers of this many bits are exact, with room for a half.
pub fn exact_bits(scalar: Scalar) -> u32 {
    if scalar == Scalar::F16 { 9 } else { 21 }
}

/// A whole number modulo the range of variables.
pub fn tame(value: Expr) -> Expr {
    let bits = value.ty.0.tame_bits() as i32;
    scale(apply(Fract, [scale(value, -bits)]), bits)
}

impl Generator {
    pub(super) fn strict_float(&mut self, ty: Ty, depth: u32, uniform: bool) -> Expr {
        let integer = ty.of(self.integer_scalar());
        match (self.rng.u32(..20), self.scalar(|scalar| scalar.is_float() && scalar != ty.0)) {
            (0..3, _) => apply(self.pick(&[FNegate, FAbs]), self.several::<1>(ty, depth, uniform)),
            (3, _) => apply(self.pick(&ROUNDINGS), self.several::<1>(ty, depth, uniform)),
            (4..6, _) => convert(self.pick(&[UToFloat, SToFloat]), ty.0, self.several::<1>(integer, depth, uniform)),
            (6..9, Some(other)) => convert(FConvert, ty.0, self.several::<1>(ty.of(other), depth, uniform)),
            (9, _) => {
                let (op, [a, b]) = (self.pick(&[NMin, NMax]), [self.leaf(ty, uniform), self.leaf(ty, uniform)]);
                select(test(FEqual, [a.clone(), b.clone()]), a.clone(), apply(op, [a, b]))
            }
            (10, _) => {
                let limit = float(ty, self.pick(&[1.0, -1.0, 0.5, 100.0, f64::INFINITY]));
                apply(self.pick(&[NMin, NMax]), [self.expression(ty, depth, uniform), limit])
            }
            (11, _) if integer.0.bits() == ty.0.bits() => Expr::new(ty, Node::Bitcast, [self.leaf(integer, uniform)]),
            (12 | 13, _) if ty.0 == Scalar::F32 => {
                let halves = Expr::new(Ty(ty.0, 2), Node::UnpackHalves, self.several::<1>(U32, depth, uniform));
                self.swizzle(ty, vec![halves])
            }
            _ => apply(self.pick(&[FAdd, FSub, FMul]), self.several::<2>(ty, depth, uniform)),
        }
    }

    pub(super) fn tame_float(&mut self, ty: Ty, depth: u32, uniform: bool) -> Expr {
        match self.chance(60) {
            true => tame(self.whole(ty, exact_bits(ty.0), depth, uniform)),
            false => self.whole(ty, ty.0.tame_bits(), depth, uniform),
        }
    }

    /// A whole number whose magnitude is at most two to the power of `bits`.
    pub(super) fn whole(&mut self, ty: Ty, bits: u32, depth: u32, uniform: bool) -> Expr {
        let (tame, limit) = (ty.0.tame_bits(), 2f64.powi(bits as i32));
        if bits < tame && self.chance(50) {
            return float(ty, self.rng.i32(-(1 << bits)..=1 << bits).into());
        }
        if depth == 0 || bits < 2 || self.chance(10) {
            let leaf = self.leaf(ty, uniform);
            return if bits >= tame {
                leaf
            } else {
                apply(FClamp, [leaf, float(ty, self.pick(&[0.0, -limit])), float(ty, limit)])
            };
        }
        let (depth, other) = (depth - 1, self.scalar(|scalar| scalar.is_float() && scalar != ty.0));
        let (roll, half, integer) = (self.rng.u32(..24), (bits - 1) / 2, ty.of(self.integer_scalar()));
        let (sum, extreme) = (self.pick(&[FAdd, FSub]), self.pick(&[FMin, FMax, FMin, FMax, NMin, NMax]));
        let (unary, rounding) = (self.pick(&[FNegate, FNegate, FAbs, FAbs, FSign]), self.pick(&ROUNDINGS));
        let mut whole = |ty, bits| self.whole(ty, bits, depth, uniform);
        match (roll, other) {
            (0..4, _) => apply(FMul, [whole(ty, bits / 2), whole(ty, bits - bits / 2)]),
            (4, _) => apply(Fma, [whole(ty, half), whole(ty, half), whole(ty, bits - 1)]),
            (5..8, _) => apply(unary, [whole(ty, bits)]),
            (8..10, _) => apply(extreme, [whole(ty, bits), whole(ty, bits)]),
            (10, _) => apply(rounding, [scale(whole(ty, bits), -2)]),
            (11, _) => apply(Step, [whole(ty, bits), whole(ty, bits)]),
            (12, _) => scale(apply(FClamp, [scale(whole(ty, bits), -2), float(ty, 0.0), float(ty, 1.0)]), 2),
            (13, _) if ty.1 == 1 => {
                let vector = Ty(ty.0, 2 + bits as usize % 3);
                Expr::new(ty, Node::Dot, [whole(vector, bits / 2 - 1), whole(vector, bits / 2 - 1)])
            }
            (14..17, Some(other)) => convert(FConvert, ty.0, [whole(ty.of(other), bits.min(exact_bits(other)))]),
            (17, _) => {
                let masked = with_constant(And, self.expression(integer, depth, uniform), (1 << bits) - 1);
                convert(UToFloat, ty.0, [masked])
            }
            (18, _) => {
                let shift = integer.0.bits().saturating_sub(bits).into();
                convert(SToFloat, ty.0, [with_constant(Sar, self.expression(integer, depth, uniform), shift)])
            }
            _ => apply(sum, [whole(ty, bits - 1), whole(ty, bits - 1)]),
        }
    }

    fn any_float(&mut self, ty: Ty, depth: u32, uniform: bool) -> Expr {
        match self.program.strict_floats {
            true => self.expression(ty, depth, uniform),
            false => self.whole(ty, exact_bits(ty.0), depth, uniform),
        }
    }

    pub(super) fn float_condition(&mut self, ty: Ty, depth: u32, uniform: bool) -> Expr {
        let first = self.any_float(ty, depth, uniform);
        if self.chance(10) {
            return test(self.pick(&[IsNan, IsInf]), [first]);
        }
        let second = if self.chance(25) { float(ty, 0.0) } else { self.any_float(ty, depth, uniform) };
        test(self.pick(&COMPARISONS), [first, second])
    }

    /// Never a NaN, nor a zero whose sign is open.
    pub(super) fn float_with_known_bits(&mut self, ty: Ty, depth: u32, uniform: bool) -> Expr {
        let value = self.any_float(ty, depth.min(2), uniform);
        match self.program.strict_floats {
            true => select(test(IsNan, [value.clone()]), float(ty, 3.0), value),
            false => apply(FAdd, [value, float(ty, 0.5)]),
        }
    }

    pub(super) fn float_to_integer(&mut self, ty: Ty, from: Scalar, depth: u32, uniform: bool) -> Expr {
        let (source, op) = (ty.of(from), self.pick(&[FloatToS, FloatToU]));
        let magnitude = |value| if op == FloatToU { apply(FAbs, [value]) } else { value };
        if !self.program.strict_floats && (ty, from) == (U32, Scalar::F32) && self.chance(30) {
            let pair = self.whole(Ty(from, 2), exact_bits(Scalar::F16), depth, uniform);
            return Expr::new(ty, Node::PackHalves, [apply(FAdd, [pair, float(Ty(from, 2), 0.5)])]);
        }
        if !self.program.strict_floats {
            let value = self.whole(source, exact_bits(from).min(ty.0.bits() - 2), depth, uniform);
            let value = if self.chance(30) { scale(value, -1) } else { value };
            return convert(op, ty.0, [magnitude(value)]);
        }
        let value = self.expression(source, depth.min(1), uniform);
        let limit = float(source, 2f64.powi(ty.0.bits() as i32 - i32::from(op == FloatToS)));
        let fits = test(FLess, [apply(FAbs, [value.clone()]), limit]);
        select(fits, convert(op, ty.0, [magnitude(value)]), Expr::splat(ty, 5))
    }
}
