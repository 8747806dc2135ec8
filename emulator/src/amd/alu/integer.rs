//! Integer arithmetic, bit manipulation, moves and selects.

use super::value::Integer;
use super::{Alu, op1, op2, op3};

pub fn find(name: &str, saturate: bool) -> Option<Alu> {
    let typed = || {
        let (stem, operand) = name.rsplit_once('_')?;
        match operand {
            "u16" => arithmetic::<u16>(stem, saturate),
            "i16" => arithmetic::<i16>(stem, saturate),
            "u32" => arithmetic::<u32>(stem, saturate),
            "i32" => arithmetic::<i32>(stem, saturate),
            _ => None,
        }
    };
    bitwise(name)
        .or_else(|| carrying(name, saturate))
        .or_else(|| products(name, saturate))
        .or_else(typed)
        .or_else(|| bytewise(name, saturate))
}

/// Applies the clamp bit to an exact result. Wrapping gets a loop of its own, which needs no wide arithmetic.
fn exact<A: Integer, C: super::Value, R: Integer>(saturate: bool, f: impl Fn(A, A, C) -> i128 + 'static) -> Alu {
    match saturate {
        true => op3(move |a, b, c| R::narrow(f(a, b, c), true)),
        false => op3(move |a, b, c| R::narrow(f(a, b, c), false)),
    }
}

fn arithmetic<T: Integer>(stem: &str, saturate: bool) -> Option<Alu> {
    Some(match stem {
        "add" | "add_nc" => exact::<T, (), T>(saturate, |a, b, ()| a.into() + b.into()),
        "sub" | "sub_nc" => exact::<T, (), T>(saturate, |a, b, ()| a.into() - b.into()),
        "subrev" | "subrev_nc" => exact::<T, (), T>(saturate, |a, b, ()| b.into() - a.into()),
        "mad" | "mad_legacy" => exact::<T, T, T>(saturate, |a, b, c| a.into() * b.into() + c.into()),
        "mul_lo" => op2(|a: T, b: T| T::narrow(a.into() * b.into(), false)),
        "mul_hi" => op2(|a: T, b: T| T::narrow((a.into() * b.into()) >> T::TYPE.bits(), false)),
        "min" => op2(T::min),
        "max" => op2(T::max),
        "min3" => op3(|a: T, b, c| a.min(b).min(c)),
        "max3" => op3(|a: T, b, c| a.max(b).max(c)),
        "med3" => op3(|a: T, b, c| a.min(b).max(a.max(b).min(c))),
        "minmax" => op3(|a: T, b, c| a.min(b).max(c)),
        "maxmin" => op3(|a: T, b, c| a.max(b).min(c)),
        _ => return None,
    })
}

fn carrying(name: &str, saturate: bool) -> Option<Alu> {
    let finish = move |exact: i128| (u32::narrow(exact, saturate), exact >> 32 != 0);
    let add = move |a: u32, b: u32, carry: bool| finish(i128::from(a) + i128::from(b) + i128::from(carry));
    let sub = move |a: u32, b: u32, borrow: bool| finish(i128::from(a) - i128::from(b) - i128::from(borrow));
    Some(match name {
        "add_co_u32" => op2(move |a, b| add(a, b, false)),
        "sub_co_u32" => op2(move |a, b| sub(a, b, false)),
        "subrev_co_u32" => op2(move |a, b| sub(b, a, false)),
        "add_co_ci_u32" => op3(add),
        "sub_co_ci_u32" => op3(sub),
        "subrev_co_ci_u32" => op3(move |a, b, borrow| sub(b, a, borrow)),
        "mad_u64_u32" => op3(move |a: u32, b: u32, c: u64| {
            let exact = i128::from(a) * i128::from(b) + i128::from(c);
            (u64::narrow(exact, saturate), exact >> 64 != 0)
        }),
        "mad_i64_i32" => op3(move |a: i32, b: i32, c: i64| {
            let exact = i128::from(a) * i128::from(b) + i128::from(c);
            (i64::narrow(exact, saturate), exact < 0)
        }),
        _ => return None,
    })
}

