//! What a `barrier` becomes.

use super::Walk;
use super::pending::{Access, Pending};
use crate::flow::Edits;
use crate::isa::control::{self, Cache, Flat};
use crate::isa::{Generation, Instruction, Location, Op, WaitCounts};
use kiln_engine::ir::{Barrier, Scope};

impl Walk<'_> {
    /// The widest scope within which one wave is alone.
    fn own_scope(&self) -> Scope {
        if self.usage.workgroup_size <= self.usage.wave_size { Scope::Workgroup } else { Scope::Subgroup }
    }

    /// The accesses that must finish before the barrier.
    pub(super) fn barrier_wait(&self, pending: &Pending, barrier: Barrier) -> WaitCounts {
        let mut counts = WaitCounts::NONE;
        if barrier.memory as u8 <= self.own_scope() as u8 || !(barrier.acquire || barrier.release) {
            return counts;
        }
        if barrier.shared && self.own_scope() == Scope::Subgroup {
            counts = pending.finishing(Access::Shared);
        }
        // Before GFX10 the accesses of one CU stay in order. Later ones may still be queued when the barrier opens.
        let in_order = barrier.memory == Scope::Workgroup && self.device.generation < Generation::Gfx10;
        if barrier.device && !in_order {
            counts = counts.and(pending.finishing(Access::DeviceLoad)).and(pending.finishing(Access::DeviceStore));
        }
        counts
    }

    pub(super) fn replace_barrier(&self, barrier: Barrier, position: usize, edits: &mut Edits) {
        let device = self.device;
        let mut emit = |instruction| _ = edits.insert(position, instruction);
        if barrier.execution as u8 >= Scope::Workgroup as u8 && self.own_scope() == Scope::Subgroup {
            if device.has(Op::s_barrier) {
                emit(Instruction::new(Op::s_barrier));
            } else {
                let workgroup = Location::integer(-1).expect("an inline constant");
                emit(Instruction::with_operands(Op::s_barrier_signal, &[], &[workgroup]));
                emit(Instruction::with_immediate(Op::s_barrier_wait, u16::MAX));
            }
        }
        // The caches write through, so only an acquire has work: it drops the lines that others may have changed.
        let whole_device = barrier.memory == Scope::Device;
        let other_cu = barrier.memory == Scope::Workgroup && self.usage.wgp_mode && self.own_scope() == Scope::Subgroup;
        if barrier.acquire && barrier.device && (whole_device || other_cu) {
            if device.has(Op::global_inv) {
                let scope = if whole_device { control::Scope::Device } else { control::Scope::ShaderEngine };
                let control = Flat { offset: 0, cache: Cache { scope, ..Cache::default() } }.pack();
                emit(Instruction { control, ..Instruction::new(Op::global_inv) });
            } else if device.has(Op::buffer_gl0_inv) {
                let levels = [Op::buffer_gl1_inv, Op::buffer_gl0_inv];
                levels[usize::from(!whole_device)..].iter().for_each(|&op| emit(Instruction::new(op)));
            } else {
                emit(Instruction::new(Op::buffer_wbinvl1));
            }
        }
        edits.remove(position);
    }
}
