//! Parallel copies as moves and swaps.

use super::Emitter;
use crate::abi::FIRST_EXPORT;
use crate::code::{add_fixed, located};
use crate::isa::{self, Control, Kind};
use kiln_engine::Inst;
use kiln_engine::ir::Op;
use kiln_passes::backend::parallel_copy::Move;
use kiln_passes::lowering::Values;

impl Emitter<'_> {
    /// Fills `scratch.moves`.
    pub(super) fn sequence(&mut self, copy: Inst) {
        self.scratch.moves.clear();
        self.scratch.sequencer.sequence(self.shader, copy, &mut self.scratch.moves);
    }

    pub(super) fn copy(&mut self, copy: Inst) {
        self.sequence(copy);
        self.abi.counts.copies += self.scratch.moves.len() as u32;
        for index in 0..self.scratch.moves.len() {
            match self.scratch.moves[index] {
                Move::Copy { to, from, halves } => {
                    self.add(isa::Op::Mov, &[located(to, halves), located(from, halves)], Control::NONE)
                }
                Move::Constant { to, bits, halves } => self.load_constant(located(to, halves), bits),
                Move::Swap { a, b, halves } => {
                    let [a, b] = [a, b].map(|register| located(register, halves));
                    [[a, a, b], [b, b, a], [a, a, b]]
                        .iter()
                        .for_each(|operands| self.add(isa::Op::Xor, operands, Control::NONE));
                }
            }
        }
    }

    /// Puts the colours where the epilogue takes them.
    pub(super) fn export(&mut self, inst: Inst) {
        let colors = Values::from_slice(self.shader.operands(inst));
        let end = FIRST_EXPORT + 2 * colors.len() as u32;
        let places: Values =
            (FIRST_EXPORT..end).step_by(2).map(|half| add_fixed(self.shader, Kind::Register, half as u16, 2)).collect();
        let copy = self.shader.add_inst(Op::Copy.into(), &colors, &places);
        self.copy(copy);
        self.drain();
        self.abi.program.registers = self.abi.program.registers.max(end);
    }
}
