//! Floating-point arithmetic. Transcendentals are computed in double precision, so they are closer than hardware's.

use std::f64::consts::TAU;

use super::value::{Real, Single};
use super::{Alu, Denormals, op1, op2, op3, rounded1, rounded2, rounded3, rounded4};
use crate::float::{F32, Rounding};
use crate::image::cube;

pub fn find(name: &str) -> Option<Alu> {
    match name.rsplit_once('_')? {
        (stem, "f16") => any_width::<16>(stem),
        (stem, "f32") => single(stem).or_else(|| any_width::<32>(stem)),
        (stem, "f64") => any_width::<64>(stem),
        _ => None,
    }
}

fn any_width<const BITS: u32>(stem: &str) -> Option<Alu> {
    arithmetic::<BITS>(stem).or_else(|| selection::<BITS>(stem)).or_else(|| unary::<BITS>(stem))
}

impl<const BITS: u32> Real<BITS> {
    #[inline(always)]
    fn add(self, other: Self, rounding: Rounding) -> Self {
        Real(Self::FORMAT.add(self.0, other.0, rounding))
    }

    #[inline(always)]
    fn mul(self, other: Self, rounding: Rounding) -> Self {
        Real(Self::FORMAT.mul(self.0, other.0, rounding))
    }

    #[inline(always)]
    fn fma(self, factor: Self, addend: Self, rounding: Rounding) -> Self {
        Real(Self::FORMAT.fma(self.0, factor.0, addend.0, rounding))
    }

    #[inline(always)]
    fn mad(self, factor: Self, addend: Self, rounding: Rounding) -> Self {
        Self(Self::FORMAT.flush(self.mul(factor, rounding).0)).add(addend, rounding)
    }

    /// Orders numbers, with minus zero below plus zero.
    #[inline(always)]
    fn is_below(self, other: Self) -> bool {
        let rank = |bits: u64| if Self::FORMAT.is_negative(bits) { !Self::FORMAT.abs(bits) } else { bits };
        // The narrow comparison vectorises on every host.
        if BITS == 64 {
            (rank(self.0) as i64) < rank(other.0) as i64
        } else {
            (rank(self.0) as i32) < rank(other.0) as i32
        }
    }

    /// Prefers a number to NaN.
    #[inline(always)]
    fn min(self, other: Self) -> Self {
        if self.is_nan() | !other.is_nan() & other.is_below(self) { other } else { self }
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        if self.is_nan() | !other.is_nan() & self.is_below(other) { other } else { self }
    }

    fn unless_nan(self, operands: &[Self]) -> Self {
        if operands.iter().any(|operand| operand.is_nan()) { Real(Self::FORMAT.nan()) } else { self }
    }
}

fn arithmetic<const BITS: u32>(stem: &str) -> Option<Alu> {
    let ldexp = |a: Real<BITS>, scale: i32, rounding| Real::<BITS>(Real::<BITS>::FORMAT.ldexp(a.0, scale, rounding));
    Some(match stem {
        "add" => rounded2(Real::<BITS>::add),
        "sub" => rounded2(|a: Real<BITS>, b: Real<BITS>, rounding| a.add(b.negated(), rounding)),
        "subrev" => rounded2(|a: Real<BITS>, b: Real<BITS>, rounding| b.add(a.negated(), rounding)),
        "mul" => rounded2(Real::<BITS>::mul),
        "fma" | "fma_legacy" => rounded3(Real::<BITS>::fma),
        "mad" | "mad_legacy" => rounded3(Real::<BITS>::mad).with(Denormals::Flushed),
        "ldexp" if BITS == 16 => rounded2(move |a, scale: i16, rounding| ldexp(a, scale.into(), rounding)),
        "ldexp" => rounded2(ldexp),
        "div_scale" => op3(div_scale::<BITS>),
        "div_fmas" => rounded4(div_fmas::<BITS>).with(Denormals::Kept),
        "div_fixup" | "div_fixup_legacy" => op3(div_fixup::<BITS>),
        _ => return None,
    })
}

