//! The short way for an instruction that keeps its operands and needs nothing around it, as most do.

use super::Linearizer;
use super::branches::skip_cost;
use super::encoding::{Choice, short_multiply_adds, with_short_literal};
use crate::code;
use crate::isa::{self, Class, Form, Format, Location, OpInfo, Type};
use crate::summary::{Nature, Slot, Slots, Summary, Traits};
use kiln_engine::Inst;
use kiln_engine::ir::{Constraints, Modifiers, Op, Opcode, Operands, Opsel, Results};

/// What decides an opcode's encoding.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
enum Path {
    /// Its operands and modifiers. They are 32 bits wide.
    Vector,
    /// Also where its lane mask is.
    GivesMask,
    TakesMask,
    /// Nothing.
    Final,
    /// Only operands in high halves.
    Packed,
    /// Only a literal.
    Scalar,
    Unusual,
}

#[derive(Clone, Copy)]
#[repr(align(4))]
struct Rule {
    op: isa::Op,
    path: Path,
    skip_cost: u8,
}

static RULES: [Rule; isa::Op::COUNT] = {
    let (mut rules, mut index) = ([Rule { op: isa::Op::s_nop, path: Path::Unusual, skip_cost: 0 }; _], 0);
    while index < isa::Op::COUNT {
        let op = isa::Op::ALL[index];
        rules[index] = Rule { op, path: path(op), skip_cost: skip_cost(op) as u8 };
        index += 1;
    }
    rules
};

const fn path(op: isa::Op) -> Path {
    let OpInfo { format, class, short_only, dst: [result, _], src: [a, b, c, _], .. } = *op.info();
    let has_halves = result.ty.is_half() || a.ty.is_half() || b.ty.is_half() || c.ty.is_half();
    match format {
        Format::Vop1 | Format::Vop2 | Format::Vopc | Format::Vop3 => match (result.ty, c.ty) {
            _ if has_halves || short_only || !Nature::of(op).traits.has(Traits::NARROW) => Path::Unusual,
            (Type::Mask, _) => Path::GivesMask,
            (_, Type::Mask) => Path::TakesMask,
            _ => Path::Vector,
        },
        Format::Vop3p if !matches!(class, Class::Wmma) && short_multiply_adds(op).is_none() => Path::Packed,
        Format::Vop3p | Format::Scratch => Path::Unusual,
        _ if with_short_literal(op).is_some() => Path::Scalar,
        _ => Path::Final,
    }
}

impl Linearizer<'_> {
    #[inline(always)]
    pub(super) fn instruction(&mut self, inst: Inst) {
        let opcode = self.shader.get::<Opcode>(inst);
        match RULES.get(usize::from(opcode.machine)) {
            Some(rule) if rule.path < Path::Final && self.usual_vector(inst, rule) => {}
            Some(rule) if rule.path >= Path::Final && opcode.op != Op::MaskChange && self.usual_other(inst, rule) => {}
            Some(rule) => self.other_instruction(inst, rule.op),
            None if matches!(opcode.op, Op::Phi | Op::Regroup | Op::Start) => {}
            None => self.expand(inst),
        }
    }

    /// The first three operands and the result, if there are no others.
    #[inline(always)]
    fn short_slots(&mut self, inst: Inst) -> Option<[Slot; 4]> {
        let (Operands(operands), Results(results)) = (self.shader.get_ref(inst), self.shader.get_ref(inst));
        if operands.len() > 3 || results.len() > 1 {
            return None;
        }
        let ([a, b, c], [result], slots) = (operands.padded(), results.padded(), self.scratch.slots.view());
        Some([slots[a], slots[b], slots[c], slots[result]])
    }

    #[inline(always)]
    fn push_usual(&mut self, inst: Inst, rule: &Rule, summary: Summary) {
        self.current = inst;
        self.push_summarised(inst, summary, rule.skip_cost.into());
    }

    /// This and the next tell whether they have added the instruction.
    #[inline(always)]
    fn usual_vector(&mut self, inst: Inst, rule: &Rule) -> bool {
        let Some(all @ [a, b, c, result]) = self.short_slots(inst) else { return false };
        let (modifiers, Opsel(opsel)) = (self.shader.get::<Modifiers>(inst), self.shader.get(inst));
        if Slot::any_high_half(all) || opsel != 0 || modifiers.target_bits() != code::isa_modifiers(modifiers).0 {
            return false;
        }
        let has_vcc = || match rule.path {
            Path::GivesMask => result.is(Location::VCC) | result.is(Location::EXEC),
            _ => c.is(Location::VCC),
        };
        if modifiers.target_bits() == 0
            && (rule.path == Path::Vector || has_vcc())
            && let Some(choice @ Choice(short, swaps)) = self.short_choice(rule.op, [result, a, b, c])
        {
            self.apply(inst, choice);
            self.push_usual(inst, rule, Summary::plain(short, slots(if swaps { [b, a, c, result] } else { all })));
            return true;
        }
        let (fits, long) = (self.device.vop3_literal || !has_literal(all), code::form_bits(Form::Vop3));
        if fits {
            self.shader.set(inst, modifiers | long);
            self.push_usual(inst, rule, Summary::new(rule.op, long, Opsel(0), slots(all)));
        }
        fits
    }

    #[inline(always)]
    fn usual_other(&mut self, inst: Inst, rule: &Rule) -> bool {
        let Some(all) = self.short_slots(inst) else { return false };
        let is_final = match rule.path {
            Path::Final => !self.shader.has(inst, code::WITHOUT_HELPERS),
            Path::Packed => !Slot::any_high_half(all),
            Path::Scalar => !has_literal(all),
            _ => false,
        };
        if !is_final || self.shader.get_ref::<Constraints>(inst).joined_operands != 0 {
            return false;
        }
        self.push_usual(inst, rule, Summary::new(rule.op, self.shader.get(inst), self.shader.get(inst), slots(all)));
        true
    }
}

#[inline(always)]
fn slots([a, b, c, result]: [Slot; 4]) -> Slots {
    Slots { src: [a, b, c, Slot::ABSENT], dst: [result, Slot::ABSENT] }
}

#[inline(always)]
fn has_literal([a, b, c, _]: [Slot; 4]) -> bool {
    a.is(Location::LITERAL) | b.is(Location::LITERAL) | c.is(Location::LITERAL)
}
