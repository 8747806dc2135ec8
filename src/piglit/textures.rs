//! The textures that a test can ask for, and their parameters.

use super::script::number;
use super::{Result, failure, skip};
use kiln_emulator::{AddressMode, Compare, Filter, Format, Image, ImageLayout, Numeric, Resources, Sampler, Shape};

/// Red, green, blue, white, yellow, magenta, cyan and black, as a bit for each of red, green and blue.
const COLORS: [u8; 8] = [1, 2, 4, 7, 3, 5, 6, 0];

/// In the order of [`Compare::ALL`].
const COMPARISONS: [&str; 8] = ["never", "less", "equal", "lequal", "greater", "notequal", "gequal", "always"];

const WRAPS: [(&str, AddressMode); 4] = [
    ("repeat", AddressMode::Repeat),
    ("mirrored_repeat", AddressMode::MirroredRepeat),
    ("clamp_to_edge", AddressMode::ClampToEdge),
    ("clamp_to_border", AddressMode::ClampToBorder),
];

const DEPTH: Format = Format { bits: [16, 0, 0, 0], numeric: Numeric::Unorm };

/// The most texels along one side.
const LONGEST_SIDE: u32 = 4096;

#[derive(Clone, Copy)]
pub(super) enum Pattern {
    /// Four texels with the first four colours.
    Line,
    Quadrants([u32; 2]),
    /// Eight texels with all the colours.
    Volume,
    /// Four levels from 8 by 8, each of one colour.
    Levels,
    /// Two by two squares.
    Checkerboard([u32; 2], [[f32; 4]; 2]),
    /// From 0 at the left to 1 at the right.
    DepthLine(u32),
    DepthPlane([u32; 2]),
    /// Integers that count up along each row, with the step from row to row and the first value.
    Counting([u32; 2], [u32; 2]),
    /// What an unused unit gives.
    Black,
    Blank([u32; 2], Format),
}

#[derive(Clone, Copy)]
pub(super) struct Texture {
    pub(super) image: Image,
    pub(super) sampler: Sampler,
}

impl Pattern {
    fn layout(self) -> ImageLayout {
        let plane = |format, [width, height]: [u32; 2]| ImageLayout::plane(format, width, height);
        let colors = |size| plane(Format::RGBA8_UNORM, size);
        match self {
            Pattern::Line => ImageLayout { shape: Shape::D1, ..colors([4, 1]) },
            Pattern::Quadrants(size) | Pattern::Checkerboard(size, _) => colors(size),
            Pattern::Volume => ImageLayout { shape: Shape::D3, size: [2; 3], ..colors([2, 2]) },
            Pattern::Levels => ImageLayout { levels: 4, ..colors([8, 8]) },
            Pattern::DepthLine(width) => ImageLayout { shape: Shape::D1, ..plane(DEPTH, [width, 1]) },
            Pattern::DepthPlane(size) => plane(DEPTH, size),
            Pattern::Counting(size, _) => plane(Format { numeric: Numeric::Sint, ..Format::R32_UINT }, size),
            Pattern::Black => colors([1, 1]),
            Pattern::Blank(size, format) => plane(format, size),
        }
    }

    fn texel(self, level: u32, [x, y, z]: [u32; 3], [width, height, _]: [u32; 3]) -> [u32; 4] {
        let color =
            |index: u32| [0, 1, 2, 3].map(|channel| f32::from((COLORS[index as usize] | 8) >> channel & 1).to_bits());
        let (is_right, is_top) = (u32::from(x >= width / 2), u32::from(y >= height / 2));
        match self {
            Pattern::Line | Pattern::Volume => color(x + 2 * y + 4 * z),
            Pattern::Quadrants(_) => color(is_right + 2 * is_top),
            Pattern::Levels => color(level),
            Pattern::Checkerboard(_, colors) => colors[(is_right ^ is_top) as usize].map(f32::to_bits),
            Pattern::DepthLine(_) | Pattern::DepthPlane(_) => [(x as f32 / (width - 1).max(1) as f32).to_bits(); 4],
            Pattern::Counting(_, [step, first]) => [y.wrapping_mul(step).wrapping_add(first).wrapping_add(x); 4],
            Pattern::Black => color(7),
            Pattern::Blank(..) => [0; 4],
        }
    }

    pub(super) fn create(self, resources: &mut Resources) -> Result<Texture> {
        let layout = self.layout();
        if !layout.size.iter().all(|side| (1..=LONGEST_SIDE).contains(side)) {
            return Err(failure(format_args!("an image's sides must be from 1 to {LONGEST_SIDE}")));
        }
        let mut bytes = vec![0; layout.bytes()];
        let mut texels = bytes.chunks_exact_mut(layout.format.bytes());
        for level in (0..layout.levels).filter(|_| !matches!(self, Pattern::Blank(..))) {
            let size @ [width, height, depth] = layout.level_size(level);
            for (index, texel) in (0..width * height * depth).zip(&mut texels) {
                layout.format.encode(
                    self.texel(level, [index % width, index / width % height, index / width / height], size),
                    texel,
                );
            }
        }
        let sampler =
            Sampler { address: [AddressMode::ClampToEdge; 3], compare: Compare::Greater, ..Sampler::default() };
        Ok(Texture { image: resources.add_image(layout, bytes)?, sampler })
    }
}

impl Texture {
    pub(super) fn set(&mut self, name: &str, value: &str) -> Result {
        let unknown = || skip(format_args!("the texture parameter {name} {value}"));
        let filter = |name| if name == "linear" { Filter::Linear } else { Filter::Nearest };
        let sampler = &mut self.sampler;
        match name {
            "compare_func" => match COMPARISONS.iter().position(|&known| known == value) {
                Some(index) => sampler.compare = Compare::ALL[index],
                None => return unknown(),
            },
            "wrap_s" | "wrap_t" | "wrap_r" => match WRAPS.iter().find(|wrap| wrap.0 == value) {
                Some(wrap) => sampler.address["str".find(&name[5..]).unwrap_or(0)] = wrap.1,
                None => return unknown(),
            },
            "mag" => sampler.mag_filter = filter(value),
            "min" => {
                let parts = value.split_once("_mipmap_");
                (sampler.min_filter, sampler.mip_filter) =
                    (filter(parts.map_or(value, |parts| parts.0)), parts.map(|parts| filter(parts.1)));
            }
            "lod_bias" => sampler.lod_bias = number(value)?,
            "base_level" => self.image.first_level = number::<u32>(value)?.min(self.image.last_level),
            "max_level" => {
                self.image.last_level =
                    number::<u32>(value)?.clamp(self.image.first_level, self.image.layout.levels - 1)
            }
            "depth_mode" if value == "luminance" => {}
            "depth_mode" => return skip("depth texture modes other than luminance"),
            "border_color" => return skip("custom border colours"),
            _ => return unknown(),
        }
        Ok(())
    }
}
