//! Waits. A `wait` drains a whole slot, and both are drained before a barrier and before the active threads change.

use super::Emitter;
use crate::isa::{self, Field, Instruction, Kind, Operand, Unit, device};

/// A bit for each half, in bytes so that one load reaches any operand.
#[derive(Clone, Copy)]
struct Halves([u8; 256 / 8 + 8]);

impl Default for Halves {
    fn default() -> Halves {
        Halves([0; _])
    }
}

/// The byte in which an operand's registers start, and their bits from there.
#[inline(always)]
fn bits_of(operand: &Operand) -> (usize, u64) {
    let halves = if operand.kind == Kind::Register { operand.halves } else { 0 };
    (operand.value as usize % 256 / 8, ((1 << (halves % 64)) - 1) << (operand.value % 8))
}

impl Halves {
    #[inline(always)]
    fn touches(&self, operand: &Operand) -> bool {
        let (byte, bits) = bits_of(operand);
        self.0[byte..].first_chunk().is_some_and(|&bytes| u64::from_le_bytes(bytes) & bits != 0)
    }

    #[inline(always)]
    fn add(&mut self, operand: &Operand) {
        let (byte, bits) = bits_of(operand);
        if let Some(bytes) = self.0[byte..].first_chunk_mut() {
            *bytes = (u64::from_le_bytes(*bytes) | bits).to_le_bytes();
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Slot {
    operations: u8,
    /// What one of them will write.
    written: Halves,
}

#[derive(Default)]
pub(super) struct Scoreboard([Slot; 2]);

impl Emitter<'_> {
    #[inline(never)]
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
    #[inline(always)]
    pub(super) fn wait_for(&mut self, instruction: &mut Instruction) {
        for index in 0..2 {
            let slot = &self.scoreboard.0[index];
            if slot.operations > 0 && instruction.operands().iter().any(|operand| slot.written.touches(operand)) {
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
            if info.has_result {
                slot.written.add(&instruction.operands[0]);
            }
        }
    }
}
