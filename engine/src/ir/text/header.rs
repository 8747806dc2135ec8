//! The lines before the first block, which hold the `Phase` and whatever in `Info` is not the default.

use super::{number, unknown};
use crate::ir::{
    FpMode, FragmentInfo, GeometryInfo, Info, LocalArray, MeshInfo, Phase, Resource, ScalarKind, Shape, Spacing,
    TessellationInfo, TileLayout, Type, VertexInput,
};
use crate::pipeline::{DescriptorKind, Stage};
use crate::{Error, Result, Shader};
use std::fmt::{self, Debug, Write};

const PHASES: [Phase; 4] = [Phase::Mid, Phase::Selected, Phase::Allocated, Phase::Linear];
const SCALAR_KINDS: [ScalarKind; 3] = [ScalarKind::Float, ScalarKind::Sint, ScalarKind::Uint];

const SHAPES: [Shape; 5] = [Shape::Unspecified, Shape::Points, Shape::Lines, Shape::Triangles, Shape::Quads];
const SPACINGS: [Spacing; 4] = [Spacing::Unspecified, Spacing::Equal, Spacing::FractionalEven, Spacing::FractionalOdd];
const TRUTHS: [bool; 2] = [false, true];

/// Declares the fields of `Info` that are one number each.
macro_rules! number_fields {
    ($($field:ident)*) => {
        fn print_numbers(out: &mut String, info: &Info) -> fmt::Result {
            $(if info.$field != 0 {
                writeln!(out, "{} {}", stringify!($field), info.$field)?;
            })*
            Ok(())
        }

        fn parse_number(info: &mut Info, key: &str, word: &str) -> Result<()> {
            match key {
                $(stringify!($field) => info.$field = number(word)?,)*
                _ => return Err(unknown("header line", key)),
            }
            Ok(())
        }
    };
}

number_fields! {
    subgroup_size preserve_specials must_flush shared_bytes scratch_bytes push_constant_bytes clip_distances
    cull_distances input_words output_words
}