fn products(name: &str, saturate: bool) -> Option<Alu> {
    let unsigned = |a: u32, b: u32| i128::from(a & 0xff_ffff) * i128::from(b & 0xff_ffff);
    let signed = |a: i32, b: i32| i128::from(a << 8 >> 8) * i128::from(b << 8 >> 8);
    Some(match name {
        "mul_u32_u24" => exact::<u32, (), u32>(saturate, move |a, b, ()| unsigned(a, b)),
        "mul_i32_i24" => exact::<i32, (), i32>(saturate, move |a, b, ()| signed(a, b)),
        "mad_u32_u24" => exact::<u32, u32, u32>(saturate, move |a, b, c| unsigned(a, b) + i128::from(c)),
        "mad_i32_i24" => exact::<i32, i32, i32>(saturate, move |a, b, c| signed(a, b) + i128::from(c)),
        "mad_u32_u16" => exact::<u16, u32, u32>(saturate, |a, b, c| i128::from(a) * i128::from(b) + i128::from(c)),
        "mad_i32_i16" => exact::<i16, i32, i32>(saturate, |a, b, c| i128::from(a) * i128::from(b) + i128::from(c)),
        "mul_hi_u32_u24" => op2(move |a, b| (unsigned(a, b) >> 32) as u32),
        "mul_hi_i32_i24" => op2(move |a, b| (signed(a, b) >> 32) as u32),
        "dot2_u32_u16" => dot::<16, u32>([false; 2], saturate),
        "dot2_i32_i16" => dot::<16, i32>([true; 2], saturate),
        "dot4_u32_u8" => dot::<8, u32>([false; 2], saturate),
        "dot4_i32_i8" => dot::<8, i32>([true; 2], saturate),
        "dot8_u32_u4" => dot::<4, u32>([false; 2], saturate),
        "dot8_i32_i4" => dot::<4, i32>([true; 2], saturate),
        _ => return None,
    })
}

/// The sum of the products of `BITS`-wide fields, plus a third operand.
pub fn dot<const BITS: u32, T: Integer>(signed: [bool; 2], saturate: bool) -> Alu {
    let field = |word: u32, index: u32, signed: bool| {
        let top = word << (index * BITS);
        if signed { i64::from(top as i32 >> (32 - BITS)) } else { i64::from(top >> (32 - BITS)) }
    };
    op3(move |a, b, c: T| {
        let sum: i64 = (0..32 / BITS).map(|index| field(a, index, signed[0]) * field(b, index, signed[1])).sum();
        T::narrow(i128::from(sum) + c.into(), saturate)
    })
}

