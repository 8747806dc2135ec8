//! Compares pixels with what a test expects, and works out which pixels any probe can see.

use super::script::Command;
use super::{Result, failure, requirements};
use kiln_emulator::{Image, Resources};
use kiln_engine::pipeline::Stage;
use kiln_inputs::reflection::Role;
use kiln_inputs::{Program, ShaderTest};
use std::ops::Range;

const PIGLIT_SIZE: u32 = 250;
/// Still several waves, with partly covered quads along a diagonal.
const SMALL_SIZE: u32 = 16;

/// What lets a fragment shader notice the window's size.
const SIZE_WORDS: [&str; 5] = ["gl_FragCoord", "gl_PointCoord", "dFd", "fwidth", "interpolateAt"];

pub(super) struct Probe {
    pub(super) region: Region,
    pub(super) is_depth: bool,
    pub(super) expected: Vec<f32>,
}

/// A rectangle is x, y, width and height. Relative ones are in parts of the window.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Region {
    All,
    Rect([f32; 4]),
    RelativeRect([f32; 4]),
    RelativePixel([f32; 2]),
}

impl Region {
    fn pixels(self, size: [u32; 2]) -> [Range<u32>; 2] {
        [0, 1].map(|axis| {
            let scaled = |part: f32| (part * size[axis] as f32) as u32;
            let (start, length) = match self {
                Region::All => (0, size[axis]),
                Region::Rect(area) => (area[axis] as u32, area[axis + 2] as u32),
                Region::RelativeRect(area) => (scaled(area[axis]), scaled(area[axis + 2])),
                Region::RelativePixel(point) => (scaled(point[axis]).min(size[axis].saturating_sub(1)), 1),
            };
            start..start.saturating_add(length)
        })
    }
}

impl Probe {
    pub(super) fn check(&self, image: Image, resources: &Resources, tolerance: [f32; 4]) -> Result {
        let ([width, height, _], format, bytes) = (image.size(0), image.layout.format, resources.bytes(image)?);
        let [columns, rows] = self.region.pixels([width, height]);
        for (x, y) in rows.flat_map(|y| columns.clone().map(move |x| (x, y))) {
            let offset = image.offset(0, [x, y, 0], 0).ok_or_else(|| failure("the probe is outside the window"))?;
            let seen = format.decode(&bytes[offset..][..format.bytes()]).map(f32::from_bits);
            if !(0..self.expected.len())
                .all(|channel| (seen[channel] - self.expected[channel]).abs() <= tolerance[channel])
            {
                let seen = &seen[..self.expected.len()];
                return Err(failure(format_args!("pixel ({x}, {y}) is {seen:.3?}, not {:.3?}", self.expected)));
            }
        }
        Ok(())
    }
}

pub(super) struct Window {
    pub(super) size: [u32; 2],
    /// Nothing outside is shaded.
    pub(super) scissor: Option<[Range<u32>; 2]>,
}

impl Window {
    /// Most tests draw one colour over 62,500 pixels, many times. Unless `full_size` is set, a test that only probes the
    /// whole window and cannot tell its size gets a small one, and any other is shaded only around its probes.
    pub(super) fn choose<'a>(
        test: &ShaderTest,
        program: &Program,
        script: impl Iterator<Item = &'a Command<'a>> + Clone,
        full_size: bool,
    ) -> Window {
        let asked = requirements::window_size(test);
        let size = asked.unwrap_or([PIGLIT_SIZE; 2]);
        let has = |roles: &[Role]| program.reflection.resources.iter().any(|resource| roles.contains(&resource.role));
        let leaves_window = script.clone().any(|command| matches!(command, Command::Framebuffer(_)));
        if full_size || leaves_window || has(&[Role::StorageBlock, Role::AtomicCounters, Role::Image]) {
            return Window { size, scissor: None };
        }
        let mut fragment = test.shaders.iter().filter(|shader| shader.0 == Stage::Fragment);
        let notices_size = asked.is_some()
            || has(&[Role::Sampler])
            || test.shaders.iter().any(|(stage, section)| match stage {
                Stage::Geometry => !section.text.contains("triangle_strip"),
                Stage::TessEval => ["isolines", "point_mode"].iter().any(|word| section.text.contains(word)),
                _ => false,
            })
            || fragment.any(|(_, section)| SIZE_WORDS.iter().any(|word| section.text.contains(word)))
            || script.clone().any(|command| match command {
                Command::Probe(probe) => probe.region != Region::All,
                Command::DrawArrays { mode, .. } => mode.contains("POINT") || mode.contains("LINE"),
                other => matches!(other, Command::Ortho(None) | Command::DrawRect { in_pixels: true, .. }),
            });
        if !notices_size {
            return Window { size: [SMALL_SIZE; 2], scissor: None };
        }
        let probed =
            script.filter_map(
                |command| if let Command::Probe(probe) = command { Some(probe.region.pixels(size)) } else { None },
            );
        let bounds =
            probed.reduce(|a, b| [0, 1].map(|axis| a[axis].start.min(b[axis].start)..a[axis].end.max(b[axis].end)));
        let widen = |range: &Range<u32>, size: u32| {
            range.start / SMALL_SIZE * SMALL_SIZE..range.end.min(size).next_multiple_of(SMALL_SIZE).min(size)
        };
        Window { size, scissor: bounds.map(|bounds| [0, 1].map(|axis| widen(&bounds[axis], size[axis]))) }
    }
}
