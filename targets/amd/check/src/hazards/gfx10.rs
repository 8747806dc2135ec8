//! Hazards that first appear in GFX10.

use kiln_amd_isa::control::{Buffer, Flat};
use kiln_amd_isa::{Class, Counter, Format, Generation, Op};

use super::{Window, cure, dependency, wait_states};
use crate::facts::{FOREVER, Fact, Facts, WAVE};
use crate::step::{Registers, Step};

fn scalar_sources(step: &Step) -> Registers {
    step.reads & Registers::SCALARS | Registers::EXEC
}

/// As in LLVM, the EXEC that `s_*_saveexec` writes on the side does not count.
fn scalar_unit_writes(step: &Step) -> Registers {
    let named = if step.info.writes_exec { step.writes & Registers::SGPRS } else { step.writes };
    named.when(step.is_salu() || step.is_smem())
}

/// Whether the memory instructions on a counter have certainly read their scalar sources.
fn sources_read(step: &Step, counter: Counter) -> u8 {
    cure(step.is_valu() || step.waits_for(dependency::MEMORY_SOURCES) || step.drains(counter))
}

pub const VMEM_TO_SCALAR_WRITE: &[Window] = &[
    Window {
        triggers: |step| scalar_sources(step).when(step.is_vmem() && step.writes != Registers::NONE),
        suffers: scalar_unit_writes,
        progress: |step| sources_read(step, Counter::Vm),
        distance: FOREVER,
    },
    Window {
        triggers: |step| scalar_sources(step).when(step.is_store()),
        suffers: scalar_unit_writes,
        progress: |step| sources_read(step, Counter::Vs),
        distance: FOREVER,
    },
    Window {
        triggers: |step| scalar_sources(step).when(step.is_ds()),
        suffers: scalar_unit_writes,
        progress: |step| sources_read(step, Counter::Lgkm),
        distance: FOREVER,
    },
];

pub const SMEM_TO_VECTOR_WRITE: &[Window] = &[Window {
    triggers: |step| step.reads.when(step.is_smem()),
    suffers: |step| step.valu_writes(),
    progress: |step| cure(step.drains(Counter::Lgkm) || step.info.class == Class::Salu),
    distance: FOREVER,
}];

pub const VCMPX_EXEC_WAR: &[Window] = &[Window {
    triggers: |step| (step.reads & Registers::EXEC).when(!step.is_valu()),
    suffers: |step| step.valu_writes(),
    progress: |step| cure(step.valu_writes().meets(Registers::SCALARS) || step.waits_for(dependency::SALU_SGPR)),
    distance: FOREVER,
}];

/// An access of one kind, then a branch, then an access of the other kind.
pub fn lds_branch_vmem_war(step: &Step, facts: &mut Facts) -> Option<Fact> {
    // A tag is 1 for LDS and 0 for other memory, plus this once a branch has followed.
    const BRANCHED: u8 = 2;
    if step.is_ds() || step.is_vmem() && step.info.format != Format::Flat {
        let clash = facts.find(BRANCHED + u8::from(!step.is_ds()), WAVE);
        facts.forget(|_| true);
        facts.add(step.is_ds().into(), WAVE, FOREVER, step);
        return clash;
    }
    if step.info.class == Class::Branch {
        let accesses: Vec<_> = facts.iter().collect();
        accesses.into_iter().for_each(|fact| _ = facts.insert(Fact { tag: fact.tag | BRANCHED, ..fact }));
    }
    facts.forget(|_| step.drains(Counter::Vs));
    None
}

fn long_nsa(step: &Step) -> Registers {
    WAVE.when(step.has_separate_addresses() && step.dwords >= 4)
}

pub const NSA_TO_VMEM: &[Window] = &[wait_states(1, long_nsa, |step| {
    WAVE.when(step.info.format.is_buffer() && Buffer::unpack(step.instruction.control).offset & 6 != 0)
})];

pub const WRITE_LANE_THEN_NSA: &[Window] =
    &[wait_states(1, |step| WAVE.when(step.is(Op::v_writelane_b32)), |step| WAVE.when(step.has_separate_addresses()))];

pub const EXEC_WRITE_THEN_NSA: &[Window] =
    &[wait_states(1, |step| WAVE.when(step.salu_writes().meets(Registers::EXEC)), long_nsa)];

pub const VCMPX_PERMLANE: &[Window] = &[Window {
    triggers: |step| WAVE.when(step.info.format == Format::Vopc && step.writes.meets(Registers::EXEC)),
    suffers: |step| WAVE.when(step.is_named("v_permlane")),
    // GFX10 discards `v_nop` too early for it to count.
    progress: |step| {
        cure(step.is_valu() && !(step.is(Op::v_nop) && step.program.device.generation < Generation::Gfx11))
    },
    distance: FOREVER,
}];

pub const FLOAT_ATOMIC_THEN_DENORM_MODE: &[Window] = &[Window {
    triggers: |step| WAVE.when(step.is_vmem() && step.info.name.contains("_atomic_f")),
    suffers: |step| WAVE.when(step.is(Op::s_denorm_mode)),
    progress: |step| {
        cure(step.is_valu() || step.info.class == Class::Wait && !step.is(Op::s_waitcnt_depctr)).max(step.wait_states())
    },
    distance: 3,
}];

pub fn branch_offset_3f(steps: &[Step], index: usize) -> bool {
    let step = &steps[index];
    step.info.class == Class::Branch && step.info.format == Format::Sopp && step.instruction.immediate() == 0x3f
}

pub fn nsa_in_clause(steps: &[Step], index: usize) -> bool {
    let length = usize::from(steps[index].instruction.immediate() & 63) + 1;
    steps[index].is(Op::s_clause) && steps[index + 1..].iter().take(length).any(Step::has_separate_addresses)
}

pub fn instruction_prefetch(steps: &[Step], index: usize) -> bool {
    steps[index].is(Op::s_inst_prefetch)
}

pub fn negative_unaligned_scratch(steps: &[Step], index: usize) -> bool {
    let (instruction, offset) = (&steps[index].instruction, Flat::unpack(steps[index].instruction.control).offset);
    steps[index].info.format == Format::Scratch && instruction.src[0].is_some() && offset < 0 && offset % 4 != 0
}
