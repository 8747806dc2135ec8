//! Untyped loads, stores and atomics between one lane's registers and wherever its address leads.

use kiln_amd_isa::{Instruction, Location, Program};

use super::atomic::Atomic;
use super::{has_word, unsupported};
use crate::amd::machine::Context;
use crate::amd::wave::{Wave, lanes};
use crate::races::Access;
use crate::{Fault, memory};

/// Where an access lands.
#[derive(Clone, Copy)]
pub enum Target {
    Memory(u64),
    Lds(u32),
    /// Past the end of shared or scratch memory.
    Overrun {
        space: &'static str,
        address: u32,
    },
    /// Outside a buffer's bounds: reads give zero, and writes are dropped.
    Nowhere,
}

impl Context<'_> {
    /// The active lanes, in the order in which their accesses happen.
    #[inline]
    pub fn access_order(&self, exec: u64) -> impl Iterator<Item = usize> + use<> {
        let (mask, flip) = if self.reversed { (exec.reverse_bits(), 63) } else { (exec, 0) };
        lanes(mask).map(move |lane| lane ^ flip)
    }

    #[inline]
    fn bytes_mut(&mut self, target: Target, size: usize) -> Result<Option<&mut [u8]>, Fault> {
        let (space, address) = match target {
            Target::Memory(address) => return self.memory.write(address, size).map(Some),
            Target::Nowhere => return Ok(None),
            Target::Lds(address) if address as usize + size <= self.lds.len() => {
                return Ok(Some(&mut self.lds[address as usize..][..size]));
            }
            Target::Lds(address) => ("LDS", address),
            Target::Overrun { space, address } => (space, address),
        };
        if self.forgive_array_overruns {
            Ok(None)
        } else {
            Err(Fault::StrayAddress { space, address: address.into(), size })
        }
    }

    #[inline]
    pub fn load(&mut self, target: Target, size: usize) -> Result<u32, Fault> {
        Ok(match target {
            Target::Memory(address) => memory::load(self.memory.read(address, size)?),
            _ => self.bytes_mut(target, size)?.map_or(0, |bytes| memory::load(bytes)),
        } as u32)
    }
}

/// The bytes that a mnemonic moves, and whether a load sign-extends them.
pub fn size_of(instruction: &Instruction) -> Option<(usize, bool)> {
    instruction.op.name().split('_').find_map(|word| {
        let bytes = match word {
            "byte" | "ubyte" | "sbyte" | "b8" | "u8" | "i8" => 1,
            "short" | "ushort" | "sshort" | "b16" | "u16" | "i16" => 2,
            "dword" | "b32" => 4,
            "b64" => 8,
            "b96" => 12,
            "b128" => 16,
            _ => 4 * word.strip_prefix("dwordx")?.parse::<usize>().ok()?,
        };
        Some((bytes, matches!(word, "sbyte" | "sshort" | "i8" | "i16")))
    })
}

pub fn extend(value: u32, bytes: usize, signed: bool) -> u32 {
    let unused = 32 - 8 * bytes.min(4);
    if signed { ((value << unused) as i32 >> unused) as u32 } else { value }
}

/// The part of a register that a load writes.
#[derive(Clone, Copy)]
pub struct Landing {
    pub shift: u32,
    written: u32,
    kept: u32,
}

impl Landing {
    pub fn of(instruction: &Instruction, program: &Program) -> Landing {
        let shift = 16 * u32::from(has_word(instruction, "hi"));
        let written = if instruction.op.info().half { 0xffff << shift } else { u32::MAX };
        let clears = program.device.sram_ecc || !program.device.packed_d16;
        Landing { shift, written, kept: if clears { 0 } else { !written } }
    }

    #[inline]
    pub fn put(self, register: &mut u32, value: u32) {
        *register = *register & self.kept | value << self.shift & self.written;
    }
}

#[derive(Clone, Copy)]
pub enum Transfer {
    Load { register: Location, bytes: usize, signed: bool, landing: Landing },
    Store { register: Location, bytes: usize, shift: u32 },
    Atomic(Atomic),
}

impl Transfer {
    /// `data` is the slot of the source that a store or atomic takes its data from.
    pub fn new(instruction: &Instruction, program: &Program, data: usize) -> Result<Transfer, Fault> {
        let (info, landing) = (instruction.op.info(), Landing::of(instruction, program));
        let transfer = if info.atomic {
            Atomic::new(instruction, data, info.name.ends_with("_x2") || info.name.ends_with("64"))
                .map(Transfer::Atomic)
        } else {
            size_of(instruction).map(|(bytes, signed)| match info.loads {
                true => Transfer::Load { register: instruction.dst[0], bytes, signed, landing },
                false => Transfer::Store { register: instruction.src[data], bytes, shift: landing.shift },
            })
        };
        transfer.ok_or_else(|| unsupported(instruction))
    }

    pub fn bytes(&self) -> usize {
        match *self {
            Transfer::Load { bytes, .. } | Transfer::Store { bytes, .. } => bytes,
            Transfer::Atomic(atomic) => atomic.bytes(),
        }
    }

    /// Tells the race detector of one piece.
    #[cold]
    fn note(&self, wave: &Wave, context: &mut Context, lane: usize, word: u16, target: Target) -> Result<(), Fault> {
        let size = self.bytes().min(4);
        let (is_shared, address) = match target {
            Target::Memory(address) => (false, address),
            Target::Lds(address) => (true, address.into()),
            _ => return Ok(()),
        };
        let access = match *self {
            Transfer::Load { .. } => Access::Read,
            Transfer::Atomic(_) => Access::Atomic,
            Transfer::Store { register, shift, .. } => {
                let new = wave.plane(register.offset(word))[lane] >> shift & u32::MAX >> (32 - 8 * size);
                if context.load(target, size)? == new { Access::Repeat } else { Access::Write }
            }
        };
        let Some((races, first)) = &mut context.races else { return Ok(()) };
        races.note(*first + lane as u16, access, is_shared, address, size)
    }

    /// `locate` gives the target of a piece from its offset and size. Each dword is a piece of its own.
    #[inline]
    pub fn run(
        &self,
        wave: &mut Wave,
        context: &mut Context,
        lane: usize,
        locate: impl Fn(u32, usize) -> Target,
    ) -> Result<(), Fault> {
        let size = self.bytes().min(4);
        let pieces = (0..self.bytes().div_ceil(4) as u16).map(|word| (word, locate(4 * u32::from(word), size)));
        if context.races.is_some() {
            pieces.clone().try_for_each(|(word, target)| self.note(wave, context, lane, word, target))?;
        }
        match *self {
            Transfer::Load { register, signed, landing, .. } => {
                for (word, target) in pieces {
                    let value = extend(context.load(target, size)?, size, signed);
                    landing.put(&mut wave.plane_mut(register.offset(word))[lane], value);
                }
            }
            Transfer::Store { register, shift, .. } => {
                for (word, target) in pieces {
                    if let Some(bytes) = context.bytes_mut(target, size)? {
                        memory::store(bytes, (wave.plane(register.offset(word))[lane] >> shift).into());
                    }
                }
            }
            Transfer::Atomic(atomic) => {
                atomic.run(wave, lane, context.bytes_mut(locate(0, atomic.bytes()), atomic.bytes())?)
            }
        }
        Ok(())
    }
}
