//! Exact sums and products, and their one rounding to a float of any width.

use kiln_engine::ir::Type;

/// `magnitude * 2^exponent`. The lowest bit may stand for lower ones that were dropped.
#[derive(Clone, Copy)]
pub(super) struct Exact {
    pub negative: bool,
    pub magnitude: u128,
    pub exponent: i32,
}

/// The width of the fraction field, and the exponent's bias.
pub(super) fn format(ty: Type) -> (i32, i32) {
    match ty.halves {
        1 => (10, 15),
        2 => (23, 127),
        _ => (52, 1023),
    }
}

#[inline]
pub(crate) fn to_f64(ty: Type, bits: u64) -> f64 {
    match ty.halves {
        1 => half::f16::from_bits(bits as u16).to_f64(),
        2 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

#[inline]
pub fn from_f64(ty: Type, number: f64, toward_zero: bool) -> u64 {
    match ty.halves {
        4 => number.to_bits(),
        2 if !toward_zero || !number.is_finite() => (number as f32).to_bits().into(),
        _ if number.is_finite() => Exact::of(number).round(ty, toward_zero),
        _ => half::f16::from_f64(number).to_bits().into(),
    }
}

fn shift_right_sticky(magnitude: u128, count: i32) -> u128 {
    let count = count.min(127);
    magnitude >> count | u128::from(magnitude & ((1 << count) - 1) != 0)
}

impl Exact {
    /// Takes a finite number.
    pub(super) fn of(number: f64) -> Exact {
        let (field, fraction) = ((number.to_bits() >> 52 & 0x7ff) as i32, number.to_bits() & ((1 << 52) - 1));
        let magnitude = (fraction | u64::from(field != 0) << 52).into();
        Exact { negative: number.is_sign_negative(), magnitude, exponent: field.max(1) - 1075 }
    }

    pub(super) fn times(self, other: Exact) -> Exact {
        let (magnitude, exponent) = (self.magnitude * other.magnitude, self.exponent + other.exponent);
        Exact { negative: self.negative != other.negative, magnitude, exponent }
    }

    /// Puts the leading bit of a number that is not zero at 125.
    fn normalised(self) -> Exact {
        let shift = self.magnitude.leading_zeros() as i32 - 2;
        Exact { magnitude: self.magnitude << shift, exponent: self.exponent - shift, ..self }
    }

    pub(super) fn plus(self, other: Exact) -> Exact {
        match (self.magnitude, other.magnitude) {
            (0, 0) => return Exact { negative: self.negative && other.negative, ..self },
            (0, _) => return other,
            (_, 0) => return self,
            _ => {}
        }
        let (a, b) = (self.normalised(), other.normalised());
        let (large, small) = if (a.exponent, a.magnitude) >= (b.exponent, b.magnitude) { (a, b) } else { (b, a) };
        let aligned = shift_right_sticky(small.magnitude, large.exponent - small.exponent);
        let magnitude = if a.negative == b.negative { large.magnitude + aligned } else { large.magnitude - aligned };
        Exact { negative: large.negative && magnitude != 0, magnitude, ..large }
    }

    pub(super) fn round(self, ty: Type, toward_zero: bool) -> u64 {
        let sign = u64::from(self.negative) << (ty.bits() - 1);
        let Some(leading) = self.magnitude.checked_ilog2() else { return sign };
        let (fraction_bits, bias) = format(ty);
        let exponent = (self.exponent + leading as i32).clamp(1 - bias, bias + 1);
        let infinity = (2 * bias as u64 + 1) << fraction_bits;
        if exponent > bias {
            return sign | (infinity - u64::from(toward_zero));
        }
        // Two bits below the last one kept decide the rounding.
        let dropped = exponent - fraction_bits - 2 - self.exponent;
        let kept = if dropped > 0 { shift_right_sticky(self.magnitude, dropped) } else { self.magnitude << -dropped };
        let rounds_up = !toward_zero && kept & 2 != 0 && kept & 5 != 0;
        sign | ((((exponent + bias - 1) as u64) << fraction_bits) + (kept >> 2) as u64 + u64::from(rounds_up))
    }
}
