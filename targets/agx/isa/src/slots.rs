//! The kinds of operand that instructions take, and how each is encoded.
//!
//! A slot has bits for a value, bits that select among its choices, and a bit for each flag.

use crate::bits::{Bits, bits};
use crate::{Atomic, Control, Dim, Field, Kind, Operand};
use Kind::{Coefficient, Immediate, Register, Sampler, Texture, Uniform};

/// How many elements an operand has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Count {
    Fixed(u8),
    Mask,
    /// A texture read clobbers all channels, whatever its mask.
    Texel,
    Channels,
    Coordinates,
    /// In halves, with this many more for a minimum.
    Gradients(u8),
    Atomic,
}

impl Count {
    #[inline]
    pub fn of(self, control: Control) -> u8 {
        let dim = || Dim::from_bits(control.get(Field::Dim)).unwrap_or(Dim::D1);
        match self {
            Count::Fixed(count) => count,
            Count::Mask => control.get(Field::Mask).count_ones() as u8,
            Count::Texel => 4 << control.get(Field::Sparse),
            Count::Channels => (control.get(Field::Channels) as u8 + 3) % 4 + 1,
            Count::Coordinates => dim().axes() + u8::from(dim().has_index() && !control.has(Field::QueryLod)),
            Count::Gradients(extra) => 2 * dim().axes() + extra,
            Count::Atomic => 1 + u8::from(control.get(Field::Atomic) == Atomic::CompareExchange as u32),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Choice {
    pub selector: u8,
    pub kind: Kind,
    /// Zero where the kind has no size.
    pub size: u8,
    pub count: Count,
    pub hint: u8,
    /// Added to the value's bits.
    pub first: u16,
    /// Must be zero, since the value's bits have no meaning.
    pub zero: bool,
}

const fn on(selector: u8, kind: Kind, size: u8) -> Choice {
    Choice { selector, kind, size, count: Count::Fixed(1), hint: 0, first: 0, zero: matches!(kind, Kind::None) }
}

const fn run(selector: u8, size: u8, count: Count) -> Choice {
    Choice { count, ..on(selector, Register, size) }
}

const fn hinted(selector: u8, size: u8, hint: u8) -> Choice {
    Choice { hint, ..on(selector, Register, size) }
}

const fn upper_uniform(selector: u8, size: u8) -> Choice {
    Choice { first: 256, ..on(selector, Uniform, size) }
}

/// How an operand prints, where that is not plain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Print {
    Plain,
    Float,
    /// Its immediate has 16 bits and a sign.
    Index,
    /// Not at all where it is absent.
    Optional,
}

#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub value: Bits,
    /// The value's bits leave out this many zeros.
    pub shift: u8,
    /// An operand starts at a multiple of its size, or else of this.
    pub most_alignment: u8,
    pub selector: Bits,
    pub choices: &'static [Choice],
    /// The instruction's bits that a field or an earlier operand decides, and that the selector must agree with.
    pub settled: u128,
    /// The flags that it has, lowest first, and their bits.
    pub flags: u8,
    pub flag_bits: Bits,
    pub print: Print,
}

impl Slot {
    const fn new(value: &str, selector: &str, choices: &'static [Choice]) -> Slot {
        let (value, selector) = (bits(value), bits(selector));
        Slot {
            value,
            shift: 0,
            most_alignment: 4,
            selector,
            choices,
            settled: 0,
            flags: 0,
            flag_bits: bits(""),
            print: Print::Plain,
        }
    }

    const fn flag(self, flags: u8, places: &str) -> Slot {
        Slot { flags, flag_bits: bits(places), ..self }
    }

    const fn printed(self, print: Print) -> Slot {
        Slot { print, ..self }
    }

    const fn shifted(self, shift: u8) -> Slot {
        Slot { shift, ..self }
    }

    const fn aligned(self, most_alignment: u8) -> Slot {
        Slot { most_alignment, ..self }
    }

    /// Its selector is one of the instruction's fields.
    const fn following(self) -> Slot {
        Slot { settled: u128::MAX, ..self }
    }

    /// Takes an integer that may extend with its sign.
    pub const fn signed(self, place: &str) -> Slot {
        self.flag(Operand::SIGNED, place)
    }

    /// Takes a float with bits for its absolute value and negation.
    pub const fn float(self, places: &str) -> Slot {
        self.flag(Operand::ABS | Operand::NEG, places).printed(Print::Float)
    }

    /// One more than the largest value of an operand of this many halves, less [`Choice::first`].
    #[inline]
    pub const fn limit(&self, choice: &Choice, halves: u8) -> u64 {
        match choice.kind {
            _ if choice.zero => 1,
            Register => 257 - halves as u64,
            _ => 1 << (self.value.width() + self.shift as u32),
        }
    }

    #[inline]
    pub const fn alignment(&self, choice: &Choice) -> u32 {
        let size = (if choice.size < self.most_alignment { choice.size } else { self.most_alignment }) as u32;
        if size > 1 << self.shift { size } else { 1 << self.shift }
    }

