//! 64-bit roots and reciprocals from the target's estimates, and rounding to whole numbers without instructions for it.

use crate::build::Builder;
use kiln_engine::Value;
use kiln_engine::ir::{Modifiers, Op, Type};

impl Builder<'_> {
    pub(super) fn expand_double(&mut self, op: Op, a: Value) -> Option<Value> {
        if !self.is_native(Op::FFma, Type::B64, Type::B64) {
            return None;
        }
        Some(match op {
            Op::FRcp => {
                let (estimate, one) = (self.estimate(op, a), self.float(Type::B64, 1.0));
                let refined = (0..2).fold(estimate, |reciprocal, _| {
                    let error = self.less_product(one, a, reciprocal);
                    self.ternary(Op::FFma, reciprocal, error, reciprocal)
                });
                self.unless_nan(refined, estimate)
            }
            Op::FRsq | Op::FSqrt => self.root(op, a),
            Op::FTrunc => self.truncate(a),
            Op::FFloor | Op::FCeil => {
                let whole = self.unary(Op::FTrunc, a);
                let (lesser, greater, step) = if op == Op::FFloor { (a, whole, -1.0) } else { (whole, a, 1.0) };
                let (wrong_way, stepped) =
                    (self.compare(Op::FLt, lesser, greater), self.with_float(Op::FAdd, whole, step));
                self.select(wrong_way, stepped, whole)
            }
            Op::FRoundEven => self.round_to_even(a),
            _ => return None,
        })
    }

    fn estimate(&mut self, op: Op, a: Value) -> Value {
        self.number(op, Type::B64, [a, Value::NONE, Value::NONE], Modifiers::EXACT)
    }

    /// `a - b * c`, rounded once.
    fn less_product(&mut self, a: Value, b: Value, c: Value) -> Value {
        let negated = self.unary(Op::FNeg, b);
        self.ternary(Op::FFma, negated, c, a)
    }

    /// Refining the result for a zero or an infinity gives a NaN.
    fn unless_nan(&mut self, refined: Value, special: Value) -> Value {
        let is_number = self.compare(Op::FEq, refined, refined);
        self.select(is_number, refined, special)
    }

    /// One step of Goldschmidt's method, then one of Newton's.
    fn root(&mut self, op: Op, a: Value) -> Value {
        let (estimate, half) = (self.estimate(Op::FRsq, a), self.float(Type::B64, 0.5));
        let (root, half_inverse) = (self.binary(Op::FMul, a, estimate), self.binary(Op::FMul, estimate, half));
        let error = self.less_product(half, half_inverse, root);
        let [root, half_inverse] = [root, half_inverse].map(|value| self.ternary(Op::FFma, value, error, value));
        if op == Op::FSqrt {
            let rest = self.less_product(a, root, root);
            let refined = self.ternary(Op::FFma, rest, half_inverse, root);
            let negative = self.with_float(Op::FLt, a, 0.0);
            let special = self.select(negative, estimate, a);
            return self.unless_nan(refined, special);
        }
        let (inverse, half_root) =
            (self.binary(Op::FAdd, half_inverse, half_inverse), self.binary(Op::FMul, half_inverse, a));
        let error = self.less_product(half, inverse, half_root);
        let refined = self.ternary(Op::FFma, inverse, error, inverse);
        self.unless_nan(refined, estimate)
    }

    fn truncate(&mut self, a: Value) -> Value {
        let [_, high] = self.unpack(a);
        let field = self.extract_bits(high, 20, 11);
        let exponent = self.with_uint(Op::ISub, field, 1023);
        let (count, below_one) = (self.with_uint(Op::UMin, exponent, 52), self.with_bits(Op::ILt, exponent, 0));
        let [fraction, all_but_sign] = [12, 1].map(|zeros| self.constant(Type::B64, u64::MAX >> zeros));
        let fraction = self.binary(Op::UShr, fraction, count);
        let dropped = self.select(below_one, all_but_sign, fraction);
        let kept = self.unary(Op::Not, dropped);
        self.binary(Op::And, a, kept)
    }

    /// Every step is exact, so the rounding mode does not matter.
    fn round_to_even(&mut self, a: Value) -> Value {
        let magnitude = self.unary(Op::FAbs, a);
        let halved = self.with_float(Op::FMul, magnitude, 0.5);
        let pairs = self.unary(Op::FTrunc, halved);
        let even = self.binary(Op::FAdd, pairs, pairs);
        let (rest, half) = (self.subtract(magnitude, even), self.float(Type::B64, 0.5));
        let steps = [(self.compare(Op::FLt, half, rest), 1.0), (self.with_float(Op::FGe, rest, 1.5), 2.0)];
        let zero = self.float(Type::B64, 0.0);
        let step = steps.into_iter().fold(zero, |step, (reached, number)| {
            let number = self.float(Type::B64, number);
            self.select(reached, number, step)
        });
        let (rounded, sign) = (self.binary(Op::FAdd, even, step), self.with_bits(Op::And, a, 1 << 63));
        self.binary(Op::Or, rounded, sign)
    }
}
