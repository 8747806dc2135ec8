//! Integer operations in terms of more basic ones of the same width.

use crate::build::Builder;
use kiln_engine::Value;
use kiln_engine::ir::{Op, Type};

impl Builder<'_> {
    pub(super) fn expand_integer(&mut self, op: Op, ty: Type, [a, b, c]: [Value; 3]) -> Option<Value> {
        Some(match op {
            Op::IAbs => {
                let negated = self.negate(a);
                self.binary(Op::IMax, a, negated)
            }
            Op::IMin | Op::IMax | Op::UMin | Op::UMax if ty == Type::B64 => {
                let less = self.compare(if op <= Op::IMax { Op::ILt } else { Op::ULt }, a, b);
                if matches!(op, Op::IMin | Op::UMin) { self.select(less, a, b) } else { self.select(less, b, a) }
            }
            Op::IMulHigh => {
                let high = self.binary(Op::UMulHigh, a, b);
                [(a, b), (b, a)].into_iter().fold(high, |high, (signed, other)| {
                    let mask = self.sign_mask(signed);
                    let excess = self.binary(Op::And, mask, other);
                    self.binary(Op::ISub, high, excess)
                })
            }
            Op::UAddSat => {
                let room = self.unary(Op::Not, b);
                let limited = self.binary(Op::UMin, a, room);
                self.binary(Op::IAdd, limited, b)
            }
            Op::USubSat => {
                let larger = self.binary(Op::UMax, a, b);
                self.binary(Op::ISub, larger, b)
            }
            Op::IAddSat => {
                let sum = self.binary(Op::IAdd, a, b);
                let (fell, should_fall) = (self.compare(Op::ILt, sum, a), self.with_bits(Op::ILt, b, 0));
                let (overflowed, mask) = (self.binary(Op::Xor, fell, should_fall), self.sign_mask(sum));
                let limit = self.with_bits(Op::Xor, mask, 1 << 31);
                self.select(overflowed, limit, sum)
            }
            Op::SDot4 | Op::UDot4 | Op::SUDot4 => (0..4).fold(c, |sum, byte| {
                let (offset, width) = (self.uint(byte * 8), self.uint(8));
                let [x, y] = [(a, op != Op::UDot4), (b, op == Op::SDot4)].map(|(word, signed)| {
                    self.ternary(if signed { Op::IBitExtract } else { Op::UBitExtract }, word, offset, width)
                });
                let product = self.binary(Op::IMul, x, y);
                self.binary(Op::IAdd, sum, product)
            }),
            Op::BitSelect => {
                let difference = self.binary(Op::Xor, b, c);
                let changed = self.binary(Op::And, difference, a);
                self.binary(Op::Xor, changed, c)
            }
            Op::FindLsb => {
                let negated = self.negate(a);
                let lowest = self.binary(Op::And, a, negated);
                self.convert(Op::UFindMsb, ty, lowest)
            }
            Op::IFindMsb => {
                let mask = self.sign_mask(a);
                let positive = self.binary(Op::Xor, a, mask);
                self.convert(Op::UFindMsb, ty, positive)
            }
            Op::UFindMsb => {
                let smeared = [1, 2, 4, 8, 16].into_iter().fold(a, |bits, count| {
                    let shifted = self.with_uint(Op::UShr, bits, count);
                    self.binary(Op::Or, bits, shifted)
                });
                let count = self.unary(Op::BitCount, smeared);
                self.with_uint(Op::ISub, count, 1)
            }
            _ => return None,
        })
    }
}
