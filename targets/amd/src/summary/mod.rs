//! What the systems of the `Linear` phase need to know of an instruction, gathered once.
//!
//! The store reaches a register through the operand list and the value. Several systems walk the final code, so
//! `linearize` leaves a [`Summary`] of each instruction, and whatever changes an instruction later renews it.

mod nature;
mod slots;

pub(crate) use nature::{Nature, Traits};
pub(crate) use slots::{PLACES, Range, Slot, Slots, clear_places, place};

use crate::code::{form, isa_modifiers, location, machine_op};
use crate::isa::{Class, Form, Format, Instruction, Location, Op, OpInfo};
use kiln_engine::ir::{Constant, Immediate, Modifiers, Opsel};
use kiln_engine::{Inst, Result, Shader, System, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Summary {
    pub nature: Nature,
    pub op: Op,
    pub slots: Slots,
}

const _: () = assert!(size_of::<Summary>() == 20);

impl Summary {
    const BARRIER: Summary = Summary {
        nature: Nature { traits: Traits::ABSTRACT, class: Class::Barrier, format: Format::Sopp },
        op: Op::s_barrier,
        slots: Slots::EMPTY,
    };

    #[inline(never)]
    pub fn of(shader: &Shader, inst: Inst) -> Summary {
        Summary::gather(shader, inst)
    }

    #[inline(always)]
    pub fn gather(shader: &Shader, inst: Inst) -> Summary {
        let Some(op) = machine_op(shader.get(inst)) else { return Summary::BARRIER };
        let (slots, is_long) = Slots::of(shader, inst);
        let mut summary = Summary { slots, ..Summary::BARRIER };
        summary.describe(op, shader.get(inst), shader.get(inst));
        summary.nature.traits = summary.nature.traits.and(Traits::LONG.when(is_long));
        summary
    }

    /// Sets all but the slots, for an instruction with at most four operands.
    #[inline(always)]
    pub fn describe(&mut self, op: Op, modifiers: Modifiers, Opsel(opsel): Opsel) {
        (self.op, self.nature) = (op, Nature::of(op));
        if modifiers.target_bits() | u16::from(opsel) == 0 {
            return;
        }
        let nature = &mut self.nature;
        nature.traits = nature.traits.without(Traits::PLAIN);
        match form(modifiers) {
            Form::Native | Form::Vop3 | Form::Sdwa => {}
            Form::Dual => {
                nature.traits = nature.traits.without(Traits::NARROW.and(Traits::ORDINARY).and(Traits::SMALL))
            }
            _ => nature.traits = nature.traits.without(Traits::ORDINARY.and(Traits::AT_ONCE)).and(Traits::DPP),
        }
    }

    #[inline(always)]
    pub fn without_operands(op: Op) -> Summary {
        Summary { nature: Nature::of(op), op, slots: Slots::EMPTY }
    }

    #[inline(always)]
    pub fn is(&self, any: Traits) -> bool {
        self.nature.traits.has(any)
    }

    #[inline(always)]
    pub fn class(&self) -> Class {
        self.nature.class
    }

    #[inline(always)]
    pub fn format(&self) -> Format {
        self.nature.format
    }

    #[inline(always)]
    pub fn info(&self) -> &'static OpInfo {
        self.op.info()
    }

    #[inline(always)]
    pub fn is_arithmetic(&self) -> bool {
        (self.class() as u8) < Class::Smem as u8
    }

    #[inline(always)]
    pub fn returns(&self) -> bool {
        self.slots.results()[0].is_some()
    }

    /// The data of a store or an atomic.
    pub fn stored_data(&self) -> Range {
        self.slots.source(if self.format().is_buffer() { 3 } else { 2 })
    }

    /// The instruction as the encoder takes it. A branch's `control` is still its target block.
    #[inline(always)]
    pub fn instruction(&self, shader: &Shader, inst: Inst) -> Instruction {
        let mut instruction = self.fields(shader, inst);
        if instruction.has_literal() || instruction.form == Form::Dual {
            instruction.literal = literal(shader, inst);
        }
        if self.format() == Format::Mimg { with_addresses(shader, inst, instruction) } else { instruction }
    }

    /// The same without a literal and without an image's further addresses.
    #[inline(always)]
    pub fn fields(&self, shader: &Shader, inst: Inst) -> Instruction {
        let modifiers = shader.get::<Modifiers>(inst);
        Instruction {
            form: form(modifiers),
            modifiers: isa_modifiers(modifiers),
            opsel: shader.get::<Opsel>(inst).0,
            control: shader.get::<Immediate>(inst).0,
            dst: self.slots.results(),
            src: self.slots.sources(),
            ..Instruction::new(self.op)
        }
    }
}