    pub const fn mask(&self) -> u128 {
        self.value.mask() | self.selector.mask() | self.flag_bits.mask()
    }
}

const CACHE: u8 = Operand::CACHE;
const DISCARD: u8 = Operand::DISCARD;

macro_rules! choices {
    ($($choice:expr),*) => { const { &[$($choice),*] } };
}

/// The 64-bit choices come last, since only addends have them.
const SOURCES: &[Choice] = &[
    on(9, Register, 2),
    on(0, Immediate, 0),
    on(6, Uniform, 2),
    on(1, Register, 1),
    on(4, Uniform, 1),
    upper_uniform(7, 2),
    upper_uniform(5, 1),
    hinted(10, 2, CACHE),
    hinted(11, 2, DISCARD),
    hinted(2, 1, CACHE),
    hinted(3, 1, DISCARD),
    on(13, Register, 4),
    hinted(14, 4, CACHE),
    hinted(15, 4, DISCARD),
];

/// Sources of 16-bit arithmetic lack the selector's top bit, and cannot name a 32-bit uniform.
pub(crate) const fn half_source(value: &str, selector: &str) -> Slot {
    let choices = choices![
        on(1, Register, 1),
        on(0, Immediate, 0),
        on(4, Uniform, 1),
        upper_uniform(5, 1),
        hinted(2, 1, CACHE),
        hinted(3, 1, DISCARD)
    ];
    Slot::new(value, selector, choices)
}

pub(crate) const fn source(value: &str, selector: &str) -> Slot {
    Slot::new(value, selector, SOURCES.split_at(11).0)
}

pub(crate) const fn addend(value: &str, selector: &str) -> Slot {
    Slot::new(value, selector, SOURCES)
}

/// What a select picks. The selector's last bit is the size of the result.
pub(crate) const fn picked(value: &str, selector: &str) -> Slot {
    let choices = choices![
        on(9, Register, 2),
        on(4, Immediate, 0),
        on(12, Immediate, 0),
        on(14, Uniform, 2),
        on(1, Register, 1),
        on(6, Uniform, 1),
        upper_uniform(15, 2),
        upper_uniform(7, 1),
        hinted(10, 2, CACHE),
        hinted(11, 2, DISCARD),
        hinted(2, 1, CACHE),
        hinted(3, 1, DISCARD)
    ];
    Slot { settled: 1 << 8, ..Slot::new(value, selector, choices) }
}

pub(crate) const fn result(value: &str) -> Slot {
    Slot::new(value, "8", choices![on(1, Register, 2), on(0, Register, 1)]).flag(CACHE, "7")
}

pub(crate) const fn sized_result(value: &str, halves: u8) -> Slot {
    let choices: &[Choice] = if halves == 1 { choices![on(0, Register, 1)] } else { choices![on(1, Register, 2)] };
    Slot { choices, ..result(value) }
}

/// A 64-bit result is marked as a 32-bit one in an odd register.
pub(crate) const fn wide_result(value: &str) -> Slot {
    let choices =
        choices![on(1, Register, 2), on(0, Register, 1), Choice { first: 1, ..on(2, Register, 1) }, on(3, Register, 4)];
    Slot::new(value, "8-9", choices).shifted(1).flag(CACHE, "7")
}

pub(crate) const fn vector(value: &str, size: &str, count: Count) -> Slot {
    let choices: &[Choice] = match count {
        Count::Mask => choices![run(1, 2, Count::Mask), run(0, 1, Count::Mask)],
        Count::Texel => choices![run(1, 2, Count::Texel), run(0, 1, Count::Texel)],
        Count::Channels => choices![run(1, 2, Count::Channels), run(0, 1, Count::Channels)],
        Count::Fixed(3) => choices![run(1, 2, Count::Fixed(3))],
        _ => choices![run(1, 2, Count::Fixed(4)), run(0, 1, Count::Fixed(4))],
    };
    Slot::new(value, size, choices)
}

pub(crate) const fn word(value: &str) -> Slot {
    Slot::new(value, "", choices![on(0, Register, 2)]).shifted(1)
}

pub(crate) const fn half(value: &str) -> Slot {
    Slot::new(value, "", choices![on(0, Register, 1)])
}

pub(crate) const fn half_or_immediate(value: &str, selector: &str) -> Slot {
    Slot::new(value, selector, choices![on(1, Immediate, 0), on(0, Register, 1)])
}

pub(crate) const fn atomic_result(value: &str, selector: &str) -> Slot {
    Slot::new(value, selector, choices![on(1, Register, 2), on(3, Register, 2), on(0, Kind::None, 0)])
}

pub(crate) const fn atomic_source(value: &str) -> Slot {
    Slot::new(value, "", choices![run(0, 2, Count::Atomic)])
}

pub(crate) const fn coordinates(value: &str) -> Slot {
    Slot::new(value, "47", choices![run(0, 2, Count::Coordinates), run(1, 1, Count::Coordinates)]).flag(DISCARD, "22")
}

pub(crate) const fn heap(value: &str) -> Slot {
    Slot::new(value, "39", choices![on(0, Kind::None, 0), on(1, Uniform, 4)]).shifted(2)
}

/// A state register, the index of one, or an offset into the heap.
pub(crate) const fn texture(value: &str) -> Slot {
    Slot::new(value, "38-39", choices![on(0, Texture, 0), on(3, Register, 2), on(1, Register, 1), on(2, Immediate, 0)])
}

pub(crate) const BASE: Slot =
    Slot::new("16-19 36-39", "27", choices![on(1, Uniform, 4), on(0, Register, 4)]).aligned(2);
pub(crate) const INDEX: Slot = Slot::new("20-23 32-35 56-63", "24", choices![on(1, Immediate, 0), on(0, Register, 2)])
    .flag(Operand::UNSIGNED, "25")
    .printed(Print::Index);
pub(crate) const LOCAL_BASE: Slot = Slot::new(
    "16-21 58-59",
    "22-23",
    choices![on(0, Register, 1), on(2, Kind::None, 0), on(1, Uniform, 1), upper_uniform(3, 1)],
)
.printed(Print::Optional);
pub(crate) const LOCAL_INDEX: Slot = half_or_immediate("28-33 48-57", "34").printed(Print::Index);
pub(crate) const LOCAL_RESULT: Slot =
    Slot { choices: choices![on(3, Register, 2), on(0, Kind::None, 0)], ..atomic_result("9-14 60-61", "38 8") };

pub(crate) const STORED_UNIFORM: Slot = Slot::new(
    "20-23 32-35 56-63",
    "52-55",
    choices![
        on(3, Uniform, 2),
        on(15, Uniform, 4),
        on(1, Uniform, 1),
        Choice { count: Count::Fixed(3), ..on(7, Uniform, 1) }
    ],
)
.aligned(1)
.following();
pub(crate) const UNIFORM_DATA: Slot = Slot::new(
    "10-15 40-41",
    "52-55",
    choices![on(3, Register, 2), on(15, Register, 4), on(1, Register, 1), run(7, 1, Count::Fixed(3))],
)
.aligned(1)
.following();

pub(crate) const TEXTURE_STATE: Slot = Slot::new("8-14", "", choices![on(0, Texture, 0)]);
pub(crate) const SAMPLER_STATE: Slot = Slot::new("8-14", "", choices![on(0, Sampler, 0)]);
pub(crate) const STATE_HEAP: Slot = Slot::new("59-63", "", choices![on(0, Uniform, 4)]).shifted(2);
pub(crate) const STATE_OFFSET: Slot = Slot::new("26-56", "58", choices![on(1, Immediate, 0), on(0, Register, 2)]);

pub(crate) const SAMPLER: Slot = Slot::new("56-61 92-93", "62", choices![on(0, Sampler, 0), on(1, Register, 1)]);
pub(crate) const LOD: Slot = Slot::new(
    "24-29 76-77",
    "52-55",
    choices![
        Choice { zero: true, ..on(0, Immediate, 0) },
        on(5, Register, 1),
        on(6, Register, 1),
        on(1, Uniform, 1),
        on(2, Uniform, 1),
        run(4, 2, Count::Gradients(0)),
        run(12, 2, Count::Gradients(1)),
        run(13, 1, Count::Fixed(2)),
        Choice { count: Count::Fixed(2), ..on(9, Uniform, 1) }
    ],
)
.following();
/// The depth reference, then the texel offset.
pub(crate) const REFERENCE: Slot = Slot::new(
    "80-85 94-95",
    "23 91",
    choices![on(0, Kind::None, 0), on(1, Register, 2), on(2, Register, 1), run(3, 2, Count::Fixed(2))],
)
.following()
.printed(Print::Optional);

pub(crate) const COEFFICIENT: Slot =
    Slot::new("16-21 58-59", "23", choices![on(0, Coefficient, 0), on(1, Register, 1)]);
pub(crate) const DIVISOR: Slot = Slot::new("24-29 60-61", "", choices![on(0, Coefficient, 0)]);
pub(crate) const SAMPLE: Slot = Slot::new(
    "32-39",
    "48-49",
    choices![on(0, Kind::None, 0), on(2, Kind::None, 0), on(1, Immediate, 0), on(3, Register, 1)],
)
.following()
.printed(Print::Optional);
pub(crate) const TILE_POSITION: Slot =
    Slot::new("16-21 58-59", "55", choices![on(0, Immediate, 0), run(1, 1, Count::Fixed(2))]);
pub(crate) const TILE_SAMPLES: Slot = Slot::new("42-47 56-57", "22", choices![on(0, Immediate, 0), on(1, Register, 1)]);
/// A 32-bit depth, a 16-bit stencil value, or both in two words.
pub(crate) const DEPTH_STENCIL: Slot =
    Slot::new("16-21 26-27", "29-30", choices![on(1, Register, 2), on(2, Register, 1), run(3, 2, Count::Fixed(2))]);
