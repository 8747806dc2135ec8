//! One run of a kernel over a wave's lanes, with everything that the encoding adds before and after it.

use kiln_amd_isa::Location;
use kiln_amd_isa::control::Unused;

use super::dpp::Shuffle;
use crate::Fault;
use crate::amd::alu::{Alu, Denormals, MAX_LANES, Operands, Plane, Type};
use crate::amd::mode::Mode;
use crate::amd::wave::{Scalar, Wave};
use crate::float::{F16, F32, F64, Float, Rounding};

/// Part of a register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Field {
    pub shift: u32,
    pub width: u32,
}

impl Field {
    pub const WHOLE: Field = Field { shift: 0, width: 32 };

    pub fn half(high: bool) -> Field {
        Field { shift: 16 * u32::from(high), width: 16 }
    }
}

#[derive(Clone)]
pub enum Place {
    Vgpr(Location),
    Shuffled(Location, Box<Shuffle>),
    Scalar(Scalar),
    /// Each lane takes its own bit.
    Mask(Scalar),
}

#[derive(Clone)]
pub struct Source {
    pub place: Place,
    pub ty: Type,
    pub field: Field,
    pub sign_extend: bool,
    /// The field is an f16, to be widened to `ty`.
    pub from_half: bool,
    /// Sign bits, in the operand's top word.
    pub abs: u32,
    pub neg: u32,
}

pub struct Pass {
    pub alu: Alu,
    pub sources: Vec<Source>,
    /// It has one lane and ignores EXEC.
    pub is_scalar: bool,
    pub dst: Location,
    pub field: Field,
    pub unused: Unused,
    /// The f32 result is narrowed to f16, rounding like this or else as the mode says.
    pub to_half: Option<Option<Rounding>>,
    pub rounding: Option<Rounding>,
    pub clamp: bool,
    pub omod: u8,
    pub flag_dst: Location,
    pub writes_exec: bool,
}

#[inline(always)]
fn update(plane: &mut Plane, span: usize, f: impl Fn(u32) -> u32) {
    // Loops of a fixed length need no scalar tail.
    for chunk in plane.as_chunks_mut::<16>().0.iter_mut().take(span.div_ceil(16)) {
        chunk.iter_mut().for_each(|word| *word = f(*word));
    }
}

#[inline(always)]
fn copy(from: &Plane, to: &mut Plane, span: usize) {
    to[..32].copy_from_slice(&from[..32]);
    if span > 32 {
        to[32..].copy_from_slice(&from[32..]);
    }
}

#[inline(always)]
fn flush(ty: Type, [low, high]: &mut [Plane; 2], span: usize) {
    let half = |word: u32| F16.flush(word.into()) as u32 & 0xffff;
    match ty {
        Type::F16 => update(low, span, half),
        Type::F16x2 => update(low, span, |word| half(word >> 16) << 16 | half(word)),
        Type::F32 => update(low, span, |word| word & (u32::from(word & 0x7f80_0000 != 0).wrapping_neg() | 1 << 31)),
        Type::F64 => update_wide(low, high, span, |bits| F64.flush(bits)),
        _ => {}
    }
}

fn update_wide(low: &mut Plane, high: &mut Plane, span: usize, f: impl Fn(u64) -> u64) {
    for (low, high) in low[..span].iter_mut().zip(high) {
        let bits = f(u64::from(*high) << 32 | u64::from(*low));
        (*low, *high) = (bits as u32, (bits >> 32) as u32);
    }
}

/// Applies omod and clamp to a result.
pub fn finish_float(ty: Type, float: Float, bits: u64, omod: u8, clamp: bool, mode: Mode) -> u64 {
    let mut bits = bits;
    // The hardware ignores omod where it would have to make denormals.
    if omod != 0 && mode.flushes_results(ty) && !mode.is_ieee() {
        bits = float.flush(float.ldexp(bits, [0, 1, 2, -1][usize::from(omod)], mode.rounding(ty)));
        bits = if float.is_zero(bits) { 0 } else { bits };
    }
    match bits {
        _ if !clamp || float.is_nan(bits) && !mode.clamps_nan_to_zero() => bits,
        _ if float.is_nan(bits) || float.is_negative(bits) => 0,
        _ => bits.min(float.one()),
    }
}

/// Adds the index of `s_set_gpr_idx_on`, if it applies to this operand. The destination is operand 3.
#[inline(always)]
fn resolve(wave: &Wave, register: Location, operand: usize, ty: Type) -> Result<Location, Fault> {
    if wave.indexes_vgprs && wave.m0() >> (12 + operand) & 1 != 0 {
        wave.indexed(register.offset(ty.registers() as u16 - 1), wave.m0() & 0xff)?;
        return wave.indexed(register, wave.m0() & 0xff);
    }
    Ok(register)
}

impl Pass {
    #[inline]
    fn flushes(&self, by_mode: bool) -> bool {
        self.alu.denormals == Denormals::Flushed || self.alu.denormals == Denormals::ByMode && by_mode
    }

