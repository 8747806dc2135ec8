//! The depth test, blending, and writes to the targets.

use super::Draw;
use crate::{Compare, Error, Image, Memory, Numeric, Texel};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ColorTarget {
    pub image: Image,
    /// Bit 0 is red.
    pub write_mask: u8,
    pub blend: Option<Blend>,
}

/// The depth is the first channel of the image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DepthTarget {
    pub image: Image,
    pub compare: Compare,
    pub write: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Blend {
    pub color: BlendEquation,
    pub alpha: BlendEquation,
    pub constant: [f32; 4],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlendEquation {
    pub source: BlendFactor,
    pub op: BlendOp,
    pub destination: BlendFactor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlendOp {
    Add,
    Subtract,
    ReverseSubtract,
    Min,
    Max,
}

/// In the order of `VkBlendFactor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlendFactor {
    Zero,
    One,
    SourceColor,
    OneMinusSourceColor,
    DestinationColor,
    OneMinusDestinationColor,
    SourceAlpha,
    OneMinusSourceAlpha,
    DestinationAlpha,
    OneMinusDestinationAlpha,
    ConstantColor,
    OneMinusConstantColor,
    ConstantAlpha,
    OneMinusConstantAlpha,
    SourceAlphaSaturate,
}

impl Blend {
    fn apply(&self, source: [f32; 4], destination: [f32; 4]) -> [f32; 4] {
        std::array::from_fn(|channel| {
            let (new, old) = (source[channel], destination[channel]);
            // Each of these is followed in `BlendFactor` by one minus itself.
            let bases = [0.0, new, old, source[3], destination[3], self.constant[channel], self.constant[3]];
            let weight = |factor: BlendFactor| match bases.get(factor as usize / 2) {
                Some(&base) if factor as usize % 2 == 1 => 1.0 - base,
                Some(&base) => base,
                None if channel == 3 => 1.0,
                None => source[3].min(1.0 - destination[3]),
            };
            let equation = if channel == 3 { self.alpha } else { self.color };
            let (incoming, present) = (new * weight(equation.source), old * weight(equation.destination));
            match equation.op {
                BlendOp::Add => incoming + present,
                BlendOp::Subtract => incoming - present,
                BlendOp::ReverseSubtract => present - incoming,
                BlendOp::Min => new.min(old),
                BlendOp::Max => new.max(old),
            }
        })
    }
}

/// Where a fragment lands.
#[derive(Clone, Copy, Debug)]
pub struct Fragment {
    pub pixel: [u32; 2],
    pub layer: u32,
}

impl Fragment {
    /// The texel's bytes, unless the fragment is outside the image.
    fn texel<'a>(self, image: &Image, memory: &'a mut Memory) -> Result<Option<&'a mut [u8]>, Error> {
        let offset = image.offset(0, [self.pixel[0], self.pixel[1], self.layer], 0);
        offset
            .map(|offset| memory.write(image.address.wrapping_add(offset as u64), image.layout.format.bytes()))
            .transpose()
            .map_err(|fault| Error::Setup(format!("a target of the draw is not in memory: {fault}")))
    }

    /// Says whether the fragment passes, and then updates the depth target.
    pub fn test_depth(self, depth: f32, draw: &Draw, memory: &mut Memory) -> Result<bool, Error> {
        let Some(target) = &draw.depth else { return Ok(true) };
        let Some(stored) = self.texel(&target.image, memory)? else { return Ok(false) };
        let (format, [near, far]) = (target.image.layout.format, draw.viewport.depth_range);
        let mut new = [0; 16];
        format.encode([depth.max(near.min(far)).min(near.max(far)).to_bits(), 0, 0, 0], &mut new);
        let value = |bytes: &[u8]| f32::from_bits(format.decode(bytes)[0]);
        let passes = target.compare.holds(value(&new), value(stored));
        if passes && target.write {
            stored.copy_from_slice(&new[..format.bytes()]);
        }
        Ok(passes)
    }

    /// Writes the channels that are in both `channels` and the target's mask.
    pub fn write_color(
        self,
        mut color: Texel,
        channels: u8,
        target: &ColorTarget,
        memory: &mut Memory,
    ) -> Result<(), Error> {
        let Some(stored) = self.texel(&target.image, memory)? else { return Ok(()) };
        let (format, swizzle) = (target.image.layout.format, target.image.swizzle);
        let mut texel = format.decode(stored);
        if let Some(blend) = target.blend.filter(|_| !format.is_integer()) {
            let source = color.map(|bits| match format.numeric {
                Numeric::Unorm | Numeric::Srgb => f32::from_bits(bits).clamp(0.0, 1.0),
                Numeric::Snorm => f32::from_bits(bits).clamp(-1.0, 1.0),
                _ => f32::from_bits(bits),
            });
            color = blend.apply(source, format.swizzle(texel, swizzle).map(f32::from_bits)).map(f32::to_bits);
        }
        for channel in (0..4).filter(|channel| (channels & target.write_mask) >> channel & 1 != 0) {
            if let Some(index) = swizzle[channel].index() {
                texel[index] = color[channel];
            }
        }
        format.encode(texel, stored);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{BlendFactor::*, *};
    use crate::{Format, ImageLayout, Resources};

    #[test]
    fn blending_masks_and_depth_apply() {
        let mut resources = Resources::default();
        let image = resources.add_image(ImageLayout::plane(Format::RGBA8_UNORM, 1, 1), vec![200, 0, 7, 0]).unwrap();
        let over = BlendEquation { source: SourceAlpha, op: BlendOp::Add, destination: OneMinusSourceAlpha };
        let target = ColorTarget {
            image,
            write_mask: 0b1011,
            blend: Some(Blend { color: over, alpha: over, constant: [0.0; 4] }),
        };
        let fragment = Fragment { pixel: [0; 2], layer: 0 };
        fragment.write_color([0.0, 2.0, 1.0, 0.25].map(f32::to_bits), 0xf, &target, &mut resources.memory).unwrap();
        assert_eq!(resources.bytes(image).unwrap(), [150, 64, 7, 16]);

        let image =
            resources.add_image(ImageLayout::plane(Format::R32_FLOAT, 1, 1), 1f32.to_le_bytes().into()).unwrap();
        let draw =
            Draw { depth: Some(DepthTarget { image, compare: Compare::Less, write: true }), ..Draw::new(image, 0) };
        let passes = [0.5, 0.75, 0.25].map(|depth| fragment.test_depth(depth, &draw, &mut resources.memory).unwrap());
        assert_eq!(passes, [true, false, true]);
    }
}
