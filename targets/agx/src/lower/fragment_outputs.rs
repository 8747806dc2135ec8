//! The end of a fragment shader: coverage, the depth test, and colours.
//!
//! A colour goes to the tilebuffer where the hardware can store it as it is. One that blends, needs packing or does not
//! fit stays in registers for the loader's epilogue.

use super::{Lowerer, effect, lacks};
use crate::abi::FIRST_EXPORT;
use crate::code::EXPORT;
use crate::isa::program::{Color, Place, Stage};
use crate::isa::{self, Control, Field};
use kiln_engine::ir::{MemoryAccess, Op, Space, Type, slot};
use kiln_engine::pipeline::{ColorTarget, Format, Numeric};
use kiln_engine::{Error, Inst, Result, Shader, Value};
use kiln_passes::build::Builder;
use kiln_passes::lowering::Values;

const ALL_SAMPLES: u32 = 0xff;
const SAMPLE_BYTES: u32 = 64;
/// What `pixwait` waits for.
const DEPTH_TEST: u32 = 1;
const COLOR_STORE: u32 = 12;

const DEFAULT_TARGET: ColorTarget = ColorTarget {
    format: Some(Format { bits: [32; 4], numeric: Numeric::Float, bgra: false }),
    write_mask: 15,
    blends: false,
    blend_reads_alpha: false,
    dual_source: false,
};

fn tile_format(format: Format, mask: u32) -> Option<isa::Format> {
    use isa::Format::*;
    let is_whole = mask.count_ones() == format.channels();
    Some(match (format.bits, format.numeric) {
        ([32, ..], _) => I32,
        ([16, ..], Numeric::Float) => I16,
        ([16, ..], Numeric::Unorm) => Unorm16,
        ([16, ..], Numeric::Snorm) => Snorm16,
        ([8, ..], Numeric::Unorm) => Unorm8,
        ([8, ..], Numeric::Snorm) => Snorm8,
        ([8, 8, 8, 8], Numeric::Srgb) if is_whole => Srgb8,
        ([10, 10, 10, 2], Numeric::Unorm) if is_whole => Rgb10A2,
        ([11, 11, 10, 0], Numeric::Float) if is_whole => Rg11B10,
        _ => return None,
    })
}

