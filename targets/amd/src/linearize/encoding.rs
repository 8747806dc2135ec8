//! Picks the shortest encoding of an ALU instruction, now that its registers are known.

use super::{Linearizer, branches};
use crate::code;
use crate::isa::control::{Sdwa, Select, Unused};
use crate::isa::{self, Form, Format, Location};
use crate::summary::{Nature, Slots, Summary, Traits};
use kiln_engine::ir::{Immediate, Modifiers, Opcode, Opsel};
use kiln_engine::{Inst, Value};

/// A multiply-add's short forms: accumulating, with a literal factor, and with a literal addend.
#[inline]
fn short_multiply_adds(op: isa::Op) -> Option<[isa::Op; 3]> {
    use isa::Op::*;
    match op {
        v_fma_f32 => Some([v_fmac_f32, v_fmamk_f32, v_fmaak_f32]),
        v_fma_f16 => Some([v_fmac_f16, v_fmamk_f16, v_fmaak_f16]),
        v_mad_f32 => Some([v_mac_f32, v_madmk_f32, v_madak_f32]),
        v_dot4_i32_i8 => Some([v_dot4c_i32_i8, v_nop, v_nop]),
        _ => None,
    }
}

/// A vector instruction while its encoding is chosen. The store gets the result.
struct Choice {
    op: isa::Op,
    slots: Slots,
    /// Its first two operands have changed places.
    swapped: bool,
}

impl Choice {
    #[inline(always)]
    fn replace(&mut self, op: isa::Op, swapped: bool) -> Form {
        (self.op, self.swapped) = (op, swapped);
        Form::Native
    }
}

