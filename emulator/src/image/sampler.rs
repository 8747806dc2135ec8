//! Texture filtering, as in Vulkan's chapter on image operations. Filtering is isotropic.

use super::{Image, Shape, cube};
use crate::format::{Numeric, Texel};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Filter {
    #[default]
    Nearest,
    Linear,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AddressMode {
    #[default]
    Repeat,
    MirroredRepeat,
    ClampToEdge,
    MirrorClampToEdge,
    ClampToBorder,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Border {
    #[default]
    TransparentBlack,
    OpaqueBlack,
    OpaqueWhite,
}

/// In the order of `VkCompareOp`, where bits 0 to 2 accept less, equal and greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compare {
    #[default]
    Never,
    Less,
    Equal,
    LessOrEqual,
    Greater,
    NotEqual,
    GreaterOrEqual,
    Always,
}

impl Compare {
    pub const ALL: [Compare; 8] = {
        use Compare::*;
        [Never, Less, Equal, LessOrEqual, Greater, NotEqual, GreaterOrEqual, Always]
    };

    pub fn holds(self, new: f32, stored: f32) -> bool {
        match new.partial_cmp(&stored) {
            Some(order) => self as u8 >> (order as i8 + 1) & 1 != 0,
            None => matches!(self, Compare::NotEqual | Compare::Always),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampler {
    pub mag_filter: Filter,
    pub min_filter: Filter,
    /// `None` samples the first level alone.
    pub mip_filter: Option<Filter>,
    pub address: [AddressMode; 3],
    pub border: Border,
    pub lod_bias: f32,
    pub min_lod: f32,
    pub max_lod: f32,
    /// Applies to the instructions that give a reference depth.
    pub compare: Compare,
    pub unnormalized: bool,
    /// Filtering crosses from one cube face to the next.
    pub seamless_cube: bool,
}

impl Default for Sampler {
    fn default() -> Sampler {
        Sampler {
            mag_filter: Filter::Nearest,
            min_filter: Filter::Nearest,
            mip_filter: Some(Filter::Nearest),
            address: [AddressMode::Repeat; 3],
            border: Border::TransparentBlack,
            lod_bias: 0.0,
            min_lod: 0.0,
            max_lod: 15.0,
            compare: Compare::Never,
            unnormalized: false,
            seamless_cube: true,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Lod {
    Explicit(f32),
    /// The change of the coordinates along the screen's x and y.
    Gradients([[f32; 3]; 2]),
}

/// One lane's request.
#[derive(Clone, Copy, Debug)]
pub struct Lookup {
    /// For a cube, the position on the face.
    pub coordinates: [f32; 3],
    /// For a cube, six times the cube's index plus the face.
    pub layer: u32,
    pub offset: [i32; 3],
    pub lod: Lod,
    pub bias: f32,
    pub min_lod: f32,
    pub reference: Option<f32>,
}

pub struct Texture<'a> {
    pub image: &'a Image,
    /// All of the image's bytes.
    pub bytes: &'a [u8],
    pub sampler: &'a Sampler,
}

impl AddressMode {
    /// `None` stands for the border.
    fn apply(self, index: i64, size: i64) -> Option<u32> {
        let mirror = |index: i64| if index < 0 { -1 - index } else { index };
        let index = match self {
            AddressMode::Repeat => index.rem_euclid(size),
            AddressMode::MirroredRepeat => size - 1 - mirror(index.rem_euclid(2 * size) - size),
            AddressMode::ClampToEdge => index.clamp(0, size - 1),
            AddressMode::MirrorClampToEdge => mirror(index).min(size - 1),
            AddressMode::ClampToBorder => index,
        };
        (0..size).contains(&index).then_some(index as u32)
    }
}

/// The weighted sum of float texels. Those without weight are left out, lest an infinity among them spread.
fn blend(terms: impl Iterator<Item = (f64, Texel)>) -> Texel {
    let sum = terms.filter(|&(weight, _)| weight != 0.0).fold([0.0; 4], |sum, (weight, texel)| {
        std::array::from_fn(|channel| sum[channel] + weight * f64::from(f32::from_bits(texel[channel])))
    });
    sum.map(|channel| (channel as f32).to_bits())
}

impl Texture<'_> {
    /// The level of detail, with its biases but before any clamp.
    pub fn lod(&self, lookup: &Lookup) -> f32 {
        let base = match lookup.lod {
            Lod::Explicit(lod) => lod,
            Lod::Gradients(gradients) => {
                let scale = self.scale(0);
                let [x, y] = gradients.map(|gradient| {
                    let axes = 0..self.image.layout.shape.axes();
                    axes.map(|axis| (f64::from(gradient[axis]) * scale[axis]).powi(2)).sum::<f64>()
                });
                (0.5 * x.max(y).log2()) as f32
            }
        };
        base + lookup.bias + self.sampler.lod_bias
    }

    fn clamped_lod(&self, lookup: &Lookup) -> f32 {
        self.lod(lookup).max(self.sampler.min_lod).max(lookup.min_lod).min(self.sampler.max_lod)
    }

    /// The level that is sampled, with a fraction where two are mixed.
    pub fn level(&self, lookup: &Lookup) -> f32 {
        let level = self.clamped_lod(lookup).clamp(0.0, (self.image.levels() - 1) as f32);
        match self.sampler.mip_filter {
            None => 0.0,
            Some(Filter::Linear) if !self.image.layout.format.is_integer() => level,
            Some(_) => (level + 0.5).ceil() - 1.0,
        }
    }

    pub fn sample(&self, lookup: &Lookup) -> Texel {
        let filter = if self.clamped_lod(lookup) > 0.0 { self.sampler.min_filter } else { self.sampler.mag_filter };
        let level = self.level(lookup);
        let (first, fraction) = (level as u32, f64::from(level.fract()));
        let mut texel = self.filter(lookup, first, filter);
        if fraction != 0.0 {
            texel = blend([(1.0 - fraction, texel), (fraction, self.filter(lookup, first + 1, filter))].into_iter());
        }
        self.image.layout.format.swizzle(texel, self.image.swizzle)
    }

    /// One channel of each of the four texels that linear filtering would mix.
    pub fn gather(&self, lookup: &Lookup, channel: usize) -> Texel {
        let level = self.level(lookup) as u32;
        let ([x, y, _], _) = self.locate(lookup, level, Filter::Linear);
        [[x, y + 1, 0], [x + 1, y + 1, 0], [x + 1, y, 0], [x, y, 0]].map(|position| {
            self.image.layout.format.swizzle(self.texel(lookup, level, position), self.image.swizzle)[channel]
        })
    }

    fn scale(&self, level: u32) -> [f64; 3] {
        if self.sampler.unnormalized { [1.0; 3] } else { self.image.size(level).map(f64::from) }
    }

    /// The first texel of the footprint, and the weight of the next along each axis.
    fn locate(&self, lookup: &Lookup, level: u32, filter: Filter) -> ([i64; 3], [f64; 3]) {
        let (mut first, mut weights, scale) = ([0; 3], [0.0; 3], self.scale(level));
        for axis in 0..self.image.layout.shape.axes() {
            let mut position = f64::from(lookup.coordinates[axis] * scale[axis] as f32);
            if filter == Filter::Linear {
                // Hardware keeps eight bits below the texel, which also absorbs the error in a texel's centre.
                position = (position * 256.0).round() / 256.0 - 0.5;
            }
            first[axis] = i64::from(position.floor() as i32) + i64::from(lookup.offset[axis]);
            weights[axis] = if position.is_finite() { position - position.floor() } else { 0.0 };
        }
        (first, weights)
    }

    fn filter(&self, lookup: &Lookup, level: u32, filter: Filter) -> Texel {
        let filter = if self.image.layout.format.is_integer() { Filter::Nearest } else { filter };
        let (first, weights) = self.locate(lookup, level, filter);
        if filter == Filter::Nearest {
            return self.texel(lookup, level, first);
        }
        blend((0..1 << self.image.layout.shape.axes()).map(|corner: i64| {
            let step = [0, 1, 2].map(|axis| corner >> axis & 1);
            let weight = (0..3).map(|axis| if step[axis] == 1 { weights[axis] } else { 1.0 - weights[axis] });
            (weight.product(), self.texel(lookup, level, [0, 1, 2].map(|axis| first[axis] + step[axis])))
        }))
    }

    /// A texel after wrapping and depth comparison.
    fn texel(&self, lookup: &Lookup, level: u32, position: [i64; 3]) -> Texel {
        let (shape, size) = (self.image.layout.shape, self.image.size(level));
        if shape == Shape::Cube && self.sampler.seamless_cube {
            return self.cube_texel(lookup, level, [position[0], position[1]]);
        }
        let mut wrapped = [0, 0, lookup.layer.min(size[2] - 1)];
        for axis in 0..shape.axes() {
            match self.sampler.address[axis].apply(position[axis], size[axis].into()) {
                Some(index) => wrapped[axis] = index,
                None => return self.compared(lookup, self.border()),
            }
        }
        self.fetch(lookup, level, wrapped)
    }

    fn cube_texel(&self, lookup: &Lookup, level: u32, position: [i64; 2]) -> Texel {
        let [size, _, layers] = self.image.size(level);
        let inside = position.map(|index| index.clamp(0, i64::from(size) - 1));
        if position[0] != inside[0] && position[1] != inside[1] {
            // Only three texels meet at a corner. The fourth is their mean.
            let corners = [inside, [position[0], inside[1]], [inside[0], position[1]]];
            let texels = corners.map(|position| self.cube_texel(lookup, level, position));
            let mean = blend(texels.into_iter().map(|texel| (1.0 / 3.0, texel)));
            return if self.image.layout.format.is_integer() { texels[0] } else { mean };
        }
        let (index, mut face) = ((lookup.layer / 6).min((layers / 6).max(1) - 1), lookup.layer as usize % 6);
        let mut texel = inside.map(|index| index as u32);
        if position != inside {
            let centre = position.map(|index| ((index as f32 + 0.5) / size as f32).clamp(-1e-5, 1.0 + 1e-5));
            let direction = cube::direction(centre, face);
            face = cube::face(direction);
            texel = cube::project(direction, face).map(|coordinate| ((coordinate * size as f32) as u32).min(size - 1));
        }
        self.fetch(lookup, level, [texel[0], texel[1], 6 * index + face as u32])
    }

    fn fetch(&self, lookup: &Lookup, level: u32, position: [u32; 3]) -> Texel {
        let offset = self.image.offset(level, position, 0);
        self.compared(lookup, offset.map_or([0; 4], |offset| self.image.layout.format.decode(&self.bytes[offset..])))
    }

    fn border(&self) -> Texel {
        let one = self.image.layout.format.one();
        match self.sampler.border {
            Border::TransparentBlack => [0; 4],
            Border::OpaqueBlack => [0, 0, 0, one],
            Border::OpaqueWhite => [one; 4],
        }
    }

    fn compared(&self, lookup: &Lookup, mut texel: Texel) -> Texel {
        if let Some(reference) = lookup.reference {
            let is_unorm = self.image.layout.format.numeric == Numeric::Unorm;
            let reference = if is_unorm { reference.clamp(0.0, 1.0) } else { reference };
            texel[0] = f32::from(self.sampler.compare.holds(reference, f32::from_bits(texel[0]))).to_bits();
        }
        texel
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Format, ImageLayout};

    const AT_ORIGIN: Lookup = Lookup {
        coordinates: [0.0; 3],
        layer: 0,
        offset: [0; 3],
        lod: Lod::Explicit(0.0),
        bias: 0.0,
        min_lod: 0.0,
        reference: None,
    };

    /// Samples an image in which each texel holds its own index.
    fn with_texture<T>(shape: Shape, size: [u32; 3], sampler: Sampler, run: impl Fn(&Texture) -> T) -> T {
        let layout = ImageLayout { format: Format::R32_FLOAT, shape, size, levels: 2, samples: 1 };
        let bytes: Vec<u8> = (0..layout.bytes() / 4).flat_map(|index| (index as f32).to_le_bytes()).collect();
        run(&Texture { image: &Image::whole(0, layout), bytes: &bytes, sampler: &sampler })
    }

    fn red(shape: Shape, size: [u32; 3], sampler: Sampler, lookup: Lookup) -> f32 {
        with_texture(shape, size, sampler, |texture| f32::from_bits(texture.sample(&lookup)[0]))
    }

    fn linear() -> Sampler {
        let filter = Filter::Linear;
        Sampler { mag_filter: filter, min_filter: filter, mip_filter: Some(filter), ..Sampler::default() }
    }

    #[test]
    fn address_modes_wrap() {
        use AddressMode::*;
        let lookup = Lookup { coordinates: [-0.6, 0.0, 0.0], ..AT_ORIGIN };
        for (mode, texel) in [(Repeat, 1.0), (MirroredRepeat, 2.0), (ClampToEdge, 0.0), (MirrorClampToEdge, 2.0)] {
            assert_eq!(red(Shape::D1, [4, 1, 1], Sampler { address: [mode; 3], ..Sampler::default() }, lookup), texel);
        }
    }

    #[test]
    fn filters_mix_texels_levels_and_comparisons() {
        let centre = Lookup { coordinates: [0.5; 3], ..AT_ORIGIN };
        assert_eq!(red(Shape::D3, [2; 3], linear(), centre), 3.5);
        assert_eq!(red(Shape::D2Array, [2; 3], linear(), Lookup { layer: 9, ..centre }), 5.5);
        let halfway = Lod::Gradients([[0.5, 0.5, 0.0], [0.0; 3]]);
        assert_eq!(red(Shape::D2, [2, 2, 1], linear(), Lookup { lod: halfway, ..centre }), 2.75);
        let shadow = Sampler { compare: Compare::Less, ..linear() };
        assert_eq!(red(Shape::D2, [2, 2, 1], shadow, Lookup { reference: Some(0.5), ..centre }), 0.75);
        let gathered = with_texture(Shape::D2, [2, 2, 1], linear(), |texture| texture.gather(&centre, 0));
        assert_eq!(gathered.map(f32::from_bits), [2.0, 3.0, 1.0, 0.0]);
    }

    #[test]
    fn cube_filtering_crosses_edges() {
        // The left edge of +X meets the right edge of +Z.
        let edge = Lookup { coordinates: [0.0, 0.25, 0.0], ..AT_ORIGIN };
        assert_eq!(red(Shape::Cube, [2, 2, 6], linear(), edge), (0.0 + 17.0) / 2.0);
    }
}