impl Lowerer<'_> {
    /// The hardware never shades opaque pixels that a later primitive hides. So with early tests a shader that writes
    /// memory starts the tests itself, which makes it run for every pixel that passes them.
    pub(super) fn run_early_tests(&mut self, b: &mut Builder<'_>, source: &Shader) {
        let writes_memory = |&inst: &Inst| match source.op(inst) {
            Op::Store | Op::Atomic => {
                matches!(source.immediate::<MemoryAccess>(inst).space, Space::Buffer | Space::Global)
            }
            op => matches!(op, Op::ImageStore | Op::ImageAtomic),
        };
        if source.info.fragment.early_tests
            && source.order.iter().any(writes_memory)
            && let Stage::Fragment(fragment) = &mut self.abi.program.stage
        {
            fragment.tests_first = true;
            let all = b.uint(ALL_SAMPLES);
            effect(b, isa::Op::PixelWait, Field::Number.is(DEPTH_TEST), &[]);
            effect(b, isa::Op::SampleMask, Control::NONE, &[all, all]);
        }
    }

    /// Only a shader that gives a depth or a stencil value is sure to run for pixels that fail the tests. So with late
    /// tests one that writes memory gives the pixel's own depth.
    fn delay_tests(&mut self, b: &mut Builder<'_>) {
        let gives_neither = [slot::DEPTH, slot::STENCIL].iter().all(|&slot| self.slots[usize::from(slot)].is_none());
        if self.has_effects && gives_neither && !b.shader.info.fragment.early_tests {
            self.slots[usize::from(slot::DEPTH)] = self.frag_coord(b, 2);
        }
    }

    /// Kills what the shader leaves uncovered, and starts the depth test where the hardware cannot run it early.
    fn run_tests(&mut self, b: &mut Builder<'_>) -> Result<bool> {
        let [depth, stencil, mask, alpha] =
            [slot::DEPTH, slot::STENCIL, slot::SAMPLE_MASK, 3].map(|slot| self.slots[usize::from(slot)]);
        let (all, none) = (b.uint(ALL_SAMPLES), b.uint(0));
        let mut covered = if mask.is_some() { b.binary(Op::And, mask, all) } else { all };
        if self.setup.state.alpha_to_coverage && alpha.is_some() {
            if self.setup.state.unknown.samples {
                return Err(lacks("alpha to coverage with a dynamic sample count"));
            }
            let clamped = b.unary(Op::FSat, alpha);
            let share = b.with_uint(Op::FMul, clamped, (self.setup.state.samples.max(1) as f32).to_bits());
            let count = b.convert(Op::FToU, Type::B32, share);
            covered = b.ternary(Op::UBitExtract, covered, none, count);
        }
        if b.shader.info.fragment.early_tests {
            return if self.kills || covered != all {
                Err(lacks("discarding after early fragment tests"))
            } else {
                Ok(false)
            };
        }
        let writes_depth = depth.is_some() || stencil.is_some();
        if !(self.kills || covered != all || writes_depth) {
            return Ok(false);
        }
        if writes_depth && covered != all {
            let killed = b.binary(Op::Xor, covered, all);
            effect(b, isa::Op::SampleMask, Control::NONE, &[killed, none]);
        }
        effect(b, isa::Op::PixelWait, Field::Number.is(DEPTH_TEST), &[]);
        match (depth.is_some(), stencil.is_some()) {
            (false, false) => effect(b, isa::Op::SampleMask, Control::NONE, &[all, covered]),
            (true, false) => effect(b, isa::Op::EmitDepth, Control::NONE, &[all, depth]),
            (true, true) => effect(b, isa::Op::EmitDepth, Control::NONE, &[all, depth, stencil]),
            (false, true) => {
                let low = b.convert(Op::Low, Type::B16, stencil);
                effect(b, isa::Op::EmitDepth, Control::NONE, &[all, low]);
            }
        }
        Ok(true)
    }

    fn make_opaque(&mut self, b: &mut Builder<'_>) {
        for location in (0..8).chain([slot::SECOND_COLOR / 4]) {
            if self.float_outputs >> location & 1 != 0 {
                self.slots[usize::from(4 * location + 3)] = b.float(Type::B32, 1.0);
            }
        }
    }

    pub(super) fn store_fragment(&mut self, b: &mut Builder<'_>) -> Result<()> {
        self.delay_tests(b);
        let runs_tests = self.run_tests(b)?;
        if self.setup.state.alpha_to_one {
            self.make_opaque(b);
        }
        let Stage::Fragment(fragment) = &mut self.abi.program.stage else {
            unreachable!("the stage is set at the start")
        };
        fragment.runs_tests = runs_tests || fragment.tests_first;
        fragment.writes_depth = runs_tests && self.slots[usize::from(slot::DEPTH)].is_some();
        let (colors, mut exported, mut waited) = (self.slots.as_chunks::<4>().0, Values::new(), false);
        for (location, color) in (0..).zip(&colors[..8]) {
            let written = color.iter().rev().fold(0, |mask, value| mask << 1 | u32::from(value.is_some()));
            let target = match &self.setup.state.color_targets {
                Some(targets) => targets.get(location as usize).copied(),
                None => Some(DEFAULT_TARGET).filter(|_| written != 0),
            };
            let Some(target @ ColorTarget { format: Some(format), .. }) = target else { continue };
            let offset = fragment.sample_bytes.next_multiple_of(4);
            let fits = offset + format.bytes() <= SAMPLE_BYTES;
            fragment.sample_bytes = if fits { offset + format.bytes() } else { fragment.sample_bytes };
            let mask = written & u32::from(target.write_mask) & ((1 << format.channels()) - 1);
            if mask == 0 {
                continue;
            }
            let is_plain = !target.blends && !self.setup.state.combines_colors;
            let Some(stored) = tile_format(format, mask).filter(|_| fits && is_plain) else {
                let is_dual = self.setup.is_dual_source(target, &self.slots) && (location == 0 || target.dual_source);
                let second = Some((true, &colors[usize::from(slot::SECOND_COLOR / 4)])).filter(|_| is_dual);
                for (second_source, color) in [(false, color)].into_iter().chain(second) {
                    fragment.colors.push(Color {
                        location,
                        second_source,
                        place: Place::Registers(FIRST_EXPORT + 2 * exported.len() as u32),
                    });
                    exported.extend(color.map(|value| if value.is_some() { value } else { b.undef(Type::B32) }));
                }
                continue;
            };
            if !std::mem::replace(&mut waited, true) {
                effect(b, isa::Op::PixelWait, Field::Number.is(COLOR_STORE), &[]);
            }
            let narrow =
                |value: Value| if stored == isa::Format::I16 { b.convert(Op::FToF, Type::B16, value) } else { value };
            let data: Values =
                (0..4).filter(|channel| mask >> channel & 1 != 0).map(|channel| color[channel]).map(narrow).collect();
            effect(
                b,
                isa::Op::StoreTile,
                Field::Number.is(offset).with(Field::Format, stored as u32).with(Field::Mask, mask),
                &data,
            );
            fragment.colors.push(Color { location, second_source: false, place: Place::Tile(offset) });
        }
        match exported.len() {
            0 => {}
            1..=32 => b.effect(EXPORT, &exported),
            _ => return Err(Error::invalid("dual-source blending has more than one colour target")),
        }
        Ok(())
    }
}
