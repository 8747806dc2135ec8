//! Computes arithmetic on constants.
//!
//! Whatever the IR defines exactly is exact here under every `FpMode`. Quotients, roots and transcendental functions,
//! for which hardware has some latitude, come from double precision.

mod float;
mod rounding;

pub use rounding::from_f64;
pub(crate) use rounding::to_f64;

use kiln_engine::ir::{FpMode, Op, Traits, Type};

/// The result of an `ARITHMETIC` operation whose first operand has the type `first`. Bits are zero-extended.
pub fn evaluate(op: Op, result: Type, first: Type, operands: [u64; 3], mode: FpMode) -> u64 {
    let bits = if op.is(Traits::FLOAT) {
        float::evaluate(op, result, first, operands, mode)
    } else {
        integer(op, first, operands)
    };
    bits & result.mask()
}

#[inline]
pub(crate) fn sign_extend(bits: u64, width: u32) -> i64 {
    (bits << (64 - width)) as i64 >> (64 - width)
}

fn integer(op: Op, ty: Type, [a, b, c]: [u64; 3]) -> u64 {
    let width = ty.bits();
    let (x, y) = (sign_extend(a, width), sign_extend(b, width));
    let count = b as u32 & (width - 1);
    let highest_bit = |bits: u64| bits.checked_ilog2().map_or(u64::MAX, u64::from);
    let dot = |a_signed: bool, b_signed: bool| {
        let byte = |bits: u64, signed: bool| if signed { i64::from(bits as i8) } else { i64::from(bits as u8) };
        (0..4).map(|i| byte(a >> (8 * i), a_signed) * byte(b >> (8 * i), b_signed)).fold(c, u64::wrapping_add_signed)
    };
    match op {
        Op::IAdd => a.wrapping_add(b),
        Op::ISub => a.wrapping_sub(b),
        Op::IMul => a.wrapping_mul(b),
        Op::UMulHigh => ((u128::from(a) * u128::from(b)) >> width) as u64,
        Op::IMulHigh => ((i128::from(x) * i128::from(y)) >> width) as u64,
        Op::UDiv | Op::IDiv | Op::URem | Op::IRem | Op::IMod if b == 0 => 0,
        Op::UDiv => a / b,
        Op::IDiv => x.wrapping_div(y) as u64,
        Op::URem => a % b,
        Op::IRem => x.wrapping_rem(y) as u64,
        Op::IMod => match x.wrapping_rem(y) {
            rest if rest != 0 && (rest < 0) != (y < 0) => (rest + y) as u64,
            rest => rest as u64,
        },
        Op::IAbs => x.unsigned_abs(),
        Op::IMin => x.min(y) as u64,
        Op::IMax => x.max(y) as u64,
        Op::UMin => a.min(b),
        Op::UMax => a.max(b),
        Op::UAddSat => (a as u32).saturating_add(b as u32).into(),
        Op::USubSat => a.saturating_sub(b),
        Op::IAddSat => (a as i32).saturating_add(b as i32) as u64,
        Op::SDot4 => dot(true, true),
        Op::UDot4 => dot(false, false),
        Op::SUDot4 => dot(true, false),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Not => !a,
        Op::Shl => a << count,
        Op::UShr => a >> count,
        Op::IShr => (x >> count) as u64,
        Op::UBitExtract | Op::IBitExtract if c & 31 == 0 => 0,
        Op::UBitExtract => a >> count & ((1 << (c & 31)) - 1),
        Op::IBitExtract => sign_extend((x >> count) as u64, c as u32 & 31) as u64,
        Op::BitSelect => a & b | !a & c,
        Op::BitReverse => a.reverse_bits() >> (64 - width),
        Op::BitCount => a.count_ones().into(),
        Op::FindLsb => highest_bit(a & a.wrapping_neg()),
        Op::UFindMsb => highest_bit(a),
        Op::IFindMsb => highest_bit((x ^ x >> 63) as u64),
        Op::IEq => (a == b).into(),
        Op::INe => (a != b).into(),
        Op::ILt => (x < y).into(),
        Op::IGe => (x >= y).into(),
        Op::ULt => (a < b).into(),
        Op::UGe => (a >= b).into(),
        Op::Select => [c, b][a as usize & 1],
        Op::Low => a,
        Op::High => a >> (width / 2),
        Op::Pack => a | b << width,
        _ => unreachable!("`{}` is no integer arithmetic", op.name()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEAREST: FpMode =
        FpMode { toward_zero_32: false, toward_zero_16_64: false, keep_denormals_32: true, keep_denormals_16_64: true };
    const TOWARD_ZERO: FpMode = FpMode { toward_zero_32: true, toward_zero_16_64: true, ..NEAREST };
    const FLUSHING: FpMode = FpMode { keep_denormals_32: false, keep_denormals_16_64: false, ..NEAREST };

    #[test]
    fn corner_cases_have_their_known_results() {
        let (h, w, d) = (Type::B16, Type::B32, Type::B64);
        let one = 1f64.to_bits();
        for (op, result, first, operands, mode, expected) in [
            (Op::IDiv, w, w, [0x8000_0000, 0xffff_ffff, 0], NEAREST, 0x8000_0000),
            (Op::IMod, w, w, [7, 0xffff_fffd, 0], NEAREST, 0xffff_fffe),
            (Op::IBitExtract, w, w, [0x8000_0000, 28, 8], NEAREST, 0xffff_fff8),
            (Op::IFindMsb, w, d, [u64::MAX, 0, 0], NEAREST, 0xffff_ffff),
            (Op::SUDot4, w, w, [0xff02, 0xff03, 1], NEAREST, -248i32 as u32 as u64),
            (Op::FAdd, w, w, [0x3f80_0000, 0x8000_0001, 0], TOWARD_ZERO, 0x3f7f_ffff),
            (Op::FAdd, d, d, [one, 1 << 63 | 1, 0], TOWARD_ZERO, one - 1),
            (Op::FAdd, w, w, [1, 1, 0], NEAREST, 2),
            (Op::FAdd, w, w, [1, 1, 0], FLUSHING, 0),
            (Op::FMul, h, h, [0x7bff, 0x4000, 0], NEAREST, 0x7c00),
            (Op::FMul, h, h, [0x7bff, 0x4000, 0], TOWARD_ZERO, 0x7bff),
            (Op::FMin, w, w, [0, 0x8000_0000, 0], NEAREST, 0x8000_0000),
            (Op::FSat, w, w, [0x7fc0_0000, 0, 0], NEAREST, 0),
            (Op::FFract, w, w, [0x8080_0000, 0, 0], NEAREST, 0x3f7f_ffff),
            (Op::FToF, h, d, [one | 1 << 41 | 1, 0, 0], NEAREST, 0x3c01),
            (Op::FToHalfZero, h, w, [0x3f80_3fff, 0, 0], NEAREST, 0x3c01),
            (Op::UToF, w, d, [u64::MAX, 0, 0], TOWARD_ZERO, 0x5f7f_ffff),
            (Op::FToI, w, w, [0xff80_0000, 0, 0], NEAREST, 0x8000_0000),
            (Op::FLdexp, d, d, [one, -1074i32 as u32 as u64, 0], NEAREST, 1),
            (Op::FrexpExponent, w, w, [1, 0, 0], NEAREST, -148i32 as u32 as u64),
        ] {
            assert_eq!(evaluate(op, result, first, operands, mode), expected, "{op:?} {operands:x?}");
        }
    }

    #[test]
    fn software_rounding_agrees_with_the_processor() {
        let mut random = crate::build::tests::Random(1);
        for _ in 0..50_000 {
            let doubles = [(); 3].map(|()| random.bits(Type::B64));
            let [a, b, c] = doubles.map(f64::from_bits);
            let fused = f64::from_bits(evaluate(Op::FFma, Type::B64, Type::B64, doubles, NEAREST));
            assert!(fused.to_bits() == a.mul_add(b, c).to_bits() || fused.is_nan() && a.mul_add(b, c).is_nan());
            let narrow = f32::from_bits(evaluate(Op::FToF, Type::B32, Type::B64, doubles, NEAREST) as u32);
            assert!(narrow.to_bits() == (a as f32).to_bits() || a.is_nan());
            let half = evaluate(Op::FToF, Type::B16, Type::B32, [narrow.to_bits().into(), 0, 0], NEAREST);
            assert!(half == half::f16::from_f32(narrow).to_bits().into() || a.is_nan());
        }
    }
}
