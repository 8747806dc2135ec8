//! Float arithmetic, comparisons and conversions.

use super::rounding::{Exact, format, from_f64, to_f64};
use super::sign_extend;
use kiln_engine::ir::{FpMode, Op, Type};
use std::f64::consts::TAU;

fn flush(ty: Type, bits: u64, mode: FpMode) -> u64 {
    let keep = if ty == Type::B32 { mode.keep_denormals_32 } else { mode.keep_denormals_16_64 };
    let magnitude = bits & ty.mask() >> 1;
    if keep || magnitude >> format(ty).0 != 0 { bits } else { bits ^ magnitude }
}

pub(super) fn evaluate(op: Op, result: Type, first: Type, operands: [u64; 3], mode: FpMode) -> u64 {
    let [a, b, c] = operands.map(|bits| to_f64(first, flush(first, bits, mode)));
    let toward_zero = match op {
        Op::FToHalfEven | Op::FToHalfZero => op == Op::FToHalfZero,
        _ if result == Type::B32 => mode.toward_zero_32,
        _ => mode.toward_zero_16_64,
    };
    let rounded = |exact: Exact| flush(result, exact.round(result, toward_zero), mode);
    let finite = a.is_finite() && b.is_finite() && c.is_finite();
    let frexp_exponent = || {
        let exact = Exact::of(a);
        exact.magnitude.checked_ilog2().filter(|_| a.is_finite()).map_or(0, |top| exact.exponent + top as i32 + 1)
    };
    let scaled = |by: i32| rounded(Exact { exponent: Exact::of(a).exponent + by.clamp(-4096, 4096), ..Exact::of(a) });
    let number = match op {
        Op::FNeg => return operands[0] ^ 1 << (first.bits() - 1),
        Op::FAbs => return operands[0] & first.mask() >> 1,
        Op::FEq => return (a == b).into(),
        Op::FNeu => return (a != b).into(),
        Op::FNe => return a.partial_cmp(&b).is_some_and(|order| order.is_ne()).into(),
        Op::FLt => return (a < b).into(),
        Op::FGe => return (a >= b).into(),
        Op::FToI if result == Type::B32 => return a as i32 as u64,
        Op::FToI => return a as i64 as u64,
        Op::FToU => return (a as u64).min(result.mask()),
        Op::UToF => return rounded(Exact { negative: false, magnitude: operands[0].into(), exponent: 0 }),
        Op::IToF => {
            let integer = sign_extend(operands[0], first.bits());
            return rounded(Exact { negative: integer < 0, magnitude: integer.unsigned_abs().into(), exponent: 0 });
        }
        Op::FrexpExponent => return frexp_exponent() as u64,
        Op::FrexpMantissa if a.is_finite() => return scaled(-frexp_exponent()),
        Op::FLdexp if a.is_finite() => return scaled(operands[1] as i32),
        Op::FAdd if finite => return rounded(Exact::of(a).plus(Exact::of(b))),
        Op::FMul if finite => return rounded(Exact::of(a).times(Exact::of(b))),
        Op::FFma if finite => return rounded(Exact::of(a).times(Exact::of(b)).plus(Exact::of(c))),
        Op::FFract if a.is_finite() => {
            return rounded(Exact::of(a).plus(Exact::of(-a.floor()))).min(from_f64(result, 1.0, false) - 1);
        }
        Op::FFract => f64::NAN,
        Op::FAdd => a + b,
        Op::FMul => a * b,
        Op::FFma => a.mul_add(b, c),
        Op::FDiv => a / b,
        Op::FSat if a > 0.0 => a.min(1.0),
        Op::FSign if a.abs() > 0.0 => a.signum(),
        Op::FSat | Op::FSign => 0.0,
        Op::FMin | Op::FMax if a.is_nan() || b.is_nan() => a.max(b),
        Op::FMin => std::cmp::min_by(a, b, f64::total_cmp),
        Op::FMax => std::cmp::max_by(a, b, f64::total_cmp),
        Op::FFloor => a.floor(),
        Op::FCeil => a.ceil(),
        Op::FTrunc => a.trunc(),
        Op::FRoundEven => a.round_ties_even(),
        Op::FRcp => a.recip(),
        Op::FRsq => a.sqrt().recip(),
        Op::FSqrt => a.sqrt(),
        Op::FExp2 => a.exp2(),
        Op::FLog2 => a.log2(),
        Op::FPow => a.powf(b),
        Op::FSin => (a.fract() * TAU).sin(),
        Op::FCos => (a.fract() * TAU).cos(),
        Op::FToF | Op::FToHalfEven | Op::FToHalfZero | Op::FLdexp | Op::FrexpMantissa => a,
        _ => unreachable!("`{}` is no float arithmetic", op.name()),
    };
    // The sign of a NaN depends on the host, and the output must not.
    let number = if number.is_nan() { f64::from_bits(0x7ff8 << 48) } else { number };
    flush(result, from_f64(result, number, toward_zero), mode)
}
