//! The text of vector ALU and interpolation instructions.

use super::Printer;
use crate::control::{Dpp, Dpp8, Interp, Sdwa};
use crate::{Form, Format, Generation, Location, Op, Type};

const SELECTS: [&str; 7] = ["BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"];

impl Printer<'_> {
    pub(super) fn valu(&mut self, format: Format) {
        let (op, form) = (self.instruction.op, self.instruction.form);
        let two_forms = format.is_short_valu() && op.has_vop3(self.device);
        self.text.push_str(match form {
            Form::Sdwa => "_sdwa",
            Form::Dpp16 | Form::Dpp8 => "_dpp",
            Form::Vop3Dpp16 | Form::Vop3Dpp8 => "_e64_dpp",
            Form::Vop3 if two_forms => "_e64",
            Form::Native if two_forms => "_e32",
            _ => "",
        });
        self.valu_operands(true);
        match format {
            Format::Vop3p => self.packed_modifiers(),
            Format::Vinterp => {}
            _ if format == Format::Vop3 || form.is_vop3() => self.opsel(),
            _ => {}
        }
        self.flag("clamp", self.instruction.modifiers.clamp());
        self.text.push_str(["", " mul:2", " mul:4", " div:2"][usize::from(self.instruction.modifiers.omod())]);
        let control = self.instruction.control;
        match form {
            Form::Sdwa => self.sdwa(format),
            Form::Dpp16 | Form::Vop3Dpp16 => self.dpp(),
            Form::Dpp8 | Form::Vop3Dpp8 => {
                let dpp = Dpp8::unpack(control);
                self.list("dpp8", (0..8).map(|lane| dpp.lanes >> (3 * lane) & 7));
                self.flag("fi:1", dpp.fetch_inactive);
            }
            _ if format == Format::Vinterp => write!(self, " wait_exp:{}", Interp::unpack(control).wait_exp),
            _ => {}
        }
    }

    fn valu_operands(&mut self, with_masks: bool) {
        let op = self.instruction.op;
        let info = op.info();
        let written = match op {
            Op::v_swap_b32 | Op::v_swap_b16 => 1,
            _ if info.writes_exec && self.since(Generation::Gfx10) => 0,
            _ => info.dst_count.into(),
        };
        for slot in 0..written {
            self.dst(slot);
            self.half(self.instruction.dst[slot], info.dst[slot].ty, 3);
        }
        for slot in 0..usize::from(info.src_count.min(3)) {
            if info.tied != Some(slot as u8) && (with_masks || info.src[slot].ty != Type::Mask) {
                self.modified_source(slot);
            }
        }
    }

    fn half(&mut self, location: Location, ty: Type, bit: usize) {
        if self.device.true16 && ty.is_half() && location.is_vgpr() && !self.instruction.op.info().mix {
            self.text.push_str(if self.instruction.opsel >> bit & 1 != 0 { ".h" } else { ".l" });
        }
    }

    fn modified_source(&mut self, slot: usize) {
        let (info, location) = (self.instruction.op.info(), self.instruction.src[slot]);
        let inline = info.format != Format::Vop3p || info.mix;
        let (neg, abs) =
            (inline && self.instruction.modifiers.neg(slot), inline && self.instruction.modifiers.abs(slot));
        let sdwa = Sdwa::unpack(self.instruction.control);
        let sext = self.instruction.form == Form::Sdwa && [sdwa.sext0, sdwa.sext1, false][slot];
        let (open, close) = match (neg, abs) {
            _ if sext => ("sext(", ")"),
            (true, true) => ("-|", "|"),
            (true, false) if location.is_constant() => ("neg(", ")"),
            (true, false) => ("-", ""),
            (false, true) => ("|", "|"),
            (false, false) => ("", ""),
        };
        self.next_operand().text.push_str(open);
        self.source_value(slot);
        self.half(location, info.src[slot].ty, slot);
        self.text.push_str(close);
    }

    fn list(&mut self, name: &str, values: impl Iterator<Item = u32>) {
        write!(self, " {name}:");
        for (index, value) in values.enumerate() {
            write!(self, "{}{value}", if index == 0 { '[' } else { ',' });
        }
        self.text.push(']');
    }

    fn bit_list(&mut self, name: &str, bits: u8, count: u8, usual: u8) {
        if (bits ^ usual) & ((1 << count) - 1) != 0 {
            self.list(name, (0..count).map(|bit| u32::from(bits >> bit & 1)));
        }
    }

    /// The list has a place for each source, then one for the destination.
    fn opsel(&mut self) {
        let (op, opsel) = (self.instruction.op, self.instruction.opsel);
        if op.is_permlane16() {
            return self.bit_list("op_sel", opsel, 2, 0);
        }
        let named = |slot: usize| self.device.true16 && self.instruction.src[slot].is_vgpr();
        if self.device.true16 && (0..3).all(|slot| opsel >> slot & 1 == 0 || named(slot)) {
            return;
        }
        let info = op.info();
        let sources = info.src_count.min(3);

        self.bit_list("op_sel", opsel & 7 | opsel >> 3 << sources, sources + u8::from(info.dst[0].ty != Type::Mask), 0);
    }

    fn packed_modifiers(&mut self) {
        let (op, opsel, modifiers) = (self.instruction.op, self.instruction.opsel, self.instruction.modifiers);
        let (info, sources) = (op.info(), op.info().src_count.min(3));
        self.bit_list("op_sel", opsel, sources, 0);
        if op.opsel_mask(self.device) >> 4 != 0 {
            self.bit_list("op_sel_hi", opsel >> 4, sources, if info.mix { 0 } else { 7 });
        }
        if !info.mix {
            self.bit_list("neg_lo", modifiers.neg_bits(), sources, 0);
            self.bit_list("neg_hi", modifiers.abs_bits(), sources, 0);
        }
    }

    fn sdwa(&mut self, format: Format) {
        let sdwa = Sdwa::unpack(self.instruction.control);
        if format != Format::Vopc {
            let unused = ["PAD", "SEXT", "PRESERVE"][sdwa.unused as usize];
            write!(self, " dst_sel:{} dst_unused:UNUSED_{unused}", SELECTS[sdwa.dst as usize]);
        }
        write!(self, " src0_sel:{}", SELECTS[sdwa.src0 as usize]);
        if format != Format::Vop1 {
            write!(self, " src1_sel:{}", SELECTS[sdwa.src1 as usize]);
        }
    }

    fn dpp(&mut self) {
        let dpp = Dpp::unpack(self.instruction.control);
        let distance = dpp.pattern & 15;
        match (dpp.pattern, dpp.pattern - distance) {
            (0..=0xff, _) => self.list("quad_perm", (0..4).map(|lane| u32::from(dpp.pattern >> (2 * lane) & 3))),
            (Dpp::WAVE_SHL1, _) => write!(self, " wave_shl:1"),
            (Dpp::WAVE_ROL1, _) => write!(self, " wave_rol:1"),
            (Dpp::WAVE_SHR1, _) => write!(self, " wave_shr:1"),
            (Dpp::WAVE_ROR1, _) => write!(self, " wave_ror:1"),
            (Dpp::ROW_MIRROR, _) => write!(self, " row_mirror"),
            (Dpp::ROW_HALF_MIRROR, _) => write!(self, " row_half_mirror"),
            (Dpp::ROW_BCAST15, _) => write!(self, " row_bcast:15"),
            (Dpp::ROW_BCAST31, _) => write!(self, " row_bcast:31"),
            (_, Dpp::ROW_SHL) => write!(self, " row_shl:{distance}"),
            (_, Dpp::ROW_SHR) => write!(self, " row_shr:{distance}"),
            (_, Dpp::ROW_ROR) => write!(self, " row_ror:{distance}"),
            (_, Dpp::ROW_SHARE) => write!(self, " row_share:{distance}"),
            (_, Dpp::ROW_XMASK) => write!(self, " row_xmask:{distance}"),
            (pattern, _) => write!(self, " reserved:{pattern:#x}"),
        }
        write!(self, " row_mask:{:#x} bank_mask:{:#x}", dpp.row_mask, dpp.bank_mask);
        self.flag("bound_ctrl:1", dpp.bound_ctrl);
        self.flag("fi:1", dpp.fetch_inactive);
    }

    pub(super) fn vopd(&mut self) {
        for (half, before) in self.instruction.halves().into_iter().zip(["", " :: "]) {
            let name = &half.op.mnemonic(self.device)["v_".len()..];
            write!(self, "{before}v_dual_{name}");
            (self.instruction, self.separator) = (half, " ");
            self.valu_operands(false);
        }
    }

    fn attribute(&mut self) {
        let interp = Interp::unpack(self.instruction.control);
        write!(self.next_operand(), "attr{}.{}", interp.attribute, ['x', 'y', 'z', 'w'][usize::from(interp.channel)]);
    }

    pub(super) fn interpolation(&mut self, format: Format) {
        let (op, interp) = (self.instruction.op, Interp::unpack(self.instruction.control));
        if format == Format::Vintrp && self.since(Generation::Gfx8) {
            self.text.push_str("_e32");
        }
        self.dst(0);
        match op {
            Op::v_interp_mov_f32 => write!(self.next_operand(), "{}", ["p10", "p20", "p0"][interp.parameter as usize]),
            _ => self.modified_source(0),
        }
        self.attribute();
        if format == Format::Vop3Interp && op.info().src_count == 2 {
            self.modified_source(1);
        }
        self.flag("high", interp.high);
        self.flag("clamp", self.instruction.modifiers.clamp());
    }

    pub(super) fn ldsdir(&mut self) {
        let interp = Interp::unpack(self.instruction.control);
        self.dst(0);
        if self.instruction.op == Op::lds_param_load {
            self.attribute();
        }
        if self.since(Generation::Gfx12) {
            write!(self, " wait_va_vdst:{} wait_vm_vsrc:{}", interp.wait_vdst, u8::from(!interp.wait_vsrc));
        } else {
            write!(self, " wait_vdst:{}", interp.wait_vdst);
        }
    }
}
