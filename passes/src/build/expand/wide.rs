//! 64-bit integer operations on their 32-bit halves.

use crate::build::Builder;
use kiln_engine::Value;
use kiln_engine::ir::{Op, Type};

impl Builder<'_> {
    pub(super) fn expand_wide(&mut self, op: Op, operands: [Value; 3]) -> Option<Value> {
        let mut split =
            |value: Value| if value.is_some() && self.ty(value) == Type::B64 { self.unpack(value) } else { [value; 2] };
        if matches!(op, Op::Low | Op::High | Op::Pack) {
            return None;
        }
        let [a, b, c] = operands.map(&mut split);
        let [low, high] = match op {
            Op::And | Op::Or | Op::Xor | Op::Not | Op::Select => {
                [0, 1].map(|half| self.arithmetic(op, Type::B32, [a[half], b[half], c[half]], Default::default()))
            }
            Op::IAdd | Op::ISub => {
                let [low, high] = [0, 1].map(|half| self.binary(op, a[half], b[half]));
                let carries =
                    if op == Op::IAdd { self.compare(Op::ULt, low, a[0]) } else { self.compare(Op::ULt, a[0], b[0]) };
                let carry = self.one_if(carries);
                [low, self.binary(op, high, carry)]
            }
            Op::IMul => self.wide_product(a, b),
            Op::UMulHigh => return Some(self.wide_high_product(a, b)),
            Op::Shl | Op::UShr | Op::IShr => self.wide_shift(op, a, b[0]),
            Op::BitReverse => [a[1], a[0]].map(|half| self.unary(op, half)),
            Op::BitCount => {
                let [low, high] = a.map(|half| self.unary(op, half));
                return Some(self.binary(Op::IAdd, low, high));
            }
            Op::FindLsb | Op::UFindMsb => {
                // Setting a bit leaves the -1 of an empty half as it is.
                let [low, high] = a.map(|half| self.unary(op, half));
                let high = self.with_uint(Op::Or, high, 32);
                return Some(self.binary(if op == Op::FindLsb { Op::UMin } else { Op::IMax }, low, high));
            }
            Op::IEq | Op::INe => {
                let [low, high] = [0, 1].map(|half| self.compare(op, a[half], b[half]));
                return Some(self.binary(if op == Op::IEq { Op::And } else { Op::Or }, low, high));
            }
            Op::ILt | Op::IGe | Op::ULt | Op::UGe => {
                let low = self.compare(if matches!(op, Op::ILt | Op::ULt) { Op::ULt } else { Op::UGe }, a[0], b[0]);
                let (high, tied) = (self.compare(op, a[1], b[1]), self.compare(Op::IEq, a[1], b[1]));
                return Some(self.select(tied, low, high));
            }
            _ => return None,
        };
        Some(self.pack(low, high))
    }

    fn wide_product(&mut self, a: [Value; 2], b: [Value; 2]) -> [Value; 2] {
        let low = self.binary(Op::IMul, a[0], b[0]);
        if [a, b].into_iter().all(|[low, high]| self.sign_mask(low) == high) {
            return [low, self.binary(Op::IMulHigh, a[0], b[0])];
        }
        let carried = self.binary(Op::UMulHigh, a[0], b[0]);
        let high = [(a[0], b[1]), (a[1], b[0])].into_iter().fold(carried, |sum, (x, y)| {
            let product = self.binary(Op::IMul, x, y);
            self.binary(Op::IAdd, sum, product)
        });
        [low, high]
    }

    fn wide_high_product(&mut self, a: [Value; 2], b: [Value; 2]) -> Value {
        // `x * y + addend` fits 64 bits, even with a second addend.
        let zero = self.uint(0);
        let multiply_add = |builder: &mut Self, x, y, addends: &[Value]| {
            let [low, high] = [Op::IMul, Op::UMulHigh].map(|op| builder.binary(op, x, y));
            let product = builder.pack(low, high);
            addends.iter().fold(product, |sum, &addend| {
                let addend = builder.pack(addend, zero);
                builder.binary(Op::IAdd, sum, addend)
            })
        };
        let carried = self.binary(Op::UMulHigh, a[0], b[0]);
        let first = multiply_add(self, a[1], b[0], &[carried]);
        let [first_low, first_high] = self.unpack(first);
        let second = multiply_add(self, a[0], b[1], &[first_low]);
        let [_, second_high] = self.unpack(second);
        multiply_add(self, a[1], b[1], &[first_high, second_high])
    }

    fn wide_shift(&mut self, op: Op, [low, high]: [Value; 2], count: Value) -> [Value; 2] {
        // Bits pass from the `giver` half to the `taker` half.
        let (giver, taker, forward, back) =
            if op == Op::Shl { (low, high, op, Op::UShr) } else { (high, low, Op::UShr, Op::Shl) };
        let (given, kept) = (self.binary(op, giver, count), self.binary(forward, taker, count));
        let (nudged, rest) = (self.with_uint(back, giver, 1), self.unary(Op::Not, count));
        let crossing = self.binary(back, nudged, rest);
        let taken = self.binary(Op::Or, kept, crossing);
        let fill = if op == Op::IShr { self.sign_mask(high) } else { self.uint(0) };
        let long = self.with_uint(Op::And, count, 32);
        let long = self.with_bits(Op::INe, long, 0);
        let (giver, taker) = (self.select(long, fill, given), self.select(long, given, taken));
        if op == Op::Shl { [giver, taker] } else { [taker, giver] }
    }
}
