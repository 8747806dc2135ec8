//! Picks the shortest encoding of an ALU instruction, now that its registers are known.

use super::{Linearizer, branches};
use crate::code;
use crate::isa::control::{Sdwa, Select, Unused};
use crate::isa::{self, Device, Form, Format, Location};
use crate::summary::{Nature, Slot, Slots};
use kiln_engine::ir::{Immediate, Modifiers, Opcode, Opsel};
use kiln_engine::{Inst, Shader, Value};

/// A multiply-add's short forms: accumulating, with a literal factor, and with a literal addend.
#[inline(always)]
pub(super) const fn short_multiply_adds(op: isa::Op) -> Option<[isa::Op; 3]> {
    use isa::Op::*;
    match op {
        v_fma_f32 => Some([v_fmac_f32, v_fmamk_f32, v_fmaak_f32]),
        v_fma_f16 => Some([v_fmac_f16, v_fmamk_f16, v_fmaak_f16]),
        v_mad_f32 => Some([v_mac_f32, v_madmk_f32, v_madak_f32]),
        v_dot4_i32_i8 => Some([v_dot4c_i32_i8, v_nop, v_nop]),
        _ => None,
    }
}

/// The scalar opcode that has a literal of 16 bits in its instruction word.
#[inline(always)]
pub(super) const fn with_short_literal(op: isa::Op) -> Option<isa::Op> {
    match op {
        isa::Op::s_mov_b32 => Some(isa::Op::s_movk_i32),
        isa::Op::s_add_i32 => Some(isa::Op::s_addk_i32),
        isa::Op::s_mul_i32 => Some(isa::Op::s_mulk_i32),
        _ => None,
    }
}

/// What an opcode may become in 32 bits: by whether its third operand is where its result goes, and then by whether the
/// first two change places. `s_nop` stands for nothing.
static SHORT_FORMS: [[[isa::Op; 2]; 2]; isa::Op::COUNT] = {
    let (mut forms, mut index) = ([[[isa::Op::s_nop; 2]; 2]; _], 0);
    while index < isa::Op::COUNT {
        let op = isa::Op::ALL[index];
        match (short_multiply_adds(op), op.info().swapped) {
            (Some([accumulate, ..]), _) => forms[index][1] = [accumulate; 2],
            (None, Some(swapped)) => forms[index] = [[op, swapped]; 2],
            (None, None) => forms[index] = [[op, isa::Op::s_nop]; 2],
        }
        index += 1;
    }
    forms
};

/// An opcode with a 32-bit encoding, and whether the first two operands change places.
#[derive(Clone, Copy)]
pub(super) struct Choice(pub isa::Op, pub bool);

impl Choice {
    /// For an instruction without modifiers. The operands are the result and the sources.
    #[inline(always)]
    pub(super) fn find(device: &Device, op: isa::Op, [result, a, b, c]: [Slot; 4]) -> Option<Choice> {
        let forms = &SHORT_FORMS[op as usize][usize::from(c.is(result.location()))];
        let is_short = |op: isa::Op| device.encodings()[op as usize].is_some_and(|known| known.format.is_short_valu());
        // The second source must be a VGPR.
        let swaps = match () {
            _ if b.is_vgpr_or_absent() && is_short(forms[0]) => return Some(Choice(forms[0], false)),
            _ if b.is_vgpr_or_absent() => false,
            _ if a.is_vgpr() && is_short(forms[1]) => return Some(Choice(forms[1], true)),
            _ if a.is_vgpr() => true,
            _ => return None,
        };
        let [_, literal_factor, literal_addend] = short_multiply_adds(op)?;
        let first = if swaps { b } else { a };
        let beside_literal = || device.constant_bus > 1 || first.is_vgpr() || first.location().is_inline();
        let (short, swaps) = match (first.is(Location::LITERAL), c.is(Location::LITERAL)) {
            (true, _) if c.is_vgpr() => (literal_factor, !swaps),
            (false, true) if beside_literal() => (literal_addend, swaps),
            _ => return None,
        };
        (short != isa::Op::v_nop && device.has(short)).then_some(Choice(short, swaps))
    }

    #[inline(always)]
    pub(super) fn apply(self, shader: &mut Shader, inst: Inst) {
        let Choice(op, swaps) = self;
        if swaps {
            shader.operands_mut(inst).swap(0, 1);
        }
        shader.get_mut::<Opcode>(inst).machine = op as u16;
    }
}

