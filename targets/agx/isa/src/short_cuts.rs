//! The tables of [`slots`](crate::slots) and fields, worked out at compile time into masks, rotations and factors.
//!
//! They encode the usual instructions with no branch on an operand. They may refuse a valid one, which then takes the
//! general way; debug builds compare the two.

use crate::bits::Bits;
use crate::slots::{Choice, Count, Slot};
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
    fn add(&self, number: u64, words: &mut [u64; 2]) {
        words[0] |= number.rotate_left(self.rotation) & self.masks[0];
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

/// A [`Run`] to the left within the low word, which takes fewer instructions.
#[derive(Clone, Copy)]
struct Product {
    mask: u64,
    factor: u64,
}

impl Product {
    /// Of what the run moves to the low word.
    const fn new(Run { masks: [mask, _], rotation }: Run) -> Product {
        assert!(mask.trailing_zeros() >= rotation);
        Product { mask: mask >> rotation, factor: 1 << rotation }
    }

    #[inline(always)]
    fn of(&self, number: u64) -> u64 {
        (number & self.mask) * self.factor
    }
}

/// A slot's choice for operands of one kind and size.
#[derive(Clone, Copy)]
struct Shape {
    /// What the `checked` ones of [`Operand::bits`] must be. They cover range and alignment too.
    expected: u64,
    checked: u64,
    selector: u64,
    /// The selector's bits that a field or an earlier operand has decided.
    settled: u64,
}

impl Shape {
    /// No operand has this kind.
    const LACKING: Shape = Shape { expected: 0xff, checked: 0xff, selector: 0, settled: 0 };

    const fn new(slot: &Slot, choice: &Choice, is_counted: bool) -> Shape {
        let Choice { kind, size, .. } = *choice;
        let most = if matches!(kind, Kind::Register) { 255 } else { slot.limit(choice, size) as u32 - 1 };
        let forbidden = !(most | choice.first as u32) | (slot.alignment(choice) - 1);
        let (size_bits, halves) = if is_counted { (u8::MAX, 0) } else { (0, u8::MAX) };
        Shape {
            expected: Operand { kind, size, halves: size, flags: 0, value: 0 }.bits(),
            checked: Operand { kind, size: size_bits, halves, flags: !slot.flags, value: forbidden }.bits() | 0xff,
            selector: slot.selector.scatter(choice.selector as u64) as u64,
            settled: (slot.selector.mask() & slot.settled) as u64,
        }
    }

    /// It takes the place of `later`, and serves for both if just one settled bit tells them apart.
    const fn before(self, later: Shape) -> Shape {
        let difference = self.selector ^ later.selector;
        let is_twin = self.expected == later.expected && self.checked == later.checked;
        let free = if is_twin && difference.is_power_of_two() { difference & self.settled } else { 0 };
        Shape { selector: self.selector & !free, settled: self.settled & !free, ..self }
    }
}

/// The bits of [`Operand::bits`] that choose a shape: two each of the kind and of the size, which is the element's in a
/// vector, and bit 8 of the value, since the upper uniforms are choices of their own.
const fn key_bits(is_counted: bool) -> u64 {
    1 << 40 | 3 << if is_counted { 8 } else { 16 } | 3
}

/// Gathers the [`key_bits`].
#[inline(always)]
const fn shape_index(key: u64) -> usize {
    (key.wrapping_mul(1 << 23 | 1 << 45 | 1 << 53 | 1 << 59) >> 59) as usize
}

#[repr(C, align(64))]
pub(crate) struct ShortCut {
    value: [Product; 2],
    flag_factor: u64,
    key_bits: u64,
    /// It needs nothing of what follows but the shapes.
    is_simple: bool,
    count: Count,
    /// A second run of the value in the high word, or a third one.
    rest: Run,
    shapes: [Shape; 32],
}

impl ShortCut {
    pub const fn new(slot: &Slot) -> ShortCut {
        let (value, shift) = (&slot.value, slot.shift as u32);
        let [first, second, third] = [Run::new(value, 0, shift), Run::new(value, 1, shift), Run::new(value, 2, shift)];
        let (rest, count) = (if second.masks[1] != 0 { second } else { third }, slot.choices[0].count);
        let is_counted = !matches!(count, Count::Fixed(1));
        let mut cut = ShortCut {
            value: [Product::new(first), Product::new(second)],
            flag_factor: Product::new(Run::new(&slot.flag_bits, 0, slot.flags.trailing_zeros())).factor,
            key_bits: key_bits(is_counted),
            is_simple: !is_counted
                && slot.settled == 0
                && slot.most_alignment == 4
                && rest.masks[0] | rest.masks[1] == 0,
            count,
            rest,
            shapes: [Shape::LACKING; _],
        };
        let is_low = (slot.selector.mask() | slot.flag_bits.mask()) >> 64 == 0 && first.masks[1] == 0;
        let fits = is_low && slot.flag_bits.count <= 1 && (second.masks[1] == 0 || value.count == 2);
        // Backwards, since the first choice that fits is the one to take.
        let mut choices = if fits { slot.choices } else { &[] };
        while let [earlier @ .., choice] = choices {
            choices = earlier;
            if choice.hint != 0 || choice.first % 256 != 0 || matches!(choice.count, Count::Fixed(1)) == is_counted {
                continue;
            }
            let shape = Shape::new(slot, choice, is_counted);
            let index = shape_index(shape.expected & cut.key_bits | (choice.first as u64) << 32);
            cut.shapes[index] = shape.before(cut.shapes[index]);
            if shape.checked >> 40 & 1 == 0 {
                cut.shapes[shape_index(shape.expected & cut.key_bits | 1 << 40)] = cut.shapes[index];
            }
        }
        cut
    }

    /// Returns zero if it fits.
    #[inline(always)]
    pub fn add(&self, operand: &Operand, control: Control, words: &mut [u64; 2]) -> u64 {
        let (bits, value) = (operand.bits(), u64::from(operand.value));
        let shape = &self.shapes[shape_index(bits & self.key_bits)];
        let mut misfit = (bits ^ shape.expected) & shape.checked;
        if !self.is_simple {
            let halves = match self.count {
                Count::Fixed(1) => operand.halves,
                count => operand.size.wrapping_mul(count.of(control)),
            };
            let overruns = value % 256 + u64::from(operand.halves) > 256;
            misfit |= u64::from(operand.halves ^ halves | u8::from(overruns));
            misfit |= (shape.selector ^ words[0]) & shape.settled;
            self.rest.add(value, words);
        }
        let flags = u64::from(operand.flags).wrapping_mul(self.flag_factor);
        words[0] |= shape.selector | self.value[0].of(value) | self.value[1].of(value) | flags;
        misfit
    }
}
