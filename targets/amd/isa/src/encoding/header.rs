//! The bits that say which format and opcode an instruction has.

use super::MAX_WORDS;
use crate::device::COLUMNS;
use crate::{Device, Encoding, Form, Format, Generation, Instruction, Op};

/// The fixed bits of a format's first dword, and where its opcode number lies.
#[derive(Clone, Copy)]
struct Header {
    prefix: u32,
    mask: u32,
    at: u8,
    width: u8,
}

/// Longer prefixes come before the shorter ones that they begin with.
const FORMATS: [Format; 23] = {
    use Format::*;
    [
        Vop1, Vopc, Vop2, Sop1, Sopc, Sopp, Sopk, Sop2, Smem, Vop3p, Vop3, Vop3Interp, Vintrp, Vinterp, Ldsdir, Ds,
        Mtbuf, Mubuf, Mimg, Flat, Global, Scratch, Exp,
    ]
};
pub(super) const VOPD_PREFIX: u32 = 0x32;
/// What turns GFX12's VIMAGE prefix into VSAMPLE's.
const SAMPLER_BITS: u32 = (0x34 ^ 0x39) << 26;

const fn header(format: Format, generation: Generation) -> Header {
    use Format::*;
    use Generation::*;
    /// A prefix of `length` bits at the top of the dword.
    const fn top(prefix: u32, length: u32, at: u8, width: u8) -> Header {
        Header { prefix: prefix << (32 - length), mask: u32::MAX << (32 - length), at, width }
    }
    const fn segment(format: Format, header: Header, at: u32) -> Header {
        let segment = [0, 2, 1][format as usize - Flat as usize];
        Header { prefix: header.prefix | segment << at, mask: header.mask | 3 << at, ..header }
    }
    match (format, generation) {
        (Sop1, _) => top(0x17d, 9, 8, 8),
        (Sopc, _) => top(0x17e, 9, 16, 7),
        (Sopp, _) => top(0x17f, 9, 16, 7),
        (Sopk, _) => top(0xb, 4, 23, 5),
        (Sop2, _) => top(2, 2, 23, 7),
        (Smem, Gfx6 | Gfx7) => top(0x18, 5, 22, 5),
        (Smem, Gfx8 | Gfx9) => top(0x30, 6, 18, 8),
        (Smem, Gfx12) => top(0x3d, 6, 13, 6),
        (Smem, _) => top(0x3d, 6, 18, 8),
        (Vop1, _) => top(0x3f, 7, 9, 8),
        (Vopc, _) => top(0x3e, 7, 17, 8),
        (Vop2, _) => top(0, 1, 25, 6),
        (Vop3 | Vop3Interp, Gfx6 | Gfx7) => top(0x34, 6, 17, 9),
        (Vop3 | Vop3Interp, Gfx8 | Gfx9) => top(0x34, 6, 16, 10),
        (Vop3 | Vop3Interp, _) => top(0x35, 6, 16, 10),
        (Vop3p, Gfx9) => top(0x1a7, 9, 16, 7),
        (Vop3p, _) => top(0xcc, 8, 16, 7),
        (Vintrp, Gfx8 | Gfx9) => top(0x35, 6, 16, 2),
        (Vintrp, _) => top(0x32, 6, 16, 2),
        (Vinterp, _) => top(0xcd, 8, 16, 7),
        (Ldsdir, _) => top(0xce, 8, 20, 2),
        (Ds, Gfx8 | Gfx9) => top(0x36, 6, 17, 8),
        (Ds, _) => top(0x36, 6, 18, 8),
        (Mubuf, Gfx12) => top(0x31, 6, 14, 7),
        (Mubuf, _) => top(0x38, 6, 18, 8),
        (Mtbuf, Gfx12) => Header { prefix: 0x31 << 26 | 1 << 21, mask: 0x3f << 26 | 1 << 21, at: 14, width: 4 },
        (Mtbuf, Gfx6 | Gfx7 | Gfx10 | Gfx10_3) => top(0x3a, 6, 16, 3),
        (Mtbuf, _) => top(0x3a, 6, 15, 4),
        (Mimg, Gfx12) => top(0x34, 6, 14, 8),
        (Mimg, Gfx11 | Gfx11_5) => top(0x3c, 6, 18, 8),
        (Mimg, _) => top(0x3c, 6, 18, 7),
        (Flat | Global | Scratch, Gfx12) => segment(format, top(0x3b, 6, 14, 8), 24),
        (Flat | Global | Scratch, Gfx11 | Gfx11_5) => segment(format, top(0x37, 6, 18, 7), 16),
        (Flat | Global | Scratch, _) => segment(format, top(0x37, 6, 18, 7), 14),
        (Exp, Gfx8 | Gfx9) => top(0x31, 6, 0, 0),
        (Exp, _) => top(0x3e, 6, 0, 0),
    }
}

