//! The tables of [`slots`](crate::slots) and fields, worked out at compile time into masks and rotations.
//!
//! They encode the usual instructions with no branch on an operand. They may refuse a valid one, which then takes the
//! general way; debug builds compare the two.

use crate::bits::Bits;
use crate::slots::{Count, Slot};
use crate::{Control, Field, Kind, Operand};

/// Moves a run of a number's bits to its place in the instruction's two words.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    masks: [u64; 2],
    rotation: u32,
}

impl Run {
    const EMPTY: Run = Run { masks: [0; 2], rotation: 0 };

    /// The run of `bits` at `index`, for a number whose bits start at `first`.
    const fn new(bits: &Bits, index: usize, mut first: u32) -> Run {
        let mut earlier = 0;
        while earlier < index {
            first += bits.runs[earlier].1 as u32;
            earlier += 1;
        }
        let (position, length) = bits.runs[index];
        let mask = ((1u128 << length) - 1) << position;
        Run { masks: [mask as u64, (mask >> 64) as u64], rotation: (position as u32).wrapping_sub(first) % 64 }
    }

    #[inline(always)]
    fn low(&self, number: u64) -> u64 {
        number.rotate_left(self.rotation) & self.masks[0]
    }

    #[inline(always)]
    fn add(&self, number: u64, words: &mut [u64; 2]) {
        words[0] |= self.low(number);
        words[1] |= number.rotate_left(self.rotation) & self.masks[1];
    }
}

/// All fields of an instruction.
pub(crate) struct Fields {
    /// The bits of a [`Control`] that have a place.
    allowed: u64,
    count: usize,
    runs: [Run; 14],
}

impl Fields {
    pub const fn new(mut fields: &[(Field, Bits)]) -> Fields {
        let mut all = Fields { allowed: 0, count: 0, runs: [Run::EMPTY; _] };
        while let [(field, bits), rest @ ..] = fields {
            let allowed = field.is(((1u64 << bits.width()) - 1) as u32).0;
            let mut index = 0;
            while index < bits.count as usize {
                all.runs[all.count] = Run::new(bits, index, allowed.trailing_zeros());
                (all.count, index) = (all.count + 1, index + 1);
            }
            assert!(allowed.count_ones() == bits.width(), "a run would take in another field");
            (all.allowed, fields) = (all.allowed | allowed, rest);
        }
        all
    }

    /// Returns zero if they fit.
    #[inline(always)]
    pub fn add(&self, Control(control): Control, words: &mut [u64; 2]) -> u64 {
        if control != 0 {
            self.runs[..self.count].iter().for_each(|run| run.add(control, words));
        }
        control & !self.allowed
    }
}

/// A slot's choice for operands of one kind and size.
#[derive(Clone, Copy)]
struct Shape {
    selector: u64,
    /// The bits that put a value out of range or alignment.
    forbidden: u32,
    /// The kind and the size. No operand matches a shape that the slot lacks.
    key: u16,
}

#[inline(always)]
const fn key(kind: Kind, size: u8) -> u16 {
    kind as u16 | (size as u16) << 8
}

/// Bit 8 of the value takes part, since the upper uniforms are choices of their own.
#[inline(always)]
const fn shape_index(kind: Kind, size: u8, value: u32) -> usize {
    (kind as usize % 4) << 3 | (size as usize % 4) << 1 | (value >> 8 & 1) as usize
}

pub(crate) struct ShortCut {
    /// Only the second may lie in the high word.
    value: [Run; 3],
    flags: Run,
    /// The selector's bits that a field or an earlier operand has decided.
    settled: u64,
    allowed_flags: u8,
    count: Count,
    shapes: [Shape; 32],
}

impl ShortCut {
    pub const fn new(slot: &Slot) -> ShortCut {
        let shift = slot.shift as u32;
        let mut cut = ShortCut {
            value: [Run::new(&slot.value, 0, shift), Run::new(&slot.value, 1, shift), Run::new(&slot.value, 2, shift)],
            flags: Run::new(&slot.flag_bits, 0, slot.flags.trailing_zeros()),
            settled: (slot.selector.mask() & slot.settled) as u64,
            allowed_flags: slot.flags,
            count: slot.choices[0].count,
            shapes: [Shape { selector: 0, forbidden: 0, key: u16::MAX }; _],
        };
        let high = cut.value[0].masks[1]
            | cut.value[2].masks[1]
            | ((slot.selector.mask() | slot.flag_bits.mask()) >> 64) as u64;
        // Backwards, since the first choice that fits is the one to take.
        let mut choices = if high == 0 && slot.flag_bits.count <= 1 { slot.choices } else { &[] };
        while let [rest @ .., choice] = choices {
            choices = rest;
            let is_usual = matches!(choice.count, Count::Fixed(1)) == matches!(cut.count, Count::Fixed(1));
            if choice.hint != 0 || choice.first % 256 != 0 || !is_usual {
                continue;
            }
            let (first, limit) = (choice.first as u32, slot.limit(choice, choice.size) as u32 - 1);
            let limit = if matches!(choice.kind, Kind::Register) { 255 } else { limit };
            let shape = Shape {
                selector: slot.selector.scatter(choice.selector as u64) as u64,
                forbidden: !(limit | first) | (slot.alignment(choice) - 1),
                key: key(choice.kind, choice.size),
            };
            cut.shapes[shape_index(choice.kind, choice.size, first)] = shape;
            if limit > 255 {
                cut.shapes[shape_index(choice.kind, choice.size, 256)] = shape;
            }
        }
        cut
    }

    /// Returns zero if it fits.
    #[inline(always)]
    pub fn add(&self, operand: &Operand, control: Control, words: &mut [u64; 2]) -> u64 {
        let (&Operand { kind, size, halves, flags, value }, number) = (operand, u64::from(operand.value));
        let shape = &self.shapes[shape_index(kind, size, value)];
        let expected =
            if matches!(self.count, Count::Fixed(1)) { size } else { size.wrapping_mul(self.count.of(control)) };
        let overruns = (value % 256 + u32::from(halves)) > 256;
        let misfit = u32::from(shape.key ^ key(kind, size))
            | value & shape.forbidden
            | u32::from(flags & !self.allowed_flags | halves ^ expected | u8::from(overruns));
        let disagrees = (shape.selector ^ words[0]) & self.settled;
        words[0] |=
            shape.selector | self.value[0].low(number) | self.value[2].low(number) | self.flags.low(flags.into());
        self.value[1].add(number, words);
        u64::from(misfit) | disagrees
    }
}
