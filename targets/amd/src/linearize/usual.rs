//! The short way for an instruction that keeps its operands and needs nothing around it, as most do.

use super::Linearizer;
use super::branches::skip_cost;
use super::encoding::Choice;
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
        Format::Vop3p if !matches!(class, Class::Wmma) => Path::Packed,
        Format::Vop3p | Format::Scratch => Path::Unusual,
        _ if super::encoding::with_short_literal(op).is_some() => Path::Scalar,
        _ => Path::Final,
    }
}

impl Linearizer<'_> {
    #[inline(always)]
    pub(super) fn instruction(&mut self, inst: Inst) {
        let opcode = self.shader.get::<Opcode>(inst);
        match RULES.get(usize::from(opcode.machine)) {
            Some(rule) if self.usual_instruction(inst, opcode.op, rule) => {}
            Some(rule) => self.other_instruction(inst, rule.op),
            None if matches!(opcode.op, Op::Phi | Op::Regroup | Op::Start) => {}
            None => self.expand(inst),
        }
    }

    /// Tells whether it has added the instruction.
    #[inline(always)]
    fn usual_instruction(&mut self, inst: Inst, behaviour: Op, &Rule { op, path, skip_cost }: &Rule) -> bool {
        let (Operands(operands), Results(results)) = (self.shader.get(inst), self.shader.get(inst));
        let (Some([a, b, c]), Some([result])) = (operands.short(), results.short()) else { return false };
        let (modifiers, opsel) = (self.shader.get::<Modifiers>(inst), self.shader.get::<Opsel>(inst));
        let slots = &self.scratch.slots;
        let (a, b, c, result) = (slots[a], slots[b], slots[c], slots[result]);
        let with = |a, b| Slots { src: [a, b, c, Slot::ABSENT], dst: [result, Slot::ABSENT] };
        let has_halves = Slot::any_high_half([a, b, c, result]);
        let has_literal = || a.is(Location::LITERAL) | b.is(Location::LITERAL) | c.is(Location::LITERAL);
        let summary = if path < Path::Final {
            if has_halves || opsel.0 != 0 || modifiers.target_bits() != code::isa_modifiers(modifiers).0 {
                return false;
            }
            let needs_long_form = modifiers.target_bits() != 0
                || path != Path::Vector
                    && match path {
                        Path::GivesMask => !(result.is(Location::VCC) | result.is(Location::EXEC)),
                        _ => !c.is(Location::VCC),
                    };
            match if needs_long_form { None } else { self.short_choice(op, [result, a, b, c]) } {
                Some(Choice(short, swaps)) => {
                    self.apply(inst, Choice(short, swaps));
                    Summary::plain(short, if swaps { with(b, a) } else { with(a, b) })
                }
                None if !self.device.vop3_literal && has_literal() => return false,
                None => {
                    self.shader.set(inst, modifiers | code::form_bits(Form::Vop3));
                    Summary::new(op, code::form_bits(Form::Vop3), Opsel(0), with(a, b))
                }
            }
        } else {
            let is_final = match path {
                Path::Final => true,
                Path::Packed => !has_halves,
                Path::Scalar => !has_literal(),
                _ => false,
            };
            if !is_final || behaviour == Op::MaskChange || self.shader.get::<Constraints>(inst).joined_operands != 0 {
                return false;
            }
            Summary::new(op, modifiers, opsel, with(a, b))
        };
        self.current = inst;
        self.push_summarised(inst, summary, skip_cost.into());
        true
    }
}
