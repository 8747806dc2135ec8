//! Instructions to bytes and back.

use crate::slots::{Choice, Slot};
use crate::{Control, Instruction, Op, Operand};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    bytes: [u8; 16],
    length: u8,
}

impl Encoding {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }
}

/// Why an instruction has no encoding. Operands count from the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit {
    Kind(usize),
    Width(usize),
    Range(usize),
    Alignment(usize),
    Flags(usize),
    Field,
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Misfit::Kind(index) => write!(f, "operand {index} is of a kind that the instruction cannot take"),
            Misfit::Width(index) => write!(f, "operand {index} has the wrong width"),
            Misfit::Range(index) => write!(f, "operand {index} is out of range"),
            Misfit::Alignment(index) => write!(f, "operand {index} is misaligned"),
            Misfit::Flags(index) => write!(f, "operand {index} has a modifier that it cannot have"),
            Misfit::Field => f.write_str("a field is out of range, or is not one of the instruction's"),
        }
    }
}

const HINTS: u8 = Operand::CACHE | Operand::DISCARD;

#[inline]
fn first_bytes(count: u8) -> u128 {
    (1 << (8 * count)) - 1
}

impl Slot {
    /// Adds the operand to `word`.
    #[inline]
    fn encode(&self, operand: Operand, control: Control, word: u128) -> Result<u128, fn(usize) -> Misfit> {
        let hint = operand.flags & HINTS & !self.flags;
        if operand.flags & !(self.flags | hint) != 0 {
            return Err(Misfit::Flags);
        }
        let mut misfit: fn(usize) -> Misfit = Misfit::Kind;
        for choice in self.choices.iter().filter(|choice| choice.kind == operand.kind) {
            let count = choice.count.of(control);
            if choice.size * count != operand.halves || count != 1 && choice.size != operand.size {
                misfit = if misfit(0) == Misfit::Kind(0) { Misfit::Width } else { misfit };
                continue;
            }
            let selector = self.selector.scatter(choice.selector.into());
            let value = operand.value.wrapping_sub(choice.first.into());
            if self.settled != 0 && (selector ^ word) & self.selector.mask() & self.settled != 0 {
                misfit = if misfit(0) == Misfit::Kind(0) { Misfit::Width } else { misfit };
            } else if choice.hint != hint {
                misfit = if misfit(0) == Misfit::Range(0) { misfit } else { Misfit::Flags };
            } else if u64::from(value) >= self.limit(choice, operand.halves) {
                misfit = if misfit(0) == Misfit::Alignment(0) { misfit } else { Misfit::Range };
            } else if value & (self.alignment(choice) - 1) != 0 {
                misfit = Misfit::Alignment;
            } else {
                let flags = (operand.flags & self.flags).unbounded_shr(self.flags.trailing_zeros());
                return Ok(selector
                    | self.value.scatter((value >> self.shift).into())
                    | self.flag_bits.scatter(flags.into()));
            }
        }
        Err(misfit)
    }

    fn decode(&self, word: u128, control: Control) -> Option<Operand> {
        let selector = self.selector.gather(word);
        let Choice { kind, size, count, hint, first, .. } =
            *self.choices.iter().find(|choice| u32::from(choice.selector) == selector)?;
        let flags = hint | (self.flag_bits.gather(word) << self.flags.trailing_zeros()) as u8;
        let value = (self.value.gather(word) << self.shift) + u32::from(first);
        Some(Operand { kind, size, halves: size * count.of(control), flags, value })
    }
}

impl Instruction {
    pub fn encode(&self) -> Result<Encoding, Misfit> {
        self.word().map(|(word, length)| Encoding { bytes: word.to_le_bytes(), length })
    }

    /// Appends the encoding, and gives its length.
    #[inline(always)]
    pub fn append_to(&self, code: &mut Vec<u8>) -> Result<u8, Misfit> {
        let (word, length) = self.word()?;
        // A copy of fixed size is much faster than one of the true size.
        let end = code.len() + usize::from(length);
        code.extend_from_slice(&word.to_le_bytes());
        code.truncate(end);
        Ok(length)
    }

    #[inline(always)]
    fn word(&self) -> Result<(u128, u8), Misfit> {
        let info = self.op.info();
        let mut words = [info.fixed as u64, (info.fixed >> 64) as u64];
        let mut misfit = info.all_fields.add(self.control, &mut words);
        for (cut, operand) in info.short_cuts.iter().zip(&self.operands) {
            misfit |= cut.add(operand, self.control, &mut words);
        }
        let word = if misfit == 0 { u128::from(words[1]) << 64 | u128::from(words[0]) } else { self.search_choices()? };
        debug_assert_eq!(Ok(word), self.search_choices(), "{self:?}");
        let long = self.long | (word & info.beyond_short != 0);
        Ok((word | if long { info.long_bit } else { 0 }, info.lengths[usize::from(long)]))
    }

    /// The general way, which takes every valid instruction and says what is wrong with the others.
    #[inline(never)]
    fn search_choices(&self) -> Result<u128, Misfit> {
        let info = self.op.info();
        let (mut word, mut rest) = (info.fixed, self.control);
        for &(field, bits) in info.fields.iter().filter(|_| self.control != Control::NONE) {
            let value = u64::from(self.control.get(field));
            if value >> bits.width() != 0 {
                return Err(Misfit::Field);
            }
            word |= bits.scatter(value);
            rest = rest.with(field, 0);
        }
        if rest != Control::NONE {
            return Err(Misfit::Field);
        }
        for (index, (slot, &operand)) in info.slots.iter().zip(&self.operands).enumerate() {
            word |= slot.encode(operand, self.control, word).map_err(|misfit| misfit(index))?;
        }
        Ok(word)
    }

    /// Reads the instruction at the start of `code`, and gives its length. Every bit must have a known meaning.
    pub fn decode(code: &[u8]) -> Option<(Instruction, usize)> {
        let mut bytes = [0; 16];
        bytes.iter_mut().zip(code).for_each(|(byte, read)| *byte = *read);
        let all = u128::from_le_bytes(bytes);
        Op::ALL.iter().find_map(|&op| {
            let info = op.info();
            let long = all & info.long_bit != 0;
            let length = info.lengths[usize::from(long)];
            let word = all & first_bytes(length);
            if word & !info.variable != info.fixed {
                return None;
            }
            let control =
                info.fields.iter().fold(Control::NONE, |all, &(field, bits)| all.with(field, bits.gather(word)));
            let mut instruction = Instruction { long, ..Instruction::new(op, &[], control) };
            for (slot, operand) in info.slots.iter().zip(&mut instruction.operands) {
                *operand = slot.decode(word, control)?;
            }
            let is_exact = instruction.encode().ok()?.bytes() == code.get(..length.into())?;
            is_exact.then_some((instruction, length.into()))
        })
    }
}

/// Each instruction with its offset. Fails with the offset of bytes that are none.
pub fn decode_all(code: &[u8]) -> Result<Vec<(usize, Instruction)>, usize> {
    let (mut instructions, mut offset) = (Vec::new(), 0);
    while offset < code.len() {
        let (instruction, length) = Instruction::decode(&code[offset..]).ok_or(offset)?;
        instructions.push((offset, instruction));
        offset += length;
    }
    Ok(instructions)
}
