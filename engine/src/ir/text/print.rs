//! Writes IR text. Values are numbered in the order of their definitions, whatever their rows.

use super::{Dialect, field_mask, fields, header};
use crate::ir::*;
use crate::{Block, Inst, Shader, Value};
use std::fmt::{self, Write};

pub fn print(shader: &Shader, dialect: &dyn Dialect) -> String {
    Printer::new(shader, dialect).written(|printer| {
        header::print(&mut printer.out, shader)?;
        shader.blocks().try_for_each(|block| printer.block(block))
    })
}

/// One instruction as [`print`] shows it. This takes time for the whole shader, so it is meant for errors.
pub fn print_inst(shader: &Shader, dialect: &dyn Dialect, inst: Inst) -> String {
    Printer::new(shader, dialect).written(|printer| printer.inst(inst))
}

struct Printer<'a> {
    shader: &'a Shader,
    dialect: &'a dyn Dialect,
    numbers: Vec<Option<u32>>,
    next_number: u32,
    out: String,
}

impl<'a> Printer<'a> {
    fn new(shader: &'a Shader, dialect: &'a dyn Dialect) -> Printer<'a> {
        let numbers = vec![None; shader.count::<Value>()];
        let mut printer = Printer { shader, dialect, numbers, next_number: 0, out: String::new() };
        for &result in shader.order.iter().flat_map(|&inst| shader.results(inst)) {
            if result.index() < printer.numbers.len() && shader.definition(result).is_some() {
                printer.number(result);
            }
        }
        printer
    }

    fn written(mut self, write: impl FnOnce(&mut Self) -> fmt::Result) -> String {
        write(&mut self).expect("a string takes any text");
        self.out
    }

    fn number(&mut self, value: Value) -> u32 {
        *self.numbers[value.index()].get_or_insert_with(|| {
            self.next_number += 1;
            self.next_number - 1
        })
    }

    fn block(&mut self, block: Block) -> fmt::Result {
        let shader = self.shader;
        write!(self.out, "{block:?}:")?;
        if shader.phase == Phase::Linear {
            let successors = shader.get::<Edges>(block).successors;
            successors.iter().filter(|next| next.is_some()).try_for_each(|next| write!(self.out, " {next:?}"))?;
        }
        if shader.get::<FpMode>(block) != shader.info.fp_mode {
            write!(self.out, " {}", header::print_fp_mode(shader.get(block)))?;
        }
        for &inst in shader.order.get(shader.span(block)).unwrap_or_default() {
            self.out += "\n  ";
            self.inst(inst)?;
        }
        writeln!(self.out)
    }

    fn inst(&mut self, inst: Inst) -> fmt::Result {
        let shader = self.shader;
        let (opcode, Opsel(mut opsel)) = (shader.get::<Opcode>(inst), shader.get(inst));
        for (index, &result) in shader.results(inst).iter().enumerate() {
            self.out += if index == 0 { "" } else { ", " };
            self.half(&mut opsel, if index == 0 { Opsel::RESULT } else { 0 }, |printer| printer.result(result))?;
        }
        self.out += if shader.results(inst).is_empty() { "" } else { " = " };
        self.out += opcode.op.name();
        match self.dialect.opcode_name(opcode.machine) {
            _ if !opcode.is_machine() => {}
            Some(name) => write!(self.out, "/{name}")?,
            None => write!(self.out, "/{}", opcode.machine)?,
        }
        for (index, &operand) in shader.operands(inst).iter().enumerate() {
            self.out += if index == 0 { " " } else { ", " };
            self.half(&mut opsel, if index < 3 { 1 << index } else { 0 }, |printer| printer.operand(operand))?;
        }
        let attributes = self.attributes(inst, opsel);
        if attributes.is_empty() { Ok(()) } else { write!(self.out, " [{}]", attributes.join(" ")) }
    }

    /// Writes a value inside `hi(...)` if `opsel` has `bit`, which it then loses.
    fn half(&mut self, opsel: &mut u8, bit: u8, value: impl FnOnce(&mut Self) -> fmt::Result) -> fmt::Result {
        let high = *opsel & bit != 0;
        *opsel &= !bit;
        self.out += if high { "hi(" } else { "" };
        value(self)?;
        self.out += if high { ")" } else { "" };
        Ok(())
    }

    fn result(&mut self, value: Value) -> fmt::Result {
        let shader = self.shader;
        if value.index() >= self.numbers.len() || shader.definition(value).is_none() {
            return self.operand(value);
        }
        let number = self.number(value);
        write!(self.out, "%{number}")?;
        self.ty(shader.ty(value))?;
        if shader.phase >= Phase::Allocated || shader.producer(value) == Op::Start {
            self.register(value)?;
        }
        if shader.phase == Phase::Allocated {
            let Origin(origin) = shader.get(value);
            if let Some(Some(number)) = self.numbers.get(origin.index()).filter(|_| origin != value) {
                write!(self.out, "<%{number}")?;
            }
        }
        Ok(())
    }

    fn operand(&mut self, value: Value) -> fmt::Result {
        let shader = self.shader;
        if value.index() >= self.numbers.len() {
            return write!(self.out, "none");
        }
        let (ty, producer) = (shader.ty(value), shader.producer(value));
        if let Some(bits) = shader.constant(value) {
            self.constant(ty, bits)?;
            return if ty == Type::B32 || ty == Type::BOOL { Ok(()) } else { self.ty(ty) };
        }
        if shader.definition(value).is_none() {
            self.out += producer.name();
            self.ty(ty)?;
        } else {
            let number = self.number(value);
            write!(self.out, "%{number}")?;
            if shader.phase == Phase::Linear {
                self.ty(ty)?;
            }
        }
        let placed = shader.phase >= Phase::Allocated && ty.is_allocated();
        if placed || producer == Op::Fixed { self.register(value) } else { Ok(()) }
    }

    fn constant(&mut self, ty: Type, bits: u64) -> fmt::Result {
        let negated = bits.wrapping_neg() & ty.mask();
        // A float is shown as one where that is short, which other bit patterns hardly ever are.
        let float = match ty.bits() {
            32 => format!("{:?}", f32::from_bits(bits as u32)),
            64 => format!("{:?}", f64::from_bits(bits)),
            _ => String::new(),
        };
        match bits {
            _ if ty == Type::BOOL => write!(self.out, "{}", bits != 0),
            0..4096 => write!(self.out, "{bits}"),
            _ if negated <= 64 => write!(self.out, "-{negated}"),
            _ if float.len() < 9 && float.contains('.') && !float.contains('e') && float != "-0.0" => {
                self.out.write_str(&float)
            }
            _ => write!(self.out, "{bits:#x}"),
        }
    }

    fn ty(&mut self, ty: Type) -> fmt::Result {
        write!(self.out, ":{}{}", ["s", "v", ""][ty.file as usize], ty.bits())
    }

    fn register(&mut self, value: Value) -> fmt::Result {
        let register = self.shader.register(value);
        if register == Register::NONE {
            return Ok(());
        }
        let name = self.dialect.register_name(register).unwrap_or_else(|| register.0.to_string());
        write!(self.out, "@{name}")
    }

    fn attributes(&self, inst: Inst, opsel: u8) -> Vec<String> {
        let shader = self.shader;
        let mut words = Vec::new();
        let Immediate(mut immediate) = shader.get(inst);
        for (field, shift) in fields(shader.get(inst)) {
            let bits = immediate >> shift & field_mask(field);
            immediate ^= bits << shift;
            match field.variants.get(bits as usize) {
                _ if bits == 0 => {}
                Some(variant) => words.push(format!("{}={variant}", field.name)),
                None if field.bits == 1 => words.push(field.name.into()),
                None => words.push(format!("{}={bits}", field.name)),
            }
        }
        let modifiers = shader.get::<Modifiers>(inst);
        words
            .extend(Modifiers::NAMES.iter().filter(|(_, flag)| modifiers.has(*flag)).map(|(name, _)| name.to_string()));
        let constrained = matches!(shader.phase, Phase::Selected | Phase::Allocated);
        let constraints = if constrained { shader.get(inst) } else { Constraints::default() };
        let masks = [
            ("imm", immediate),
            ("mods", modifiers.target_bits().into()),
            ("opsel", (opsel & 0xf).into()),
            ("opsel_hi", (opsel >> 4).into()),
            ("joined", constraints.joined_operands.into()),
            ("tied", constraints.tied.into()),
            ("constraints", constraints.flags.into()),
            ("low_operands", constraints.low_operands.into()),
        ];
        words.extend(masks.iter().filter(|(_, bits)| *bits != 0).map(|(name, bits)| format!("{name}={bits:#x}")));
        if let SourceLine(line @ 1..) = shader.get(inst) {
            words.push(format!("line={line}"));
        }
        words
    }
}
