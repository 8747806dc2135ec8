//! Waits. A `wait` drains a whole slot, and both are drained before a barrier and before the active threads change.

use super::Emitter;
use crate::isa::{self, Field, Instruction, Operand, Unit, device};

#[derive(Clone, Copy, Default)]
struct Slot {
    operations: u8,
    /// A bit for each half that one of them will write.
    written: [u64; 4],
}

impl Slot {
    #[inline]
    fn writes(&self, operand: &Operand) -> bool {
        operand.registers().any(|half| self.written[half / 64 % 4] >> (half % 64) & 1 != 0)
    }
}

#[derive(Default)]
pub(super) struct Scoreboard([Slot; 2]);

impl Emitter<'_> {
    fn wait(&mut self, slot: usize) {
        self.scoreboard.0[slot] = Slot::default();
        self.add(isa::Op::Wait, &[], Field::Slot.is(slot as u32));
    }

    pub(super) fn drain(&mut self) {
        for slot in 0..2 {
            if self.scoreboard.0[slot].operations > 0 {
                self.wait(slot);
            }
        }
    }

    /// Waits for the instruction's registers, and gives it a slot if it needs one.
    #[inline]
    pub(super) fn wait_for(&mut self, instruction: &mut Instruction) {
        for index in 0..2 {
            let slot = &self.scoreboard.0[index];
            if slot.operations > 0 && instruction.operands().iter().any(|operand| slot.writes(operand)) {
                self.wait(index);
            }
        }
        let info = instruction.op.info();
        if info.unit == Unit::Async {
            let index =
                self.scoreboard.0.iter().position(|slot| slot.operations < device::SLOT_DEPTH).unwrap_or_else(|| {
                    self.wait(0);
                    0
                });
            instruction.control = instruction.control.with(Field::Slot, index as u32);
            let slot = &mut self.scoreboard.0[index];
            slot.operations += 1;
            for half in instruction.operands[0].registers().filter(|_| info.has_result) {
                slot.written[half / 64 % 4] |= 1 << (half % 64);
            }
        }
    }
}
