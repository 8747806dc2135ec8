//! The commands of a `[test]` section.

use super::probe::{Probe, Region};
use super::textures::Pattern;
use super::{Result, failure, skip};
use std::str::FromStr;

pub(super) enum Command<'a> {
    /// It changes nothing here.
    Nothing,
    LinkError,
    /// The type, the name and the values.
    Uniform(&'a str, &'a str, Vec<&'a str>),
    BlockIndex(u32),
    ClearColor([f32; 4]),
    ClearDepth(f32),
    Clear,
    Color([f32; 4]),
    /// Left, right, bottom and top. Without them, the window's pixels.
    Ortho(Option<[f32; 4]>),
    Frustum([f32; 6]),
    /// `area` is x, y, width and height.
    DrawRect {
        area: [f32; 4],
        in_pixels: bool,
        is_patch: bool,
        texture_area: [f32; 4],
        instances: u32,
    },
    DrawArrays {
        mode: &'a str,
        first: u32,
        count: u32,
        instances: u32,
    },
    PatchVertices(u32),
    Compute([u32; 3]),
    Enable(&'a str, bool),
    ProvokingLast(bool),
    ShadeFlat(bool),
    Tolerance([f32; 4]),
    Probe(Probe),
    Texture(u32, Pattern),
    TextureParameter(&'a str, &'a str),
    /// A unit's texture becomes the image of the same unit.
    Image(u32),
    /// A unit's texture becomes the framebuffer.
    Framebuffer(u32),
    /// A buffer and its size in bytes.
    Allocate(Binding, u32),
    /// A buffer, an offset, a type and values.
    Store(Binding, u32, &'a str, Vec<&'a str>),
    /// A buffer, an offset, a type, a comparison and a value.
    ProbeBuffer(Binding, u32, [&'a str; 3]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Binding {
    Storage(u32),
    Counters(u32),
}

pub(super) fn parse(line: &str) -> Result<Command<'_>> {
    use Command::*;
    let words: Vec<_> = line
        .split(|letter: char| letter.is_whitespace() || "(),;".contains(letter))
        .filter(|word| !word.is_empty())
        .collect();
    let rect = |area: &[&str], in_pixels, texture_area, instances| -> Result<_> {
        Ok(DrawRect { area: numbers(area)?, in_pixels, is_patch: words.contains(&"patch"), texture_area, instances })
    };
    let arrays = |mode, first, count, instances| -> Result<_> {
        Ok(DrawArrays { mode, first: number(first)?, count: number(count)?, instances })
    };
    let counter = |index| number(index).map(|index: u32| index.saturating_mul(4));
    Ok(match words[..] {
        [] | ["link", "success"] | ["hint", ..] | ["memory", "barrier", ..] | ["clip", "plane", ..] => Nothing,
        ["link", "error"] => LinkError,
        ["uniform", kind, name, ref values @ ..] => Uniform(kind, name, values.into()),
        ["ubo", "array", "index", index] => BlockIndex(number(index)?),
        ["clear", "color", ref color @ ..] => ClearColor(numbers(color)?),
        ["clear", "depth", depth] => ClearDepth(number(depth)?),
        ["clear"] => Clear,
        ["color", ref color @ ..] => Color(numbers(color)?),
        ["ortho"] => Ortho(None),
        ["ortho", ref sides @ ..] => Ortho(Some(numbers(sides)?)),
        ["frustum", ref sides @ ..] => Frustum(numbers(sides)?),
        ["draw", "rect", "ortho", "patch", ref area @ ..] | ["draw", "rect", "ortho", ref area @ ..] => {
            rect(area, true, [0.0; 4], 1)?
        }
        ["draw", "rect", "tex", ref areas @ ..] => rect(areas, false, numbers(areas.get(4..).unwrap_or(&[]))?, 1)?,
        ["draw", "rect", "patch", ref area @ ..] | ["draw", "rect", ref area @ ..] => rect(area, false, [0.0; 4], 1)?,
        ["draw", "instanced", "rect", "ortho", "patch", count, ref area @ ..]
        | ["draw", "instanced", "rect", "ortho", count, ref area @ ..] => rect(area, true, [0.0; 4], number(count)?)?,
        ["draw", "instanced", "rect", "patch", count, ref area @ ..]
        | ["draw", "instanced", "rect", count, ref area @ ..] => rect(area, false, [0.0; 4], number(count)?)?,
        ["draw", "arrays", "instanced", mode, first, count, instances] => {
            arrays(mode, first, count, number(instances)?)?
        }
        ["draw", "arrays", mode, first, count] => arrays(mode, first, count, 1)?,
        ["patch", "parameter", "vertices", count] => PatchVertices(number(count)?),
        // Only a program without a control shader would use them.
        ["patch", "parameter", "default", "level", ..] => Nothing,
        ["compute", ref groups @ ..] => Compute(numbers(groups)?),
        [verb @ ("enable" | "disable"), name] => Enable(name, verb == "enable"),
        ["provoking", "vertex", which] => ProvokingLast(which == "last"),
        ["shade", "model", model] => ShadeFlat(model == "flat"),
        ["tolerance", ref channels @ ..] => Tolerance(numbers(channels)?),
        ["texture", ref rest @ ..] => texture(rest)?,
        ["texparameter", _, name, value, ..] => TextureParameter(name, value),
        ["image", "texture", unit, _] => Image(number(unit)?),
        ["fb", "tex", "2d", unit] => Framebuffer(number(unit)?),
        ["ssbo", index, "subdata", kind, offset, ref values @ ..] => {
            Store(Binding::Storage(number(index)?), number(offset)?, kind, values.into())
        }
        ["ssbo", index, size] => Allocate(Binding::Storage(number(index)?), number(size)?),
        ["atomic", "counters", count] => Allocate(Binding::Counters(0), counter(count)?),
        ["atomic", "counter", "buffer", buffer, count] => Allocate(Binding::Counters(number(buffer)?), counter(count)?),
        ["atomic", "counter", buffer, index, value] => {
            Store(Binding::Counters(number(buffer)?), counter(index)?, "uint", vec![value])
        }
        ["probe", "ssbo", kind, index, offset, relation, value] => {
            ProbeBuffer(Binding::Storage(number(index)?), number(offset)?, [kind, relation, value])
        }
        ["probe", "atomic", "counter", index, relation, value] => {
            ProbeBuffer(Binding::Counters(0), counter(index)?, ["uint", relation, value])
        }
        // A mismatch would only be a warning.
        ["probe", "warn", ..] => Nothing,
        ["probe", ref rest @ ..] => probe(rest, false)?,
        ["relative", "probe", ref rest @ ..] => probe(rest, true)?,
        _ => return unknown(&words),
    })
}

fn probe<'a>(words: &[&str], is_relative: bool) -> Result<Command<'a>> {
    let (region, channels, values) = match *words {
        ["all", channels, ref values @ ..] => (Region::All, channels, values),
        ["rect", channels, x, y, width, height, ref values @ ..] => {
            let area = numbers(&[x, y, width, height])?;
            (if is_relative { Region::RelativeRect(area) } else { Region::Rect(area) }, channels, values)
        }
        [channels @ ("rgb" | "rgba" | "depth"), x, y, ref values @ ..] => {
            let [x, y] = numbers(&[x, y])?;
            (if is_relative { Region::RelativePixel([x, y]) } else { Region::Rect([x, y, 1.0, 1.0]) }, channels, values)
        }
        _ => return unknown(&[&["probe"], words].concat()),
    };
    let expected = match channels {
        "rgba" => numbers::<f32, 4>(values)?.into(),
        "rgb" => numbers::<f32, 3>(values)?.into(),
        "depth" => numbers::<f32, 1>(values)?.into(),
        _ => return skip("probes of integer colours"),
    };
    Ok(Command::Probe(Probe { region, is_depth: channels == "depth", expected }))
}

fn texture<'a>(words: &[&str]) -> Result<Command<'a>> {
    let (unit, pattern) = match *words {
        ["rgbw", "1D", unit] => (unit, Pattern::Line),
        ["rgbw", "3D", unit] => (unit, Pattern::Volume),
        ["rgbw", unit, width, height] | ["rgbw", unit, width, height, "GL_RGBA8" | "GL_RGBA"] => {
            (unit, Pattern::Quadrants(numbers(&[width, height])?))
        }
        ["miptree", unit] => (unit, Pattern::Levels),
        ["checkerboard", unit, "0", width, height, ref colors @ ..] => {
            let colors = [numbers(colors)?, numbers(colors.get(4..).unwrap_or(&[]))?];
            (unit, Pattern::Checkerboard(numbers(&[width, height])?, colors))
        }
        ["shadow1D", unit, width] => (unit, Pattern::DepthLine(number(width)?)),
        ["shadow2D" | "shadowRect", unit, width, height] => (unit, Pattern::DepthPlane(numbers(&[width, height])?)),
        ["integer", unit, width, height, step, first, "GL_R32I"] => {
            (unit, Pattern::Counting(numbers(&[width, height])?, numbers(&[step, first])?))
        }
        _ => return unknown(&[&["texture"], words].concat()),
    };
    Ok(Command::Texture(number(unit)?, pattern))
}

fn unknown<T>(words: &[&str]) -> Result<T> {
    let name: Vec<_> = words.iter().take(2).take_while(|word| word.starts_with(char::is_alphabetic)).copied().collect();
    skip(format_args!("the command `{}`", name.join(" ")))
}

pub(super) fn number<T: FromStr>(word: &str) -> Result<T> {
    let parsed = word.parse().or_else(|_| word.trim_end_matches(['f', 'u']).parse());
    parsed.map_err(|_| failure(format_args!("`{word}` is not a number of the right kind")))
}

/// The first `N`. Like piglit, it ignores the rest.
fn numbers<T: FromStr + Copy + Default, const N: usize>(words: &[&str]) -> Result<[T; N]> {
    let words = words.first_chunk::<N>().ok_or_else(|| failure(format_args!("expected {N} numbers")))?;
    let mut values = [T::default(); N];
    words.iter().zip(&mut values).try_for_each(|(word, value)| number(word).map(|parsed| *value = parsed))?;
    Ok(values)
}

/// The bits of a float of this width, or of an integer. Hexadecimal digits are the bits themselves.
pub(super) fn bits(word: &str, is_float: bool, width: u32) -> Result<u64> {
    let (sign, digits) = word.strip_prefix('-').map_or((1, word), |digits| (u64::MAX, digits));
    let raw = digits.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    Ok(match (raw, is_float, width) {
        (Some(bits), ..) => bits.wrapping_mul(sign),
        (None, true, 64) => number::<f64>(word)?.to_bits(),
        (None, true, _) => (number::<f64>(word)? as f32).to_bits().into(),
        (None, false, _) => number::<i128>(word).or_else(|_| number::<f64>(word).map(|value| value as i128))? as u64,
    })
}

/// Whether a GLSL type holds floats, and their width.
pub(super) fn scalar_of(kind: &str) -> (bool, u32) {
    let is_float = ["float", "vec", "mat", "d"].iter().any(|start| kind.starts_with(start));
    (is_float, if kind.starts_with('d') || kind.contains("64") { 64 } else { 32 })
}
