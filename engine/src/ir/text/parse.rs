//! Reads IR text. It checks syntax and the nesting of blocks; the rest is the validator's job.

use super::{Dialect, field_mask, fields, header, number, unknown};
use crate::ir::*;
use crate::store::NewInst;
use crate::{Block, Error, Result, Shader, Value};
use ahash::AHashMap;

/// Values and labels may have any name. A line that starts with `;` is a comment.
pub fn parse(text: &str, dialect: &dyn Dialect) -> Result<Shader> {
    let mut parser = Parser { shader: Shader::default(), dialect, values: AHashMap::new(), untyped: Vec::new() };
    for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
        parser.line(line.trim()).map_err(|error| error.context(format_args!("line {}", index + 1)))?;
    }
    let Parser { mut shader, untyped, .. } = parser;
    if let Some(name) = untyped.into_iter().flatten().next() {
        return Err(Error::invalid(format_args!("`{name}` is never defined")));
    }
    if shader.count::<Block>() == 0 {
        return Err(Error::invalid("the text has no block"));
    }
    if shader.phase != Phase::Linear {
        structure::link_blocks(&mut shader)?;
    }
    Ok(shader)
}

struct Parser<'a> {
    shader: Shader,
    dialect: &'a dyn Dialect,
    /// By name, or by the whole word for those without an instruction.
    values: AHashMap<&'a str, Value>,
    /// For each value: its name until its type is known.
    untyped: Vec<Option<&'a str>>,
}

fn split_off(word: &str, separator: char) -> (&str, Option<&str>) {
    word.split_once(separator).map_or((word, None), |(head, tail)| (head, Some(tail)))
}

fn parse_type(word: &str) -> Result<Type> {
    let (file, width) = match word.split_at_checked(1) {
        Some(("s", width)) => (File::Scalar, width),
        Some(("v", width)) => (File::Vector, width),
        _ => (File::None, word),
    };
    Ok(header::parse_width(width)?.in_file(file))
}

fn parse_constant(word: &str, ty: Type) -> Result<u64> {
    let bits = match (word, ty.bits()) {
        ("true" | "false", _) => Some(u64::from(word == "true")),
        (_, 32) if word.contains('.') => word.parse::<f32>().ok().map(|float| float.to_bits().into()),
        (_, 64) if word.contains('.') => word.parse::<f64>().ok().map(f64::to_bits),
        _ if word.starts_with('-') => word.parse::<i64>().ok().map(|negative| negative as u64 & ty.mask()),
        _ => number(word).ok(),
    };
    bits.filter(|&bits| bits <= ty.mask()).ok_or_else(|| unknown("operand", word))
}

impl<'a> Parser<'a> {
    fn line(&mut self, line: &'a str) -> Result<()> {
        let words: Vec<_> = line.split_whitespace().collect();
        match words[..] {
            [] => Ok(()),
            [first, ..] if first.starts_with(';') => Ok(()),
            [label, ref rest @ ..] if label.ends_with(':') => self.block(rest),
            _ if self.shader.count::<Block>() == 0 => header::parse_line(&mut self.shader, line),
            _ => self.inst(line),
        }
    }

    fn block(&mut self, words: &[&str]) -> Result<()> {
        let (successors, mode) =
            words.split_at(words.iter().position(|&word| word == "fp_mode").unwrap_or(words.len()));
        let mode = if let [_, flags @ ..] = mode { header::parse_fp_mode(flags)? } else { self.shader.info.fp_mode };
        let block = self.shader.add_block(mode);
        for (index, word) in successors.iter().enumerate() {
            let digits = word.strip_prefix('b').filter(|_| index < 2).ok_or_else(|| unknown("successor", word))?;
            self.shader.get_mut::<Edges>(block).successors[index] = Block(number(digits)?);
        }
        Ok(())
    }

    fn inst(&mut self, line: &'a str) -> Result<()> {
        let (line, attributes) = split_off(line, '[');
        let (results, rest) = line.split_once('=').unwrap_or(("", line));
        let (name, operands) = rest.trim().split_once(char::is_whitespace).unwrap_or((rest.trim(), ""));
        let mut new = NewInst::from(self.opcode(name)?);
        let results = self.values(results, &[Opsel::RESULT], &mut new.opsel)?;
        let operands = self.values(operands, &[1, 2, 4], &mut new.opsel)?;
        let mut constraints = Constraints::default();
        for word in attributes.unwrap_or_default().trim_end_matches(']').split_whitespace() {
            parse_attribute(word, &mut new, &mut constraints)?;
        }
        // Constants and fixed registers stay what they are when an instruction writes them.
        let former: Vec<Definition> = results.iter().map(|&result| self.shader.get(result)).collect();
        let inst = self.shader.add_inst(new, &operands, &results);
        for (&result, definition) in results.iter().zip(former) {
            if matches!(definition.op, Op::Const | Op::Fixed) {
                self.shader.set(result, definition);
            }
        }
        self.shader.set(inst, constraints);
        self.shader.order.push(inst);
        self.shader.close_block(Block(self.shader.count::<Block>() as u32 - 1));
        Ok(())
    }

