//! Switches of the rounding and denormal modes.

use super::Linearizer;
use crate::code::{self, native};
use crate::isa::control::HardwareRegister;
use crate::isa::{self, Location};
use kiln_engine::ir::{FpMode, Op};
use kiln_engine::{Block, Inst, Shader};

const HALF_ROUNDING: u8 = 0b1100;

#[derive(Default)]
pub(super) struct Modes {
    /// Some block has another mode than the shader starts with.
    mixed: bool,
    /// Each place in the code at which the mode changes.
    pub changes: Vec<(usize, FpMode)>,
    /// The place of the instruction that last switched the rounding back after a conversion.
    restore: Option<usize>,
}

impl Modes {
    pub(super) fn reset(&mut self, shader: &Shader) {
        self.mixed = shader.column::<FpMode>().iter().any(|&mode| mode != shader.info.fp_mode);
        self.changes.clear();
        self.restore = None;
    }
}

impl Linearizer<'_> {
    /// Where modes differ at all, each block sets its own, and so is right on every path.
    pub(super) fn enter_float_mode(&mut self, block: Block) {
        if self.scratch.modes.mixed {
            let mode = self.shader.get::<FpMode>(block);
            self.scratch.modes.changes.push((self.scratch.code.len(), mode));
            self.set_float_mode(code::float_mode(mode), u8::MAX);
        }
    }

    /// Sets at least the `changed` bits.
    fn set_float_mode(&mut self, mode: u8, changed: u8) {
        if !self.device.has(isa::Op::s_round_mode) {
            let field = HardwareRegister { id: HardwareRegister::MODE, offset: 0, size_minus_one: 7 };
            let literal = self.constant(mode.into());
            self.shader.set(literal, code::register(Location::LITERAL));
            return self.emit_as(
                native(Op::NativeEffect, isa::Op::s_setreg_imm32_b32).with(field.pack()),
                &[],
                &[literal],
            );
        }
        for (op, shift) in [(isa::Op::s_round_mode, 0), (isa::Op::s_denorm_mode, 4)] {
            if changed >> shift & 15 != 0 {
                self.emit_as(native(Op::NativeEffect, op).with(u64::from(mode >> shift & 15)), &[], &[]);
            }
        }
    }

    /// Switches the rounding of 16-bit results around the instruction. Neighbours share one switch.
    #[cold]
    pub(super) fn round_to_even(&mut self, inst: Inst) {
        let mode =
            code::float_mode(self.scratch.modes.changes.last().map_or(self.shader.info.fp_mode, |&(_, mode)| mode));
        match self.last_instruction() {
            Some((place, ..)) if self.scratch.modes.restore == Some(place) => self.take_back(place),
            _ => self.set_float_mode(mode & !HALF_ROUNDING, HALF_ROUNDING),
        }
        self.push(inst, 1);
        self.set_float_mode(mode, HALF_ROUNDING);
        self.scratch.modes.restore = Some(self.scratch.code.len() - 1);
    }
}
