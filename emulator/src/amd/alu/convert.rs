//! Conversions and packing. Conversions to integers saturate and turn NaN into zero, as Rust's casts do.

use super::value::{Double, Half, HalfPair, Integer, Real, Single, Value};
use super::{Alu, Denormals, op1, op2, op3, rounded1};
use crate::float::{F16, Rounding};

pub fn find(name: &str) -> Option<Alu> {
    let pack = |low: u16, high: u16| u32::from(high) << 16 | u32::from(low);
    Some(match name {
        "cvt_f16_u16" => from_integer::<u16, 16>(),
        "cvt_f16_i16" => from_integer::<i16, 16>(),
        "cvt_f32_u32" => from_integer::<u32, 32>(),
        "cvt_f32_i32" => from_integer::<i32, 32>(),
        "cvt_f64_u32" => from_integer::<u32, 64>(),
        "cvt_f64_i32" => from_integer::<i32, 64>(),
        "cvt_u16_f16" => op1(|a: Half| a.value() as u16),
        "cvt_i16_f16" => op1(|a: Half| a.value() as i16),
        "cvt_u32_f32" => op1(|a: Single| a.value() as u32),
        "cvt_i32_f32" => op1(|a: Single| a.value() as i32),
        "cvt_u32_f64" => op1(|a: Double| a.value() as u32),
        "cvt_i32_f64" => op1(|a: Double| a.value() as i32),
        "cvt_flr_i32_f32" => op1(|a: Single| a.value().floor() as i32),
        "cvt_rpi_i32_f32" => op1(|a: Single| (a.value() + 0.5).floor() as i32),
        "cvt_f16_f32" => resize::<32, 16>(),
        "cvt_f32_f16" => resize::<16, 32>(),
        "cvt_f32_f64" => resize::<64, 32>(),
        "cvt_f64_f32" => resize::<32, 64>(),
        "cvt_u32_u16" => op1(|a: u16| u32::from(a)),
        "cvt_i32_i16" => op1(|a: i16| i32::from(a)),
        "cvt_f32_ubyte0" => from_byte(0),
        "cvt_f32_ubyte1" => from_byte(1),
        "cvt_f32_ubyte2" => from_byte(2),
        "cvt_f32_ubyte3" => from_byte(3),
        "cvt_off_f32_i4" => op1(|a: i32| Single::nearest(f64::from(a << 28 >> 28) / 16.0)),
        "cvt_norm_u16_f16" => op1(unorm::<16>),
        "cvt_norm_i16_f16" => op1(snorm::<16>),
        "cvt_pknorm_u16_f16" => op2(move |a: Half, b: Half| pack(unorm(a), unorm(b))),
        "cvt_pknorm_i16_f16" => op2(move |a: Half, b: Half| pack(snorm(a), snorm(b))),
        "cvt_pknorm_u16_f32" => op2(move |a: Single, b: Single| pack(unorm(a), unorm(b))),
        "cvt_pknorm_i16_f32" => op2(move |a: Single, b: Single| pack(snorm(a), snorm(b))),
        "cvt_pk_u16_u32" => op2(move |a: u32, b: u32| pack(u16::narrow(a.into(), true), u16::narrow(b.into(), true))),
        "cvt_pk_i16_i32" => {
            op2(move |a: i32, b: i32| pack(i16::narrow(a.into(), true) as u16, i16::narrow(b.into(), true) as u16))
        }
        "cvt_pk_u16_f32" => op2(move |a: Single, b: Single| pack(a.value() as u16, b.value() as u16)),
        "cvt_pk_i16_f32" => op2(move |a: Single, b: Single| pack(a.value() as i16 as u16, b.value() as i16 as u16)),
        "cvt_pk_u8_f32" => op3(|a: Single, index: u32, bytes: u32| {
            let mut bytes = bytes.to_le_bytes();
            bytes[index as usize % 4] = a.value().round_ties_even() as u8;
            u32::from_le_bytes(bytes)
        }),
        "cvt_pkrtz_f16_f32" => op2(|a: Single, b: Single| {
            HalfPair(Half::rounded(a.value(), Rounding::TowardZero), Half::rounded(b.value(), Rounding::TowardZero))
        }),
        "pack_b32_f16" => op2(HalfPair),
        "dot2_f32_f16" => op3(|a, b, c: Single| Single::nearest(dot(a, b, |half| F16.value(half.0)) + c.value())),
        "dot2_f16_f16" => op3(|a, b, c: Half| Half::nearest(dot(a, b, |half| F16.value(half.0)) + c.value())),
        "dot2_f32_bf16" => op3(|a, b, c: Single| {
            Single::nearest(dot(a, b, |half| Single::from_bits(half.0 << 16).value()) + c.value())
        })
        .with(Denormals::Kept),
        _ => return None,
    })
}

fn from_integer<T: Value + Into<f64>, const BITS: u32>() -> Alu {
    rounded1(|a: T, rounding| Real::<BITS>::rounded(a.into(), rounding))
}

fn from_byte(index: u32) -> Alu {
    op1(move |a: u32| Single::nearest((a >> (8 * index) & 0xff).into()))
}

fn resize<const FROM: u32, const TO: u32>() -> Alu {
    rounded1(|a: Real<FROM>, rounding| Real::<TO>::rounded(a.value(), rounding))
}

fn unorm<const BITS: u32>(a: Real<BITS>) -> u16 {
    (a.value() * 65535.0).round_ties_even() as u16
}

fn snorm<const BITS: u32>(a: Real<BITS>) -> u16 {
    (a.value().clamp(-1.0, 1.0) * 32767.0).round_ties_even() as i16 as u16
}

fn dot(a: HalfPair, b: HalfPair, value: impl Fn(Half) -> f64) -> f64 {
    value(a.0) * value(b.0) + value(a.1) * value(b.1)
}