fn selection<const BITS: u32>(stem: &str) -> Option<Alu> {
    Some(match stem {
        "min" => op2(Real::<BITS>::min),
        "max" => op2(Real::<BITS>::max),
        "min3" => op3(|a: Real<BITS>, b, c| a.min(b).min(c)),
        "max3" => op3(|a: Real<BITS>, b, c| a.max(b).max(c)),
        "minmax" => op3(|a: Real<BITS>, b, c| a.min(b).max(c)),
        "maxmin" => op3(|a: Real<BITS>, b, c| a.max(b).min(c)),
        "med3" => op3(|a: Real<BITS>, b: Real<BITS>, c: Real<BITS>| match a.is_nan() | b.is_nan() | c.is_nan() {
            true => a.min(b).min(c),
            false => a.min(b).max(a.max(b).min(c)),
        }),
        "minimum" => op2(|a: Real<BITS>, b| a.min(b).unless_nan(&[a, b])),
        "maximum" => op2(|a: Real<BITS>, b| a.max(b).unless_nan(&[a, b])),
        "minimum3" => op3(|a: Real<BITS>, b, c| a.min(b).min(c).unless_nan(&[a, b, c])),
        "maximum3" => op3(|a: Real<BITS>, b, c| a.max(b).max(c).unless_nan(&[a, b, c])),
        "minimummaximum" => op3(|a: Real<BITS>, b, c| a.min(b).max(c).unless_nan(&[a, b, c])),
        "maximumminimum" => op3(|a: Real<BITS>, b, c| a.max(b).min(c).unless_nan(&[a, b, c])),
        _ => return None,
    })
}

fn unary<const BITS: u32>(stem: &str) -> Option<Alu> {
    let through = |f: fn(f64) -> f64| op1(move |a: Real<BITS>| Real::<BITS>::nearest(f(a.value())));
    let transcendental = |f| through(f).with(if BITS == 32 { Denormals::Flushed } else { Denormals::ByMode });
    let frexp = |a: Real<BITS>| Real::<BITS>::FORMAT.frexp(a.0);
    Some(match stem {
        "floor" => through(f64::floor),
        "ceil" => through(f64::ceil),
        "trunc" => through(f64::trunc),
        "rndne" => through(f64::round_ties_even),
        "fract" => rounded1(|a: Real<BITS>, rounding| {
            let fraction = a.add(Real::nearest(-a.value().floor()), rounding);
            Real::<BITS>(fraction.0 - u64::from(fraction.0 == Real::<BITS>::FORMAT.one()))
        }),
        "frexp_mant" => op1(move |a| Real::<BITS>(frexp(a).0)),
        "frexp_exp_i16" => op1(move |a| frexp(a).1 as i16),
        "frexp_exp_i32" => op1(move |a| frexp(a).1),
        "rcp" | "rcp_iflag" => transcendental(f64::recip),
        "rsq" => transcendental(|a| a.sqrt().recip()),
        "sqrt" => transcendental(f64::sqrt),
        "exp" | "exp_legacy" => transcendental(f64::exp2),
        "log" | "log_legacy" => transcendental(f64::log2),
        "sin" => through(sine),
        "cos" => through(cosine),
        "sin_limited" => through(|turns| sine(limited_angle(turns))),
        "cos_limited" => through(|turns| cosine(limited_angle(turns))),
        _ => return None,
    })
}

/// The sine of an angle in turns, exact at every quarter.
fn sine(turns: f64) -> f64 {
    let reduced = if turns == 0.0 { turns } else { turns - turns.round() };
    (TAU * if reduced.abs() > 0.25 { 0.5f64.copysign(reduced) - reduced } else { reduced }).sin()
}

fn cosine(turns: f64) -> f64 {
    sine(0.25 - (turns - turns.round()).abs())
}

/// Before GFX9, an angle of more than 256 turns counts as zero.
fn limited_angle(turns: f64) -> f64 {
    if turns.is_finite() && turns.abs() > 256.0 { 0.0 } else { turns }
}

