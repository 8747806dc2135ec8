//! The hazards of GFX6 to GFX9, which wait states cure.

use super::replay::Replay;
use super::sets::{EXEC, History, M0, Scalars, VCC, Vectors, grow, scalar, scalars, vector, vectors};
use super::{Cures, Rules, Target};
use crate::flow::{Site, State};
use crate::isa::Hazard::*;
use crate::isa::{Class, Format, Instruction, Location, Op, Type};
use crate::summary::{Summary, Traits};

/// Stands for the hardware registers among what a SALU writes.
const HARDWARE_REGISTER: Scalars = scalar(Location::NULL);

/// Each history has a step per wait state.
#[derive(Clone, Default)]
pub(super) struct Gcn {
    valu_scalar_writes: History<Scalars, 8>,
    salu_writes: History<Scalars, 4>,
    valu_vector_writes: History<Vectors, 2>,
    interpolated: History<Vectors, 1>,
    wide_store_data: History<Vectors, 1>,
    /// The last write of VCC changed only one half.
    vccz_is_stale: bool,
    replay: Replay,
}

impl Gcn {
    fn missing_states(&self, site: &Site, cures: &Cures) -> usize {
        let (op, format) = (site.op, site.format());
        let mut states = 0;
        let mut rule = |hazard, missing: usize| states = states.max(if cures.has(hazard) { missing } else { 0 });
        if format.is_valu() {
            rule(WideStoreThenOverwrite, self.wide_store_data.missing(|| site.vector_writes(), 1));
            if site.is(Traits::DPP) {
                rule(ValuThenDpp, self.valu_vector_writes.missing(|| site.vector_reads() | site.vector_writes(), 2));
                rule(ValuThenDpp, self.valu_scalar_writes.missing(|| EXEC, 5));
            }
            if matches!(op, Op::v_readlane_b32 | Op::v_writelane_b32) {
                rule(ValuSgprThenLaneSelect, self.valu_scalar_writes.missing(|| scalars(site.slots.source(1)), 4));
            }
            if matches!(op, Op::v_readlane_b32 | Op::v_readfirstlane_b32) {
                rule(InterpThenReadLane, self.interpolated.missing(|| site.vector_reads(), 1));
            }
            if matches!(op, Op::v_div_fmas_f32 | Op::v_div_fmas_f64) {
                rule(ValuVccThenDivFmas, self.valu_scalar_writes.missing(|| VCC, 4));
            }
        } else if format.is_vmem() {
            rule(ValuSgprThenVmem, self.valu_scalar_writes.missing(|| site.scalar_reads() | EXEC, 5));
        } else if format == Format::Smem && cures.has(SgprWriteThenSmem) {
            let descriptor = || if site.info().src[0].ty == Type::B128 { scalars(site.slots.source(0)) } else { 0 };
            rule(SgprWriteThenSmem, self.valu_scalar_writes.missing(|| site.scalar_reads(), 4));
            rule(SgprWriteThenSmem, self.salu_writes.missing(descriptor, 4));
        } else if matches!(op, Op::s_getreg_b32 | Op::s_setreg_b32 | Op::s_setreg_imm32_b32) {
            rule(SetregThenGetreg, self.salu_writes.missing(|| HARDWARE_REGISTER, 2));
        }
        if site.is(Traits::IMPLICIT) && site.info().reads_m0 {
            let hazard = if site.class() == Class::Message { M0ThenMessage } else { M0ThenIndexing };
            rule(hazard, self.salu_writes.missing(|| M0, 1));
        }
        states
    }

    #[inline]
    fn pass(&mut self, states: usize) {
        if states != 0 {
            self.valu_scalar_writes.skip(states);
            self.salu_writes.skip(states);
            self.valu_vector_writes.skip(states);
            self.interpolated.clear();
            self.wide_store_data.clear();
        }
    }
}

impl Rules for Gcn {
    #[inline(always)]
    fn pass_ordinary(&mut self, summary: &Summary, target: &Target) -> bool {
        if !self.wide_store_data.is_empty() || target.device.has_hazard(ClauseOverwritesSource) {
            return false;
        }
        self.valu_scalar_writes.skip(1);
        self.salu_writes.skip(1);
        if target.has_dpp {
            self.valu_vector_writes.push(vector(summary.slots.results()[0]));
        }
        self.interpolated.clear();
        true
    }

    #[inline(never)]
    fn step(&mut self, site: &Site, cures: &mut Cures) {
        let (op, format) = (site.op, site.format());
        let replays = cures.has(ClauseOverwritesSource) && self.replay.breaks_before(site);
        let states = self.missing_states(site, cures).max(replays.into());
        cures.wait_states(states);
        self.pass(states);
        if matches!(op, Op::s_cbranch_vccz | Op::s_cbranch_vccnz) {
            let is_stale = std::mem::take(&mut self.vccz_is_stale) && cures.has(HalfVccThenBranch);
            if is_stale || cures.has(SmemCorruptsVccz) {
                cures.insert(Instruction::with_operands(Op::s_mov_b64, &[Location::VCC], &[Location::VCC]));
            }
        }
        let writes = site.scalar_writes();
        if writes & VCC != 0 {
            self.vccz_is_stale = writes & VCC != VCC;
        }

        self.pass(1);
        if format.is_valu() {
            self.valu_scalar_writes.set_newest(writes);
            self.valu_vector_writes.set_newest(site.vector_writes());
            self.interpolated.set_newest(if format == Format::Vintrp { site.vector_writes() } else { 0 });
        } else if matches!(op, Op::s_setreg_b32 | Op::s_setreg_imm32_b32) {
            self.salu_writes.set_newest(HARDWARE_REGISTER);
        } else if format.is_salu() {
            let matter = if cures.has(SgprWriteThenSmem) { Scalars::MAX } else { M0 };
            self.salu_writes.set_newest(writes & matter);
        } else if site.is(Traits::WRITES_MEMORY) {
            self.wide_store_data.set_newest(late_read_data(site));
        }
        self.pass(site.wait_states() - 1);
    }
}

/// The data of a store that reads it a cycle late: one over 64 bits that is flat or has a constant offset.
fn late_read_data(site: &Site) -> Vectors {
    let late = site.format().is_flat() || (site.format().is_buffer() && scalars(site.slots.source(2)) == 0);
    if late && site.stored_data().count > 2 { vectors(site.stored_data()) } else { 0 }
}

impl State for Gcn {
    fn join(&mut self, other: &Gcn) -> bool {
        self.valu_scalar_writes.join(&other.valu_scalar_writes)
            | self.salu_writes.join(&other.salu_writes)
            | self.valu_vector_writes.join(&other.valu_vector_writes)
            | self.interpolated.join(&other.interpolated)
            | self.wide_store_data.join(&other.wide_store_data)
            | grow(&mut self.vccz_is_stale, other.vccz_is_stale)
            | self.replay.join(&other.replay)
    }
}
