//! Assembly text in LLVM's syntax, which llvm-mc turns back into the same bytes.

mod listing;
mod memory;
mod scalar;
mod vector;

use std::fmt::{self, Write};

pub use listing::listing;

use crate::{Device, File, Form, Format, Generation, Instruction, Location, Type};

/// One instruction, without a line end. A branch shows its offset; [`listing`] gives it a label.
pub fn print(instruction: &Instruction, device: &Device, wave_size: u32) -> String {
    let mut text = String::new();
    write_instruction(&mut text, instruction, device, wave_size);
    text
}

fn write_instruction(text: &mut String, instruction: &Instruction, device: &Device, wave_size: u32) {
    let mut printer = Printer { text, instruction: *instruction, device, wave_size, separator: " " };
    let format = instruction.op.format(device);
    if instruction.form == Form::Dual {
        return printer.vopd();
    }
    printer.text.push_str(instruction.op.mnemonic(device));
    match format {
        Format::Sop1 | Format::Sop2 | Format::Sopc | Format::Sopk => printer.salu(format),
        Format::Sopp => printer.sopp(),
        Format::Smem => printer.smem(),
        Format::Vop1 | Format::Vop2 | Format::Vopc | Format::Vop3 | Format::Vop3p | Format::Vinterp => {
            printer.valu(format)
        }
        Format::Vintrp | Format::Vop3Interp => printer.interpolation(format),
        Format::Ldsdir => printer.ldsdir(),
        Format::Ds => printer.ds(),
        Format::Mubuf | Format::Mtbuf => printer.buffer(format == Format::Mtbuf),
        Format::Mimg => printer.image(),
        Format::Flat | Format::Global | Format::Scratch => printer.flat(format),
        Format::Exp => printer.export(),
    }
}

struct Printer<'a> {
    text: &'a mut String,
    instruction: Instruction,
    device: &'a Device,
    wave_size: u32,
    /// What goes before the next operand.
    separator: &'static str,
}

impl Printer<'_> {
    /// Takes `write!`, and has no error to give.
    fn write_fmt(&mut self, arguments: fmt::Arguments) {
        self.text.write_fmt(arguments).expect("a string takes any text");
    }

    fn since(&self, generation: Generation) -> bool {
        self.device.generation >= generation
    }

    fn next_operand(&mut self) -> &mut Self {
        self.text.push_str(std::mem::replace(&mut self.separator, ", "));
        self
    }

    fn flag(&mut self, name: &str, set: bool) {
        if set {
            write!(self, " {name}");
        }
    }

    fn nonzero(&mut self, name: &str, value: impl Into<i64>) {
        let value = value.into();
        if value != 0 {
            write!(self, " {name}:{value}");
        }
    }

    fn dst(&mut self, slot: usize) {
        let dwords = self.instruction.dst_dwords(slot, self.device, self.wave_size);
        let location = self.instruction.dst[slot];
        self.next_operand().registers(location, dwords);
    }

    fn src(&mut self, slot: usize) {
        self.next_operand().source_value(slot);
    }

    fn source_value(&mut self, slot: usize) {
        let (location, operand) = (self.instruction.src[slot], self.instruction.op.info().src[slot]);
        let Instruction { literal, modifiers, .. } = self.instruction;
        match location {
            // llvm-mc would pick the inline form.
            Location::LITERAL
                if operand.file != File::Literal && self.instruction.literal_is_inline(operand.ty, self.device) =>
            {
                write!(self, "lit({literal:#x})")
            }
            // Only a float can have modifiers.
            Location::LITERAL if operand.ty == Type::F64 && (modifiers.neg(slot) || modifiers.abs(slot)) => {
                write!(self, "{:e}", f64::from_bits(u64::from(literal) << 32))
            }
            Location::LITERAL => write!(self, "{literal:#x}"),
            Location::INVERSE_TWO_PI if matches!(operand.ty, Type::F64 | Type::I64) => {
                write!(self, "0.15915494309189532")
            }
            _ => self.registers(location, self.instruction.src_dwords(slot, self.device, self.wave_size)),
        }
    }

    fn registers(&mut self, location: Location, dwords: u32) {
        let generation = self.device.generation;
        let flat_scratch = match generation {
            Generation::Gfx7 => Location(104),
            Generation::Gfx8 | Generation::Gfx9 => Location::FLAT_SCRATCH,
            _ => Location::NONE,
        };
        let pairs = [(Location::VCC, "vcc"), (Location::EXEC, "exec"), (flat_scratch, "flat_scratch")];
        let pair = pairs.into_iter().find(|(first, _)| location.is_some() && first.0 == location.0 & !1);
        let (file, first) = match (location.0, pair) {
            (_, Some((_, name))) if dwords == 2 => return write!(self, "{name}"),
            (number, Some((_, name))) => return write!(self, "{name}_{}", ["lo", "hi"][usize::from(number & 1)]),
            (number @ 0..=105, _) => ("s", number),
            (number @ 108..=123, _) if generation >= Generation::Gfx9 => ("ttmp", number - 108),
            (number @ 112..=123, _) => ("ttmp", number - 112),
            (number @ 256..=511, _) => ("v", number - 256),
            _ => return write!(self, "{location:?}"),
        };
        if dwords > 1 {
            write!(self, "{file}[{first}:{}]", u32::from(first) + dwords - 1)
        } else {
            write!(self, "{file}{first}")
        }
    }
}
