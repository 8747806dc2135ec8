//! The exports of colour, depth, stencil and the sample mask.

use super::{Lowerer, alu, export};
use crate::isa::control::Export;
use crate::isa::program::{ExportFormat, Stage};
use crate::isa::{self, Generation, Hazard};
use kiln_engine::ir::{Op, ScalarKind, Type, slot};
use kiln_engine::pipeline::{ColorTarget, Format, Numeric};
use kiln_engine::store::NewInst;
use kiln_engine::{Result, Value};
use kiln_passes::build::Builder;
use smallvec::SmallVec;

/// The narrowest export that keeps all the precision that the target can show.
fn export_format(format: Format, blends: bool, needs_alpha: bool) -> ExportFormat {
    let widest = format.bits.into_iter().max().unwrap_or(0);
    match (widest, format.numeric) {
        (..=16, Numeric::Uint) => ExportFormat::Uint16,
        (..=16, Numeric::Sint) => ExportFormat::Sint16,
        (..=11, _) | (16, Numeric::Float) => ExportFormat::Fp16,
        (16, Numeric::Unorm) if !blends => ExportFormat::Unorm16,
        (16, Numeric::Snorm) if !blends => ExportFormat::Snorm16,
        _ => match (format.channels(), needs_alpha) {
            (1, false) => ExportFormat::R32,
            (1, true) => ExportFormat::Ar32,
            (2, false) => ExportFormat::Gr32,
            _ => ExportFormat::Abgr32,
        },
    }
}

