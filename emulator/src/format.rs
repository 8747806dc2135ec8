//! Texel and vertex formats, and their conversion to and from register values.

pub use kiln_vulkan::Numeric;

use crate::float::{F32, Float, Rounding};

/// Four channels as a shader sees them: the bits of 32-bit floats, or integers.
pub type Texel = [u32; 4];

/// Channels packed upwards from the lowest bit of the first byte. Other orders are a view's swizzle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// The width of each channel, at most 32; zero where it is absent.
    pub bits: [u8; 4],
    pub numeric: Numeric,
}

/// Where a channel of a view comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Zero,
    One,
    X,
    Y,
    Z,
    W,
}

pub type Swizzle = [Channel; 4];

pub const IDENTITY: Swizzle = [Channel::X, Channel::Y, Channel::Z, Channel::W];

impl Channel {
    /// The stored channel that this one names.
    pub fn index(self) -> Option<usize> {
        (self as usize).checked_sub(Channel::X as usize)
    }
}

/// Floats of 10, 11 and 16 bits all have five exponent bits. Only the last has a sign.
fn small_float(bits: u32) -> Float {
    Float { exponent_bits: 5, fraction_bits: bits.min(15) - 5 }
}

impl Format {
    pub const RGBA8_UNORM: Format = Format { bits: [8; 4], numeric: Numeric::Unorm };
    pub const RGBA32_FLOAT: Format = Format { bits: [32; 4], numeric: Numeric::Float };
    pub const R32_FLOAT: Format = Format { bits: [32, 0, 0, 0], numeric: Numeric::Float };
    pub const R32_UINT: Format = Format { bits: [32, 0, 0, 0], numeric: Numeric::Uint };

    pub fn bytes(self) -> usize {
        self.bits.iter().map(|&bits| usize::from(bits)).sum::<usize>().div_ceil(8)
    }

    pub fn channels(self) -> usize {
        self.bits.iter().take_while(|&&bits| bits != 0).count()
    }

    pub fn is_integer(self) -> bool {
        matches!(self.numeric, Numeric::Uint | Numeric::Sint)
    }

    pub fn is_valid(self) -> bool {
        let (present, absent) = self.bits.split_at(self.channels());
        let fits = |&bits: &u8| match self.numeric {
            Numeric::Float => matches!(bits, 10 | 11 | 16 | 32),
            _ => bits <= 32,
        };
        !present.is_empty() && present.iter().all(fits) && absent.iter().all(|&bits| bits == 0)
    }

    pub fn one(self) -> u32 {
        if self.is_integer() { 1 } else { 1f32.to_bits() }
    }

    /// The swizzle that gives absent channels their usual values: zero, or one for alpha.
    pub fn default_swizzle(self) -> Swizzle {
        let mut swizzle = [Channel::Zero, Channel::Zero, Channel::Zero, Channel::One];
        swizzle[..self.channels()].copy_from_slice(&IDENTITY[..self.channels()]);
        swizzle
    }

    pub fn swizzle(self, texel: Texel, swizzle: Swizzle) -> Texel {
        swizzle.map(|channel| match channel.index() {
            Some(index) => texel[index],
            None => self.one() * u32::from(channel == Channel::One),
        })
    }

    /// Reads the texel that `bytes` start with. Absent channels are zero, or one for alpha.
    pub fn decode(self, bytes: &[u8]) -> Texel {
        let mut packed = bytes[..self.bytes()].iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte));
        let mut texel = [0, 0, 0, self.one()];
        for (channel, value) in texel.iter_mut().enumerate().take(self.channels()) {
            let bits = u32::from(self.bits[channel]);
            *value = decode_channel(self.numeric_of(channel), bits, packed as u32 & u32::MAX >> (32 - bits));
            packed >>= bits;
        }
        texel
    }

    /// Writes a texel to the start of `bytes`. Values out of range saturate.
    pub fn encode(self, texel: Texel, bytes: &mut [u8]) {
        let packed = (0..self.channels()).rev().fold(0, |packed, channel| {
            let bits = u32::from(self.bits[channel]);
            packed << bits | u128::from(encode_channel(self.numeric_of(channel), bits, texel[channel]))
        });
        bytes[..self.bytes()].copy_from_slice(&u128::to_le_bytes(packed)[..self.bytes()]);
    }

    fn numeric_of(self, channel: usize) -> Numeric {
        if self.numeric == Numeric::Srgb && channel == 3 { Numeric::Unorm } else { self.numeric }
    }
}