static HEADERS: [[Header; FORMATS.len()]; Generation::ALL.len()] = {
    let mut headers = [[header(Format::Sop1, Generation::Gfx6); FORMATS.len()]; Generation::ALL.len()];
    let mut index = 0;
    while index < FORMATS.len() * Generation::ALL.len() {
        let (format, generation) = (FORMATS[index % FORMATS.len()], Generation::ALL[index / FORMATS.len()]);
        headers[generation as usize][format as usize] = header(format, generation);
        index += 1;
    }
    headers
};

/// Where GFX10 keeps the opcode's top bit, for the formats whose field was full.
#[inline(always)]
fn extra_bit(format: Format, generation: Generation) -> Option<(usize, u32)> {
    match (format, generation) {
        (Format::Mimg, Generation::Gfx10 | Generation::Gfx10_3) => Some((0, 0)),
        (Format::Mtbuf, Generation::Gfx10 | Generation::Gfx10_3) => Some((1, 21)),
        _ => None,
    }
}

/// Where the opcodes of a 32-bit format start among those of VOP3.
#[inline(always)]
const fn vop3_base(format: Format, generation: Generation) -> u16 {
    match (format, generation) {
        (Format::Vop2, _) => 0x100,
        (Format::Vop1, Generation::Gfx8 | Generation::Gfx9) => 0x140,
        (Format::Vop1, _) => 0x180,
        _ => 0,
    }
}

/// The encoding that an opcode has in `form`.
#[inline(always)]
pub(super) const fn widen(encoding: Encoding, form: Form, generation: Generation) -> Encoding {
    if form.is_vop3() && encoding.format.is_short_valu() {
        Encoding { format: Format::Vop3, number: encoding.number + vop3_base(encoding.format, generation) }
    } else {
        encoding
    }
}

#[inline(always)]
pub(super) const fn first_word(encoding: Encoding, generation: Generation) -> u32 {
    let header = HEADERS[generation as usize][encoding.format as usize];
    header.prefix | (encoding.number as u32) << header.at
}

#[inline(always)]
pub(super) fn write(words: &mut [u32; MAX_WORDS], op: Op, mut encoding: Encoding, generation: Generation) {
    if let Some((index, at)) = extra_bit(encoding.format, generation) {
        let width = HEADERS[generation as usize][encoding.format as usize].width;
        words[index] = u32::from(encoding.number >> width) << at;
        encoding.number &= (1 << width) - 1;
    }
    words[0] |= first_word(encoding, generation);
    if encoding.format == Format::Mimg && generation == Generation::Gfx12 && op.uses_sampler_encoding() {
        words[0] ^= SAMPLER_BITS;
    }
}

const KEYS: usize = 1024 + 256 * FORMATS.len();

const fn key(format: Format, number: u16) -> usize {
    number as usize + if matches!(format, Format::Vop3 | Format::Vop3Interp) { 0 } else { 1024 + 256 * format as usize }
}

/// The opcode tables inverted.
static OPS: [[Option<Op>; KEYS]; COLUMNS] = {
    let mut ops = [[None; KEYS]; COLUMNS];
    let mut index = 0;
    while index < Op::COUNT * COLUMNS {
        let (op, column) = (Op::ALL[index / COLUMNS], index % COLUMNS);
        if let Some(Encoding { format, number }) = op.encoding_in(column) {
            assert!(ops[column][key(format, number)].replace(op).is_none(), "two opcodes share a number");
        }
        index += 1;
    }
    ops
};

/// An instruction with only its opcode and, for VOP3 and VOPD, its form.
pub(super) fn read(words: &[u32; MAX_WORDS], device: &Device) -> Option<(Instruction, Encoding)> {
    let generation = device.generation;
    let mut word = words[0];
    if device.dual_issue && word >> 26 == VOPD_PREFIX {
        let half =
            |number: u32| Op::ALL.iter().copied().find(|&op| op.info().dual == Some(number as u8) && device.has(op));
        let (x, y) = (half(word >> 22 & 15)?, half(word >> 17 & 31)?);
        return Some((Instruction { form: Form::Dual, control: y as u64, ..Instruction::new(x) }, x.encoding(device)?));
    }
    if generation == Generation::Gfx12 && word >> 26 == 0x39 {
        word ^= SAMPLER_BITS;
    }
    let find = |format, number| OPS[device.column as usize][key(format, number)];
    FORMATS.into_iter().find_map(|format| {
        let header = HEADERS[generation as usize][format as usize];
        if word & header.mask != header.prefix {
            return None;
        }
        let top = extra_bit(format, generation).map_or(0, |(index, at)| words[index] >> at & 1);
        let number = (word >> header.at & ((1 << header.width) - 1) | top << header.width) as u16;
        let widened = |short| {
            let number = number.checked_sub(vop3_base(short, generation)).filter(|&number| number < 256)?;
            find(short, number).filter(|op| format == Format::Vop3 && op.has_vop3(device))
        };
        let op = find(format, number)
            .or_else(|| [Format::Vopc, Format::Vop2, Format::Vop1].into_iter().find_map(widened))?;
        let form =
            if format == Format::Vop3 && op.format(device) != Format::Vop3Interp { Form::Vop3 } else { Form::Native };
        Some((Instruction { form, ..Instruction::new(op) }, widen(op.encoding(device)?, form, generation)))
    })
}
