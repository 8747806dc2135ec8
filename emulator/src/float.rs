//! IEEE 754 arithmetic on bit patterns, for any width up to 64 bits and under any rounding mode.
//!
//! Every operation is exact up to one final rounding. Denormals are kept, since flushing them is a separate step
//! ([`Float::flush`]), and every NaN result is the positive quiet NaN.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rounding {
    #[default]
    NearestEven,
    Up,
    Down,
    TowardZero,
}

/// A binary floating-point format: a sign bit above the exponent, above the fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Float {
    pub exponent_bits: u32,
    pub fraction_bits: u32,
}

pub const F16: Float = Float { exponent_bits: 5, fraction_bits: 10 };
pub const BF16: Float = Float { exponent_bits: 8, fraction_bits: 7 };
pub const F32: Float = Float { exponent_bits: 8, fraction_bits: 23 };
pub const F64: Float = Float { exponent_bits: 11, fraction_bits: 52 };

/// The finite number `magnitude * 2^exponent`.
#[derive(Clone, Copy)]
struct Exact {
    negative: bool,
    magnitude: u128,
    exponent: i32,
}

impl Exact {
    /// Moves the leading one to bit 125, which leaves room for a carry.
    fn normalised(self) -> Exact {
        let shift = self.magnitude.leading_zeros() - 2;
        Exact { magnitude: self.magnitude << shift, exponent: self.exponent - shift as i32, ..self }
    }

    /// The sum, in which the lowest bit stands for everything too small to hold.
    fn plus(self, other: Exact, rounding: Rounding) -> Exact {
        let sum = match (self.magnitude, other.magnitude) {
            (0, _) => other,
            (_, 0) => self,
            _ => {
                let (a, b) = (self.normalised(), other.normalised());
                let (big, small) = if (a.exponent, a.magnitude) >= (b.exponent, b.magnitude) { (a, b) } else { (b, a) };
                let shift = (big.exponent - small.exponent).min(127);
                let aligned = small.magnitude >> shift | u128::from(small.magnitude & ((1 << shift) - 1) != 0);
                let same_sign = big.negative == small.negative;
                Exact { magnitude: if same_sign { big.magnitude + aligned } else { big.magnitude - aligned }, ..big }
            }
        };
        let cancelled = sum.magnitude == 0 && self.negative != other.negative;
        Exact { negative: if cancelled { rounding == Rounding::Down } else { sum.negative }, ..sum }
    }
}

#[inline(always)]
fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

#[inline(always)]
fn canonical(value: f32) -> u64 {
    (if value.is_nan() { F32.nan() as u32 } else { value.to_bits() }).into()
}

