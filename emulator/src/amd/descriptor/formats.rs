//! Format numbers. Before GFX10 a format is a data format and a numeric format; later chips number the pairs.

use std::sync::LazyLock;

use kiln_amd_isa::{Generation, split_format};

use crate::{Format, Numeric};

/// The channel widths of data formats 1 and up.
const DATA_FORMATS: [[u8; 4]; 14] = [
    [8, 0, 0, 0],
    [16, 0, 0, 0],
    [8, 8, 0, 0],
    [32, 0, 0, 0],
    [16, 16, 0, 0],
    [11, 11, 10, 0],
    [10, 11, 11, 0],
    [2, 10, 10, 10],
    [10, 10, 10, 2],
    [8, 8, 8, 8],
    [32, 32, 0, 0],
    [16, 16, 16, 16],
    [32, 32, 32, 0],
    [32, 32, 32, 32],
];
const SRGB: u32 = 9;
/// The data formats that images can have as sRGB.
const SRGB_DATA_FORMATS: [u32; 3] = [1, 3, 10];

pub fn format(data: u32, numeric: u32) -> Option<Format> {
    use Numeric::*;
    let numeric = match numeric {
        7 => Float,
        SRGB => Srgb,
        _ => *[Unorm, Snorm, Uscaled, Sscaled, Uint, Sint].get(numeric as usize)?,
    };
    Some(Format { bits: *DATA_FORMATS.get(data.checked_sub(1)? as usize)?, numeric }).filter(|format| format.is_valid())
}

/// The formats of GFX10 and of GFX11, by their codes. Every buffer instruction looks here.
static UNIFIED: LazyLock<[[Option<Format>; 256]; 2]> = LazyLock::new(|| {
    [(Generation::Gfx10, 128), (Generation::Gfx11, 64)].map(|(generation, first_srgb)| {
        std::array::from_fn(|code| match code.checked_sub(first_srgb) {
            Some(index) => format(*SRGB_DATA_FORMATS.get(index)?, SRGB),
            None => {
                split_format(code as u32, generation).and_then(|(data, numeric)| format(data as u32, numeric as u32))
            }
        })
    })
});

pub fn encode(wanted: Format, generation: Generation) -> Result<u32, String> {
    let found = (0..1 << 10).find(|&code| decode(code, generation) == Some(wanted));
    found.ok_or_else(|| format!("{} has no descriptor format for {wanted:?}", generation.name()))
}

/// Before GFX10 the code is `numeric << 6 | data`.
pub fn decode(code: u32, generation: Generation) -> Option<Format> {
    match generation < Generation::Gfx10 {
        true => format(code & 63, code >> 6),
        false => *UNIFIED[usize::from(generation >= Generation::Gfx11)].get(code as usize)?,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_the_hardware_numbers() {
        let srgb = Format { numeric: Numeric::Srgb, ..Format::RGBA8_UNORM };
        let formats = [Format::R32_FLOAT, Format::RGBA8_UNORM, Format::RGBA32_FLOAT, srgb];
        for (generation, expected) in [(Generation::Gfx10_3, [22, 56, 77, 130]), (Generation::Gfx11, [22, 42, 63, 66])]
        {
            assert_eq!(formats.map(|format| encode(format, generation).unwrap()), expected);
            assert_eq!(expected.map(|code| decode(code, generation).unwrap()), formats);
        }
    }
}