impl Linearizer<'_> {
    fn set_op(&mut self, inst: Inst, op: isa::Op) {
        self.shader.get_mut::<Opcode>(inst).machine = op as u16;
    }

    /// A literal of 16 bits fits the instruction word of some scalar instructions.
    pub(super) fn scalar_instruction(&mut self, inst: Inst, op: isa::Op) {
        let short = match op {
            isa::Op::s_mov_b32 => isa::Op::s_movk_i32,
            isa::Op::s_add_i32 => isa::Op::s_addk_i32,
            isa::Op::s_mul_i32 => isa::Op::s_mulk_i32,
            _ => return self.push(inst, 1),
        };
        let operands = self.shader.operands(inst);
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        let in_place = op == isa::Op::s_mov_b32 || self.location(first) == self.location(self.shader.result(inst));
        if let Some(bits) = self.shader.constant(last).filter(|_| in_place && self.location(last) == Location::LITERAL)
            && let Ok(immediate) = i16::try_from(bits as i32)
        {
            self.set_op(inst, short);
            self.shader.set(inst, Immediate((immediate as u16).into()));
            self.shader.set_operands(inst, &[first][..usize::from(op != isa::Op::s_mov_b32)]);
        }
        self.push(inst, 1);
    }

    #[inline(never)]
    pub(super) fn vector_instruction(&mut self, inst: Inst, op: isa::Op) {
        let given = self.shader.get::<Modifiers>(inst);
        let mut choice = Choice { op, slots: Slots::of(self.shader, inst), swapped: false };
        let mut modifiers = given;
        if code::form(given) == Form::Native && Nature::of(op).format <= Format::Vop3p {
            let form = self.choose_form(inst, &mut choice, given);
            modifiers = Modifiers(given.0 & !code::ROUND_TO_EVEN.0) | code::form_bits(form);
            self.shader.set(inst, modifiers);
            self.set_op(inst, choice.op);
            if choice.swapped {
                choice.slots.swap_first_sources();
                self.shader.operands_mut(inst).swap(0, 1);
            }
            if !self.device.vop3_literal && form == Form::Vop3 && choice.slots.src.contains(&Location::LITERAL) {
                self.move_literal(inst);
                choice.slots = Summary::of(self.shader, inst).slots;
            }
        }
        if given.has(code::ROUND_TO_EVEN) {
            return self.round_to_even(inst);
        }
        let summary = Summary::new(choice.op, modifiers, self.shader.get(inst), choice.slots);
        self.push_summarised(inst, summary, branches::skip_cost(choice.op));
    }

    /// Selection has kept the literal in the hope of a short encoding.
    #[cold]
    fn move_literal(&mut self, inst: Inst) {
        let is_literal = |&operand: &Value| self.location(operand) == Location::LITERAL;
        if let Some(slot) = self.shader.operands(inst).iter().position(is_literal) {
            let spare = self.spare_pair(1);
            let [written, read] = [spare; 2].map(|location| self.word(location));
            let literal = std::mem::replace(&mut self.shader.operands_mut(inst)[slot], read);
            self.emit(isa::Op::s_mov_b32, &[written], &[literal]);
        }
    }

    #[inline(always)]
    fn choose_form(&mut self, inst: Inst, choice: &mut Choice, modifiers: Modifiers) -> Form {
        let (op, [a, b, ..], nature) = (choice.op, choice.slots.src, Nature::of(choice.op));
        let long = if nature.format == Format::Vop3p { Form::Native } else { Form::Vop3 };
        let selects_halves = choice.slots.may_have_halves() | (self.shader.get::<Opsel>(inst).0 != 0);
        if nature.traits.has(Traits::IRREGULAR) | selects_halves
            && let Some(form) = self.forced_form(inst, op, choice.slots, long)
        {
            return form;
        }
        if code::isa_modifiers(modifiers) != isa::Modifiers::NONE {
            return long;
        }
        if let Some(short_forms) = short_multiply_adds(op) {
            return self.shorten_multiply_add(choice, short_forms).unwrap_or(long);
        }
        let is_short = |op: isa::Op| op.encoding(self.device).is_some_and(|encoding| encoding.format.is_short_valu());
        match () {
            _ if !is_short(op) => long,
            _ if b.is_vgpr() | b.is_none() => Form::Native,
            _ => match op.info().swapped {
                Some(swapped) if a.is_vgpr() && is_short(swapped) => choice.replace(swapped, true),
                _ => Form::Vop3,
            },
        }
    }

    /// The form that halves, lane masks or the opcode leave no choice of.
    #[inline(never)]
    fn forced_form(&mut self, inst: Inst, op: isa::Op, slots: Slots, long: Form) -> Option<Form> {
        let (info, [a, b, c, d], [result, carry]) = (op.info(), slots.src, slots.dst);
        if d.is_some() {
            return Some(Form::Native);
        }
        let mut opsel = self.shader.get::<Opsel>(inst).0;
        if slots.may_have_halves() {
            let is_high = |value: Value| u8::from(self.shader.register(value).is_high_half());
            opsel |= self.shader.operands(inst).iter().rev().fold(0, |bits, &operand| bits << 1 | is_high(operand));
            opsel |= is_high(self.shader.result(inst)) << 3;
        }
        // 32-bit encodings with true halves name only the first 128 VGPRs.
        let is_far = |location: Location| location.is_vgpr() && location.number() >= 128;
        let masks_are_vcc = (info.src[2].ty != isa::Type::Mask || c == Location::VCC)
            && (info.dst_count < 2 || carry == Location::VCC)
            && (info.dst[0].ty != isa::Type::Mask || matches!(result, Location::VCC | Location::EXEC));
        match () {
            _ if opsel != 0 => Some(self.select_halves(inst, op, opsel)),
            _ if self.device.true16 && [a, b, c, result].into_iter().any(is_far) && op.opsel_mask(self.device) != 0 => {
                Some(long)
            }
            _ if info.short_only => Some(Form::Native),
            _ => (!masks_are_vcc).then_some(long),
        }
    }

    #[inline(always)]
    fn shorten_multiply_add(&self, choice: &mut Choice, forms: [isa::Op; 3]) -> Option<Form> {
        let ([accumulate, literal_factor, literal_addend], [a, b, addend, _]) = (forms, choice.slots.src);
        // The second factor must be a VGPR.
        let swaps = !b.is_vgpr();
        let [first, second] = if swaps { [b, a] } else { [a, b] };
        let beside_literal = || self.device.constant_bus > 1 || first.is_vgpr() || first.is_inline();
        let (short, swaps) = match () {
            _ if !second.is_vgpr() => return None,
            _ if addend == choice.slots.dst[0] && self.device.has(accumulate) => (accumulate, swaps),
            _ if first == Location::LITERAL && addend.is_vgpr() => (literal_factor, !swaps),
            _ if addend == Location::LITERAL && first != addend && beside_literal() => (literal_addend, swaps),
            _ => return None,
        };
        (short != isa::Op::v_nop && self.device.has(short)).then(|| choice.replace(short, swaps))
    }

    /// Selection has made sure that one of the two ways is there.
    fn select_halves(&mut self, inst: Inst, op: isa::Op, opsel: u8) -> Form {
        let info = op.info();
        if opsel & !op.opsel_mask(self.device) == 0 {
            self.shader.set(inst, Opsel(opsel));
            return if info.format == Format::Vop3p { Form::Native } else { Form::Vop3 };
        }
        let select = |ty: isa::Type, bit: u8| match ty.is_half() {
            true if opsel >> bit & 1 != 0 => Select::Word1,
            true => Select::Word0,
            false => Select::Dword,
        };
        let dst = select(info.dst[0].ty, 3);
        let unused = if dst == Select::Dword { Unused::Pad } else { Unused::Preserve };
        let control =
            Sdwa { dst, unused, src0: select(info.src[0].ty, 0), src1: select(info.src[1].ty, 1), ..Sdwa::default() };
        self.shader.set(inst, Opsel(0));
        self.shader.set(inst, Immediate(control.pack()));
        Form::Sdwa
    }
}