/// The bits of the instruction's literal, or zero.
#[inline(never)]
fn literal(shader: &Shader, inst: Inst) -> u32 {
    let is_literal = |&&operand: &&Value| location(shader.register(operand)) == Location::LITERAL;
    shader.operands(inst).iter().find(is_literal).map_or(0, |&operand| shader.get::<Constant>(operand).0 as u32)
}

#[inline(never)]
fn with_addresses(shader: &Shader, inst: Inst, mut instruction: Instruction) -> Instruction {
    let (mut addresses, mut count) = ([Location::NONE; 32], 0);
    for &value in &shader.operands(inst)[3..] {
        for dword in Range::of(shader, value).indices() {
            addresses[count] = Location(dword as u16);
            count += 1;
        }
    }
    instruction.set_addresses(&addresses[..count]);
    instruction
}

/// The shader resource with the summary of each instruction in the order.
#[derive(Default)]
pub(crate) struct Summaries {
    /// By row. It only grows, so the other entries are stale.
    rows: Vec<Summary>,
    /// The traits that some instruction may have.
    pub present: Traits,
    pub are_current: bool,
}

impl Summaries {
    /// Runs `body` with the summaries of a `Linear` shader, which it must keep current.
    #[inline]
    pub fn with<R>(shader: &mut Shader, body: impl FnOnce(&mut Shader, &mut Summaries) -> R) -> R {
        shader.with_resource(|shader, summaries: &mut Summaries| {
            if !summaries.are_current {
                summaries.gather(shader);
            }
            body(shader, summaries)
        })
    }

    #[cold]
    pub fn gather(&mut self, shader: &Shader) {
        self.start(shader);
        shader.order.iter().for_each(|&inst| self.renew(shader, inst));
    }

    /// The caller then sets every instruction of the order.
    pub fn start(&mut self, shader: &Shader) {
        (self.present, self.are_current) = (Traits::default(), true);
        if self.rows.len() < shader.count::<Inst>() {
            self.grow(shader.count::<Inst>());
        }
    }

    /// Makes room for this row and more, and gives it.
    #[cold]
    fn grow(&mut self, row: usize) -> &mut Summary {
        self.rows.resize(row + row / 4 + 32, Summary::BARRIER);
        &mut self.rows[row]
    }

    #[inline(always)]
    pub fn set(&mut self, inst: Inst, summary: Summary) {
        *match self.rows.get_mut(inst.index()) {
            Some(row) => row,
            None => self.grow(inst.index()),
        } = summary;
        self.present = self.present.and(summary.nature.traits);
    }

    /// The summary of an instruction that was there at the start. The caller adds its traits to `present`.
    #[inline(always)]
    pub fn row(&mut self, inst: Inst) -> &mut Summary {
        &mut self.rows[inst.index()]
    }

    #[inline]
    pub fn renew(&mut self, shader: &Shader, inst: Inst) {
        self.set(inst, Summary::of(shader, inst));
    }

    #[inline(always)]
    pub fn rows(&self) -> &[Summary] {
        &self.rows
    }
}

/// Must follow a system from outside this crate that may have changed `Linear` code.
pub struct ForgetSummaries;

impl System for ForgetSummaries {
    const NAME: &'static str = "forget-summaries";
    type Query<'a> = ();
    type Scratch = ();

    fn run(&self, shader: &mut Shader, _: &mut (), _: &mut Shader) -> Result<()> {
        shader.resource::<Summaries>().are_current = false;
        Ok(())
    }
}
