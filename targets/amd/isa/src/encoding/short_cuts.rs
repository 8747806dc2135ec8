//! Short cuts for the instructions that are most of any program. They have no branch on the format.
//! A test compares them with the general layouts.

use super::header;
use crate::{Device, Encoding, File, Format, Generation, Location, Modifiers, Op};

/// The factors that move the fields into place, or zero for those that a format lacks.
#[derive(Clone, Copy)]
struct Shape {
    prefix: u32,
    opcode: u32,
    result: u32,
    second: u32,
}

/// By [`Format`]. Those of one dword are the same on all generations.
static SHAPES: [Shape; Format::Exp as usize + 1] = {
    use Format::*;
    let mut shapes = [Shape { prefix: 0, opcode: 0, result: 0, second: 0 }; _];
    let mut rows: &[(Format, u32, u32)] = &[
        (Sop1, 1 << 16, 0),
        (Sop2, 1 << 16, 1 << 8),
        (Sopc, 0, 1 << 8),
        (Vop1, 1 << 17, 0),
        (Vop2, 1 << 17, 1 << 9),
        (Vopc, 0, 1 << 9),
    ];
    while let &[(format, result, second), ref rest @ ..] = rows {
        let (prefix, at) = header::prefix(format, Generation::Gfx6);
        shapes[format as usize] = Shape { prefix, opcode: 1 << at, result, second };
        rows = rest;
    }
    shapes
};

const LOCATIONS: usize = 1024;
const IS_LITERAL: u16 = 1 << 15;

/// The number of each location, before GFX11 and from then on. An absent operand has zero.
static NUMBERS: [[u16; LOCATIONS]; 2] = {
    let (mut numbers, mut index) = ([0; LOCATIONS], 0);
    while index < 512 {
        numbers[index] = index as u16;
        index += 1;
    }
    numbers[Location::LITERAL.0 as usize] |= IS_LITERAL;
    let mut renumbered = numbers;
    renumbered.swap(Location::M0.0 as usize, Location::NULL.0 as usize);
    [numbers, renumbered]
};

/// An instruction's dwords, and whether its literal must follow.
pub type Words<const N: usize> = ([u32; N], bool);

/// The short cuts for one chip. Operands are the result and three sources. `None` asks for [`encode`](super::encode).
#[derive(Clone, Copy)]
pub struct ShortCuts {
    encodings: &'static [Option<Encoding>; Op::COUNT],
    numbers: &'static [u16; LOCATIONS],
    generation: Generation,
}

impl ShortCuts {
    #[inline]
    pub fn new(device: &Device) -> ShortCuts {
        let (encodings, generation) = (device.encodings(), device.generation);
        ShortCuts { encodings, numbers: &NUMBERS[usize::from(generation >= Generation::Gfx11)], generation }
    }

    #[inline(always)]
    fn numbers(&self, [result, a, b, c]: [Location; 4]) -> ([u32; 4], bool) {
        let number = |location: Location| u32::from(self.numbers[usize::from(location.0) % LOCATIONS]);
        let (a, b, c) = (number(a), number(b), number(c));
        ([number(result) & 0xff, a & 0x1ff, b & 0x1ff, c & 0x1ff], a | b | c >= IS_LITERAL.into())
    }

    /// An ALU instruction in its opcode's own format that has a source, and no modifiers, opsel or control.
    #[inline(always)]
    pub fn plain(&self, op: Op, operands: [Location; 4]) -> Option<Words<1>> {
        let encoding = self.encodings[op as usize]?;
        let (shape, ([result, a, b, c], has_literal)) = (&SHAPES[encoding.format as usize], self.numbers(operands));
        // A literal factor has no field.
        let second = if has_literal && op.info().src[1].file == File::Literal { c } else { b };
        let fields = u32::from(encoding.number) * shape.opcode + result * shape.result + (second & 0xff) * shape.second;
        (shape.opcode != 0).then_some(([shape.prefix + fields + a], has_literal))
    }

    /// An instruction with one result in the form `Vop3`, without opsel.
    #[inline(always)]
    pub fn vop3(&self, op: Op, operands: [Location; 4], modifiers: Modifiers) -> Option<Words<2>> {
        let encoding = header::widen(self.encodings[op as usize]?, crate::Form::Vop3, self.generation);
        if encoding.format != Format::Vop3 || self.generation < Generation::Gfx8 || op.info().tied.is_some() {
            return None;
        }
        let ([result, a, b, c], has_literal) = self.numbers(operands);
        let first = result | u32::from(modifiers.abs_bits()) << 8 | u32::from(modifiers.clamp()) << 15;
        let second = a | b << 9 | c << 18 | u32::from(modifiers.omod()) << 27 | u32::from(modifiers.neg_bits()) << 29;
        Some(([header::first_word(encoding, self.generation) | first, second], has_literal))
    }

    /// A SOPP instruction.
    #[inline(always)]
    pub fn immediate(&self, op: Op, immediate: u16) -> Option<u32> {
        let (prefix, at) = const { header::prefix(Format::Sopp, Generation::Gfx6) };
        Some(prefix | u32::from(self.encodings[op as usize]?.number) << at | u32::from(immediate))
    }
}
