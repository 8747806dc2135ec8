//! Short cuts for the instructions that are most of any program. A test compares them with the general way.

use super::coder::Coder;
use super::{append, header, layout};
use crate::device::COLUMNS;
use crate::{Device, Encoding, File, Form, Format, Generation, Instruction, Location, Modifiers, Op};

/// No first dword has all bits set.
const LACKING: u32 = u32::MAX;

/// An opcode on one chip.
#[derive(Clone, Copy)]
#[repr(align(16))]
struct Cut {
    /// The first dword without operands: in its own format, and in the form `Vop3` if the short cut serves that.
    own: u32,
    long: u32,
    /// The factors that move the result and the second source into an ALU format of one dword, where it has them.
    factors: [u32; 2],
}

impl Cut {
    const NONE: Cut = Cut { own: LACKING, long: LACKING, factors: [0; 2] };

    const fn new(op: Op, encoding: Encoding, generation: Generation) -> Cut {
        let factors = match encoding.format {
            // A literal factor has no field.
            _ if matches!(op.info().src[1].file, File::Literal) => [0; 2],
            Format::Sop1 => [1 << 16, 0],
            Format::Sop2 => [1 << 16, 1 << 8],
            Format::Sopc => [0, 1 << 8],
            Format::Vop1 => [1 << 17, 0],
            Format::Vop2 => [1 << 17, 1 << 9],
            Format::Vopc => [0, 1 << 9],
            _ => [0; 2],
        };
        let long = header::widen(encoding, Form::Vop3, generation);
        let has_usual_fields = generation as u8 >= Generation::Gfx8 as u8 && op.info().tied.is_none();
        let long = match long.format {
            Format::Vop3 if has_usual_fields => header::first_word(long, generation),
            _ => LACKING,
        };
        Cut { own: header::first_word(encoding, generation), long, factors }
    }
}

static CUTS: [[Cut; Op::COUNT]; COLUMNS] = {
    let (mut cuts, mut index, mut generations) = ([[Cut::NONE; _]; _], 0, Generation::ALL.as_slice());
    while index < COLUMNS * Op::COUNT {
        let (column, op) = (index / Op::COUNT, Op::ALL[index % Op::COUNT]);
        if let [_, later @ ..] = generations
            && let [next, ..] = later
            && next.column() as usize == column
        {
            generations = later;
        }
        if let Some(encoding) = op.encoding_in(column) {
            cuts[column][op as usize] = Cut::new(op, encoding, generations[0]);
        }
        index += 1;
    }
    cuts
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
pub struct ShortCuts<'a> {
    cuts: &'static [Cut; Op::COUNT],
    numbers: &'static [u16; LOCATIONS],
    device: &'a Device,
}

impl<'a> ShortCuts<'a> {
    #[inline]
    pub fn new(device: &'a Device) -> ShortCuts<'a> {
        let numbers = &NUMBERS[usize::from(device.generation >= Generation::Gfx11)];
        ShortCuts { cuts: &CUTS[device.column as usize], numbers, device }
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
        let Cut { own, factors, .. } = &self.cuts[op as usize];
        if factors[0] | factors[1] == 0 {
            return None;
        }
        let ([result, a, b, _], has_literal) = self.numbers(operands);
        Some(([own + result * factors[0] + (b & 0xff) * factors[1] + a], has_literal))
    }

    /// An instruction with one result in the form `Vop3`, without opsel.
    #[inline(always)]
    pub fn vop3(&self, op: Op, operands: [Location; 4], modifiers: Modifiers) -> Option<Words<2>> {
        let long = self.cuts[op as usize].long;
        if long == LACKING {
            return None;
        }
        let ([result, a, b, c], has_literal) = self.numbers(operands);
        let first = result | u32::from(modifiers.abs_bits()) << 8 | u32::from(modifiers.clamp()) << 15;
        let second = a | b << 9 | c << 18 | u32::from(modifiers.omod()) << 27 | u32::from(modifiers.neg_bits()) << 29;
        Some(([long | first, second], has_literal))
    }

    /// Appends an instruction in its opcode's own `format`, which is neither `Mimg` nor `Mtbuf`. Where the caller gives
    /// a constant, only that layout remains.
    #[inline(always)]
    pub fn native(&self, format: Format, instruction: Instruction, code: &mut Vec<u32>) -> Option<()> {
        let first = Some(self.cuts[instruction.op as usize].own).filter(|&own| own != LACKING)?;
        let mut coder = Coder::<false>::new([first, 0, 0, 0, 0], self.device, instruction.op);
        let count = layout(&mut coder, &mut Instruction { form: Form::Native, ..instruction }, format);
        append(code, coder.words, count);
        Some(())
    }
}
