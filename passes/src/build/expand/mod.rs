//! Arithmetic that the target lacks, in terms of simpler operations, which are expanded in turn.

mod division;
mod double;
mod float;
mod integer;
mod wide;

use super::Builder;
use crate::signature::{Signature, is_well_typed};
use kiln_engine::Value;
use kiln_engine::ir::{Modifiers, Op, Traits, Type, Uses};

/// Which arithmetic a target selects itself.
///
/// Where 64-bit `frcp`, `frsq` or `fsqrt` is not native, the expansions still use the first two, as estimates that
/// need only be right to 22 bits.
#[derive(Clone, Copy, Debug)]
pub struct NativeArithmetic {
    /// For each operation, a bit per pair of result and first operand types.
    refused: [u32; Op::ALL.len()],
    /// For each operation, a bit per size of result for which it may have to be expanded.
    doubtful: [u32; Op::ALL.len()],
}

#[inline]
fn type_bit(result: Type, first: Type) -> u32 {
    1u32.unbounded_shl(u32::from(result.halves) * 5 + u32::from(first.halves))
}

#[inline]
fn is_division(op: Op) -> bool {
    (Op::UDiv..=Op::IMod).contains(&op)
}

/// Every arithmetic operation with each result and first operand type that it can have.
pub(crate) fn typed_operations() -> impl Iterator<Item = (Op, Type, Type)> {
    const TYPES: [Type; 4] = [Type::BOOL, Type::B16, Type::B32, Type::B64];
    let ops = Op::ALL.iter().filter(|op| op.is(Traits::ARITHMETIC));
    let all = ops.flat_map(|&op| TYPES.into_iter().flat_map(move |result| TYPES.map(|first| (op, result, first))));
    all.filter(|&(op, result, first)| is_well_typed(op, result, first))
}

impl NativeArithmetic {
    pub const ALL: NativeArithmetic = {
        // Division by a constant is expanded for every target.
        let (mut doubtful, mut op) = ([0; Op::ALL.len()], Op::UDiv as usize);
        while op <= Op::IMod as usize {
            doubtful[op] = u32::MAX;
            op += 1;
        }
        NativeArithmetic { refused: [0; Op::ALL.len()], doubtful }
    };

    /// Asks `is_native` about each operation, with the types of its result and first operand. Do so once per target.
    pub fn new(is_native: impl Fn(Op, Type, Type) -> bool) -> NativeArithmetic {
        let mut native = NativeArithmetic::ALL;
        for (op, result, first) in typed_operations().filter(|&(op, result, first)| !is_native(op, result, first)) {
            native.refused[op as usize] |= type_bit(result, first);
            native.doubtful[op as usize] |= 1 << result.halves;
        }
        native
    }

    #[inline]
    pub(super) fn may_expand(&self, op: Op, result: Type) -> bool {
        self.doubtful[op as usize].wrapping_shr(result.halves.into()) & 1 != 0
    }

    #[inline]
    pub fn has(&self, op: Op, result: Type, first: Type) -> bool {
        let refused = self.refused[op as usize];
        refused == 0 || refused & type_bit(result, first) == 0
    }
}

impl Builder<'_> {
    #[inline]
    pub(super) fn is_native(&self, op: Op, result: Type, first: Type) -> bool {
        self.native.has(op, result, first)
    }

    #[inline(never)]
    pub(super) fn needs_expansion(&self, op: Op, ty: Type, a: Value, b: Value) -> bool {
        !self.is_native(op, ty, self.ty(a)) || is_division(op) && self.as_constant(b).is_some()
    }

    /// What replaces an operation that is not native. Where nothing can, [`Builder::finish`] fails.
    #[inline(never)]
    pub(super) fn expand(&mut self, op: Op, ty: Type, a: Value, b: Value, c: Value, flags: Modifiers) -> Value {
        let (operands, first) = ([a, b, c], self.ty(a));
        let first_new = self.shader.count::<Value>();
        let is_float = op.is(Traits::FLOAT);
        let keeps_flags = is_float && (matches!(op, Op::FDiv | Op::FPow) || first == Type::B16);
        let outer_flags = std::mem::replace(&mut self.float_flags, if keeps_flags { flags } else { Modifiers::EXACT });
        // Parts of an expansion may have several users.
        let outer_uses = std::mem::replace(&mut self.assumed_uses, 2);
        let is_wide = first == Type::B64 || ty == Type::B64;
        let value = match op {
            Op::UDiv | Op::IDiv | Op::URem | Op::IRem | Op::IMod => Some(self.divide(op, operands[0], operands[1])),
            Op::FDiv | Op::FPow | Op::FFract => self.expand_float(op, ty, operands),
            _ if is_float && !Signature::of(op).sources.is_empty() && ty != Type::BOOL && op != Op::FrexpExponent => {
                self.expand_conversion(op, ty, operands[0])
            }
            _ if is_float && first == Type::B16 => Some(self.through_single(op, ty, operands)),
            _ if is_float && is_wide => {
                self.expand_double(op, operands[0]).or_else(|| self.expand_float(op, ty, operands))
            }
            _ if is_float => self.expand_float(op, ty, operands),
            _ if is_wide => self.expand_wide(op, operands).or_else(|| self.expand_integer(op, ty, operands)),
            _ => self.expand_integer(op, ty, operands),
        };
        (self.float_flags, self.assumed_uses) = (outer_flags, outer_uses);
        if let Some(value) = value.filter(|value| value.index() >= first_new) {
            self.shader.get_mut::<Uses>(value).count = outer_uses;
        }
        value.unwrap_or_else(|| {
            self.inexpressible = Some((op, first.bits().max(ty.bits())));
            self.undef(ty)
        })
    }

    /// A binary operation whose second operand is a constant as wide as the first.
    fn with_bits(&mut self, op: Op, a: Value, bits: u64) -> Value {
        let b = self.constant(self.ty(a), bits);
        self.any_binary(op, a, b)
    }

    fn with_float(&mut self, op: Op, a: Value, number: f64) -> Value {
        let b = self.float(self.ty(a), number);
        self.any_binary(op, a, b)
    }

    /// A binary operation that may be a comparison.
    fn any_binary(&mut self, op: Op, a: Value, b: Value) -> Value {
        if (Op::IEq..=Op::FGe).contains(&op) { self.compare(op, a, b) } else { self.binary(op, a, b) }
    }

    fn negate(&mut self, a: Value) -> Value {
        let zero = self.constant(self.ty(a), 0);
        self.binary(Op::ISub, zero, a)
    }

    /// All ones for a negative integer, otherwise zero.
    fn sign_mask(&mut self, a: Value) -> Value {
        self.with_uint(Op::IShr, a, self.ty(a).bits() - 1)
    }

    /// Negates `a` where `mask` is all ones.
    fn negate_by_mask(&mut self, a: Value, mask: Value) -> Value {
        let flipped = self.binary(Op::Xor, a, mask);
        self.binary(Op::ISub, flipped, mask)
    }

    fn one_if(&mut self, condition: Value) -> Value {
        let (one, zero) = (self.uint(1), self.uint(0));
        self.select(condition, one, zero)
    }
}