impl Float {
    #[inline(always)]
    pub const fn sign(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    #[inline(always)]
    pub const fn infinity(self) -> u64 {
        ((1 << self.exponent_bits) - 1) << self.fraction_bits
    }

    #[inline(always)]
    pub const fn quiet_bit(self) -> u64 {
        1 << (self.fraction_bits - 1)
    }

    #[inline(always)]
    pub const fn nan(self) -> u64 {
        self.infinity() | self.quiet_bit()
    }

    #[inline(always)]
    pub const fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    #[inline(always)]
    pub const fn one(self) -> u64 {
        (self.bias() as u64) << self.fraction_bits
    }

    #[inline(always)]
    pub const fn abs(self, bits: u64) -> u64 {
        bits & (self.sign() - 1)
    }

    #[inline(always)]
    pub const fn is_negative(self, bits: u64) -> bool {
        bits & self.sign() != 0
    }

    #[inline(always)]
    pub const fn is_nan(self, bits: u64) -> bool {
        self.abs(bits) > self.infinity()
    }

    #[inline(always)]
    pub const fn is_signalling(self, bits: u64) -> bool {
        self.is_nan(bits) && bits & self.quiet_bit() == 0
    }

    #[inline(always)]
    pub const fn is_infinite(self, bits: u64) -> bool {
        self.abs(bits) == self.infinity()
    }

    #[inline(always)]
    pub const fn is_finite(self, bits: u64) -> bool {
        self.abs(bits) < self.infinity()
    }

    #[inline(always)]
    pub const fn is_zero(self, bits: u64) -> bool {
        self.abs(bits) == 0
    }

    /// The exponent field, with its bias.
    #[inline(always)]
    pub const fn exponent(self, bits: u64) -> i32 {
        (self.abs(bits) >> self.fraction_bits) as i32
    }

    /// Replaces a denormal by the zero of its sign.
    #[inline(always)]
    pub const fn flush(self, bits: u64) -> u64 {
        if bits & self.infinity() == 0 { bits & self.sign() } else { bits }
    }

    #[inline(always)]
    const fn signed(self, negative: bool, bits: u64) -> u64 {
        if negative { bits | self.sign() } else { bits }
    }

    fn unpack(self, bits: u64) -> Exact {
        let field = self.exponent(bits);
        let fraction = bits & ((1 << self.fraction_bits) - 1);
        Exact {
            negative: self.is_negative(bits),
            magnitude: u128::from(fraction | u64::from(field != 0) << self.fraction_bits),
            exponent: field.max(1) - self.bias() - self.fraction_bits as i32,
        }
    }

    fn round(self, value: Exact, rounding: Rounding) -> u64 {
        let Exact { negative, magnitude, exponent } = value;
        if magnitude == 0 {
            return self.signed(negative, 0);
        }
        let leading = (exponent + magnitude.ilog2() as i32).max(1 - self.bias());
        let dropped = leading - self.fraction_bits as i32 - exponent;
        // `rest` is what rounding drops, as a fraction of the last place.
        let (kept, rest) = match dropped {
            ..=0 => (magnitude << -dropped, 0),
            1..128 => (magnitude >> dropped, magnitude << (128 - dropped)),
            _ => (0, 1),
        };
        let outward = rounding == if negative { Rounding::Down } else { Rounding::Up };
        let nearest = rounding == Rounding::NearestEven;
        let increment = if nearest { rest | (kept & 1) > 1 << 127 } else { outward && rest != 0 };
        // The leading one of `kept` adds the missing 1 to the exponent field.
        let bits = (((leading + self.bias() - 1) as u128) << self.fraction_bits) + kept + u128::from(increment);
        let largest = self.infinity() - u64::from(!nearest && !outward);
        self.signed(negative, bits.min(largest.into()) as u64)
    }

    /// Converts `bits` of the format `from` to this format.
    pub fn convert(self, from: Float, bits: u64, rounding: Rounding) -> u64 {
        match bits {
            _ if from.is_nan(bits) => self.nan(),
            _ if from.is_infinite(bits) => self.signed(from.is_negative(bits), self.infinity()),
            _ => self.round(from.unpack(bits), rounding),
        }
    }

    /// The value of `bits`, which is always exact.
    #[inline(always)]
    pub fn value(self, bits: u64) -> f64 {
        match self {
            F64 => f64::from_bits(bits),
            F32 => single(bits).into(),
            _ => {
                // In an f32's place the fields give the number, but for the difference between the biases.
                let fields = self.abs(bits) << (F32.fraction_bits - self.fraction_bits);
                let rebias = single(((2 * F32.bias() - self.bias()) as u64) << F32.fraction_bits);
                let magnitude =
                    if self.is_finite(bits) { single(fields) * rebias } else { single(fields | F32.infinity()) };
                single(F32.signed(self.is_negative(bits), magnitude.to_bits().into())).into()
            }
        }
    }

    #[inline(always)]
    pub fn encode(self, value: f64, rounding: Rounding) -> u64 {
        match (self, rounding) {
            (F32, Rounding::NearestEven) => canonical(value as f32),
            _ if value.is_nan() => self.nan(),
            (F64, _) => value.to_bits(),
            (_, Rounding::NearestEven) => {
                // Adding a number whose last place is this format's makes the host do the rounding.
                let exponent = (F64.exponent(value.to_bits()) - F64.bias()).max(1 - self.bias()).min(self.bias() + 1);
                let field = exponent + F64.bias() + (F64.fraction_bits - self.fraction_bits) as i32;
                let big = (field as u64) << F64.fraction_bits;
                let steps = (f64::from_bits(big) + value.abs()).to_bits() - big;
                let bits = (((exponent + self.bias() - 1) as u64) << self.fraction_bits) + steps;
                self.signed(value.is_sign_negative(), bits.min(self.infinity()))
            }
            _ => self.convert(F64, value.to_bits(), rounding),
        }
    }

    /// `a * b + c`, rounded once.
    #[inline(always)]
    pub fn fma(self, a: u64, b: u64, c: u64, rounding: Rounding) -> u64 {
        match (self, rounding) {
            // A double holds the exact sum unless the product is far too small to matter.
            (F16, Rounding::NearestEven) => self.encode(self.value(a) * self.value(b) + self.value(c), rounding),
            (F32, Rounding::NearestEven) => {
                // Rounding the double to odd makes the second rounding right. Unlike a call of `fmaf`, this vectorises.
                let (product, addend) = (self.value(a) * self.value(b), self.value(c));
                let sum = product + addend;
                let error = (product - (sum - (sum - product))) + (addend - (sum - product));
                let odd = sum.to_bits().wrapping_sub((sum.to_bits() ^ error.to_bits()) >> 63) | 1;
                canonical(if error.abs() > 0.0 { f64::from_bits(odd) } else { sum } as f32)
            }
            (F64, Rounding::NearestEven) => self.encode(self.value(a).mul_add(self.value(b), self.value(c)), rounding),
            _ => self.scaled_fma(a, b, c, 0, rounding),
        }
    }

    /// `(a * b + c) * 2^scale`, rounded once.
    pub fn scaled_fma(self, a: u64, b: u64, c: u64, scale: i32, rounding: Rounding) -> u64 {
        if !(self.is_finite(a) && self.is_finite(b)) {
            return self.encode(self.value(a) * self.value(b) + self.value(c), rounding);
        }
        if !self.is_finite(c) {
            return self.convert(self, c, rounding);
        }
        let (a, b) = (self.unpack(a), self.unpack(b));
        let product = Exact {
            negative: a.negative != b.negative,
            magnitude: a.magnitude * b.magnitude,
            exponent: a.exponent + b.exponent,
        };
        let sum = product.plus(self.unpack(c), rounding);
        self.round(Exact { exponent: sum.exponent + scale, ..sum }, rounding)
    }

    #[inline(always)]
    pub fn add(self, a: u64, b: u64, rounding: Rounding) -> u64 {
        match rounding {
            Rounding::NearestEven if matches!(self, F32) => canonical(single(a) + single(b)),
            // A double has more than twice the precision of the narrower formats, so rounding twice does no harm.
            Rounding::NearestEven => self.encode(self.value(a) + self.value(b), rounding),
            _ => self.scaled_fma(a, self.one(), b, 0, rounding),
        }
    }

    #[inline(always)]
    pub fn mul(self, a: u64, b: u64, rounding: Rounding) -> u64 {
        match (self, rounding) {
            (F32, Rounding::NearestEven) => canonical(single(a) * single(b)),
            (_, Rounding::NearestEven) => self.encode(self.value(a) * self.value(b), rounding),
            _ => self.scaled_fma(a, b, (a ^ b) & self.sign(), 0, rounding),
        }
    }

    /// `bits * 2^scale`.
    pub fn ldexp(self, bits: u64, scale: i32, rounding: Rounding) -> u64 {
        self.scaled_fma(bits, self.one(), bits & self.sign(), scale.clamp(-5000, 5000), rounding)
    }

    /// Splits a number into a fraction in [0.5, 1) and an exponent. Zeros, infinities and NaN get the exponent 0.
    pub fn frexp(self, bits: u64) -> (u64, i32) {
        if !self.is_finite(bits) || self.is_zero(bits) {
            return (bits, 0);
        }
        let exact = self.unpack(bits);
        let exponent = exact.exponent + exact.magnitude.ilog2() as i32 + 1;
        (self.ldexp(bits, -exponent, Rounding::NearestEven), exponent)
    }
}

#[cfg(test)]
mod tests {
    use super::{Rounding::*, *};
    use crate::junk::Junk;

