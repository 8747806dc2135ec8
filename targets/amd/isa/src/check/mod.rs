//! Whether an instruction can be encoded for a chip and means there what it says.

mod memory;
mod vector;

pub use vector::check_pair;

use std::fmt;

use crate::{Device, File, Form, Format, Generation, Instruction, Location, Modifiers, Op, Operand, Type};

/// A broken encoding limit. Operands are numbered as in [`Instruction`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    MissingOpcode,
    MissingForm,
    WaveSize,
    Destination(u8, Fault),
    Source(u8, Fault),
    ConstantBus,
    /// A literal in a form that has no room for it, or too large for its operand.
    Literal,
    /// A lane mask is not in VCC in a form that cannot name it.
    ImplicitMask,
    Modifier,
    Opsel,
    SdwaSelect,
    DppPattern,
    DualBanks,
    Offset,
    Addressing,
    CachePolicy,
    BufferFormat,
    ImageMode,
    ImageAddresses,
    Export,
    /// The immediate of an instruction that has none, or one out of range.
    Immediate,
}

/// What is wrong with one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Missing,
    Unexpected,
    /// The wrong kind of register or constant.
    File,
    OutOfRange,
    Misaligned,
    NotTied,
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Violation::Destination(slot, fault) => return write!(out, "destination {slot} {fault}"),
            Violation::Source(slot, fault) => return write!(out, "source {slot} {fault}"),
            Violation::MissingOpcode => "the chip lacks this opcode",
            Violation::MissingForm => "the opcode lacks this encoding on the chip",
            Violation::WaveSize => "the wave size is not possible here",
            Violation::ConstantBus => "it reads more scalar values than the constant bus carries",
            Violation::Literal => "the literal does not fit this encoding or operand",
            Violation::ImplicitMask => "this encoding cannot name the lane mask's register",
            Violation::Modifier => "the opcode or encoding lacks a modifier that is set",
            Violation::Opsel => "the opcode or encoding cannot select this register half on the chip",
            Violation::SdwaSelect => "the opcode cannot take this SDWA selection",
            Violation::DppPattern => "the chip lacks this DPP pattern",
            Violation::DualBanks => "the two halves of the VOPD share a register bank",
            Violation::Offset => "the offset is out of range or misaligned",
            Violation::Addressing => "the address operands do not match the addressing mode",
            Violation::CachePolicy => "the chip lacks this cache policy for the instruction",
            Violation::BufferFormat => "the chip lacks this buffer format",
            Violation::ImageMode => "the channel mask or an image flag is not possible here",
            Violation::ImageAddresses => "the image addresses do not match the opcode, or cannot be encoded",
            Violation::Export => "the chip lacks this export target or flag, or the sources do not match the mask",
            Violation::Immediate => "the immediate is out of range",
        })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Fault::Missing => "is missing",
            Fault::Unexpected => "does not belong to the opcode",
            Fault::File => "is the wrong kind of register or constant",
            Fault::OutOfRange => "lies outside the registers",
            Fault::Misaligned => "is misaligned",
            Fault::NotTied => "must be the destination's register",
        })
    }
}

impl std::error::Error for Violation {}

type Checked = Result<(), Violation>;

fn require<E>(condition: bool, violation: E) -> Result<(), E> {
    if condition { Ok(()) } else { Err(violation) }
}

/// Checks one instruction against the chip's encoding limits. Hazards and waits are not its concern.
pub fn check(instruction: &Instruction, device: &Device, wave_size: u32) -> Result<(), Violation> {
    require(wave_size == 64 || (wave_size == 32 && device.wave32), Violation::WaveSize)?;
    let format = instruction.op.encoding(device).ok_or(Violation::MissingOpcode)?.format;
    let checker = Checker { instruction, device, wave_size, format };
    if instruction.form == Form::Dual {
        return checker.dual();
    }
    checker.operands()?;
    if format.is_valu() {
        return checker.valu();
    }
    require(instruction.form == Form::Native, Violation::MissingForm)?;
    require(instruction.modifiers == Modifiers::NONE, Violation::Modifier)?;
    require(instruction.opsel == 0, Violation::Opsel)?;
    require(format.is_salu() || !instruction.has_literal(), Violation::Literal)?;
    match format {
        Format::Smem => checker.smem(),
        Format::Ds => checker.ds(),
        Format::Mubuf | Format::Mtbuf => checker.buffer(),
        Format::Flat | Format::Global | Format::Scratch => checker.flat(),
        Format::Mimg => checker.image(),
        Format::Exp => checker.export(),
        Format::Ldsdir => Ok(()),
        _ => checker.salu(),
    }
}