fn single(stem: &str) -> Option<Alu> {
    // In the legacy forms, zero times anything is plus zero.
    let legacy = |a: Single, b: Single| if F32.is_zero(a.0) || F32.is_zero(b.0) { (Real(0), Real(0)) } else { (a, b) };
    let limited = |f: fn(f64) -> f64, for_infinity: f32| {
        let limit = move |exact: f64| if exact.is_infinite() { f64::from(for_infinity).copysign(exact) } else { exact };
        op1(move |a: Single| Single::nearest(limit(f(a.value())))).with(Denormals::Flushed)
    };
    let cube = |pick: fn([f32; 3], usize) -> f32| {
        op3(move |x: Single, y: Single, z: Single| {
            let direction = [x, y, z].map(|axis| axis.value() as f32);
            Single::nearest(pick(direction, cube::face(direction)).into())
        })
    };
    Some(match stem {
        "mul_legacy" => rounded2(move |a, b, rounding| {
            let (a, b) = legacy(a, b);
            a.mul(b, rounding)
        }),
        "fma_legacy" => rounded3(move |a, b, c, rounding| {
            let (a, b) = legacy(a, b);
            a.fma(b, c, rounding)
        }),
        "mad_legacy" => rounded3(move |a, b, c, rounding| {
            let (a, b) = legacy(a, b);
            a.mad(b, c, rounding)
        })
        .with(Denormals::Flushed),
        "rcp_legacy" => limited(f64::recip, 0.0),
        "rsq_legacy" => limited(|a| a.sqrt().recip(), 0.0),
        "rcp_clamp" => limited(f64::recip, f32::MAX),
        "rsq_clamp" => limited(|a| a.sqrt().recip(), f32::MAX),
        "log_clamp" => limited(f64::log2, f32::MAX),
        "min_legacy" => op2(|a: Single, b: Single| if a.value() < b.value() { a } else { b }),
        "max_legacy" => op2(|a: Single, b: Single| if a.value() > b.value() { a } else { b }),
        "cubeid" => cube(|_, face| face as f32),
        "cubesc" => cube(|direction, face| cube::frame(direction, face)[0]),
        "cubetc" => cube(|direction, face| cube::frame(direction, face)[1]),
        "cubema" => cube(|direction, face| 2.0 * direction[face / 2]),
        _ => return None,
    })
}

/// Scales `operand`, which is the denominator or the numerator, so that dividing by iteration meets no denormal.
/// The flag tells `div_fmas` that the quotient must be scaled back.
fn div_scale<const BITS: u32>(
    operand: Real<BITS>,
    denominator: Real<BITS>,
    numerator: Real<BITS>,
) -> (Real<BITS>, bool) {
    let format = Real::<BITS>::FORMAT;
    if format.is_zero(denominator.0) || format.is_zero(numerator.0) {
        return (Real(format.nan()), false);
    }
    let step = 2 * BITS as i32;
    let only = |chosen: Real<BITS>| if operand.0 == chosen.0 { step } else { 0 };
    let is_tiny = |value: f64| value.abs() < format.value(1 << format.fraction_bits);
    let (tiny_inverse, tiny_quotient) =
        (is_tiny(1.0 / denominator.value()), is_tiny(numerator.value() / denominator.value()));
    let (scale, flag) = match format.exponent(numerator.0) - format.exponent(denominator.0) {
        gap if gap >= (format.bias() + 1) * 3 / 4 => (only(denominator), true),
        _ if format.exponent(denominator.0) == 0 => (step, false),
        _ if tiny_inverse && tiny_quotient => (-only(denominator), true),
        _ if tiny_inverse => (-step, false),
        _ if tiny_quotient => (only(numerator), true),
        _ if format.exponent(numerator.0) <= format.fraction_bits as i32 + 1 => (step, false),
        _ => (0, false),
    };
    (Real(format.ldexp(operand.0, scale, Rounding::NearestEven)), flag)
}

fn div_fmas<const BITS: u32>(
    a: Real<BITS>,
    b: Real<BITS>,
    c: Real<BITS>,
    scaled: bool,
    rounding: Rounding,
) -> Real<BITS> {
    let format = Real::<BITS>::FORMAT;
    let direction = if format.exponent(c.0) > format.bias() { 1 } else { -1 };
    Real(format.scaled_fma(a.0, b.0, c.0, i32::from(scaled) * direction * 2 * BITS as i32, rounding))
}

/// Gives a quotient its sign, and replaces it where the operands are special or it is out of range.
fn div_fixup<const BITS: u32>(quotient: Real<BITS>, denominator: Real<BITS>, numerator: Real<BITS>) -> Real<BITS> {
    let format = Real::<BITS>::FORMAT;
    if [denominator.0, numerator.0].iter().any(|&bits| format.is_zero(bits) || !format.is_finite(bits)) {
        return Real::nearest(numerator.value() / denominator.value());
    }
    let gap = format.exponent(numerator.0) - format.exponent(denominator.0);
    let underflows = gap < -format.bias() - format.fraction_bits as i32;
    let magnitude = if underflows { 0 } else { format.abs(quotient.0).min(format.infinity()) };
    Real(magnitude | (numerator.0 ^ denominator.0) & format.sign())
}
