//! The layouts of the vector ALU and interpolation formats. Each returns its size in dwords, without a literal.

use super::coder::{ABSENT, Coder};
use super::header::VOPD_PREFIX;
use crate::Generation::*;
use crate::control::{Dpp, Dpp8, Interp, Sdwa};
use crate::{File, Form, Format, Instruction, Location, Op, Operand, Type};

/// Values of the first source field that announce another dword.
const SDWA: u32 = 249;
const DPP16: u32 = 250;
const DPP8: u32 = 233;
const DPP8_FETCH_INACTIVE: u32 = 234;

/// Bit numbers in [`Modifiers`](crate::Modifiers).
const NEG: u32 = 0;
const ABS: u32 = 3;
const CLAMP: u32 = 6;
const OMOD: u32 = 7;

impl<const READ: bool> Coder<'_, READ> {
    /// VOP1, VOP2 and VOPC, with their SDWA and DPP dwords.
    #[inline(always)]
    pub fn short_valu(&mut self, instruction: &mut Instruction, format: Format) -> usize {
        let info = self.info;
        if READ {
            self.implicit_masks(instruction);
        }
        if info.src_count == 0 {
            return 1;
        }
        if format != Format::Vopc {
            self.register(&mut instruction.dst[0], info.dst[0], 17);
            self.half(&mut instruction.dst[0], info.dst[0], &mut instruction.opsel, 3, 24);
        }
        if info.src[1].file == File::Literal {
            self.vgpr(&mut instruction.src[2], 9);
            self.half(&mut instruction.src[2], info.src[2], &mut instruction.opsel, 2, 16);
        } else if format != Format::Vop1 {
            self.register(&mut instruction.src[1], info.src[1], 9);
            self.half(&mut instruction.src[1], info.src[1], &mut instruction.opsel, 1, 16);
        }
        self.first_source(instruction, 0, [Form::Dpp16, Form::Dpp8]);
        match instruction.form {
            Form::Sdwa => self.sdwa(instruction, format),
            Form::Dpp16 | Form::Dpp8 => {
                self.dpp(instruction, 32);
                self.half(&mut instruction.src[0], info.src[0], &mut instruction.opsel, 0, 39);
            }
            _ => {
                self.half(&mut instruction.src[0], info.src[0], &mut instruction.opsel, 0, 7);
                if matches!(instruction.op, Op::v_swap_b32 | Op::v_swap_b16) {
                    self.set(&mut instruction.dst[1], instruction.src[0]);
                }
                return 1;
            }
        }
        2
    }

    /// The lane masks that have no field.
    fn implicit_masks(&self, instruction: &mut Instruction) {
        let locations = instruction.dst.iter_mut().chain(&mut instruction.src);
        for (location, operand) in locations.zip(self.info.dst.iter().chain(&self.info.src)) {
            if operand.ty == Type::Mask {
                *location = if self.info.writes_exec && self.since(Gfx10) { Location::EXEC } else { Location::VCC };
            }
        }
    }

    /// From GFX11, the top bit of a 16-bit operand's VGPR number selects the half.
    #[inline(always)]
    fn half(&mut self, location: &mut Location, operand: Operand, opsel: &mut u8, bit: u32, at: u32) {
        if self.device.true16 && operand.ty.is_half() && location.is_vgpr() {
            self.part(opsel, bit, at, 1);
            self.set(location, Location(location.0 & !0x80));
        }
    }

    /// The first source, or the mark of the form that moves it to a later dword.
    #[inline(always)]
    fn first_source(&mut self, instruction: &mut Instruction, at: u32, [dpp16, dpp8]: [Form; 2]) {
        let value = match instruction.form {
            Form::Native | Form::Vop3 | Form::Dual => self.renumber(instruction.src[0].0.into()),
            Form::Sdwa => SDWA,
            Form::Dpp16 | Form::Vop3Dpp16 => DPP16,
            Form::Dpp8 | Form::Vop3Dpp8 => DPP8 + u32::from(Dpp8::unpack(instruction.control).fetch_inactive),
        };
        match self.bits(value, at, 9) {
            _ if !READ => {}
            SDWA if at == 0 && self.device.sdwa => instruction.form = Form::Sdwa,
            DPP16 if self.device.dpp => instruction.form = dpp16,
            mark @ (DPP8 | DPP8_FETCH_INACTIVE) if self.device.dpp8 => {
                instruction.form = dpp8;
                instruction.control = Dpp8 { lanes: 0, fetch_inactive: mark != DPP8 }.pack();
            }
            number => instruction.src[0] = Location(self.renumber(number) as u16),
        }
    }

    #[inline(always)]
    fn sdwa(&mut self, instruction: &mut Instruction, format: Format) {
        let mut sdwa = if READ { Sdwa::default() } else { Sdwa::unpack(instruction.control) };
        let modifiers = &mut instruction.modifiers.0;
        if format == Format::Vopc && self.device.sdwa_scalar {
            let elsewhere = instruction.dst[0] != Location::VCC && !(self.info.writes_exec && self.since(Gfx10));
            if self.bits(elsewhere.into(), 47, 1) != 0 {
                self.source(&mut instruction.dst[0], 40, 7);
            }
        } else {
            self.part(modifiers, CLAMP, 45, 1);
        }
        if format != Format::Vopc {
            self.field(&mut sdwa.dst, 40, 3);
            self.field(&mut sdwa.unused, 43, 2);
            self.part(modifiers, OMOD, 46, 2);
        }
        let sources = [(&mut sdwa.src0, &mut sdwa.sext0, 32), (&mut sdwa.src1, &mut sdwa.sext1, 9)];
        for (slot, (select, sext, number_at)) in (0..1 + u32::from(format != Format::Vop1)).zip(sources) {
            let (source, at) = (&mut instruction.src[slot as usize], 48 + 8 * slot);
            self.field(select, at, 3);
            self.flag(sext, at + 3);
            self.part(modifiers, NEG + slot, at + 4, 1);
            self.part(modifiers, ABS + slot, at + 5, 1);
            let scalar = self.bits((!source.is_vgpr()).into(), at + 7, 1) != 0;
            if scalar { self.source(source, number_at, 8) } else { self.vgpr(source, number_at) }
        }
        self.set(&mut instruction.control, sdwa.pack());
    }

    #[inline(always)]
    fn dpp(&mut self, instruction: &mut Instruction, at: u32) {
        self.vgpr(&mut instruction.src[0], at);
        if matches!(instruction.form, Form::Dpp8 | Form::Vop3Dpp8) {
            let mut dpp = Dpp8::unpack(instruction.control);
            self.field(&mut dpp.lanes, at + 8, 24);
            return self.set(&mut instruction.control, dpp.pack());
        }
        let mut dpp = Dpp::unpack(instruction.control);
        self.field(&mut dpp.pattern, at + 8, 9);
        self.flag(&mut dpp.fetch_inactive, at + 18);
        self.flag(&mut dpp.bound_ctrl, at + 19);
        self.field(&mut dpp.bank_mask, at + 24, 4);
        self.field(&mut dpp.row_mask, at + 28, 4);
        self.set(&mut instruction.control, dpp.pack());
        for slot in 0..if instruction.form == Form::Dpp16 { 2 } else { 0 } {
            self.part(&mut instruction.modifiers.0, NEG + slot, at + 20 + 2 * slot, 1);
            self.part(&mut instruction.modifiers.0, ABS + slot, at + 21 + 2 * slot, 1);
        }
    }

    /// VOP3 and VOP3P, with their DPP dword.
    #[inline(always)]
    pub fn vop3(&mut self, instruction: &mut Instruction, packed: bool) -> usize {
        let info = self.info;
        let modifiers = &mut instruction.modifiers.0;
        self.register(&mut instruction.dst[0], info.dst[0], 0);
        if info.dst_count == 2 {
            self.source(&mut instruction.dst[1], 8, 7);
        } else {
            self.part(modifiers, ABS, 8, 3);
        }
        if self.since(Gfx8) {
            self.part(modifiers, CLAMP, 15, 1);
        } else if info.dst_count != 2 {
            self.part(modifiers, CLAMP, 11, 1);
        }
        self.part(modifiers, NEG, 61, 3);
        if packed {
            // Where opsel_hi has no meaning its bits are set.
            let meaningful = instruction.op.opsel_mask(self.device) >> 4;
            let mut high = instruction.opsel >> 4 | if READ { 0 } else { !meaningful };
            self.part(&mut instruction.opsel, 0, 11, 3);
            self.part(&mut high, 0, 59, 2);
            self.part(&mut high, 2, 14, 1);
            let opsel = instruction.opsel | (high & meaningful) << 4;
            self.set(&mut instruction.opsel, opsel);
        } else {
            self.part(modifiers, OMOD, 59, 2);
            if info.dst_count != 2 && self.since(Gfx9) {
                self.field(&mut instruction.opsel, 11, 4);
            }
        }
        for slot in 1..3 {
            if self.encodes(slot) {
                self.source(&mut instruction.src[slot], 32 + 9 * slot as u32, 9);
            }
        }
        if info.src[3].ty == Type::Mask {
            self.set(&mut instruction.src[3], Location::VCC);
        }
        if info.src_count != 0 {
            self.first_source(instruction, 32, [Form::Vop3Dpp16, Form::Vop3Dpp8]);
        }
        if !matches!(instruction.form, Form::Vop3Dpp16 | Form::Vop3Dpp8) {
            return 2;
        }
        self.dpp(instruction, 64);
        3
    }

    #[inline(always)]
    pub fn vopd(&mut self, instruction: &mut Instruction) -> usize {
        let halves = instruction.halves();
        self.bits(VOPD_PREFIX, 26, 6);
        for (half, (opcode_at, width, at)) in [(22, 4, 0), (17, 5, 32)].into_iter().enumerate() {
            let info = halves[half].op.info();
            self.bits(info.dual.unwrap_or_default().into(), opcode_at, width);
            self.source(&mut instruction.src[2 * half], at, 9);
            self.used_vgpr(&mut instruction.src[2 * half + 1], info.src[1], at + 9);
        }
        self.vgpr(&mut instruction.dst[0], 56);
        let pair = self.bits(u32::from(instruction.dst[1].0) >> 1, 49, 7) as u16;
        let second = Location::vgpr((pair & 127) << 1 | !instruction.dst[0].0 & 1);
        self.set(&mut instruction.dst[1], second);
        2
    }

    #[inline(always)]
    pub fn vintrp(&mut self, instruction: &mut Instruction) -> usize {
        let mut interp = Interp::unpack(instruction.control);
        if instruction.op == Op::v_interp_mov_f32 {
            self.field(&mut interp.parameter, 0, 2);
        } else {
            self.vgpr(&mut instruction.src[0], 0);
        }
        self.field(&mut interp.channel, 8, 2);
        self.field(&mut interp.attribute, 10, 6);
        self.vgpr(&mut instruction.dst[0], 18);
        self.set(&mut instruction.control, interp.pack());
        1
    }

    /// The attribute takes the place of VOP3's first source.
    #[inline(always)]
    pub fn vop3_interp(&mut self, instruction: &mut Instruction) -> usize {
        let mut interp = Interp::unpack(instruction.control);
        self.vgpr(&mut instruction.dst[0], 0);
        self.part(&mut instruction.modifiers.0, CLAMP, 15, 1);
        self.field(&mut interp.attribute, 32, 6);
        self.field(&mut interp.channel, 38, 2);
        self.flag(&mut interp.high, 40);
        for slot in 0..u32::from(self.info.src_count.min(2)) {
            self.source(&mut instruction.src[slot as usize], 41 + 9 * slot, 9);
            self.part(&mut instruction.modifiers.0, ABS + slot, 9 + slot, 1);
            self.part(&mut instruction.modifiers.0, NEG + slot, 62 + slot, 1);
        }
        self.set(&mut instruction.control, interp.pack());
        2
    }

    #[inline(always)]
    pub fn vinterp(&mut self, instruction: &mut Instruction) -> usize {
        let mut interp = Interp::unpack(instruction.control);
        self.vgpr(&mut instruction.dst[0], 0);
        self.field(&mut interp.wait_exp, 8, 3);
        self.field(&mut instruction.opsel, 11, 4);
        self.part(&mut instruction.modifiers.0, CLAMP, 15, 1);
        for slot in 0..3 {
            self.source(&mut instruction.src[slot], 32 + 9 * slot as u32, 9);
        }
        self.part(&mut instruction.modifiers.0, NEG, 61, 3);
        self.set(&mut instruction.control, interp.pack());
        2
    }

    #[inline(always)]
    pub fn ldsdir(&mut self, instruction: &mut Instruction) -> usize {
        let mut interp = Interp::unpack(instruction.control);
        self.vgpr(&mut instruction.dst[0], 0);
        self.field(&mut interp.channel, 8, 2);
        self.field(&mut interp.attribute, 10, 6);
        self.field(&mut interp.wait_vdst, 16, 4);
        // The field is a count, so zero waits.
        let count = self.bits((!interp.wait_vsrc).into(), if self.since(Gfx12) { 23 } else { ABSENT }, 1);
        interp.wait_vsrc = count == 0;
        self.set(&mut instruction.control, interp.pack());
        1
    }
}
