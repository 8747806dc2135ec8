//! Images in memory, views of them, and sampling.

pub(crate) mod cube;
mod sampler;

pub use sampler::{AddressMode, Border, Compare, Filter, Sampler};
pub(crate) use sampler::{Lod, Lookup, Texture};

use crate::format::{Format, Swizzle};

/// How an image is stored: level after level, each a dense array indexed by layer or depth, row, column and sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageLayout {
    pub format: Format,
    pub shape: Shape,
    /// Width, height, and the depth of a 3D image or else the number of layers (six for each cube).
    pub size: [u32; 3],
    pub levels: u32,
    pub samples: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    D1,
    D1Array,
    D2,
    D2Array,
    D3,
    /// A cube or an array of cubes.
    Cube,
}

impl Shape {
    /// The number of coordinates that filtering moves along.
    pub fn axes(self) -> usize {
        match self {
            Shape::D1 | Shape::D1Array => 1,
            Shape::D2 | Shape::D2Array | Shape::Cube => 2,
            Shape::D3 => 3,
        }
    }

    pub fn is_layered(self) -> bool {
        matches!(self, Shape::D1Array | Shape::D2Array | Shape::Cube)
    }
}

impl ImageLayout {
    /// A 2D image with one level.
    pub fn plane(format: Format, width: u32, height: u32) -> ImageLayout {
        ImageLayout { format, shape: Shape::D2, size: [width, height, 1], levels: 1, samples: 1 }
    }

    pub fn is_valid(&self) -> bool {
        self.format.is_valid()
            && self.size.iter().zip([16384, 16384, 8192]).all(|(size, limit)| (1..=limit).contains(size))
            && (1..=15).contains(&self.levels)
            && matches!((self.samples, self.levels), (1, _) | (2 | 4 | 8, 1))
    }

    pub fn level_size(&self, level: u32) -> [u32; 3] {
        let [width, height, depth] = self.size.map(|size| size.checked_shr(level).unwrap_or(0).max(1));
        [width, height, if self.shape == Shape::D3 { depth } else { self.size[2] }]
    }

    pub fn level_offset(&self, level: u32) -> usize {
        let texels = |level| self.level_size(level).iter().map(|&size| size as usize).product::<usize>();
        (0..level).map(texels).sum::<usize>() * self.samples as usize * self.format.bytes()
    }

    pub fn bytes(&self) -> usize {
        self.level_offset(self.levels)
    }

    /// The offset in bytes of a texel, if the image has it.
    pub fn offset(&self, level: u32, position: [u32; 3], sample: u32) -> Option<usize> {
        let size = self.level_size(level);
        if level >= self.levels || sample >= self.samples || (0..3).any(|axis| position[axis] >= size[axis]) {
            return None;
        }
        let texel = (0..3).rev().fold(0, |index, axis| index * size[axis] as usize + position[axis] as usize);
        Some(self.level_offset(level) + (texel * self.samples as usize + sample as usize) * self.format.bytes())
    }
}

/// A view of an image in memory. `Resources::add_image` gives a view of the whole, which the caller may narrow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    pub address: u64,
    pub layout: ImageLayout,
    pub swizzle: Swizzle,
    pub first_level: u32,
    pub last_level: u32,
    pub first_layer: u32,
    pub last_layer: u32,
}

impl Image {
    pub(crate) fn whole(address: u64, layout: ImageLayout) -> Image {
        Image {
            address,
            layout,
            swizzle: layout.format.default_swizzle(),
            first_level: 0,
            last_level: layout.levels - 1,
            first_layer: 0,
            last_layer: if layout.shape == Shape::D3 { 0 } else { layout.size[2] - 1 },
        }
    }

    pub fn is_valid(&self) -> bool {
        self.layout.is_valid()
            && (self.first_level..self.layout.levels).contains(&self.last_level)
            && (self.first_layer..self.layout.size[2]).contains(&self.last_layer)
    }

    pub fn levels(&self) -> u32 {
        self.last_level - self.first_level + 1
    }

    /// Width, height, and depth or layers, at a level of the view.
    pub fn size(&self, level: u32) -> [u32; 3] {
        let [width, height, depth] = self.layout.level_size(self.first_level.saturating_add(level));
        [width, height, if self.layout.shape == Shape::D3 { depth } else { self.last_layer - self.first_layer + 1 }]
    }

    /// The offset from `address` of a texel, if the view has it.
    pub fn offset(&self, level: u32, [x, y, z]: [u32; 3], sample: u32) -> Option<usize> {
        if level >= self.levels() || z >= self.size(level)[2] {
            return None;
        }
        self.layout.offset(self.first_level + level, [x, y, self.first_layer + z], sample)
    }
}
