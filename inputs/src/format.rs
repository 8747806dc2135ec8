//! Vulkan's uncompressed colour formats, by number and by name.

use kiln_engine::pipeline::Format;
use kiln_engine::pipeline::Numeric::{self, Float, Sint, Snorm, Srgb, Sscaled, Uint, Unorm, Uscaled};

const BYTES: &[Numeric] = &[Unorm, Snorm, Uscaled, Sscaled, Uint, Sint, Srgb];
const PACKED: &[Numeric] = &[Unorm, Snorm, Uscaled, Sscaled, Uint, Sint];
const HALVES: &[Numeric] = &[Unorm, Snorm, Uscaled, Sscaled, Uint, Sint, Float];
const WORDS: &[Numeric] = &[Uint, Sint, Float];

/// A run of `VkFormat` numbers: the first, the channels' name, their widths, whether blue is lowest, and the types.
type Family = (u32, &'static str, [u8; 4], bool, &'static [Numeric]);

const FAMILIES: [Family; 35] = [
    (1, "R4G4", [4, 4, 0, 0], false, &[Unorm]),
    (2, "R4G4B4A4", [4, 4, 4, 4], true, &[Unorm]),
    (3, "B4G4R4A4", [4, 4, 4, 4], false, &[Unorm]),
    (4, "R5G6B5", [5, 6, 5, 0], true, &[Unorm]),
    (5, "B5G6R5", [5, 6, 5, 0], false, &[Unorm]),
    (6, "R5G5B5A1", [5, 5, 5, 1], true, &[Unorm]),
    (7, "B5G5R5A1", [5, 5, 5, 1], false, &[Unorm]),
    (8, "A1R5G5B5", [5, 5, 5, 1], true, &[Unorm]),
    (9, "R8", [8, 0, 0, 0], false, BYTES),
    (16, "R8G8", [8, 8, 0, 0], false, BYTES),
    (23, "R8G8B8", [8, 8, 8, 0], false, BYTES),
    (30, "B8G8R8", [8, 8, 8, 0], true, BYTES),
    (37, "R8G8B8A8", [8, 8, 8, 8], false, BYTES),
    (44, "B8G8R8A8", [8, 8, 8, 8], true, BYTES),
    (51, "A8B8G8R8", [8, 8, 8, 8], false, BYTES),
    (58, "A2R10G10B10", [10, 10, 10, 2], true, PACKED),
    (64, "A2B10G10R10", [10, 10, 10, 2], false, PACKED),
    (70, "R16", [16, 0, 0, 0], false, HALVES),
    (77, "R16G16", [16, 16, 0, 0], false, HALVES),
    (84, "R16G16B16", [16, 16, 16, 0], false, HALVES),
    (91, "R16G16B16A16", [16, 16, 16, 16], false, HALVES),
    (98, "R32", [32, 0, 0, 0], false, WORDS),
    (101, "R32G32", [32, 32, 0, 0], false, WORDS),
    (104, "R32G32B32", [32, 32, 32, 0], false, WORDS),
    (107, "R32G32B32A32", [32, 32, 32, 32], false, WORDS),
    (110, "R64", [64, 0, 0, 0], false, WORDS),
    (113, "R64G64", [64, 64, 0, 0], false, WORDS),
    (116, "R64G64B64", [64, 64, 64, 0], false, WORDS),
    (119, "R64G64B64A64", [64, 64, 64, 64], false, WORDS),
    (122, "B10G11R11", [11, 11, 10, 0], false, &[Float]),
    (123, "E5B9G9R9", [9, 9, 9, 0], false, &[Float]),
    (1_000_340_000, "A4R4G4B4", [4, 4, 4, 4], true, &[Unorm]),
    (1_000_340_001, "A4B4G4R4", [4, 4, 4, 4], false, &[Unorm]),
    (1_000_470_000, "A1B5G5R5", [5, 5, 5, 1], false, &[Unorm]),
    (1_000_470_001, "A8", [0, 0, 0, 8], false, &[Unorm]),
];

const NUMERIC_NAMES: [(&str, Numeric); 9] = [
    ("UNORM", Unorm),
    ("SNORM", Snorm),
    ("USCALED", Uscaled),
    ("SSCALED", Sscaled),
    ("UINT", Uint),
    ("SINT", Sint),
    ("SFLOAT", Float),
    ("UFLOAT", Float),
    ("SRGB", Srgb),
];

/// The format with this `VkFormat` number.
pub fn format_from_vulkan(number: u32) -> Option<Format> {
    let &(first, _, bits, bgra, types) = FAMILIES[..FAMILIES.partition_point(|family| family.0 <= number)].last()?;
    Some(Format { bits, bgra, numeric: *types.get((number - first) as usize)? })
}

/// Reads Vulkan's name of a format in any letter case. `VK_FORMAT_` and `_PACK32` may be left out.
pub fn format_from_name(name: &str) -> Option<Format> {
    let name = name.to_ascii_uppercase();
    let mut parts = name.trim_start_matches("VK_FORMAT_").split('_');
    let (channels, numeric) = (parts.next()?, parts.next()?);
    let &(_, _, bits, bgra, types) = FAMILIES.iter().find(|family| family.1 == channels)?;
    let numeric = NUMERIC_NAMES.iter().find(|row| row.0 == numeric)?.1;
    (types.contains(&numeric) && parts.all(|part| part.starts_with("PACK"))).then_some(Format { bits, numeric, bgra })
}