fn bitwise(name: &str) -> Option<Alu> {
    let mask = |width: u32| 1u32.wrapping_shl(width) - 1;
    let found = |position: u32| if position == 32 { u32::MAX } else { position };
    let join = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    Some(match name {
        "mov_b16" => op1(|a: u16| a),
        "mov_b32" => op1(|a: u32| a),
        "cndmask_b16" => op3(|a: u16, b: u16, second: bool| if second { b } else { a }),
        "cndmask_b32" => op3(|a: u32, b: u32, second: bool| if second { b } else { a }),
        "not_b16" => op1(|a: u16| !a),
        "and_b16" => op2(|a: u16, b: u16| a & b),
        "or_b16" => op2(|a: u16, b: u16| a | b),
        "xor_b16" => op2(|a: u16, b: u16| a ^ b),
        "not_b32" => op1(|a: u32| !a),
        "and_b32" => op2(|a: u32, b: u32| a & b),
        "or_b32" => op2(|a: u32, b: u32| a | b),
        "xor_b32" => op2(|a: u32, b: u32| a ^ b),
        "xnor_b32" => op2(|a: u32, b: u32| !(a ^ b)),
        "or3_b32" => op3(|a: u32, b: u32, c: u32| a | b | c),
        "xor3_b32" => op3(|a: u32, b: u32, c: u32| a ^ b ^ c),
        "and_or_b32" => op3(|a: u32, b: u32, c: u32| a & b | c),
        "add3_u32" => op3(|a: u32, b, c| a.wrapping_add(b).wrapping_add(c)),
        "xad_u32" => op3(|a: u32, b: u32, c| (a ^ b).wrapping_add(c)),
        "lshl_or_b32" => op3(|a: u32, b, c: u32| a.wrapping_shl(b) | c),
        "lshl_add_u32" => op3(|a: u32, b, c| a.wrapping_shl(b).wrapping_add(c)),
        "add_lshl_u32" => op3(|a: u32, b, c| a.wrapping_add(b).wrapping_shl(c)),
        "lshlrev_b16" => op2(|count: u16, a: u16| a.wrapping_shl(count.into())),
        "lshrrev_b16" => op2(|count: u16, a: u16| a.wrapping_shr(count.into())),
        "ashrrev_i16" => op2(|count: u16, a: i16| a.wrapping_shr(count.into())),
        "lshlrev_b32" => op2(|count, a: u32| a.wrapping_shl(count)),
        "lshrrev_b32" => op2(|count, a: u32| a.wrapping_shr(count)),
        "ashrrev_i32" => op2(|count, a: i32| a.wrapping_shr(count)),
        "lshlrev_b64" => op2(|count, a: u64| a.wrapping_shl(count)),
        "lshrrev_b64" => op2(|count, a: u64| a.wrapping_shr(count)),
        "ashrrev_i64" => op2(|count, a: i64| a.wrapping_shr(count)),
        "lshl_b32" => op2(u32::wrapping_shl),
        "lshr_b32" => op2(u32::wrapping_shr),
        "ashr_i32" => op2(i32::wrapping_shr),
        "lshl_b64" => op2(u64::wrapping_shl),
        "lshr_b64" => op2(u64::wrapping_shr),
        "ashr_i64" => op2(i64::wrapping_shr),
        "bfrev_b32" => op1(u32::reverse_bits),
        "bcnt_u32_b32" => op2(|a: u32, b| a.count_ones().wrapping_add(b)),
        "ffbh_u32" => op1(move |a: u32| found(a.leading_zeros())),
        "ffbh_i32" => op1(move |a: i32| found((a ^ a >> 31).leading_zeros())),
        "ffbl_b32" => op1(move |a: u32| found(a.trailing_zeros())),
        "bfm_b32" => op2(move |width, offset| mask(width).wrapping_shl(offset)),
        "bfi_b32" => op3(|select: u32, a: u32, b: u32| select & a | !select & b),
        "bfe_u32" => op3(move |a: u32, offset, width| a.wrapping_shr(offset) & mask(width)),
        "bfe_i32" => op3(|a: i32, offset, width: u32| match width % 32 {
            0 => 0,
            width => a.wrapping_shr(offset) << (32 - width) >> (32 - width),
        }),
        "alignbit_b32" => op3(move |a, b, count: u32| (join(a, b) >> (count % 32)) as u32),
        "alignbyte_b32" => op3(move |a, b, count: u32| (join(a, b) >> (count % 4 * 8)) as u32),
        "perm_b32" => op3(move |a, b, selects: u32| {
            let bytes = join(a, b).to_le_bytes();
            u32::from_le_bytes(selects.to_le_bytes().map(|select| match usize::from(select) {
                select @ 0..8 => bytes[select],
                select @ 8..12 => (bytes[2 * select - 15] >> 7) * 0xff,
                12 => 0,
                _ => 0xff,
            }))
        }),
        _ => return None,
    })
}

fn bytewise(name: &str, saturate: bool) -> Option<Alu> {
    let differences = |a: u32, b: u32, masked: bool| -> i128 {
        let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
        pairs.filter(|&(_, b)| !masked || b != 0).map(|(a, b)| i128::from(a.abs_diff(b))).sum()
    };
    let plus = move |sum: i128, c: u32| u32::narrow(sum + i128::from(c), saturate);
    Some(match name {
        "sad_u8" => op3(move |a, b, c| plus(differences(a, b, false), c)),
        "sad_hi_u8" => op3(move |a, b, c| plus(differences(a, b, false) << 16, c)),
        "msad_u8" => op3(move |a, b, c| plus(differences(a, b, true), c)),
        "sad_u16" => op3(move |a: u32, b: u32, c| {
            plus(((a >> 16).abs_diff(b >> 16) + (a & 0xffff).abs_diff(b & 0xffff)).into(), c)
        }),
        "sad_u32" => op3(move |a: u32, b, c| plus(a.abs_diff(b).into(), c)),
        "lerp_u8" => op3(|a: u32, b: u32, c: u32| {
            let mean = |shift: u32| ((a >> shift & 0xff) + (b >> shift & 0xff) + (c >> shift & 1)) >> 1 << shift;
            mean(0) | mean(8) | mean(16) | mean(24)
        }),
        "sat_pk_u8_i16" => op1(|a: u32| u16::from_le_bytes([a, a >> 16].map(|half| (half as i16).clamp(0, 255) as u8))),
        _ => return None,
    })
}
