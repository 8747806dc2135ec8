//! Picks the shortest encoding of an ALU instruction, now that its registers are known.

use super::{Linearizer, branches};
use crate::code;
use crate::isa::control::{Sdwa, Select, Unused};
use crate::isa::{self, Form, Format, Location};
use kiln_engine::ir::{Immediate, Modifiers, Opcode, Operands, Opsel, Register};
use kiln_engine::{Inst, Value};

/// A multiply-add's short forms: accumulating, with a literal factor, and with a literal addend.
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

fn is_vgpr(register: Register) -> bool {
    code::location(register).is_vgpr()
}

fn is_literal(register: Register) -> bool {
    code::location(register) == Location::LITERAL
}

impl Linearizer<'_> {
    fn set_op(&mut self, inst: Inst, op: isa::Op) {
        self.shader.get_mut::<Opcode>(inst).machine = op as u16;
    }

    /// A literal of 16 bits fits the instruction word of some scalar instructions.
    pub(super) fn scalar_instruction(&mut self, inst: Inst, op: isa::Op) {
        self.push(inst, 1);
        let short = match op {
            isa::Op::s_mov_b32 => isa::Op::s_movk_i32,
            isa::Op::s_add_i32 => isa::Op::s_addk_i32,
            isa::Op::s_mul_i32 => isa::Op::s_mulk_i32,
            _ => return,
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
    }

    #[inline]
    pub(super) fn vector_instruction(&mut self, inst: Inst, op: isa::Op) {
        let modifiers = self.shader.get::<Modifiers>(inst);
        if code::form(modifiers) == Form::Native && op.info().format <= Format::Vop3p {
            let form = self.choose_form(inst, op, modifiers);
            if !self.device.vop3_literal && form == Form::Vop3 {
                self.move_literal(inst);
            }
            self.shader.set(inst, Modifiers(modifiers.0 & !code::ROUND_TO_EVEN.0) | code::form_bits(form));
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

    #[inline]
    fn choose_form(&mut self, inst: Inst, op: isa::Op, modifiers: Modifiers) -> Form {
        let (info, list) = (op.info(), self.shader.get::<Operands>(inst).0);
        if list.len() > 3 {
            return Form::Native;
        }
        let operands = list.padded();
        let result = self.shader.register(self.shader.result(inst));
        let register = |operand: Value| if operand.is_some() { self.shader.register(operand) } else { Register(0) };
        let registers = [register(operands[0]), register(operands[1]), register(operands[2])];
        let odd =
            (registers[0].0 & 1 | (registers[1].0 & 1) << 1 | (registers[2].0 & 1) << 2 | (result.0 & 1) << 3) as u8;
        let opsel = self.shader.get::<Opsel>(inst).0 | odd;
        if opsel != 0 {
            return self.select_halves(inst, op, opsel);
        }
        let long = if info.format == Format::Vop3p { Form::Native } else { Form::Vop3 };
        // 32-bit encodings with true halves name only the first 128 VGPRs.
        let is_far = |register: &Register| code::location(*register) >= Location::vgpr(128);
        let out_of_reach =
            self.device.true16 && registers.iter().chain([&result]).any(is_far) && op.opsel_mask(self.device) != 0;
        if code::isa_modifiers(modifiers) != isa::Modifiers::NONE || out_of_reach {
            return long;
        }
        if let Some(short_forms) = short_multiply_adds(op) {
            return if self.shorten_multiply_add(inst, short_forms, registers, result) { Form::Native } else { long };
        }
        if info.short_only || !op.format(self.device).is_short_valu() {
            return if info.short_only { Form::Native } else { long };
        }
        let masks_are_vcc = (info.src[2].ty != isa::Type::Mask || code::location(registers[2]) == Location::VCC)
            && (info.dst_count < 2 || self.location(self.shader.results(inst)[1]) == Location::VCC)
            && (info.dst[0].ty != isa::Type::Mask || matches!(code::location(result), Location::VCC | Location::EXEC));
        if !masks_are_vcc {
            return Form::Vop3;
        }
        if list.len() == 1 || is_vgpr(registers[1]) {
            return Form::Native;
        }
        let is_short = |&swapped: &isa::Op| self.device.has(swapped) && swapped.format(self.device).is_short_valu();
        let Some(swapped) = info.swapped.filter(|_| is_vgpr(registers[0])).filter(is_short) else { return Form::Vop3 };
        self.set_op(inst, swapped);
        self.shader.operands_mut(inst).swap(0, 1);
        Form::Native
    }

    fn shorten_multiply_add(
        &mut self,
        inst: Inst,
        forms: [isa::Op; 3],
        registers: [Register; 3],
        result: Register,
    ) -> bool {
        let [accumulate, literal_factor, literal_addend] = forms;
        // The second factor must be a VGPR.
        let [a, b] = if is_vgpr(registers[1]) { [0, 1] } else { [1, 0] };
        let [first, second, addend] = [registers[a], registers[b], registers[2]];
        let beside_literal = self.device.constant_bus > 1 || is_vgpr(first) || code::location(first).is_inline();
        let (short, order) = match () {
            _ if !is_vgpr(second) => return false,
            _ if addend == result && self.device.has(accumulate) => (accumulate, [a, b, 2]),
            _ if is_literal(first) && is_vgpr(addend) => (literal_factor, [b, a, 2]),
            _ if is_literal(addend) && !is_literal(first) && beside_literal => (literal_addend, [a, b, 2]),
            _ => return false,
        };
        let exists = short != isa::Op::v_nop && self.device.has(short);
        if exists {
            let operands = self.shader.get::<Operands>(inst).0.padded();
            self.set_op(inst, short);
            self.shader.set_operands(inst, &order.map(|index| operands[index]));
        }
        exists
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
