//! The number of a typed buffer access's format on each generation.

use crate::Generation;
use crate::control::{DataFormat, NumericFormat};

/// For each data format, a bit for each numeric format that it comes in. From GFX10 those are numbered in order.
const GFX10_FORMATS: [u8; 15] =
    [0x01, 0x3f, 0xbf, 0x3f, 0xb0, 0xbf, 0xbf, 0xbf, 0x3f, 0x3f, 0x3f, 0xb0, 0xbf, 0xb0, 0xb0];
const GFX11_FORMATS: [u8; 15] =
    [0x01, 0x3f, 0xbf, 0x3f, 0xb0, 0xbf, 0x80, 0x80, 0x33, 0x3f, 0x3f, 0xb0, 0xbf, 0xb0, 0xb0];

/// The 7-bit format field of MTBUF and of buffer descriptors, or `None` if the generation lacks the combination.
pub fn unified_format(data: DataFormat, numeric: NumericFormat, generation: Generation) -> Option<u32> {
    let formats = match generation {
        Generation::Gfx10 | Generation::Gfx10_3 => &GFX10_FORMATS,
        _ if generation < Generation::Gfx10 => return Some(data as u32 | (numeric as u32) << 4),
        _ => &GFX11_FORMATS,
    };
    let (bit, own) = (1 << numeric as u8, formats[data as usize]);
    let before: u32 = formats[..data as usize].iter().map(|numerics| numerics.count_ones()).sum();
    (own & bit != 0).then_some(before + (own & (bit - 1)).count_ones())
}

/// The inverse of [`unified_format`].
pub fn split_format(number: u32, generation: Generation) -> Option<(DataFormat, NumericFormat)> {
    let mut all =
        DataFormat::ALL.iter().flat_map(|&data| NumericFormat::ALL.iter().map(move |&numeric| (data, numeric)));
    all.find(|&(data, numeric)| unified_format(data, numeric, generation) == Some(number))
}
