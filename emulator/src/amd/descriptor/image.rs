//! Image descriptors. Every field that a shader may read has the hardware's place and meaning.

use kiln_amd_isa::Generation::{self, *};

use super::{Field, decode_swizzle, encode_swizzle, field, formats};
use crate::{Fault, Image, ImageLayout, Shape};

const ADDRESS_HIGH: Field = field(1, 0, 8);
const TYPE: Field = field(3, 28, 4);
/// The emulator's texel layout needs the whole image's layer count. It stands where compression settings would.
const STORED_LAYERS: Field = field(6, 0, 14);

/// The shapes of types 8 and up. The last two are multisampled.
const SHAPES: [Shape; 8] = {
    use Shape::*;
    [D1, D2, D3, Cube, D1Array, D2Array, D2, D2Array]
};

struct Fields {
    format: Field,
    width: Field,
    height: Field,
    first_level: Field,
    /// The logarithm of the sample count, in a multisampled image.
    last_level: Field,
    depth: Field,
    first_layer: Field,
    /// From GFX9 this is `depth`.
    last_layer: Field,
}

fn fields(generation: Generation) -> Fields {
    let gfx6 = Fields {
        format: field(1, 20, 10),
        width: field(2, 0, 14),
        height: field(2, 14, 14),
        first_level: field(3, 12, 4),
        last_level: field(3, 16, 4),
        depth: field(4, 0, 13),
        first_layer: field(5, 0, 13),
        last_layer: field(5, 13, 13),
    };
    let gfx10 = Fields {
        format: field(1, 20, 8),
        width: field(1, 30, 14),
        first_layer: field(4, 16, 13),
        last_layer: gfx6.depth,
        ..gfx6
    };
    match generation {
        Gfx6 | Gfx7 | Gfx8 => gfx6,
        Gfx9 => Fields { last_layer: gfx6.depth, ..gfx6 },
        Gfx12 => Fields { format: field(1, 17, 8), first_level: field(1, 25, 5), last_level: field(3, 15, 5), ..gfx10 },
        _ => gfx10,
    }
}

/// As in RADV, a cube that is bound for storage is an array of its faces, and GFX9 has 2D images in place of 1D ones.
pub fn encode_image(image: &Image, storage: bool, generation: Generation) -> Result<[u32; 8], String> {
    if !image.is_valid() || !image.address.is_multiple_of(256) {
        return Err(format!("{image:?} is no valid image view"));
    }
    let ImageLayout { format, shape, size: [width, height, depth], samples, .. } = image.layout;
    let shape = match shape {
        Shape::Cube if storage => Shape::D2Array,
        Shape::D1 if generation == Gfx9 => Shape::D2,
        Shape::D1Array if generation == Gfx9 => Shape::D2Array,
        other => other,
    };
    let kind = (if samples > 1 { 6..8 } else { 0..6 }).find(|&kind| SHAPES[kind] == shape);
    let (fields, mut words) = (fields(generation), [0; 8]);
    words[0] = (image.address >> 8) as u32;
    ADDRESS_HIGH.set(&mut words, (image.address >> 40) as u32);
    TYPE.set(&mut words, 8 + kind.ok_or("only 2D images can be multisampled")? as u32);
    encode_swizzle(&mut words, image.swizzle);
    fields.format.set(&mut words, formats::encode(format, generation)?);
    fields.width.set(&mut words, width - 1);
    fields.height.set(&mut words, height - 1);
    fields.first_level.set(&mut words, image.first_level);
    fields.last_level.set(&mut words, if samples > 1 { samples.ilog2() } else { image.last_level });
    fields.first_layer.set(&mut words, image.first_layer);
    fields.last_layer.set(&mut words, image.last_layer);
    if shape == Shape::D3 || generation < Gfx9 {
        fields.depth.set(&mut words, if shape == Shape::Cube { depth.div_ceil(6) } else { depth } - 1);
    }
    STORED_LAYERS.set(&mut words, depth);
    // Shaders for GFX6 and GFX7 mask their samplers with this word.
    words[7] = if generation <= Gfx7 { u32::MAX } else { 0 };
    Ok(words)
}

/// Gives `None` for a null descriptor.
pub fn decode_image(words: [u32; 8], generation: Generation) -> Result<Option<Image>, Fault> {
    if words[..4] == [0; 4] {
        return Ok(None);
    }
    let fields = fields(generation);
    let image = || {
        let kind = TYPE.get(&words).checked_sub(8)? as usize;
        let (shape, last_level) = (SHAPES[kind], fields.last_level.get(&words));
        let (samples, last_level) = if kind >= 6 { (1 << last_level, 0) } else { (1, last_level) };
        let layout = ImageLayout {
            format: formats::decode(fields.format.get(&words), generation)?,
            shape,
            size: [fields.width.get(&words) + 1, fields.height.get(&words) + 1, STORED_LAYERS.get(&words)],
            levels: last_level + 1,
            samples,
        };
        Some(Image {
            address: u64::from(ADDRESS_HIGH.get(&words)) << 40 | u64::from(words[0]) << 8,
            layout,
            swizzle: decode_swizzle(&words),
            first_level: fields.first_level.get(&words),
            last_level,
            first_layer: fields.first_layer.get(&words),
            last_layer: if shape == Shape::D3 { 0 } else { fields.last_layer.get(&words) },
        })
    };
    image().filter(Image::is_valid).map(Some).ok_or_else(|| Fault::BadDescriptor(format!("{words:08x?} is no image")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Format;

    #[test]
    fn views_survive_every_generation() {
        for (shape, depth, first_layer) in [(Shape::D3, 5, 0), (Shape::Cube, 12, 6), (Shape::D2Array, 9, 2)] {
            let layout =
                ImageLayout { format: Format::RGBA8_UNORM, shape, size: [300, 300, depth], levels: 4, samples: 1 };
            let image = Image { first_level: 1, first_layer, ..Image::whole(0x12_3456_7800, layout) };
            for generation in Generation::ALL {
                assert_eq!(decode_image(encode_image(&image, false, generation).unwrap(), generation), Ok(Some(image)));
            }
        }
    }
}
