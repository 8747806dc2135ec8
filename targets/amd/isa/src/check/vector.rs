//! The limits of the vector ALU encodings.

use super::{Checked, Checker, Fault, Violation, check, require};
use crate::control::{Dpp, Sdwa, Select};
use crate::{Class, Device, File, Form, Format, Generation, Instruction, Location, Op, Type};

impl Checker<'_> {
    pub(super) fn valu(&self) -> Checked {
        let Checker { instruction, device, format, .. } = *self;
        let (op, form) = (instruction.op, instruction.form);
        let available = match form {
            Form::Native | Form::Dual => true,
            Form::Vop3 => op.has_vop3(device),
            Form::Sdwa => op.has_sdwa(device),
            Form::Dpp16 => op.has_dpp(device) && format.is_short_valu(),
            Form::Dpp8 => op.has_dpp(device) && format.is_short_valu() && device.dpp8,
            Form::Vop3Dpp16 | Form::Vop3Dpp8 => op.has_dpp(device) && device.vop3_dpp && !op.info().short_only,
        };
        require(available, Violation::MissingForm)?;
        let short = format.is_short_valu() && !form.is_vop3();
        self.source_files(short)?;
        self.masks(short)?;
        self.modifiers(short)?;
        let scalars: u8 = (0..3).map(|slot| u8::from(!instruction.src[slot].is_vgpr()) << slot).sum();
        let halves = match op {
            _ if op.is_permlane16() => 3,
            Op::v_cndmask_b16 | Op::v_dot2_f16_f16 | Op::v_fmac_f16 => op.opsel_mask(device) & !scalars,
            _ => op.opsel_mask(device),
        };
        require(
            instruction.opsel & !halves == 0 && (!short || instruction.halves_fit_short_form(device)),
            Violation::Opsel,
        )?;
        let has_room = matches!(form, Form::Native | Form::Vop3) && (short || device.vop3_literal);
        require(!instruction.has_literal() || (has_room && op.info().class != Class::Wmma), Violation::Literal)?;
        match form {
            Form::Sdwa => self.sdwa()?,
            Form::Dpp16 | Form::Vop3Dpp16 => self.dpp()?,
            _ => {}
        }
        require(scalar_values(std::slice::from_ref(instruction)) <= device.constant_bus_of(op), Violation::ConstantBus)
    }

    /// What the form asks of sources that could be anything in another.
    fn source_files(&self, short: bool) -> Checked {
        let Checker { instruction, device, .. } = *self;
        for (slot, operand) in instruction.op.info().srcs().iter().enumerate() {
            let needs_vgpr = match (instruction.form, slot) {
                (Form::Sdwa, _) => !device.sdwa_scalar,
                (form, 0) => form.is_dpp(),
                (Form::Vop3Dpp16 | Form::Vop3Dpp8, 1) => !device.dpp_scalar_src1 || self.format == Format::Vop3p,
                _ => short,
            };
            let location = instruction.src[slot];
            let allowed =
                location.is_vgpr() || !(needs_vgpr || (operand.ty == Type::Matrix && location != Location::ZERO));
            // GFX11 gives a float constant to both halves here, unlike anywhere else.
            let repeated = instruction.op == Op::v_pk_fmac_f16 && device.true16 && matches!(location.0, 240..=248);
            let allowed = allowed && !repeated;
            require(allowed || operand.file != File::Any, Violation::Source(slot as u8, Fault::File))?;
        }
        let scalar_result = instruction.op.info().dst[0].ty != Type::Mask;
        let special = matches!(instruction.dst[0], Location::M0 | Location::EXEC | Location::EXEC_HI);
        require(!(scalar_result && special), Violation::Destination(0, Fault::File))?;
        // Lane numbers and shift counts that mean anything are inline constants.
        let count = match instruction.op {
            Op::v_readlane_b32 | Op::v_writelane_b32 => instruction.src[1],
            Op::v_alignbit_b32 | Op::v_alignbyte_b32 if device.true16 => instruction.src[2],
            _ => Location::NONE,
        };
        // LLVM cannot write these.
        let odd_pair = matches!(instruction.op, Op::v_dot2c_f32_f16 | Op::v_pk_fmac_f16)
            && instruction.literal_is_inline(Type::PackedF16, device);
        let wide_mix = instruction.op.info().mix && instruction.literal > 0xffff;
        require(
            count != Location::LITERAL && !(instruction.has_literal() && (odd_pair || wide_mix)),
            Violation::Literal,
        )
    }

    fn masks(&self, short: bool) -> Checked {
        let Checker { instruction, device, .. } = *self;
        let info = instruction.op.info();
        let only_exec = info.writes_exec && self.since(Generation::Gfx10);
        let names_result = instruction.form == Form::Sdwa && self.format == Format::Vopc && device.sdwa_scalar;
        let implicit = only_exec || (short && !names_result);
        let fmas = info.src[3].ty != Type::Mask || instruction.src[3] == Location::VCC;
        require(fmas && (!implicit || instruction.masks_are_implicit(device)), Violation::ImplicitMask)
    }

    fn modifiers(&self, short: bool) -> Checked {
        let Checker { instruction, device, format, .. } = *self;
        let (op, modifiers) = (instruction.op, instruction.modifiers);
        let info = op.info();
        let floats: u8 = (0..3).map(|slot| u8::from(info.takes_input_modifiers(slot)) << slot).sum();
        let (inputs, clamp, omod) = match instruction.form {
            Form::Sdwa => (floats, format != Format::Vopc, device.sdwa_scalar),
            Form::Dpp16 => (floats, false, false),
            _ if short || format == Format::Vintrp => (0, false, false),
            _ => (floats, op.takes_clamp(device), true),
        };
        let neg = if info.signs { 3 } else { inputs };
        let abs = if format == Format::Vinterp || (info.dst_count == 2 && !short) { 0 } else { inputs };
        let allowed = modifiers.neg_bits() & !neg == 0
            && modifiers.abs_bits() & !abs == 0
            && (!modifiers.clamp() || clamp)
            && (modifiers.omod() == 0 || (omod && info.takes_omod()));
        // LLVM has no syntax for these.
        let unwritable = |slot: usize| {
            let ty = info.src[slot].ty;
            let infinite = ty == Type::F64 && instruction.literal >> 20 & 0x7ff == 0x7ff;
            let literal =
                instruction.src[slot] == Location::LITERAL && (infinite || instruction.literal_is_inline(ty, device));
            literal && (modifiers.neg(slot) || modifiers.abs(slot))
        };
        require(allowed && !(0..3).any(unwritable), Violation::Modifier)
    }

    fn sdwa(&self) -> Checked {
        let (info, sdwa) = (self.instruction.op.info(), Sdwa::unpack(self.instruction.control));
        let extends = |slot: usize| {
            matches!(info.src[slot].ty, Type::I16 | Type::I32)
                && !info.mods
                && !self.instruction.src[slot].is_constant()
        };
        let whole_result = info.tied.is_none() || sdwa.dst == Select::Dword;
        require((!sdwa.sext0 || extends(0)) && (!sdwa.sext1 || extends(1)) && whole_result, Violation::SdwaSelect)
    }

    fn dpp(&self) -> Checked {
        let dpp = Dpp::unpack(self.instruction.control);
        let exists = match dpp.pattern {
            0..=0xff | Dpp::ROW_MIRROR | Dpp::ROW_HALF_MIRROR => true,
            Dpp::ROW_SHL..Dpp::WAVE_SHL1 => dpp.pattern & 15 != 0,
            Dpp::WAVE_SHL1 | Dpp::WAVE_ROL1 | Dpp::WAVE_SHR1 | Dpp::WAVE_ROR1 | Dpp::ROW_BCAST15 | Dpp::ROW_BCAST31 => {
                self.device.dpp_wave_shifts
            }
            Dpp::ROW_SHARE..0x170 => !self.device.dpp_wave_shifts,
            _ => false,
        };
        require(exists && (!dpp.fetch_inactive || self.device.dpp8), Violation::DppPattern)
    }

    pub(super) fn dual(&self) -> Checked {
        let Checker { instruction, device, wave_size, .. } = *self;
        let halves = instruction.halves();
        require(device.dual_issue && have_dual_numbers(&halves), Violation::MissingForm)?;
        require(wave_size == 32, Violation::WaveSize)?;
        require(instruction.modifiers.0 == 0, Violation::Modifier)?;
        require(instruction.opsel == 0, Violation::Opsel)?;
        halves.iter().try_for_each(|half| check(half, device, wave_size))?;
        check_pair(&halves, device)
    }
}

