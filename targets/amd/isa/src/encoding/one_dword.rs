//! A short cut for the ALU instructions of one dword, which are most of any program. It has no branch on the format.
//! The decoder reads these with the general layouts, so the round trip checks one against the other.

use super::header;
use crate::{Device, Encoding, File, Form, Format, Generation, Instruction, Location};

/// The position and mask of the destination and of the second source, the mask of the first, and that of the immediate.
struct Shape([u32; 2], [u32; 2], u32, u32);

const ABSENT: [u32; 2] = [0; 2];

/// By [`Format`].
static SHAPES: [Option<Shape>; Format::Vopc as usize + 1] = {
    let mut shapes = [const { None }; _];
    shapes[Format::Sop1 as usize] = Some(Shape([16, 0x7f], ABSENT, 0xff, 0));
    shapes[Format::Sop2 as usize] = Some(Shape([16, 0x7f], [8, 0xff], 0xff, 0));
    shapes[Format::Sopc as usize] = Some(Shape(ABSENT, [8, 0xff], 0xff, 0));
    shapes[Format::Sopp as usize] = Some(Shape(ABSENT, ABSENT, 0, 0xffff));
    shapes[Format::Vop1 as usize] = Some(Shape([17, 0xff], ABSENT, 0x1ff, 0));
    shapes[Format::Vop2 as usize] = Some(Shape([17, 0xff], [9, 0xff], 0x1ff, 0));
    shapes[Format::Vopc as usize] = Some(Shape(ABSENT, [9, 0xff], 0x1ff, 0));
    shapes
};

/// The instruction's dword, without its literal, or `None` if it needs the general layouts.
#[inline(always)]
pub(super) fn encode(instruction: &Instruction, encoding: Encoding, device: &Device) -> Option<u32> {
    let &Shape(dst, second, first_mask, immediate_mask) = SHAPES.get(encoding.format as usize)?.as_ref()?;
    let Instruction { op, form, opsel, control, dst: [result, _], src: [a, b, ..], .. } = *instruction;
    let renumbered = device.generation >= Generation::Gfx11
        && [result, a, b].iter().any(|location| location.0 | 1 == Location::NULL.0);
    if form != Form::Native
        || opsel != 0
        || control > immediate_mask.into()
        || renumbered
        || op.info().src[1].file == File::Literal
    {
        return None;
    }
    let field = |location: Location, [at, mask]: [u32; 2]| ((location.0 as i16).max(0) as u32 & mask) << at;
    let operands = field(result, dst) | field(a, [0, first_mask]) | field(b, second);
    Some(header::first_word(encoding, device.generation) | operands | control as u32)
}
