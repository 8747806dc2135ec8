//! Integer quotients and remainders of 32 and 64 bits.
//!
//! Constant divisors follow Granlund and Montgomery, "Division by invariant integers using multiplication". Others
//! refine a float reciprocal, as in Rodeheffer, "Software integer division".

use crate::build::Builder;
use crate::evaluate::sign_extend;
use kiln_engine::Value;
use kiln_engine::ir::{Op, Type};

/// The least shift, with its multiplier, for which the high product with any number up to `max` gives the quotient.
fn multiplier(divisor: u64, max: u64, width: u32) -> Option<(u64, u32)> {
    (0..=divisor.ilog2()).find_map(|shift| {
        let power = 1u128 << (width + shift);
        let factor = power.div_ceil(divisor.into());
        let excess = factor * u128::from(divisor) - power;
        (excess * u128::from(max) < power).then_some((factor as u64, shift))
    })
}

impl Builder<'_> {
    pub(super) fn divide(&mut self, op: Op, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let divisor = self.as_constant(b);
        match (op, divisor) {
            (_, Some(0)) => self.constant(ty, 0),
            (Op::URem, Some(divisor)) if divisor.is_power_of_two() => self.with_bits(Op::And, a, divisor - 1),
            (Op::IMod, Some(divisor)) if divisor.is_power_of_two() && divisor < ty.mask() / 2 => {
                self.with_bits(Op::And, a, divisor - 1)
            }
            (Op::UDiv, Some(divisor)) => self.unsigned_by_constant(a, divisor),
            (Op::IDiv, Some(divisor)) => self.signed_by_constant(a, sign_extend(divisor, ty.bits())),
            (Op::IMod, _) => self.modulo(a, b),
            (_, Some(divisor)) => {
                let quotient = self.binary(if op == Op::URem { Op::UDiv } else { Op::IDiv }, a, b);
                let product = self.binary(Op::IMul, quotient, b);
                let rest = self.binary(Op::ISub, a, product);
                if op == Op::URem && ty == Type::B32 {
                    self.assume_at_most(rest, self.max(a).min(divisor - 1) as u32);
                }
                rest
            }
            (Op::UDiv | Op::URem, None) => self.unsigned(a, b)[usize::from(op == Op::URem)],
            _ => {
                let signs = if op == Op::IDiv { self.binary(Op::Xor, a, b) } else { a };
                let (mask, a, b) = (self.sign_mask(signs), self.unary(Op::IAbs, a), self.unary(Op::IAbs, b));
                let magnitude = self.binary(if op == Op::IDiv { Op::UDiv } else { Op::URem }, a, b);
                self.negate_by_mask(magnitude, mask)
            }
        }
    }

    fn modulo(&mut self, a: Value, b: Value) -> Value {
        let rest = self.binary(Op::IRem, a, b);
        let wrong_side = if self.natural(b) {
            self.with_bits(Op::ILt, rest, 0)
        } else {
            let signs = self.binary(Op::Xor, rest, b);
            let (differ, nonzero) = (self.with_bits(Op::ILt, signs, 0), self.with_bits(Op::INe, rest, 0));
            self.binary(Op::And, differ, nonzero)
        };
        let moved = self.binary(Op::IAdd, rest, b);
        self.select(wrong_side, moved, rest)
    }

    fn unsigned_by_constant(&mut self, a: Value, divisor: u64) -> Value {
        let (ty, max) = (self.ty(a), self.max(a));
        if divisor.is_power_of_two() {
            return self.with_uint(Op::UShr, a, divisor.ilog2());
        }
        let (a, factor, shift) = match multiplier(divisor, max, ty.bits()) {
            Some((factor, shift)) => (a, factor, shift),
            None => {
                // Where rounding the multiplier up errs too much, rounding it down and adding one does not.
                let next = if ty == Type::B32 {
                    self.with_bits(Op::UAddSat, a, 1)
                } else {
                    let limited = self.with_bits(Op::UMin, a, u64::MAX - 1);
                    self.with_bits(Op::IAdd, limited, 1)
                };
                (next, ((1u128 << (ty.bits() + divisor.ilog2())) / u128::from(divisor)) as u64, divisor.ilog2())
            }
        };
        let high = self.with_bits(Op::UMulHigh, a, factor);
        self.with_uint(Op::UShr, high, shift)
    }

    fn signed_by_constant(&mut self, a: Value, divisor: i64) -> Value {
        let (width, magnitude) = (self.ty(a).bits(), divisor.unsigned_abs());
        let quotient = if magnitude == 1 {
            a
        } else if magnitude.is_power_of_two() {
            let mask = if magnitude == 2 { a } else { self.sign_mask(a) };
            let bias = self.with_uint(Op::UShr, mask, width - magnitude.ilog2());
            let biased = self.binary(Op::IAdd, a, bias);
            self.with_uint(Op::IShr, biased, magnitude.ilog2())
        } else {
            let (factor, shift) = multiplier(magnitude, (1 << (width - 1)) - 1, width).expect("a sign bit leaves room");
            let mut high = self.with_bits(Op::IMulHigh, a, factor);
            if factor >> (width - 1) != 0 {
                high = self.binary(Op::IAdd, high, a);
            }
            let (floor, negative) = (self.with_uint(Op::IShr, high, shift), self.with_uint(Op::UShr, a, width - 1));
            self.binary(Op::IAdd, floor, negative)
        };
        if divisor < 0 { self.negate(quotient) } else { quotient }
    }

    /// The quotient and the remainder.
    fn unsigned(&mut self, a: Value, b: Value) -> [Value; 2] {
        let is_small = self.max(a) < 1 << 19;
        let mut quotient = if is_small {
            // Half a unit is more than the floats can be off, so this needs no correction.
            let (dividend, reciprocal) = (self.convert(Op::UToF, Type::B32, a), self.float_reciprocal(b));
            let dividend = self.with_float(Op::FAdd, dividend, 0.5);
            let quotient = self.binary(Op::FMul, dividend, reciprocal);
            self.convert(Op::FToU, Type::B32, quotient)
        } else {
            let reciprocal = self.fixed_point_reciprocal(b);
            self.binary(Op::UMulHigh, a, reciprocal)
        };
        let product = self.binary(Op::IMul, quotient, b);
        let mut rest = self.binary(Op::ISub, a, product);
        for _ in 0..if is_small { 0 } else { 2 } {
            let too_small = self.compare(Op::UGe, rest, b);
            let (next, reduced) = (self.with_bits(Op::IAdd, quotient, 1), self.binary(Op::ISub, rest, b));
            quotient = self.select(too_small, next, quotient);
            // The difference wraps where the remainder is already small enough.
            rest = if self.ty(a) == Type::B32 {
                self.binary(Op::UMin, rest, reduced)
            } else {
                self.select(too_small, reduced, rest)
            };
        }
        [quotient, rest]
    }

    fn float_reciprocal(&mut self, b: Value) -> Value {
        let divisor = self.convert(Op::UToF, Type::B32, b);
        self.unary(Op::FRcp, divisor)
    }

    /// A little less than 2^width / `b`.
    fn fixed_point_reciprocal(&mut self, b: Value) -> Value {
        let (ty, estimate) = (self.ty(b), self.float_reciprocal(b));
        // The margin covers the roundings, and a reciprocal that is one place above the nearest, as AGX's may be.
        let scale = self.uint(((127 + ty.bits()) << 23) - 4);
        let scaled = self.binary(Op::FMul, estimate, scale);
        let mut reciprocal = self.convert(Op::FToU, ty, scaled);
        let negated = self.negate(b);
        for _ in 0..ty.bits() / 32 {
            let error = self.binary(Op::IMul, negated, reciprocal);
            let step = self.binary(Op::UMulHigh, reciprocal, error);
            reciprocal = self.binary(Op::IAdd, reciprocal, step);
        }
        reciprocal
    }
}
