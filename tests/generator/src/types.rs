//! The types of values. A scalar is held as its bits in a `u64`, zero-extended.

use half::f16;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Scalar {
    Bool,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
}

/// A scalar type and a number of components, from one to four.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ty(pub Scalar, pub usize);

pub const BOOL: Ty = Ty(Scalar::Bool, 1);
pub const U32: Ty = Ty(Scalar::U32, 1);
pub const U64: Ty = Ty(Scalar::U64, 1);

impl Ty {
    pub fn of(self, scalar: Scalar) -> Ty {
        Ty(scalar, self.1)
    }

    pub fn component(self) -> Ty {
        Ty(self.0, 1)
    }
}

impl Scalar {
    pub fn bits(self) -> u32 {
        [1, 8, 16, 32, 64, 16, 32, 64][self as usize]
    }

    pub fn bytes(self) -> usize {
        self.bits() as usize / 8
    }

    pub fn name(self) -> &'static str {
        ["bool", "u8", "u16", "u32", "u64", "f16", "f32", "f64"][self as usize]
    }

    pub fn is_float(self) -> bool {
        matches!(self, Scalar::F16 | Scalar::F32 | Scalar::F64)
    }

    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Scalar::Bool
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    pub fn signed(self, bits: u64) -> i64 {
        (bits << (64 - self.bits())) as i64 >> (64 - self.bits())
    }

    pub fn float(self, bits: u64) -> f64 {
        match self {
            Scalar::F16 => f16::from_bits(bits as u16).to_f64(),
            Scalar::F32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    /// The bits of the nearest float, with ties to even.
    pub fn round(self, value: f64) -> u64 {
        match self {
            Scalar::F16 => {
                // `half` rounds a double twice, so it gets a value that needs no rounding.
                let exponent = ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).clamp(-14, 16);
                let unit = 2f64.powi(exponent - 10);
                f16::from_f32(((value / unit).round_ties_even() * unit) as f32).to_bits().into()
            }
            Scalar::F32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        }
    }

    /// Without float controls, variables and inputs hold whole numbers of at most this many bits.
    pub fn tame_bits(self) -> u32 {
        if self == Scalar::F16 { 4 } else { 8 }
    }

    /// Random bits, with small numbers and edge values far more often than chance would give them.
    pub fn sample(self, strict_floats: bool, rng: &mut fastrand::Rng) -> u64 {
        let negative = if rng.u8(..3) == 0 { self.sign_bit() } else { 0 };
        let bits = match rng.u8(..10) {
            _ if self.is_float() && !strict_floats => {
                let limit = 1 << rng.u32(1..=self.tame_bits());
                self.round(rng.i32(-limit..=limit).into())
            }
            0 if self.is_float() => {
                let infinity = self.round(f64::INFINITY);
                let smallest_normal = 1 << infinity.trailing_zeros();
                let edges = [0, 0, 1, smallest_normal - 1, smallest_normal, infinity - 1, infinity, self.mask() >> 1];
                edges[rng.usize(..edges.len())] | negative
            }
            1..4 if self.is_float() => self.round(f64::from(rng.u8(..9)) / 2.0) | negative,
            4..9 if self.is_float() => self.round(rng.f64() * 2f64.powi(rng.i32(-4..12))) | negative,
            0..3 => rng.u64(..9),
            3 => rng.i64(-20..70) as u64,
            4 | 5 => (1u64 << rng.u32(..self.bits())).wrapping_add_signed(rng.i64(-1..=1)),
            6 => [self.mask(), self.sign_bit(), self.sign_bit() - 1, 0xff, 0xffff, 0xff_ffff, !0xffff, !0xffff_ffff]
                [rng.usize(..8)],
            7 => rng.u64(..) >> rng.u32(..64),
            _ => rng.u64(..),
        };
        bits & self.mask()
    }
}