pub(crate) fn decode_channel(numeric: Numeric, bits: u32, raw: u32) -> u32 {
    let largest = u32::MAX >> (32 - bits);
    let signed = ((raw << (32 - bits)) as i32) >> (32 - bits);
    let unorm = f64::from(raw) / f64::from(largest);
    let value = match numeric {
        Numeric::Uint => return raw,
        Numeric::Sint => return signed as u32,
        Numeric::Float if bits == 32 => return raw,
        Numeric::Float => small_float(bits).value(raw.into()),
        Numeric::Unorm => unorm,
        Numeric::Snorm => (f64::from(signed) / f64::from(largest >> 1)).max(-1.0),
        Numeric::Uscaled => raw.into(),
        Numeric::Sscaled => signed.into(),
        Numeric::Srgb if unorm <= 0.04045 => unorm / 12.92,
        Numeric::Srgb => ((unorm + 0.055) / 1.055).powf(2.4),
    };
    (value as f32).to_bits()
}

pub(crate) fn encode_channel(numeric: Numeric, bits: u32, value: u32) -> u32 {
    let largest = u32::MAX >> (32 - bits);
    let (top, signed_top) = (f64::from(largest), f64::from(largest >> 1));
    let float = F32.value(value.into());
    let number = match numeric {
        Numeric::Float if bits == 32 => return value,
        Numeric::Float if bits < 16 && float.is_sign_negative() && !float.is_nan() => return 0,
        Numeric::Float => return small_float(bits).encode(float, Rounding::NearestEven) as u32,
        Numeric::Uint => return value.min(largest),
        Numeric::Sint => f64::from(value as i32).clamp(-signed_top - 1.0, signed_top),
        Numeric::Unorm => float.clamp(0.0, 1.0) * top,
        Numeric::Snorm => float.clamp(-1.0, 1.0) * signed_top,
        Numeric::Uscaled => float.clamp(0.0, top),
        Numeric::Sscaled => float.clamp(-signed_top - 1.0, signed_top),
        Numeric::Srgb if float <= 0.003_130_8 => float.max(0.0) * 12.92 * top,
        Numeric::Srgb => (1.055 * float.clamp(0.0, 1.0).powf(1.0 / 2.4) - 0.055) * top,
    };
    number.round_ties_even() as i64 as u32 & largest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_texels_convert_both_ways() {
        let cases: [([u8; 4], Numeric, u32, [f32; 4]); 5] = [
            ([8; 4], Numeric::Unorm, 0xff33_00ff, [1.0, 0.0, 0.2, 1.0]),
            ([16, 16, 0, 0], Numeric::Snorm, 0x7fff_8001, [-1.0, 1.0, 0.0, 1.0]),
            ([10, 10, 10, 2], Numeric::Sscaled, 0x8000_17ff, [-1.0, 5.0, 0.0, -2.0]),
            ([11, 11, 10, 0], Numeric::Float, 0x7020_03c0, [1.0, 2.0, 0.5, 1.0]),
            ([16, 16, 0, 0], Numeric::Float, 0xc000_3800, [0.5, -2.0, 0.0, 1.0]),
        ];
        for (bits, numeric, packed, values) in cases {
            let (format, mut bytes) = (Format { bits, numeric }, [0; 4]);
            assert_eq!(format.decode(&packed.to_le_bytes()).map(f32::from_bits), values);
            format.encode(values.map(f32::to_bits), &mut bytes);
            assert_eq!(bytes, packed.to_le_bytes());
        }
    }

    #[test]
    fn srgb_round_trips_and_integers_saturate() {
        assert!((0..256).all(|raw| encode_channel(Numeric::Srgb, 8, decode_channel(Numeric::Srgb, 8, raw)) == raw));
        assert_eq!(encode_channel(Numeric::Srgb, 8, 0.5f32.to_bits()), 188);
        assert_eq!(encode_channel(Numeric::Sint, 8, -300i32 as u32), 0x80);
        assert_eq!(encode_channel(Numeric::Unorm, 8, f32::NAN.to_bits()), 0);
    }
}
