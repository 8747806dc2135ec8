//! Instructions to machine code and back.
//!
//! Each layout is written once, as a function over a [`Coder`], and is compiled for both directions.

mod coder;
mod header;
mod memory;
mod scalar;
mod short_cuts;
mod typed_format;
mod vector;

use std::fmt;

use coder::Coder;
pub use short_cuts::ShortCuts;
pub use typed_format::{split_format, unified_format};

use crate::{Device, Encoding, File, Form, Format, Instruction, Location, Op};

/// The most dwords in one instruction.
const MAX_WORDS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecodeError {
    /// The code ends inside an instruction.
    Truncated,
    /// The dword starts no instruction that is known for the chip.
    UnknownOpcode(u32),
    /// The instruction that starts with this dword sets bits that are reserved or not supported, such as GDS.
    UnsupportedBits(u32),
}

impl fmt::Display for DecodeError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            DecodeError::Truncated => write!(out, "the code ends inside an instruction"),
            DecodeError::UnknownOpcode(word) => write!(out, "unknown instruction {word:#010x}"),
            DecodeError::UnsupportedBits(word) => write!(out, "instruction {word:#010x} sets unsupported bits"),
        }
    }
}

impl std::error::Error for DecodeError {}

/// Appends the machine code of an instruction that passes [`check`](crate::check).
///
/// # Panics
/// If the chip lacks the opcode.
pub fn encode(instruction: &Instruction, device: &Device, code: &mut Vec<u32>) {
    let (words, count) = assemble(instruction, encoding_of(instruction.op, device), device);
    append(code, words, count);
}

/// A copy of fixed size is much faster than one of the true size.
#[inline(always)]
fn append(code: &mut Vec<u32>, words: [u32; MAX_WORDS], count: usize) {
    let end = code.len() + count;
    code.extend_from_slice(&words);
    code.truncate(end);
}

#[inline(always)]
fn encoding_of(op: Op, device: &Device) -> Encoding {
    op.encoding(device).unwrap_or_else(|| panic!("{device} has no {op:?}"))
}

#[inline(always)]
fn assemble(instruction: &Instruction, encoding: Encoding, device: &Device) -> ([u32; MAX_WORDS], usize) {
    let mut instruction = *instruction;

    let encoding = header::widen(encoding, instruction.form, device.generation);
    let mut coder = Coder::<false>::new([0; MAX_WORDS], device, instruction.op);
    if instruction.form != Form::Dual {
        header::write(&mut coder.words, instruction.op, encoding, device.generation);
    }
    let count = layout(&mut coder, &mut instruction, encoding.format);
    (coder.words, count)
}

/// Reads the instruction at the start of `code`, and says how many dwords it takes.
pub fn decode(code: &[u32], device: &Device) -> Result<(Instruction, usize), DecodeError> {
    let first = *code.first().ok_or(DecodeError::Truncated)?;
    let words = std::array::from_fn(|index| code.get(index).copied().unwrap_or(0));
    let (mut instruction, encoding) = header::read(&words, device).ok_or(DecodeError::UnknownOpcode(first))?;
    let info = instruction.op.info();
    if let Some(slot) = info.src.iter().position(|operand| operand.file == File::Literal)
        && instruction.form != Form::Dual
    {
        instruction.src[slot] = Location::LITERAL;
    }
    let count = layout(&mut Coder::<true>::new(words, device, instruction.op), &mut instruction, encoding.format);
    if let Some(slot) = info.tied
        && instruction.form != Form::Dual
        && (info.half || !info.format.is_vmem())
    {
        instruction.src[slot as usize] = instruction.dst[0];
    }
    let code = code.get(..count).ok_or(DecodeError::Truncated)?;
    // Whatever the layout did not read shows as a difference.
    let (again, again_count) = assemble(&instruction, encoding_of(instruction.op, device), device);
    if *code == again[..again_count] { Ok((instruction, count)) } else { Err(DecodeError::UnsupportedBits(first)) }
}

/// Moves every field but the opcode, and returns the size in dwords.
#[inline(always)]
fn layout<const READ: bool>(coder: &mut Coder<READ>, instruction: &mut Instruction, format: Format) -> usize {
    let count = match format {
        _ if instruction.form == Form::Dual => coder.vopd(instruction),
        Format::Vop1 | Format::Vop2 | Format::Vopc => coder.short_valu(instruction, format),
        Format::Vop3 | Format::Vop3p => coder.vop3(instruction, format == Format::Vop3p),
        Format::Sop1 | Format::Sop2 | Format::Sopc => coder.sop(instruction, format),
        Format::Sopk | Format::Sopp => coder.sop_immediate(instruction, format),
        Format::Smem => return coder.smem(instruction),
        Format::Vintrp => return coder.vintrp(instruction),
        Format::Vop3Interp => return coder.vop3_interp(instruction),
        Format::Vinterp => return coder.vinterp(instruction),
        Format::Ldsdir => return coder.ldsdir(instruction),
        Format::Ds => return coder.ds(instruction),
        Format::Mubuf | Format::Mtbuf => return coder.buffer(instruction, format == Format::Mtbuf),
        Format::Mimg => return coder.image(instruction),
        Format::Flat | Format::Global | Format::Scratch => return coder.flat(instruction, format),
        Format::Exp => return coder.export(instruction),
    };
    let dual_literal = instruction.form == Form::Dual && instruction.halves().iter().any(Instruction::has_literal);
    if !(instruction.has_literal() || dual_literal) {
        return count;
    }
    coder.field(&mut instruction.literal, 32 * count as u32, 32);
    count + 1
}