fn fp_flags(mode: &mut FpMode) -> [(&'static str, &mut bool); 4] {
    [
        ("toward_zero_32", &mut mode.toward_zero_32),
        ("toward_zero_16_64", &mut mode.toward_zero_16_64),
        ("keep_denormals_32", &mut mode.keep_denormals_32),
        ("keep_denormals_16_64", &mut mode.keep_denormals_16_64),
    ]
}

pub(super) fn print_fp_mode(mut mode: FpMode) -> String {
    fp_flags(&mut mode).into_iter().filter(|(_, set)| **set).fold("fp_mode".into(), |text, (name, _)| text + " " + name)
}

pub(super) fn parse_fp_mode(words: &[&str]) -> Result<FpMode> {
    let mut mode = FpMode { keep_denormals_16_64: false, ..FpMode::default() };
    for word in words {
        let flag = fp_flags(&mut mode).into_iter().find(|(name, _)| name == word);
        *flag.ok_or_else(|| unknown("float mode", word))?.1 = true;
    }
    Ok(mode)
}

pub(super) fn parse_width(word: &str) -> Result<Type> {
    let bits = number::<u16>(word)?.into();
    let ty = Type::of_bits(bits);
    if ty.bits() == bits { Ok(ty) } else { Err(unknown("width", word)) }
}

fn variant<T: Debug + Copy>(all: &[T], word: &str) -> Result<T> {
    all.iter().copied().find(|variant| format!("{variant:?}") == word).ok_or_else(|| unknown("name", word))
}

pub(super) fn print(out: &mut String, shader: &Shader) -> fmt::Result {
    let info = &shader.info;
    writeln!(out, "stage {}", info.stage.name())?;
    if shader.phase != Phase::Mid {
        writeln!(out, "phase {:?}", shader.phase)?;
    }
    if info.workgroup_size != [0; 3] {
        let [x, y, z] = info.workgroup_size;
        writeln!(out, "workgroup_size {x} {y} {z}")?;
    }
    if info.fp_mode != FpMode::default() {
        writeln!(out, "{}", print_fp_mode(info.fp_mode))?;
    }
    print_numbers(out, info)?;
    let FragmentInfo { early_tests, post_depth_coverage, per_sample, kills, full_quads } = info.fragment;
    let flags = [
        ("early_tests", early_tests),
        ("post_depth_coverage", post_depth_coverage),
        ("per_sample", per_sample),
        ("kills", kills),
        ("full_quads", full_quads),
    ];
    for (name, set) in flags {
        if set {
            writeln!(out, "{name}")?;
        }
    }
    if let Some(layout) = info.tile_layout {
        writeln!(out, "tile_layout {layout:?}")?;
    }
    if let Some(stage) = info.merged_with {
        writeln!(out, "merged_with {}", stage.name())?;
    }
    if let Some(stage) = info.feeds {
        writeln!(out, "feeds {}", stage.name())?;
    }
    if info.is_copy_shader {
        writeln!(out, "copy_shader")?;
    }
    if info.mesh != MeshInfo::default() {
        let MeshInfo { output, max_vertices, max_primitives } = info.mesh;
        writeln!(out, "mesh {output:?} {max_vertices} {max_primitives}")?;
    }
    if info.tessellation != TessellationInfo::default() {
        let TessellationInfo { domain, spacing, clockwise, point_mode, vertices, .. } = info.tessellation;
        writeln!(out, "tessellation {domain:?} {spacing:?} {clockwise} {point_mode} {vertices}")?;
        let TessellationInfo { vertex_words, patch_words, levels_are_read, .. } = info.tessellation;
        writeln!(out, "patch_layout {vertex_words} {patch_words} {levels_are_read}")?;
    }
    if info.geometry != GeometryInfo::default() {
        let GeometryInfo { input_vertices, output, max_vertices, invocations } = info.geometry;
        writeln!(out, "geometry {input_vertices} {output:?} {max_vertices} {invocations}")?;
    }
    for Resource { set, binding, kind, count } in &info.resources {
        writeln!(out, "resource {set} {binding} {kind:?} {count}")?;
    }
    for VertexInput { location, components, kind } in &info.vertex_inputs {
        writeln!(out, "vertex_input {location} {components} {kind:?}")?;
    }
    for LocalArray { slots, table, slot_bytes } in &info.local_arrays {
        let table = table.map_or(String::new(), |offset| format!(" {offset}"));
        writeln!(out, "local_array {} {} {slot_bytes}{table}", slots.start, slots.end)?;
    }
    for row in info.local_slots.chunks(32) {
        writeln!(out, "local_slots{}", row.iter().map(|ty| format!(" {}", ty.bits())).collect::<String>())?;
    }
    for row in info.constant_data.chunks(8) {
        writeln!(out, "constant_data{}", row.iter().map(|word| format!(" {word:#x}")).collect::<String>())?;
    }
    info.files.iter().try_for_each(|file| writeln!(out, "file {}", file.replace(['\n', '\r'], " ")))?;
    info.lines.iter().try_for_each(|(file, line)| writeln!(out, "line {file} {line}"))
}

pub(super) fn parse_line(shader: &mut Shader, line: &str) -> Result<()> {
    let info = &mut shader.info;
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["stage", name] => info.stage = Stage::from_name(name).ok_or_else(|| unknown("stage", name))?,
        ["merged_with", name] => info.merged_with = Some(Stage::from_name(name).ok_or_else(|| unknown("stage", name))?),
        ["feeds", name] => info.feeds = Some(Stage::from_name(name).ok_or_else(|| unknown("stage", name))?),
        ["copy_shader"] => info.is_copy_shader = true,
        ["mesh", output, vertices, primitives] => {
            let (max_vertices, max_primitives) = (number(vertices)?, number(primitives)?);
            info.mesh = MeshInfo { output: variant(&SHAPES, output)?, max_vertices, max_primitives };
        }
        ["tessellation", domain, spacing, clockwise, point_mode, vertices] => {
            let modes = &mut info.tessellation;
            (modes.domain, modes.spacing) = (variant(&SHAPES, domain)?, variant(&SPACINGS, spacing)?);
            (modes.clockwise, modes.point_mode) = (variant(&TRUTHS, clockwise)?, variant(&TRUTHS, point_mode)?);
            modes.vertices = number(vertices)?;
        }
        ["patch_layout", vertex_words, patch_words, levels_are_read] => {
            let modes = &mut info.tessellation;
            (modes.vertex_words, modes.patch_words) = (number(vertex_words)?, number(patch_words)?);
            modes.levels_are_read = variant(&TRUTHS, levels_are_read)?;
        }
        ["geometry", input_vertices, output, max_vertices, invocations] => {
            info.geometry = GeometryInfo {
                input_vertices: number(input_vertices)?,
                output: variant(&SHAPES, output)?,
                max_vertices: number(max_vertices)?,
                invocations: number(invocations)?,
            };
        }
        ["tile_layout", name] => info.tile_layout = Some(variant(&[TileLayout::Repeated, TileLayout::Spread], name)?),
        ["phase", name] => shader.phase = variant(&PHASES, name)?,
        ["workgroup_size", x, y, z] => info.workgroup_size = [number(x)?, number(y)?, number(z)?],
        ["fp_mode", ref flags @ ..] => info.fp_mode = parse_fp_mode(flags)?,
        ["early_tests"] => info.fragment.early_tests = true,
        ["post_depth_coverage"] => info.fragment.post_depth_coverage = true,
        ["per_sample"] => info.fragment.per_sample = true,
        ["kills"] => info.fragment.kills = true,
        ["full_quads"] => info.fragment.full_quads = true,
        ["resource", set, binding, kind, count] => info.resources.push(Resource {
            set: number(set)?,
            binding: number(binding)?,
            kind: variant(&DescriptorKind::ALL, kind)?,
            count: number(count)?,
        }),
        ["vertex_input", location, components, kind] => info.vertex_inputs.push(VertexInput {
            location: number(location)?,
            components: number(components)?,
            kind: variant(&SCALAR_KINDS, kind)?,
        }),
        ["local_array", start, end, slot_bytes, ref table @ ..] if table.len() < 2 => {
            let table = table.first().map(|offset| number(offset)).transpose()?;
            let slots = number(start)?..number(end)?;
            info.local_arrays.push(LocalArray { slots, table, slot_bytes: number(slot_bytes)? });
        }
        ["local_slots", ref widths @ ..] => {
            info.local_slots.extend(widths.iter().map(|word| parse_width(word)).collect::<Result<Vec<_>>>()?);
        }
        ["constant_data", ref words @ ..] => {
            info.constant_data.extend(words.iter().map(|word| number(word)).collect::<Result<Vec<u32>>>()?);
        }
        ["file", ..] => info.files.push(line["file".len()..].trim().into()),
        ["line", file, line] => info.lines.push((number(file)?, number(line)?)),
        [key, word] => parse_number(info, key, word)?,
        _ => return Err(Error::invalid(format_args!("`{line}` is neither a header line nor a block label"))),
    }
    Ok(())
}
