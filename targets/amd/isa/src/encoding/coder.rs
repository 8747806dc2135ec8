//! Moves single fields between an instruction and its dwords. Positions count bits from the start of the first dword.

use super::MAX_WORDS;
use crate::control::{Cache, Field};
use crate::{Device, File, Generation, Location, Op, OpInfo, Operand, Type};

/// The position of a field that a generation lacks.
pub(super) const ABSENT: u32 = u32::MAX;

/// With `READ` it fills an instruction from `words`; otherwise it fills `words`, which start as zeros.
pub(super) struct Coder<'a, const READ: bool> {
    pub words: [u32; MAX_WORDS],
    pub device: &'a Device,
    pub info: &'static OpInfo,
}

impl<'a, const READ: bool> Coder<'a, READ> {
    #[inline(always)]
    pub fn new(words: [u32; MAX_WORDS], device: &'a Device, op: Op) -> Self {
        Coder { words, device, info: op.info() }
    }

    #[inline(always)]
    pub fn since(&self, generation: Generation) -> bool {
        self.device.generation >= generation
    }

    /// Returns the field: the one read, or else `value` after writing it.
    #[inline(always)]
    pub fn bits(&mut self, value: u32, at: u32, width: u32) -> u32 {
        if at == ABSENT {
            return value;
        }
        let (word, mask) = (&mut self.words[at as usize / 32], u32::MAX >> (32 - width));
        if READ {
            return *word >> (at % 32) & mask;
        }
        *word |= (value & mask) << (at % 32);
        value
    }

    /// Stores what was read. It leaves the instruction alone when writing, so the work for `value` drops out.
    #[inline(always)]
    pub fn set<T>(&self, place: &mut T, value: T) {
        if READ {
            *place = value;
        }
    }

    #[inline(always)]
    pub fn field<T: Field>(&mut self, value: &mut T, at: u32, width: u32) {
        let bits = self.bits(value.to_bits() as u32, at, width);
        self.set(value, T::from_bits(bits.into()));
    }

    #[inline(always)]
    pub fn flag(&mut self, value: &mut bool, at: u32) {
        self.field(value, at, 1);
    }

    /// Moves `width` bits of `value`, from bit `first` up.
    #[inline(always)]
    pub fn part<T: Field>(&mut self, value: &mut T, first: u32, at: u32, width: u32) {
        let bits = self.bits((value.to_bits() >> first) as u32, at, width);
        self.set(value, T::from_bits(value.to_bits() | u64::from(bits) << first));
    }

    #[inline(always)]
    pub fn signed(&mut self, value: &mut i32, at: u32, width: u32) {
        let bits = self.bits(*value as u32, at, width) as i32;
        self.set(value, bits << (32 - width) >> (32 - width));
    }

    /// GFX11 exchanges the numbers of M0 and null, so this converts both ways.
    #[inline(always)]
    pub fn renumber(&self, number: u32) -> u32 {
        number ^ u32::from(number | 1 == 125 && self.since(Generation::Gfx11))
    }

    /// A scalar register (7 bits), with constants (8 bits) and with VGPRs (9 bits).
    #[inline(always)]
    pub fn source(&mut self, location: &mut Location, at: u32, width: u32) {
        let bits = self.bits(self.renumber(location.0.into()), at, width);
        self.set(location, Location(self.renumber(bits) as u16));
    }

    /// A scalar register whose absence is encoded as `off`.
    #[inline(always)]
    pub fn optional_sgpr(&mut self, location: &mut Location, off: Location, at: u32) {
        let mut encoded = if location.is_none() { off } else { *location };
        self.source(&mut encoded, at, 7);
        self.set(location, if encoded == off { Location::NONE } else { encoded });
    }

    /// An SGPR tuple, without the `shift` low bits of its number.
    #[inline(always)]
    pub fn aligned_sgpr(&mut self, location: &mut Location, shift: u32, at: u32) {
        let bits = self.bits(u32::from(location.0) >> shift, at, 7 - shift);
        self.set(location, Location((bits << shift) as u16));
    }

    #[inline(always)]
    pub fn vgpr(&mut self, location: &mut Location, at: u32) {
        let bits = self.bits(location.0.into(), at, 8);
        self.set(location, Location::vgpr(bits as u16 & 0xff));
    }

    /// A VGPR, if the opcode has the operand.
    #[inline(always)]
    pub fn used_vgpr(&mut self, location: &mut Location, operand: Operand, at: u32) {
        if operand.ty != Type::Unused {
            self.vgpr(location, at);
        }
    }

    /// Eight bits that name a VGPR, unless the opcode wants a scalar there.
    #[inline(always)]
    pub fn register(&mut self, location: &mut Location, operand: Operand, at: u32) {
        match operand.file {
            File::Sgpr | File::Scalar => self.source(location, at, 8),
            _ => self.used_vgpr(location, operand, at),
        }
    }

    /// Whether a source has a field of its own.
    #[inline(always)]
    pub fn encodes(&self, slot: usize) -> bool {
        slot < self.info.src_count as usize && self.info.tied != Some(slot as u8)
    }

    /// The cache policy before GFX12. An atomic's `glc` says whether it returns a value.
    #[inline(always)]
    pub fn cache(&mut self, cache: &mut Cache, dst: Location, [glc, slc, dlc]: [u32; 3]) {
        if self.info.atomic {
            cache.glc = dst.is_some();
        }
        self.flag(&mut cache.glc, glc);
        self.flag(&mut cache.slc, slc);
        self.flag(&mut cache.dlc, dlc);
    }

    /// The scope and temporal hint of GFX12's vector memory instructions.
    #[inline(always)]
    pub fn gfx12_cache(&mut self, cache: &mut Cache, dst: Location) {
        self.field(&mut cache.scope, 50, 2);
        self.cache(cache, dst, [52, 53, 54]);
    }
}
