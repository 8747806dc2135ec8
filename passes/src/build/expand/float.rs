//! Float operations and conversions in terms of more basic ones.

use crate::build::Builder;
use crate::evaluate::from_f64;
use kiln_engine::Value;
use kiln_engine::ir::{Modifiers, Op, Type};

const WORD: f64 = 4294967296.0;

impl Builder<'_> {
    pub(super) fn expand_float(&mut self, op: Op, ty: Type, [a, b, _]: [Value; 3]) -> Option<Value> {
        Some(match op {
            Op::FDiv => {
                let reciprocal = self.unary(Op::FRcp, b);
                self.binary(Op::FMul, a, reciprocal)
            }
            Op::FPow => {
                let logarithm = self.unary(Op::FLog2, a);
                let scaled = self.binary(Op::FMul, logarithm, b);
                self.unary(Op::FExp2, scaled)
            }
            Op::FSign if ty == Type::B32 => {
                // Adding zero leaves only one zero, after which the bits have the same sign as the number.
                let bits = self.with_float(Op::FAdd, a, 0.0);
                let floor = self.with_uint(Op::IMax, bits, u32::MAX);
                let sign = self.with_uint(Op::IMin, floor, 1);
                self.convert(Op::IToF, ty, sign)
            }
            Op::FSign => {
                let [zero, one, minus_one] = [0.0, 1.0, -1.0].map(|number| self.float(ty, number));
                let (positive, negative) = (self.compare(Op::FLt, zero, a), self.compare(Op::FLt, a, zero));
                let not_positive = self.select(negative, minus_one, zero);
                self.select(positive, one, not_positive)
            }
            Op::FSat => {
                let floor = self.with_float(Op::FMax, a, 0.0);
                self.with_float(Op::FMin, floor, 1.0)
            }
            Op::FFract => {
                let (floor, one) = (self.unary(Op::FFloor, a), self.float(ty, 1.0));
                let (rest, below_one) = (self.subtract(a, floor), self.constant(ty, from_f64(ty, 1.0, false) - 1));
                let rounded_up = self.compare(Op::FGe, rest, one);
                self.select(rounded_up, below_one, rest)
            }
            // These take denormals to be flushed. Two factors then cover every exponent that leaves a normal number.
            Op::FLdexp if ty == Type::B32 => {
                let floor = self.with_uint(Op::IMax, b, -254i32 as u32);
                let exponent = self.with_uint(Op::IMin, floor, 254);
                let first = self.with_uint(Op::IShr, exponent, 1);
                [first, self.binary(Op::ISub, exponent, first)].into_iter().fold(a, |product, part| {
                    let biased = self.with_uint(Op::IAdd, part, 127);
                    let factor = self.with_uint(Op::Shl, biased, 23);
                    self.binary(Op::FMul, product, factor)
                })
            }
            Op::FrexpMantissa | Op::FrexpExponent if self.ty(a) == Type::B32 => {
                let (biased, is_zero) = (self.extract_bits(a, 23, 8), self.with_float(Op::FEq, a, 0.0));
                let (of_zero, usual) = if op == Op::FrexpExponent {
                    (self.uint(0), self.with_uint(Op::ISub, biased, 126))
                } else {
                    let fraction = self.with_uint(Op::And, a, 0x807f_ffff);
                    (a, self.with_uint(Op::Or, fraction, 0.5f32.to_bits()))
                };
                self.select(is_zero, of_zero, usual)
            }
            _ => return None,
        })
    }

    pub(super) fn subtract(&mut self, a: Value, b: Value) -> Value {
        let negated = self.unary(Op::FNeg, b);
        self.binary(Op::FAdd, a, negated)
    }

    /// 16-bit arithmetic done in 32 bits.
    pub(super) fn through_single(&mut self, op: Op, ty: Type, operands: [Value; 3]) -> Value {
        let widen = |value: Value| {
            if value.is_some() && self.ty(value) == Type::B16 {
                self.convert(Op::FToF, Type::B32, value)
            } else {
                value
            }
        };
        let operands = operands.map(widen);
        if ty != Type::B16 {
            return self.arithmetic(op, ty, operands, Modifiers::NONE);
        }
        let wide = self.arithmetic(op, Type::B32, operands, Modifiers::NONE);
        self.convert(Op::FToF, ty, wide)
    }

    pub(super) fn expand_conversion(&mut self, op: Op, ty: Type, a: Value) -> Option<Value> {
        let through = |builder: &mut Self, first: Op, second: Op| {
            let single = builder.convert(first, Type::B32, a);
            builder.convert(second, ty, single)
        };
        Some(match (op, self.ty(a), ty) {
            (Op::FToI | Op::FToU, Type::B16, _) | (Op::FToF, Type::B16, Type::B64) => through(self, Op::FToF, op),
            (Op::IToF | Op::UToF, _, Type::B16) => through(self, op, Op::FToF),
            (Op::FToF | Op::FToHalfEven | Op::FToHalfZero, Type::B64, Type::B16) => {
                let odd = self.narrow_to_odd(a);
                self.convert(op, ty, odd)
            }
            (Op::FToI | Op::FToU, _, Type::B64) => self.float_to_wide(op == Op::FToI, a),
            (Op::IToF | Op::UToF, Type::B64, Type::B64) => {
                let [low, high] = self.unpack(a);
                let (low, high, scale) =
                    (self.convert(Op::UToF, ty, low), self.convert(op, ty, high), self.float(ty, WORD));
                self.ternary(Op::FFma, high, scale, low)
            }
            (Op::UToF, Type::B64, _) => self.wide_to_single(a),
            (Op::IToF, Type::B64, _) => {
                let (magnitude, [_, high]) = (self.unary(Op::IAbs, a), self.unpack(a));
                let (number, sign) = (self.wide_to_single(magnitude), self.with_uint(Op::And, high, 1 << 31));
                self.binary(Op::Or, number, sign)
            }
            _ => return None,
        })
    }

    /// A double cut to 32 bits, the last of which tells whether any were lost, so that it can be rounded again.
    fn narrow_to_odd(&mut self, a: Value) -> Value {
        let single = self.convert(Op::FToF, Type::B32, a);
        let back = self.convert(Op::FToF, Type::B64, single);
        let (before, after) = (self.unary(Op::FAbs, a), self.unary(Op::FAbs, back));
        let (grew, inexact) = (self.compare(Op::FLt, before, after), self.compare(Op::FNe, a, back));
        let (grew, inexact) = (self.one_if(grew), self.one_if(inexact));
        let cut = self.binary(Op::ISub, single, grew);
        self.binary(Op::Or, cut, inexact)
    }

    fn wide_to_single(&mut self, a: Value) -> Value {
        let [_, high] = self.unpack(a);
        let top = self.unary(Op::UFindMsb, high);
        let (excess, last) = (self.with_uint(Op::IAdd, top, 1), self.uint(31));
        let count = self.binary(Op::ISub, last, top);
        let shifted = self.binary(Op::Shl, a, count);
        let [lost, kept] = self.unpack(shifted);
        let sticky = self.with_uint(Op::UMin, lost, 1);
        let odd = self.binary(Op::Or, kept, sticky);
        let number = self.convert(Op::UToF, Type::B32, odd);
        self.binary(Op::FLdexp, number, excess)
    }

    fn float_to_wide(&mut self, signed: bool, a: Value) -> Value {
        let ty = self.ty(a);
        let magnitude = if signed { self.unary(Op::FAbs, a) } else { a };
        let scaled = self.with_float(Op::FMul, magnitude, 1.0 / WORD);
        let (high, scale) = (self.unary(Op::FTrunc, scaled), self.float(ty, -WORD));
        let low = self.ternary(Op::FFma, high, scale, magnitude);
        let [low, high] = [low, high].map(|half| self.convert(Op::FToU, Type::B32, half));
        let bits = self.pack(low, high);
        let too_large = self.with_float(Op::FGe, magnitude, WORD * WORD / if signed { 2.0 } else { 1.0 });
        let largest = self.constant(Type::B64, u64::MAX >> u32::from(signed));
        if !signed {
            return self.select(too_large, largest, bits);
        }
        let (negative, negated, least) =
            (self.with_float(Op::FLt, a, 0.0), self.negate(bits), self.unary(Op::Not, largest));
        let (value, limit) = (self.select(negative, negated, bits), self.select(negative, least, largest));
        self.select(too_large, limit, value)
    }
}
