//! What is known about values: the `Bounds` of 32-bit integers, and the sign and range of floats.

use super::Builder;
use crate::evaluate::to_f64;
use kiln_engine::ir::*;
use kiln_engine::store::NewInst;
use kiln_engine::{Shader, Value};

const SIGN: u32 = 1 << 31;

/// The bounds of a value of at most `max` that has at most `bits` set.
#[inline]
pub(crate) fn bounded(max: u32, bits: u32) -> Bounds {
    let bits = bits & u32::MAX.unbounded_shr(max.leading_zeros());
    Bounds { max: max.min(bits), bits }
}

#[inline]
pub(crate) fn either(a: Bounds, b: Bounds) -> Bounds {
    Bounds { max: a.max.max(b.max), bits: a.bits | b.bits }
}

#[inline]
pub(crate) fn both(a: Bounds, b: Bounds) -> Bounds {
    bounded(a.max.min(b.max), a.bits & b.bits)
}

/// All bits from the lowest of `bits` up.
#[inline]
pub(crate) fn from_lowest(bits: u32) -> u32 {
    bits | bits.wrapping_neg()
}

/// The bounds of 32-bit arithmetic, and whether it provably does not wrap.
#[inline(always)]
pub(super) fn of_arithmetic(shader: &Shader, op: Op, x: Value, y: Value, z: Value) -> (Bounds, bool) {
    let (both, no_wrap) = in_registers(shader, op, x, y, z);
    (Bounds { max: both as u32, bits: (both >> 32) as u32 }, no_wrap)
}

/// Three results would come back through memory, where the caller's one wide load waits for two narrow stores.
#[inline(never)]
fn in_registers(shader: &Shader, op: Op, x: Value, y: Value, z: Value) -> (u64, bool) {
    let (Bounds { max, bits }, no_wrap) = derive(shader, op, x, y, z);
    (u64::from(bits) << 32 | u64::from(max), no_wrap)
}

#[inline(always)]
fn derive(shader: &Shader, op: Op, x: Value, y: Value, z: Value) -> (Bounds, bool) {
    let of = |value| shader.get::<Bounds>(value);
    let count = |value| shader.constant(value).map(|bits| bits as u32 & 31);
    let unless_wrapped = |max: Option<u32>, bits| (bounded(max.unwrap_or(u32::MAX), bits), max.is_some());
    let a = of(x);
    let bounds = match op {
        Op::IAdd => return unless_wrapped(a.max.checked_add(of(y).max), from_lowest(a.bits | of(y).bits)),
        Op::IMul => {
            let zeros = a.bits.trailing_zeros() + of(y).bits.trailing_zeros();
            return unless_wrapped(a.max.checked_mul(of(y).max), u32::MAX.unbounded_shl(zeros));
        }
        Op::Shl => {
            let bits = count(y).map_or(from_lowest(a.bits), |count| a.bits << count);
            return unless_wrapped(a.max.checked_mul(1 << count(y).unwrap_or(of(y).max.min(31))), bits);
        }
        Op::ISub => {
            let max = shader.constant(x).map(|bits| bits as u32).filter(|&bits| bits >= of(y).max);
            return unless_wrapped(max, from_lowest(a.bits | of(y).bits));
        }
        Op::UMulHigh => bounded(((u64::from(a.max) * u64::from(of(y).max)) >> 32) as u32, u32::MAX),
        Op::IShr if a.max >= SIGN => Bounds::default(),
        Op::UShr | Op::IShr => count(y).map_or(bounded(a.max, u32::MAX), |by| bounded(a.max >> by, a.bits >> by)),
        Op::USubSat => bounded(a.max, u32::MAX),
        Op::And => both(a, of(y)),
        Op::Or | Op::Xor => bounded(a.max.saturating_add(of(y).max), a.bits | of(y).bits),
        Op::UMin => bounded(a.max.min(of(y).max), a.bits | of(y).bits),
        Op::IMin if (a.max | of(y).max) < SIGN => bounded(a.max.min(of(y).max), a.bits | of(y).bits),
        Op::IMax if a.max.min(of(y).max) < SIGN => both(either(a, of(y)), bounded(SIGN - 1, u32::MAX)),
        Op::UMax | Op::IMin | Op::IMax => either(a, of(y)),
        Op::Select => either(of(y), of(z)),
        Op::BitSelect => bounded(u32::MAX, a.bits & of(y).bits | of(z).bits),
        Op::UBitExtract => {
            let bits = count(y).map_or(u32::MAX, |offset| a.bits >> offset);
            bounded(a.max >> count(y).unwrap_or(0), bits & ((1 << of(z).max.min(31)) - 1))
        }
        Op::BitCount => bounded(shader.ty(x).bits(), u32::MAX),
        Op::Pack if shader.constant(y) == Some(0) => bounded(0xffff, u32::MAX),
        Op::Pack if shader.constant(x) == Some(0) => bounded(u32::MAX, 0xffff_0000),
        _ => Bounds::default(),
    };
    (bounds, false)
}