impl Lowerer<'_> {
    fn color_target(&self, location: usize) -> ColorTarget {
        if let Some(targets) = &self.setup.state.color_targets {
            return targets.get(location).copied().unwrap_or_default();
        }
        let numeric = match self.output_kinds[location] {
            ScalarKind::Float => Numeric::Float,
            ScalarKind::Sint => Numeric::Sint,
            ScalarKind::Uint => Numeric::Uint,
        };
        let format = Some(Format { bits: [32; 4], numeric, bgra: false });
        ColorTarget { format, write_mask: 15, ..ColorTarget::default() }
    }

    pub(super) fn export_fragment(&mut self, b: &mut Builder<'_>) -> Result<()> {
        let mut exports: SmallVec<[(Export, [Value; 4]); 4]> = SmallVec::new();
        let [depth, stencil, mask, _] = self.location(slot::DEPTH);
        let has_depth = [depth, stencil, mask].iter().any(|value| value.is_some());
        let state = &self.setup.state;
        let (covers, alpha_to_one) = (state.alpha_to_coverage || state.unknown.alpha_to_coverage, state.alpha_to_one);
        // From GFX11 alpha to coverage reads the depth export, if there is one. With alpha to one it always must.
        let covers_by_depth = alpha_to_one || has_depth && self.device.generation >= Generation::Gfx11;
        let alpha = if covers && covers_by_depth { self.slot(3) } else { Value::NONE };
        let (has_depth_export, covers) = (has_depth || alpha.is_some(), covers && !alpha_to_one);
        let depth_format = match () {
            _ if mask.is_some() || alpha.is_some() => ExportFormat::Abgr32,
            _ if stencil.is_some() => ExportFormat::Gr32,
            _ if depth.is_some() => ExportFormat::R32,
            _ => ExportFormat::Zero,
        };
        if has_depth_export {
            exports.push((Export { target: Export::MRTZ, ..Export::default() }, [depth, stencil, mask, alpha]));
        }
        let blended = self.color_target(0);
        let dual_source =
            self.setup.is_dual_source(blended, &self.slots) && blended.format.is_some() && blended.write_mask != 0;
        let mut color_formats = [ExportFormat::Zero; 8];
        for (index, export_format) in color_formats.iter_mut().enumerate().take(if dual_source { 2 } else { 8 }) {
            let channels = self.location(if dual_source && index == 1 { slot::SECOND_COLOR } else { index as u16 * 4 });
            if channels.iter().any(|value| value.is_some()) || dual_source {
                let target = self.color_target(if dual_source { 0 } else { index });
                // Both blend sources must have one format.
                if let Some((format, values)) = self.color(b, target, channels, covers && (index == 0 || dual_source)) {
                    let compr = (ExportFormat::Fp16 as u8..=ExportFormat::Sint16 as u8).contains(&(format as u8));
                    let compr = compr && self.device.generation < Generation::Gfx11;
                    // The hardware numbers the targets without gaps.
                    let target = Export::MRT0 + exports.len() as u8 - u8::from(has_depth_export);
                    exports.push((Export { target, compr, ..Export::default() }, values));
                    *export_format = format;
                }
            }
        }
        if dual_source
            && self.device.generation >= Generation::Gfx11
            && let [.., (first, first_values), (second, second_values)] = &mut exports[..]
        {
            (first.target, second.target) = (Export::DUAL_SOURCE0, Export::DUAL_SOURCE0 + 1);
            self.interleave_sources(b, first_values, second_values);
        }
        let last = exports.len().wrapping_sub(1);
        for (index, (control, mut channels)) in exports.into_iter().enumerate() {
            if channels[0].is_none() && self.device.has_hazard(Hazard::ExportNeedsChannelX) {
                channels[0] = b.undef(Type::B32);
            }
            let vm = index == last && self.device.generation < Generation::Gfx11;
            export(b, Export { done: index == last, vm, ..control }, channels);
        }
        if let Stage::Pixel(pixel) = &mut self.abi.program.stage {
            (pixel.color_formats, pixel.depth_format) = (color_formats, depth_format);
            (pixel.writes_depth, pixel.writes_stencil) = (depth.is_some(), stencil.is_some());
            (pixel.writes_sample_mask, pixel.writes_coverage_alpha) = (mask.is_some(), alpha.is_some());
        }
        Ok(())
    }

    /// From GFX11 the first export carries both blend sources of the even lanes, and the second those of the odd ones.
    fn interleave_sources(&mut self, b: &mut Builder<'_>, first: &mut [Value; 4], second: &mut [Value; 4]) {
        const NEIGHBOUR: u64 = 0b10_11_00_01;
        let even_lanes = b.constant(Type::B64, u64::MAX / 3);
        let is_even = b.value(Op::InverseBallot, Type::BOOL, &[even_lanes]);
        for (first, second) in first.iter_mut().zip(second).filter(|(x, y)| x.is_some() || y.is_some()) {
            let own = [*first, *second].map(|value| if value.is_some() { value } else { b.uint(0) });
            let offered = b.select(is_even, own[1], own[0]);
            let taken = b.value(NewInst::from(Op::QuadSwizzle).with(NEIGHBOUR), Type::B32, &[offered]);
            (*first, *second) = (b.select(is_even, own[0], taken), b.select(is_even, taken, own[1]));
        }
    }

    fn color(
        &self,
        b: &mut Builder<'_>,
        target: ColorTarget,
        mut channels: [Value; 4],
        covers: bool,
    ) -> Option<(ExportFormat, [Value; 4])> {
        let needs_alpha = covers || target.blend_reads_alpha;
        let stand_in = Format { bits: [32, 0, 0, 0], numeric: Numeric::Float, bgra: false };
        let format = target.format.filter(|_| target.write_mask != 0).or(covers.then_some(stand_in))?;
        if self.setup.state.alpha_to_one && !matches!(format.numeric, Numeric::Uint | Numeric::Sint) {
            channels[3] = b.float(Type::B32, 1.0);
        }
        for (index, value) in channels.iter_mut().enumerate() {
            let is_stored = format.bits[index] != 0 && target.write_mask >> index & 1 != 0;
            if !(is_stored || index == 3 && needs_alpha) {
                *value = Value::NONE;
            }
        }
        let export_format = export_format(format, target.blends, needs_alpha);
        let pack = match export_format {
            ExportFormat::Fp16 => isa::Op::v_cvt_pkrtz_f16_f32,
            ExportFormat::Unorm16 => isa::Op::v_cvt_pknorm_u16_f32,
            ExportFormat::Snorm16 => isa::Op::v_cvt_pknorm_i16_f32,
            ExportFormat::Uint16 => isa::Op::v_cvt_pk_u16_u32,
            ExportFormat::Sint16 => isa::Op::v_cvt_pk_i16_i32,
            ExportFormat::Ar32 if self.device.generation >= Generation::Gfx10 => {
                return Some((export_format, [channels[0], channels[3], Value::NONE, Value::NONE]));
            }
            _ => return Some((export_format, channels)),
        };
        for (value, bits) in channels.iter_mut().zip(format.bits) {
            // Up to GFX7 the colour unit does not clamp integers to a target of fewer than 16 bits.
            if value.is_some() && (1..16).contains(&bits) && self.device.generation <= Generation::Gfx7 {
                *value = clamp_integer(b, *value, format.numeric, bits);
            }
        }
        let [low, high] = [0, 2].map(|first| match [channels[first], channels[first + 1]] {
            [Value::NONE, Value::NONE] => Value::NONE,
            pair => {
                let operands = pair.map(|value| if value.is_some() { value } else { b.uint(0) });
                alu(b, pack, &operands)
            }
        });
        Some((export_format, [low, high, Value::NONE, Value::NONE]))
    }
}

fn clamp_integer(b: &mut Builder<'_>, value: Value, numeric: Numeric, bits: u8) -> Value {
    debug_assert_eq!(b.ty(value), Type::B32);
    match numeric {
        Numeric::Uint => b.with_uint(Op::UMin, value, (1 << bits) - 1),
        Numeric::Sint => {
            let capped = b.with_uint(Op::IMin, value, (1 << (bits - 1)) - 1);
            b.with_uint(Op::IMax, capped, u32::MAX << (bits - 1))
        }
        _ => value,
    }
}