struct Checker<'a> {
    instruction: &'a Instruction,
    device: &'a Device,
    wave_size: u32,
    format: Format,
}

impl Checker<'_> {
    fn since(&self, generation: Generation) -> bool {
        self.device.generation >= generation
    }

    fn operands(&self) -> Checked {
        let Checker { instruction, device, wave_size, .. } = *self;
        let info = instruction.op.info();
        for (slot, &location) in instruction.dst.iter().enumerate() {
            let dwords = instruction.dst_dwords(slot, device, wave_size);
            let writable =
                require(location.is_none() || location.is_vgpr() || location.is_scalar_register(), Fault::File);
            let result = writable.and(self.operand(location, info.dst[slot], dwords));
            result.map_err(|fault| Violation::Destination(slot as u8, fault))?;
        }
        for (slot, &location) in instruction.src.iter().enumerate() {
            let result = if info.tied == Some(slot as u8) && location.is_some() && instruction.dst[0].is_some() {
                require(location == instruction.dst[0], Fault::NotTied)
            } else {
                Ok(())
            };
            let result =
                result.and(self.operand(location, info.src[slot], instruction.src_dwords(slot, device, wave_size)));
            result.map_err(|fault| Violation::Source(slot as u8, fault))?;
            let too_large =
                location == Location::LITERAL && info.src[slot].ty.is_half() && instruction.literal > 0xffff;
            require(!too_large, Violation::Literal)?;
        }
        Ok(())
    }

    fn operand(&self, location: Location, operand: Operand, dwords: u32) -> Result<(), Fault> {
        if location.is_none() {
            return require(operand.optional, Fault::Missing);
        }
        require(operand.ty != Type::Unused, Fault::Unexpected)?;
        let allowed = match operand.file {
            File::Vgpr => location.is_vgpr(),
            File::Sgpr => location.is_scalar_register(),
            File::Scalar => !location.is_vgpr(),
            File::Literal => location == Location::LITERAL,
            File::Any => true,
        };
        require(allowed && (self.device.alu16 || !operand.ty.is_half() || !location.is_constant()), Fault::File)?;
        let number = u32::from(location.number());
        let (end, alignment) = match location.0 {
            256..=511 => (self.device.vgpr_limit, 1 + u32::from(self.device.aligned_vgprs && dwords > 1)),
            0..=105 if dwords > 2 => (self.device.sgpr_limit.max(102), 4),
            0..=105 => (self.named_sgprs(), dwords),
            106 | 107 => (108, dwords),
            108..=123 => (if self.since(Generation::Gfx9) { 124 } else { 0 }, dwords.next_power_of_two().min(4)),
            124 => (125, 1),
            125 => return require(self.device.null_register && dwords <= 2, Fault::File),
            126 | 127 => (128, dwords),
            235..=238 => return require(self.since(Generation::Gfx9), Fault::File),
            240..=247 => return require(operand.ty != Type::I16, Fault::File),
            248 => return require(operand.ty != Type::I16 && self.since(Generation::Gfx8), Fault::File),
            251 | 252 => return require(!self.since(Generation::Gfx11), Fault::File),
            128..=208 | 253 | 255 => return Ok(()),
            _ => return Err(Fault::File),
        };
        require(number + dwords <= end, Fault::OutOfRange)?;
        require(number % alignment.max(1) == 0, Fault::Misaligned)
    }

    /// The SGPRs that have a number, with `flat_scratch`.
    fn named_sgprs(&self) -> u32 {
        if matches!(self.device.generation, Generation::Gfx6 | Generation::Gfx8 | Generation::Gfx9) { 104 } else { 106 }
    }

    fn salu(&self) -> Checked {
        let (op, control) = (self.instruction.op, self.instruction.control);
        let largest = match op {
            Op::s_sendmsg_rtn_b32 | Op::s_sendmsg_rtn_b64 => 0xff,
            Op::s_set_gpr_idx_on | Op::s_set_gpr_idx_mode => 0xf,
            _ if matches!(self.format, Format::Sopk | Format::Sopp) && !op.info().bare => 0xffff,
            _ => 0,
        };
        require(control <= largest, Violation::Immediate)?;
        let source = self.instruction.src[0];
        let fits = match op {
            Op::s_waitcnt_vscnt | Op::s_waitcnt_vmcnt | Op::s_waitcnt_expcnt | Op::s_waitcnt_lgkmcnt => {
                source == Location::NULL
            }
            Op::s_barrier_signal => source == Location::M0 || matches!(source.0, 128..=208),
            _ => true,
        };
        require(fits, Violation::Source(0, Fault::File))
    }
}