/// Whether `of_inst` may know anything.
#[inline(always)]
pub(super) fn may_bound(opcode: Opcode) -> bool {
    static BOUNDED: OpSet =
        OpSet::of(&[Op::Load, Op::LoadInvariant, Op::ReadFirstLane, Op::CountLowerLanes, Op::SystemValue]);
    BOUNDED.has(opcode.op) & !opcode.is_machine()
}

/// The bounds of the 32-bit results of an instruction that is not arithmetic.
#[inline(never)]
pub(super) fn of_inst(shader: &Shader, new: &NewInst, operands: &[Value]) -> Bounds {
    let max = match new.opcode.op {
        Op::Load | Op::LoadInvariant => u32::MAX >> (32 - 8 * MemoryAccess::unpack(new.immediate).element.bytes()),
        Op::ReadFirstLane => return shader.get(operands[0]),
        Op::CountLowerLanes => 63,
        Op::SystemValue => {
            let (SystemValue { builtin, component }, info) = (SystemValue::unpack(new.immediate), &shader.info);
            let count = match builtin {
                Builtin::LocalInvocationId => info.workgroup_size.get(usize::from(component)).copied().unwrap_or(0),
                Builtin::LocalInvocationIndex | Builtin::SubgroupId => info.workgroup_invocations(),
                Builtin::LaneId | Builtin::SampleId => 64,
                Builtin::InvocationId => 32,
                Builtin::SubgroupSize => 65,
                _ => 0,
            };
            count.wrapping_sub(1)
        }
        _ => u32::MAX,
    };
    bounded(max, u32::MAX)
}

/// What a float is known to be, unless it is a NaN. Each range lies inside those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Range {
    Any,
    NonNegative,
    /// From 0 to 1.
    Unit,
}

impl Builder<'_> {
    /// Records what is known about a value that the builder cannot see into, such as an argument.
    pub fn assume_at_most(&mut self, value: Value, max: u32) {
        self.assume(value, bounded(max, u32::MAX));
    }

    #[inline]
    pub fn assume(&mut self, value: Value, bounds: Bounds) {
        let known = self.shader.get_mut::<Bounds>(value);
        *known = both(*known, bounds);
    }

    /// The bits that may be set in a value of any width.
    #[inline]
    pub(super) fn bits(&self, value: Value) -> u64 {
        if self.ty(value) == Type::B32 { self.shader.get::<Bounds>(value).bits.into() } else { self.ty(value).mask() }
    }

    /// The most that a value of any width can be, read as unsigned.
    #[inline]
    pub(super) fn max(&self, value: Value) -> u64 {
        if self.ty(value) == Type::B32 { self.shader.get::<Bounds>(value).max.into() } else { self.ty(value).mask() }
    }

    /// Whether a signed integer is known not to be negative.
    #[inline]
    pub(super) fn natural(&self, value: Value) -> bool {
        self.max(value) < SIGN.into()
    }

    pub(super) fn range(&self, value: Value) -> Range {
        self.range_within(value, 4)
    }

    fn range_within(&self, value: Value, depth: u32) -> Range {
        let shader = &*self.shader;
        let operand = |index| shader.operand(shader.definition(value), index);
        let of = |index| self.range_within(operand(index), depth - 1);
        match shader.producer(value) {
            Op::Const => match to_f64(self.ty(value), shader.get::<Constant>(value).0) {
                number if number.is_sign_negative() || number.is_nan() => Range::Any,
                ..=1.0 => Range::Unit,
                _ => Range::NonNegative,
            },
            Op::FSat | Op::FFract => Range::Unit,
            Op::FAbs | Op::FExp2 | Op::FSqrt | Op::FRsq | Op::UToF => Range::NonNegative,
            _ if depth == 0 => Range::Any,
            Op::FMul if operand(0) == operand(1) => of(0).max(Range::NonNegative),
            Op::FMul => Some(of(1)).filter(|&range| range > Range::Any).map_or(Range::Any, |range| range.min(of(0))),
            Op::FAdd => {
                if of(1) > Range::Any {
                    of(0).min(Range::NonNegative)
                } else {
                    Range::Any
                }
            }
            Op::FFma if operand(0) == operand(1) => of(2).min(Range::NonNegative),
            Op::FRcp => of(0).min(Range::NonNegative),
            Op::FFloor | Op::FCeil | Op::FTrunc | Op::FRoundEven | Op::FToF => of(0),
            Op::FMin => match (of(0), of(1)) {
                (Range::Any, _) | (_, Range::Any) => Range::Any,
                (a, b) => {
                    if shader.constant(operand(1)).is_some() {
                        b
                    } else {
                        a.min(b)
                    }
                }
            },
            Op::FMax if shader.constant(operand(1)).is_some() && of(1) > Range::Any => {
                of(0).min(of(1)).max(Range::NonNegative)
            }
            Op::FMax => of(0).min(of(1)),
            Op::Select => of(1).min(of(2)),
            _ => Range::Any,
        }
    }
}