    fn opcode(&self, word: &str) -> Result<Opcode> {
        let (name, machine) = split_off(word, '/');
        let op = Op::from_name(name).ok_or_else(|| unknown("operation", name))?;
        let Some(name) = machine else { return Ok(op.into()) };
        let machine = self.dialect.opcode_by_name(name).or_else(|| name.parse().ok());
        Ok(Opcode { op, machine: machine.ok_or_else(|| unknown("machine instruction", name))? })
    }

    /// Reads a list, in which `hi(...)` around item `i` sets `high_bits[i]` of `opsel`.
    fn values(&mut self, list: &'a str, high_bits: &[u8], opsel: &mut Opsel) -> Result<Vec<Value>> {
        let words = list.split(',').map(str::trim).filter(|word| !word.is_empty());
        let read = |(index, word): (usize, &'a str)| {
            let inner = word.strip_prefix("hi(").and_then(|rest| rest.strip_suffix(')'));
            let Some((inner, bit)) = inner.zip(high_bits.get(index)) else { return self.value(word) };
            opsel.0 |= bit;
            self.value(inner)
        };
        words.enumerate().map(read).collect()
    }

    /// Reads `NAME[:TYPE][@REGISTER][<ORIGIN]`.
    fn value(&mut self, word: &'a str) -> Result<Value> {
        let (rest, origin) = split_off(word, '<');
        let (rest, register) = split_off(rest, '@');
        let (name, ty) = split_off(rest, ':');
        let ty = ty.map(parse_type).transpose()?;
        let value = if name.starts_with('%') { self.named(name) } else { self.floating(word, name, ty)? };
        if let Some(ty) = ty {
            self.shader.set(value, ty);
            self.untyped[value.index()] = None;
        }
        if let Some(name) = register {
            let numbered = || name.parse().ok().map(Register).filter(|place| place.index() < Register::COUNT);
            let register = self.dialect.register_by_name(name).or_else(numbered);
            self.shader.set(value, register.ok_or_else(|| unknown("register", name))?);
        }
        if let Some(name) = origin {
            let origin = self.named(name);
            self.shader.set(value, Origin(origin));
        }
        Ok(value)
    }

    fn named(&mut self, name: &'a str) -> Value {
        self.values.get(name).copied().unwrap_or_else(|| self.add(name, Op::Undef, Type::B32, Some(name)))
    }

    fn floating(&mut self, word: &'a str, name: &str, ty: Option<Type>) -> Result<Value> {
        if let Some(&known) = self.values.get(word) {
            return Ok(known);
        }
        let ty = ty.unwrap_or(if matches!(name, "true" | "false") { Type::BOOL } else { Type::B32 });
        if let Some(op @ (Op::Undef | Op::Fixed)) = Op::from_name(name) {
            return Ok(self.add(word, op, ty, None));
        }
        let bits = parse_constant(name, ty)?;
        let value = self.add(word, Op::Const, ty, None);
        self.shader.set(value, Constant(bits));
        self.shader.set(value, Bounds { max: bits as u32, bits: bits as u32 });
        Ok(value)
    }

    fn add(&mut self, key: &'a str, op: Op, ty: Type, untyped: Option<&'a str>) -> Value {
        let value = self.shader.add_floating(op, ty);
        self.shader.set(value, Register::NONE);
        self.shader.set(value, Origin(value));
        self.values.insert(key, value);
        self.untyped.push(untyped);
        value
    }
}

fn parse_attribute(word: &str, new: &mut NewInst, constraints: &mut Constraints) -> Result<()> {
    let (key, text) = word.split_once('=').unwrap_or((word, "1"));
    if let Some((field, shift)) = fields(new.opcode).find(|(field, _)| field.name == key) {
        let variant = field.variants.iter().position(|&name| name == text).map(|index| index as u64);
        let bits = variant.or_else(|| number(text).ok()).filter(|&bits| bits <= field_mask(field));
        new.immediate |= bits.ok_or_else(|| unknown(key, text))? << shift;
        return Ok(());
    }
    match key {
        "imm" => new.immediate |= number::<u64>(text)?,
        "mods" => new.modifiers.0 |= u32::from(number::<u16>(text)?),
        "opsel" => new.opsel.0 |= number::<u8>(text)?,
        "opsel_hi" => new.opsel.0 |= number::<u8>(text)? << 4,
        "joined" => constraints.joined_operands = number(text)?,
        "tied" => constraints.tied = number(text)?,
        "constraints" => constraints.flags = number(text)?,
        "low_operands" => constraints.low_operands = number(text)?,
        "line" => new.line = SourceLine(number(text)?),
        _ => {
            let flag = Modifiers::NAMES.iter().find(|(name, _)| *name == word);
            *new = new.flagged(flag.ok_or_else(|| unknown("attribute", word))?.1);
        }
    }
    Ok(())
}
