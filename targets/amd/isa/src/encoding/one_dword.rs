//! Short cuts for the instructions of one dword, which are most of any program. They have no branch on the format.
//! A test compares them with the general layouts.

use super::header;
use crate::{Device, File, Format, Generation, Location, Op};

/// Each field is a mask and a factor that moves it into place. These formats are the same on all generations.
#[derive(Clone, Copy)]
struct Shape {
    prefix: u32,
    opcode: u32,
    result: [u32; 2],
    second: [u32; 2],
    first_mask: u32,
}

const fn shape(format: Format, result: [u32; 2], second: [u32; 2], first_mask: u32) -> Shape {
    let (prefix, at) = header::prefix(format, Generation::Gfx6);
    Shape { prefix, opcode: 1 << at, result, second, first_mask }
}

const ABSENT: [u32; 2] = [0; 2];

/// By [`Format`]. The others have no opcode factor.
static SHAPES: [Shape; Format::Exp as usize + 1] = {
    use Format::*;
    let mut shapes = [Shape { prefix: 0, opcode: 0, result: ABSENT, second: ABSENT, first_mask: 0 }; _];
    shapes[Sop1 as usize] = shape(Sop1, [0x7f, 1 << 16], ABSENT, 0xff);
    shapes[Sop2 as usize] = shape(Sop2, [0x7f, 1 << 16], [0xff, 1 << 8], 0xff);
    shapes[Sopc as usize] = shape(Sopc, ABSENT, [0xff, 1 << 8], 0xff);
    shapes[Vop1 as usize] = shape(Vop1, [0xff, 1 << 17], ABSENT, 0x1ff);
    shapes[Vop2 as usize] = shape(Vop2, [0xff, 1 << 17], [0xff, 1 << 9], 0x1ff);
    shapes[Vopc as usize] = shape(Vopc, ABSENT, [0xff, 1 << 9], 0x1ff);
    shapes
};

/// The dword, without its literal, of an ALU instruction in its opcode's own format that has a source and no modifiers,
/// opsel or control. `None` means that it is longer, or a rare case.
#[inline(always)]
pub fn encode_short(op: Op, [result, a, b, c]: [Location; 4], device: &Device) -> Option<u32> {
    let encoding = op.encoding(device)?;
    let shape = &SHAPES[encoding.format as usize];
    // GFX11 exchanges the numbers of M0 and null.
    let is_renumbered = |location: Location| location.0 | 1 == Location::NULL.0;
    let rare = device.generation >= Generation::Gfx11 && is_renumbered(result) | is_renumbered(a) | is_renumbered(b);
    if (shape.opcode == 0) | rare | (op == Op::s_set_gpr_idx_on) {
        return None;
    }
    // A literal factor has no field.
    let second = if b == Location::LITERAL && op.info().src[1].file == File::Literal { c } else { b };
    let field = |location: Location, [mask, factor]: [u32; 2]| (u32::from(location.0) & mask) * factor;
    let operands =
        field(Location(if result.is_some() { result.0 } else { 0 }), shape.result) | field(second, shape.second);
    Some(shape.prefix | (u32::from(encoding.number) * shape.opcode) | operands | u32::from(a.0) & shape.first_mask)
}

/// A SOPP instruction.
///
/// # Panics
/// If the chip lacks the opcode.
#[inline(always)]
pub fn encode_immediate(op: Op, immediate: u16, device: &Device) -> u32 {
    let (prefix, at) = const { header::prefix(Format::Sopp, Generation::Gfx6) };
    prefix | u32::from(super::encoding_of(op, device).number) << at | u32::from(immediate)
}
