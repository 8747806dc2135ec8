//! Hazards of GFX6 to GFX9. Most are cured by a number of wait states.

use kiln_amd_isa::control::Export;
use kiln_amd_isa::{Counter, Form, Format, Op};

use super::{Window, cure, wait_states};
use crate::facts::{FOREVER, Fact, Facts, WAVE};
use crate::step::{Registers, Step};

fn valu_scalar_writes(step: &Step) -> Registers {
    step.valu_writes() & Registers::SCALARS
}

fn salu_m0_write(step: &Step) -> Registers {
    step.salu_writes() & Registers::M0
}

fn interpolates(step: &Step) -> bool {
    matches!(step.info.format, Format::Vintrp | Format::Vop3Interp)
}

pub const SGPR_WRITE_THEN_SMEM: &[Window] = &[
    wait_states(4, valu_scalar_writes, |step| step.reads.when(step.is_smem())),
    wait_states(4, |step| step.salu_writes(), |step| step.source(0).when(step.is_named("s_buffer_load"))),
];

pub const INTERP_THEN_READ_LANE: &[Window] =
    &[wait_states(1, |step| step.writes.when(interpolates(step)), |step| step.source(0).when(step.is_named("v_read")))];

fn vcc_halves_written(step: &Step) -> usize {
    (step.writes & Registers::VCC).iter().count()
}

pub const HALF_VCC_THEN_BRANCH: &[Window] = &[Window {
    triggers: |step| WAVE.when(vcc_halves_written(step) == 1),
    suffers: |step| WAVE.when(step.is_named("s_cbranch_vcc")),
    progress: |step| cure(vcc_halves_written(step) == 2),
    distance: FOREVER,
}];

pub const VALU_SGPR_THEN_VMEM: &[Window] =
    &[wait_states(5, valu_scalar_writes, |step| step.reads.when(step.is_vmem()))];

pub const VALU_SGPR_THEN_LANE_SELECT: &[Window] = &[wait_states(4, valu_scalar_writes, |step| {
    step.source(1).when(step.is(Op::v_readlane_b32) || step.is(Op::v_writelane_b32))
})];

pub const VALU_VCC_THEN_DIV_FMAS: &[Window] =
    &[wait_states(4, valu_scalar_writes, |step| Registers::VCC.when(step.is_named("v_div_fmas")))];

/// The hardware register's number stands in for a register.
fn hardware_register(step: &Step) -> Registers {
    Registers::range(kiln_amd_isa::Location::sgpr(step.instruction.immediate() & 63), 1)
}

pub const SETREG_THEN_GETREG: &[Window] = &[wait_states(
    2,
    |step| hardware_register(step).when(step.is_named("s_setreg")),
    |step| hardware_register(step).when(step.is_named("s_setreg") || step.is(Op::s_getreg_b32)),
)];

pub const M0_THEN_MESSAGE: &[Window] = &[wait_states(1, salu_m0_write, |step| step.reads.when(step.is(Op::s_sendmsg)))];

pub const M0_THEN_INDEXING: &[Window] = &[wait_states(1, salu_m0_write, |step| {
    step.reads.when(step.is_named("s_movrel") || interpolates(step) || step.info.name.contains("addtid"))
})];

fn wide_store_data(step: &Step) -> Registers {
    let has_constant_offset = step.info.format.is_buffer() && !step.instruction.src[2].is_scalar_register();
    let data = step.store_data().when(has_constant_offset || step.info.format.is_flat());
    data.when(data.iter().count() > 2)
}

pub const WIDE_STORE_THEN_OVERWRITE: &[Window] = &[wait_states(1, wide_store_data, |step| step.valu_writes())];

fn is_dpp(step: &Step) -> bool {
    step.instruction.form == Form::Dpp16
}

pub const VALU_THEN_DPP: &[Window] = &[
    wait_states(2, |step| step.valu_writes() & Registers::VGPRS, |step| step.source(0).when(is_dpp(step))),
    wait_states(5, valu_scalar_writes, |step| Registers::EXEC.when(is_dpp(step))),
];

pub fn export_needs_channel_x(steps: &[Step], index: usize) -> bool {
    steps[index]
        .export()
        .is_some_and(|export| export.target <= Export::MRTZ && export.enable != 0 && export.enable & 1 == 0)
}

/// `vccz` is good again once VCC is written with no scalar load in flight.
pub fn smem_corrupts_vccz(step: &Step, facts: &mut Facts) -> Option<Fact> {
    const LOADING: u8 = 0;
    const CORRUPT: u8 = 1;
    facts.forget(|fact| fact.tag == LOADING && step.drains(Counter::Lgkm));
    if step.writes.meets(Registers::VCC) && facts.find(LOADING, WAVE).is_none() {
        facts.forget(|_| true);
    }
    for tag in [LOADING, CORRUPT] {
        facts.add(tag, WAVE.when(step.is_smem() && step.info.loads), FOREVER, step);
    }
    facts.find(CORRUPT, WAVE.when(step.is_named("s_cbranch_vcc")))
}

/// A page fault replays a whole run of scalar loads.
pub fn clause_overwrites_source(step: &Step, facts: &mut Facts) -> Option<Fact> {
    const READ: u8 = 0;
    const WRITTEN: u8 = 1;
    if !step.is_smem() {
        facts.forget(|_| true);
        return None;
    }
    let continues = facts.iter().next().is_some();
    facts.add(READ, step.reads, FOREVER, step);
    facts.add(WRITTEN, step.writes, FOREVER, step);
    facts.find(READ, facts.registers(WRITTEN).when(continues))
}

pub fn shift64_high_register(steps: &[Step], index: usize) -> bool {
    let (step, count) = (&steps[index], steps[index].instruction.src[0]);
    let next = u32::from(count.number()) + 1;
    let is_shift = matches!(step.instruction.op, Op::v_lshlrev_b64 | Op::v_lshrrev_b64 | Op::v_ashrrev_i64);
    is_shift && count.is_vgpr() && next.is_multiple_of(8) && next >= step.program.vgprs
}