/// The form that holds any operands and modifiers.
#[inline(always)]
fn long_form(op: isa::Op) -> Form {
    if Nature::of(op).format == Format::Vop3p { Form::Native } else { Form::Vop3 }
}

impl Linearizer<'_> {
    pub(super) fn scalar_instruction(&mut self, inst: Inst, op: isa::Op) {
        let Some(short) = with_short_literal(op) else { return self.push(inst, 1) };
        let operands = self.shader.operands(inst);
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        let in_place = op == isa::Op::s_mov_b32 || self.location(first) == self.location(self.shader.result(inst));
        if let Some(bits) = self.shader.constant(last).filter(|_| in_place && self.location(last) == Location::LITERAL)
            && let Ok(immediate) = i16::try_from(bits as i32)
        {
            self.shader.get_mut::<Opcode>(inst).machine = short as u16;
            self.shader.set(inst, Immediate((immediate as u16).into()));
            self.shader.set_operands(inst, &[first][..usize::from(op != isa::Op::s_mov_b32)]);
        }
        self.push(inst, 1);
    }

    #[inline(never)]
    pub(super) fn vector_instruction(&mut self, inst: Inst, op: isa::Op) {
        let modifiers = self.shader.get::<Modifiers>(inst);
        if code::form(modifiers) == Form::Native && Nature::of(op).format <= Format::Vop3p {
            let (slots, _) = Slots::of(self.shader, inst);
            let ([a, b, c, _], [result, _]) = (slots.src, slots.dst);
            let form = self.forced_form(inst, op, slots).unwrap_or_else(|| {
                let is_plain = code::isa_modifiers(modifiers) == isa::Modifiers::NONE;
                let Some(choice) = Choice::find(self.device, op, [result, a, b, c]).filter(|_| is_plain) else {
                    return long_form(op);
                };
                choice.apply(self.shader, inst);
                Form::Native
            });
            self.shader.set(inst, Modifiers(modifiers.0 & !code::ROUND_TO_EVEN.0) | code::form_bits(form));
            if !self.device.vop3_literal && form == Form::Vop3 {
                self.move_literal(inst);
            }
        }
        if modifiers.has(code::ROUND_TO_EVEN) {
            self.round_to_even(inst)
        } else {
            self.push(inst, branches::skip_cost(op))
        }
    }

    /// Selection has kept the literal in the hope of a short encoding.
    fn move_literal(&mut self, inst: Inst) {
        let is_literal = |&operand: &Value| self.location(operand) == Location::LITERAL;
        if let Some(slot) = self.shader.operands(inst).iter().position(is_literal) {
            let spare = self.spare_pair(1);
            let [written, read] = [spare; 2].map(|location| self.word(location));
            let literal = std::mem::replace(&mut self.shader.operands_mut(inst)[slot], read);
            self.emit(isa::Op::s_mov_b32, &[written], &[literal]);
        }
    }

    /// The form that halves, lane masks or the opcode leave no choice of.
    #[inline(always)]
    fn forced_form(&mut self, inst: Inst, op: isa::Op, slots: Slots) -> Option<Form> {
        let (info, [a, b, c, d], [result, carry]) = (op.info(), slots.sources(), slots.results());
        let high = |slot: Slot, bit: u8| u8::from(slot.is_high_half()) << bit;
        let halves = high(slots.src[0], 0) | high(slots.src[1], 1) | high(slots.src[2], 2) | high(slots.dst[0], 3);
        let opsel = self.shader.get::<Opsel>(inst).0 | halves;
        // 32-bit encodings with true halves name only the first 128 VGPRs.
        let is_far = |location: Location| location.0 >> 7 == Location::vgpr(128).0 >> 7;
        let reaches_far = self.device.true16 && is_far(a) | is_far(b) | is_far(c) | is_far(result);
        let masks_are_vcc = (info.src[2].ty != isa::Type::Mask || c == Location::VCC)
            && (info.dst_count < 2 || carry == Location::VCC)
            && (info.dst[0].ty != isa::Type::Mask || matches!(result, Location::VCC | Location::EXEC));
        match () {
            _ if d.is_some() => Some(Form::Native),
            _ if opsel != 0 => Some(self.select_halves(inst, op, opsel)),
            _ if reaches_far && op.opsel_mask(self.device) != 0 => Some(long_form(op)),
            _ if info.short_only => Some(Form::Native),
            _ => (!masks_are_vcc).then(|| long_form(op)),
        }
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