    /// Random bits, with exponents drawn close together and near the ends of the range half of the time.
    fn operand(float: Float, junk: &mut Junk) -> u64 {
        let bits = (u64::from(junk.word()) << 32 | u64::from(junk.word())) & (float.sign() | (float.sign() - 1));
        let field = [0, 1, float.bias(), float.bias() + 1, 2 * float.bias(), 2 * float.bias() + 1];
        match field.get(junk.word() as usize % 12) {
            Some(&field) => {
                (bits & !float.infinity() | (field as u64) << float.fraction_bits)
                    & !0 << (junk.word() % float.fraction_bits)
            }
            None => bits,
        }
    }

    #[test]
    fn soft_fma_agrees_with_the_host() {
        let mut junk = Junk::new(1);
        for float in [F16, F32, F64] {
            for _ in 0..100_000 {
                let [a, b, c] = [(); 3].map(|()| operand(float, &mut junk));
                let host = canonical(single(a).mul_add(single(b), single(c)));
                assert!(float != F32 || host == F32.fma(a, b, c, NearestEven), "{a:x} {b:x} {c:x}");
                assert_eq!(
                    float.scaled_fma(a, b, c, 0, NearestEven),
                    float.fma(a, b, c, NearestEven),
                    "{a:x} {b:x} {c:x}"
                );
            }
        }
    }

    #[test]
    fn directed_roundings_bracket_the_exact_product() {
        let mut junk = Junk::new(2);
        for _ in 0..100_000 {
            let [a, b] = [(); 2].map(|()| operand(F32, &mut junk));
            let exact = F32.value(a) * F32.value(b);
            let [down, up, zero] = [Down, Up, TowardZero].map(|mode| f32::from_bits(F32.mul(a, b, mode) as u32));
            if !exact.is_nan() {
                assert!(f64::from(down) <= exact && exact <= f64::from(up));
                assert_eq!(up, if f64::from(down) == exact { down } else { down.next_up() });
                assert_eq!(zero, if exact < 0.0 { up } else { down });
            }
        }
    }

    #[test]
    fn halves_round_at_the_ends_of_their_range() {
        assert_eq!(F16.encode(65519.9, NearestEven), 0x7bff);
        assert_eq!(F16.encode(65520.0, NearestEven), 0x7c00);
        assert_eq!(F16.encode(1e9, TowardZero), 0x7bff);
        assert_eq!(F16.encode(2f64.powi(-25), NearestEven), 0);
        assert_eq!(F16.encode(-1e-300, Down), 0x8001);
        assert_eq!(F16.add(0x3c00, 0xbc00, Down), 0x8000);
        assert_eq!(F16.frexp(1), (0x3800, -23));
        assert!((0..=0x7c00).all(|bits| F16.encode(F16.value(bits), Up) == bits));
    }
}