fn have_dual_numbers([x, y]: &[Instruction; 2]) -> bool {
    x.op.info().dual.is_some_and(|number| number < 16) && y.op.info().dual.is_some()
}

/// Checks what VOPD asks of two instructions that each pass [`check`].
pub fn check_pair(halves @ [x, y]: &[Instruction; 2], device: &Device) -> Result<(), Violation> {
    require(have_dual_numbers(halves), Violation::MissingForm)?;
    // Accumulators use the third sources' port, which like the results has two banks.
    let clash = |a: Location, b: Location, banks: u16| a.is_vgpr() && b.is_vgpr() && a.0 % banks == b.0 % banks;
    let sources = (0..3).any(|slot| clash(x.src[slot], y.src[slot], if slot == 2 { 2 } else { 4 }));
    require(!sources && !clash(x.dst[0], y.dst[0], 2), Violation::DualBanks)?;
    require(scalar_values(halves) <= device.constant_bus, Violation::ConstantBus)
}

/// The distinct scalar registers and literals that the instructions read.
fn scalar_values(instructions: &[Instruction]) -> u32 {
    let (mut seen, mut count) = ([(Location::NONE, false); 10], 0);
    for instruction in instructions {
        let info = instruction.op.info();
        let m0 = info.reads_m0.then_some((Location::M0, false));
        let sources = instruction.src.iter().zip(&info.src).enumerate().filter_map(|(slot, (&location, operand))| {
            // The lane number of `v_writelane` has a path of its own from M0.
            let free = instruction.op == Op::v_writelane_b32 && slot == 1 && location == Location::M0;
            let scalar = location.0 < 256 && !location.is_inline() && location != Location::NULL && !free;
            let wide = operand.ty.bits() == 64 || operand.ty == Type::Mask;
            scalar.then_some((location, wide))
        });
        for value in sources.chain(m0) {
            if !seen[..count].contains(&value) {
                seen[count] = value;
                count += 1;
            }
        }
    }
    count as u32
}