    /// Leaves the result in `operands`, and returns the lanes that DPP leaves enabled.
    #[inline]
    pub fn compute(&self, wave: &Wave, operands: &mut Operands, span: usize) -> Result<u64, Fault> {
        let (mode, span) = (wave.mode, span.min(MAX_LANES));
        let mut enabled = u64::MAX;
        for (slot, (source, planes)) in self.sources.iter().zip(&mut operands.sources).enumerate() {
            let wide = source.ty.bits() == 64;
            match &source.place {
                Place::Vgpr(register) => {
                    let register = resolve(wave, *register, slot, source.ty)?;
                    copy(wave.plane(register), &mut planes[0], span);
                    if wide {
                        copy(wave.plane(register.offset(1)), &mut planes[1], span);
                    }
                }
                Place::Shuffled(register, shuffle) => {
                    enabled &= shuffle.apply(wave.plane(*register), wave.exec(), &mut planes[0])
                }
                Place::Scalar(scalar) => {
                    let value = scalar.read(wave);
                    planes[0] = [value as u32; MAX_LANES];
                    if wide {
                        planes[1] = [(value >> 32) as u32; MAX_LANES];
                    }
                }
                Place::Mask(scalar) => spread(scalar.read(wave), &mut planes[0]),
            }
            self.modify(source, planes, span, mode);
        }
        (self.alu.kernel)(operands, span, self.rounding.unwrap_or(mode.rounding(self.alu.result)));
        self.finish(&mut operands.result, span, mode);
        Ok(enabled)
    }

    #[inline]
    fn modify(&self, source: &Source, planes: &mut [Plane; 2], span: usize, mode: Mode) {
        let Source { field: Field { shift, width }, abs, neg, .. } = *source;
        match source.sign_extend {
            _ if width == 32 => {}
            true => update(&mut planes[0], span, |word| ((word << (32 - shift - width)) as i32 >> (32 - width)) as u32),
            false => update(&mut planes[0], span, |word| word << (32 - shift - width) >> (32 - width)),
        }
        if source.from_half {
            if self.flushes(mode.flushes_inputs(Type::F16)) {
                flush(Type::F16, planes, span);
            }
            update(&mut planes[0], span, |word| (F16.value(word.into()) as f32).to_bits());
        }
        if abs | neg != 0 {
            update(&mut planes[usize::from(source.ty.bits() == 64)], span, |word| word & !abs ^ neg);
        }
        if self.flushes(mode.flushes_inputs(source.ty)) {
            flush(source.ty, planes, span);
        }
    }

    #[inline]
    fn finish(&self, result: &mut [Plane; 2], span: usize, mode: Mode) {
        let mut ty = self.alu.result;
        if let Some(rounding) = self.to_half {
            ty = Type::F16;
            let rounding = rounding.unwrap_or(mode.rounding(ty));
            update(&mut result[0], span, |word| F16.encode(F32.value(word.into()), rounding) as u32);
        }
        if self.flushes(mode.flushes_results(ty)) {
            flush(ty, result, span);
        }
        if let Some(float) = ty.float().filter(|_| self.clamp || self.omod != 0) {
            let [low, high] = result;
            let mask = u64::MAX >> (64 - ty.bits());
            update_wide(low, high, span, |bits| finish_float(ty, float, bits & mask, self.omod, self.clamp, mode));
        }
    }

    #[inline]
    pub fn write(&self, wave: &mut Wave, operands: &mut Operands, enabled: u64) -> Result<(), Fault> {
        if self.dst.is_vgpr() {
            let dst = resolve(wave, self.dst, 3, self.alu.result)?;
            if self.field != Field::WHOLE {
                self.insert(&mut operands.result[0], wave.plane(dst), MAX_LANES - enabled.leading_zeros() as usize);
            }
            wave.set_lanes(dst, enabled, &operands.result[0]);
            if self.alu.result.bits() == 64 {
                wave.set_lanes(dst.offset(1), enabled, &operands.result[1]);
            }
        } else {
            wave.set_scalar(self.dst, false, operands.result[0][0].into());
        }
        if self.alu.sets_flag {
            let flags = gather(&operands.flags) & enabled;
            match self.is_scalar {
                true => wave.scc = flags != 0,
                false => wave.set_mask(self.flag_dst, flags),
            }
            if self.writes_exec {
                wave.set_mask(Location::EXEC, flags);
            }
        }
        Ok(())
    }

    /// Moves the result into its field, and fills the rest of the word.
    fn insert(&self, result: &mut Plane, old: &Plane, span: usize) {
        let Field { shift, width } = self.field;
        let mask = u32::MAX >> (32 - width) << shift;
        for (word, old) in result[..span].iter_mut().zip(old) {
            *word = match self.unused {
                Unused::Pad => *word << shift & mask,
                Unused::SignExtend => (((*word << (32 - width)) as i32 >> (32 - width)) << shift) as u32,
                Unused::Preserve => *word << shift & mask | old & !mask,
            };
        }
    }
}

fn gather(flags: &Plane) -> u64 {
    let word = |lanes: &[u32]| (0..32).fold(0, |word, lane| word | lanes[lane].wrapping_neg() & 1 << lane);
    u64::from(word(&flags[32..])) << 32 | u64::from(word(&flags[..32]))
}

fn spread(mask: u64, out: &mut Plane) {
    for (word, lanes) in [mask as u32, (mask >> 32) as u32].into_iter().zip(out.as_chunks_mut::<32>().0) {
        lanes.iter_mut().enumerate().for_each(|(lane, out)| *out = u32::from(word & 1 << lane != 0));
    }
}
