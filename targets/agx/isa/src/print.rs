//! Assembly text, in the syntax of Mesa's disassembler.

use crate::control::Style;
use crate::slots::{Count, Print, Slot};
use crate::{Field, Instruction, Kind, Op, Operand, Program, decode_all, minifloat_value, special};
use std::fmt::{self, Write};

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = match self.kind {
            Kind::None => return f.write_str("_"),
            Kind::Immediate => return write!(f, "{}", self.value as i32),
            Kind::Coefficient => return write!(f, "cf{}", self.value),
            Kind::Texture => return write!(f, "ts{}", self.value),
            Kind::Sampler => return write!(f, "ss{}", self.value),
            Kind::Register => 'r',
            Kind::Uniform => 'u',
        };
        let size = if self.value % 2 == 1 { 1 } else { self.size.max(1) };
        for half in (self.value..self.value + u32::from(self.halves)).step_by(size.into()) {
            let gap = if half == self.value { "" } else { "_" };
            let part = if size == 1 { ["l", "h"][half as usize % 2] } else { "" };
            write!(f, "{gap}{}{file}{}{part}", if size == 4 { "d" } else { "" }, half / 2)?;
        }
        Ok(())
    }
}

impl Instruction {
    /// The part of an operand that the syntax shows.
    fn shown(&self, slot: &Slot, operand: Operand) -> Operand {
        let is_counted = |count: Count| slot.choices.iter().any(|choice| choice.count == count);
        let (size, count) = match operand.halves {
            _ if is_counted(Count::Texel) => (operand.size, Count::Mask.of(self.control)),
            _ if is_counted(Count::Coordinates) => (operand.size, 1),
            4.. if is_counted(Count::Gradients(0)) && operand.halves.is_multiple_of(4) => (2, 2),
            4.. if is_counted(Count::Gradients(0)) => (1, 5),
            4 if self.op == Op::EmitDepth || is_counted(Count::Fixed(2)) && slot.print == Print::Optional => (1, 3),
            _ => return operand,
        };
        Operand { size, halves: size * count.max(1), ..operand }
    }

    fn print_operand(&self, f: &mut fmt::Formatter<'_>, slot: &Slot, operand: Operand) -> fmt::Result {
        let mark = |flag: u8, text: &'static str| if operand.has(flag) { text } else { "" };
        write!(f, "{}{}", mark(Operand::DISCARD, "^"), mark(Operand::CACHE, "$"))?;
        match (operand.kind, slot.print) {
            (Kind::Immediate, Print::Float) => write!(f, "{:?}", minifloat_value(operand.value as u8))?,
            (Kind::Immediate, Print::Index) if !operand.has(Operand::UNSIGNED) => {
                write!(f, "{}", operand.value as i16)?
            }
            _ => write!(f, "{}", self.shown(slot, operand))?,
        }
        write!(f, "{}{}{}", mark(Operand::ABS, ".abs"), mark(Operand::NEG, ".neg"), mark(Operand::SIGNED, ".sx"))?;
        let extends_sign =
            slot.flags == Operand::UNSIGNED && operand.kind == Kind::Register && !operand.has(slot.flags);
        f.write_str(if extends_sign { ".sx" } else { "" })
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let info = self.op.info();
        f.write_str(info.mnemonic)?;
        let mut gaps =
            std::iter::once((" ", 9usize.saturating_sub(info.mnemonic.len()))).chain(std::iter::repeat((", ", 0)));
        let mut separate =
            |f: &mut fmt::Formatter<'_>| gaps.next().map_or(Ok(()), |(gap, width)| write!(f, "{gap:width$}"));
        for (slot, &operand) in info.slots.iter().zip(&self.operands) {
            let is_optional = slot.print == Print::Optional || slot.shift == 2;
            if operand.kind != Kind::None || !is_optional {
                separate(f)?;
                self.print_operand(f, slot, operand)?;
            }
        }
        for &(field, _) in info.fields {
            let value = self.control.get(field);
            match field.style() {
                Style::Hidden => {}
                Style::Number => separate(f).and_then(|()| write!(f, "{value}"))?,
                Style::Signed => separate(f).and_then(|()| write!(f, "{}", value as i32))?,
                Style::Special => separate(f).and_then(|()| match special::name(value) {
                    Some((name, axis)) => write!(f, "{name}{axis}"),
                    None => write!(f, "sr{value}"),
                })?,
                Style::Names(names) => match names.split(',').nth(value as usize) {
                    Some("") => {}
                    Some("?") | None => separate(f).and_then(|()| write!(f, "{field:?}({value})"))?,
                    Some(name) => separate(f).and_then(|()| f.write_str(name))?,
                },
            }
        }
        Ok(())
    }
}

/// Each instruction with its offset and bytes, without the padding.
pub fn listing(program: &Program) -> Result<String, String> {
    let instructions = decode_all(&program.code).map_err(|offset| format!("there is no instruction at {offset:#x}"))?;
    let ends = instructions.iter().skip(1).map(|&(offset, _)| offset).chain([program.code.len()]);
    let mut text = String::new();
    for (&(offset, instruction), end) in instructions.iter().zip(ends).filter(|((_, each), _)| each.op != Op::Trap) {
        match offset {
            _ if offset == program.main as usize => text.push_str("main:\n"),
            0 => text.push_str("preamble:\n"),
            _ => {}
        }
        let bytes: String = program.code[offset..end].iter().map(|byte| format!("{byte:02x}")).collect();
        let _ = write!(text, "{offset:6x}: {bytes:24} {instruction}");
        if matches!(instruction.op, Op::JumpIfAny | Op::JumpIfNone) {
            let _ = write!(text, "  ; to {:x}", (offset as u32).wrapping_add(instruction.control.get(Field::Distance)));
        }
        text.push('\n');
    }
    Ok(text)
}
