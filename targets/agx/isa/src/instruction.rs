//! An instruction apart from its encoding.

use crate::{Control, Op};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    #[default]
    None,
    Register,
    Uniform,
    /// An integer, or in a float operand a [`minifloat`].
    Immediate,
    Coefficient,
    Texture,
    Sampler,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Operand {
    pub kind: Kind,
    /// Of one element, in halves.
    pub size: u8,
    /// Of all elements.
    pub halves: u8,
    pub flags: u8,
    /// Registers and uniforms count in halves.
    pub value: u32,
}

impl Operand {
    pub const ABS: u8 = 1;
    pub const NEG: u8 = 2;
    /// An integer extends with its sign.
    pub const SIGNED: u8 = 4;
    /// A memory index extends with zeros.
    pub const UNSIGNED: u8 = 8;
    /// A hint that the value will soon be read again.
    pub const CACHE: u8 = 16;
    /// A hint that the value is never read again.
    pub const DISCARD: u8 = 32;

    pub const NONE: Operand = Operand::plain(Kind::None, 0);

    /// An operand that has no size.
    #[inline]
    pub const fn plain(kind: Kind, value: u32) -> Operand {
        Operand { kind, size: 0, halves: 0, flags: 0, value }
    }

    #[inline]
    pub const fn immediate(value: u32) -> Operand {
        Operand::plain(Kind::Immediate, value)
    }

    #[inline]
    pub const fn register(first: u32, halves: u8) -> Operand {
        Operand { kind: Kind::Register, size: halves, halves, flags: 0, value: first }
    }

    #[inline]
    pub const fn uniform(first: u32, halves: u8) -> Operand {
        Operand { kind: Kind::Uniform, ..Operand::register(first, halves) }
    }

    #[inline]
    pub const fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// All of it in one word, in the order of its fields.
    #[inline(always)]
    pub(crate) const fn bits(&self) -> u64 {
        let shape = u32::from_le_bytes([self.kind as u8, self.size, self.halves, self.flags]);
        shape as u64 | (self.value as u64) << 32
    }

    /// The halves of the register file that it covers.
    #[inline]
    pub fn registers(self) -> std::ops::Range<usize> {
        if self.kind == Kind::Register { self.value as usize..self.value as usize + self.halves as usize } else { 0..0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub op: Op,
    /// The result, if the instruction has one, and then the sources.
    pub operands: [Operand; 7],
    pub control: Control,
    /// Takes the long form even if the short one would do.
    pub long: bool,
}

impl Instruction {
    #[inline]
    pub fn new(op: Op, operands: &[Operand], control: Control) -> Instruction {
        let mut instruction = Instruction { op, operands: [Operand::NONE; 7], control, long: false };
        instruction.operands[..operands.len()].copy_from_slice(operands);
        instruction
    }

    #[inline]
    pub fn operands(&self) -> &[Operand] {
        &self.operands[..self.op.info().slots.len()]
    }
}

/// The value of a float immediate: a sign, three bits of exponent and four of mantissa.
#[inline]
pub fn minifloat_value(bits: u8) -> f32 {
    let (exponent, mantissa) = (bits >> 4 & 7, u32::from(bits & 15));
    let size = if exponent == 0 { 2 * mantissa } else { (16 + mantissa) << exponent } as f32 / 128.0;
    if bits >= 128 { -size } else { size }
}

/// The float immediate with exactly this value, if there is one.
#[inline]
pub fn minifloat(value: f32) -> Option<u8> {
    let size = value.abs();
    let bits = if size < 0.25 { (size * 64.0) as u8 } else { ((size.to_bits() >> 19).wrapping_sub(124 << 4)) as u8 };
    let bits = bits & 127 | u8::from(value.is_sign_negative()) << 7;
    (minifloat_value(bits).to_bits() == value.to_bits()).then_some(bits)
}
