//! A rule for each [`Hazard`]. The device says which apply.

mod gfx10;
mod gfx11;
mod gfx6;

use kiln_amd_isa::Hazard;

use crate::facts::{FOREVER, Fact, Facts};
use crate::flow::Graph;
use crate::step::{Registers, Step};
use crate::{Finding, Problem, waits};

/// After an instruction that `triggers` on some registers, none may `suffer` from them until `distance` is covered.
struct Window {
    triggers: fn(&Step) -> Registers,
    suffers: fn(&Step) -> Registers,
    /// How much of the distance an instruction in between covers.
    progress: fn(&Step) -> u8,
    distance: u8,
}

impl Window {
    fn apply(&self, step: &Step, facts: &mut Facts) -> Option<Fact> {
        let clash = facts.find(0, (self.suffers)(step));
        facts.age(|_| (self.progress)(step));
        facts.add(0, (self.triggers)(step), self.distance, step);
        clash
    }
}

/// Every instruction in between is one wait state, and `s_nop` can be several.
const fn wait_states(distance: u8, triggers: fn(&Step) -> Registers, suffers: fn(&Step) -> Registers) -> Window {
    Window { triggers, suffers, progress: |step| step.wait_states(), distance }
}

/// The progress of an instruction that either cures a hazard or does nothing for it.
fn cure(cures: bool) -> u8 {
    if cures { FOREVER } else { 0 }
}

enum Rule {
    Windows(&'static [Window]),
    /// A hazard with several stages. It returns the fact that an instruction runs into.
    Staged(fn(&Step, &mut Facts) -> Option<Fact>),
    /// Says whether the instruction with this index is at fault, from it and its neighbours in the code.
    Local(fn(&[Step], usize) -> bool),
    /// It depends on values or on pipeline state, which the code does not show.
    NotInCode,
}

fn rule(hazard: Hazard) -> Rule {
    use Hazard::*;
    use Rule::*;
    match hazard {
        SgprWriteThenSmem => Windows(gfx6::SGPR_WRITE_THEN_SMEM),
        InterpThenReadLane => Windows(gfx6::INTERP_THEN_READ_LANE),
        ExportNeedsChannelX => Local(gfx6::export_needs_channel_x),
        // The wait checker covers it, as one more queue.
        StoreHoldsData => Windows(&[]),
        SmemCorruptsVccz => Staged(gfx6::smem_corrupts_vccz),
        HalfVccThenBranch => Windows(gfx6::HALF_VCC_THEN_BRANCH),
        ValuSgprThenVmem => Windows(gfx6::VALU_SGPR_THEN_VMEM),
        ValuSgprThenLaneSelect => Windows(gfx6::VALU_SGPR_THEN_LANE_SELECT),
        ValuVccThenDivFmas => Windows(gfx6::VALU_VCC_THEN_DIV_FMAS),
        SetregThenGetreg => Windows(gfx6::SETREG_THEN_GETREG),
        M0ThenMessage => Windows(gfx6::M0_THEN_MESSAGE),
        WideStoreThenOverwrite => Windows(gfx6::WIDE_STORE_THEN_OVERWRITE),
        ClauseOverwritesSource => Staged(gfx6::clause_overwrites_source),
        ValuThenDpp => Windows(gfx6::VALU_THEN_DPP),
        M0ThenIndexing => Windows(gfx6::M0_THEN_INDEXING),
        Shift64HighRegister => Local(gfx6::shift64_high_register),
        VmemToScalarWrite => Windows(gfx10::VMEM_TO_SCALAR_WRITE),
        SmemToVectorWrite => Windows(gfx10::SMEM_TO_VECTOR_WRITE),
        VcmpxExecWar => Windows(gfx10::VCMPX_EXEC_WAR),
        LdsBranchVmemWar => Staged(gfx10::lds_branch_vmem_war),
        NsaToVmem => Windows(gfx10::NSA_TO_VMEM),
        WriteLaneThenNsa => Windows(gfx10::WRITE_LANE_THEN_NSA),
        BranchOffset3f => Local(gfx10::branch_offset_3f),
        NsaInClause => Local(gfx10::nsa_in_clause),
        InstructionPrefetch => Local(gfx10::instruction_prefetch),
        NegativeUnalignedScratch => Local(gfx10::negative_unaligned_scratch),
        VcmpxPermlane => Windows(gfx10::VCMPX_PERMLANE),
        FloatAtomicThenDenormMode => Windows(gfx10::FLOAT_ATOMIC_THEN_DENORM_MODE),
        ExecWriteThenNsa => Windows(gfx10::EXEC_WRITE_THEN_NSA),
        ValuTransUse => Staged(gfx11::valu_trans_use),
        MadOverlap => Local(gfx11::mad_overlap),
        UserSgprInit16 => Local(gfx11::user_sgpr_init_16),
        ValuPartialForwarding => Staged(gfx11::valu_partial_forwarding),
        ValuMaskWrite => Staged(gfx11::valu_mask_write),
        AttributeRingWait => Staged(waits::store_before_position),
        ExportPriority => Local(gfx11::export_priority),
        LdsDirectValu => Staged(gfx11::lds_direct_valu),
        LdsDirectVmem => Staged(gfx11::lds_direct_vmem),
        WmmaThenWmma => Windows(gfx11::WMMA_THEN_WMMA),
        DeallocMessage => Local(gfx11::dealloc_message),
        ValuReadSgpr => Staged(gfx11::valu_read_sgpr),
        DualSourceParity => Local(gfx11::dual_source_parity),
        DualOverwritesSource => Local(gfx11::dual_overwrites_source),
        ScalarOffsetUnchecked | LsVgprInit | LdsMisaligned | NggFullyCulled | CoarseFragmentDepth => NotInCode,
    }
}

pub fn check(graph: &Graph) -> Result<(), Finding> {
    for &hazard in Hazard::ALL.iter().filter(|&&hazard| graph.program.device.has_hazard(hazard)) {
        let problem = |_| Problem::Hazard(hazard);
        match rule(hazard) {
            Rule::Windows(windows) => {
                windows.iter().try_for_each(|window| graph.walk(|step, facts| window.apply(step, facts), problem))?;
            }
            Rule::Staged(rule) => graph.walk(rule, problem)?,
            Rule::Local(is_at_fault) => {
                if let Some(index) = (0..graph.steps.len()).find(|&index| is_at_fault(&graph.steps, index)) {
                    return Err(graph.finding(Problem::Hazard(hazard), &graph.steps[index], None));
                }
            }
            Rule::NotInCode => {}
        }
    }
    Ok(())
}

/// The fields of `s_waitcnt_depctr`, each of which waits when it is zero.
mod dependency {
    pub const SALU_SGPR: u16 = 0x0001;
    pub const VALU_VCC: u16 = 0x0002;
    pub const MEMORY_SOURCES: u16 = 0x001c;
    pub const VALU_SGPR: u16 = 0x0e00;
    pub const VALU_VGPR: u16 = 0xf000;
}

impl Step<'_> {
    fn waits_for(&self, dependency: u16) -> bool {
        self.is(kiln_amd_isa::Op::s_waitcnt_depctr) && self.instruction.immediate() & dependency == 0
    }

    fn valu_writes(&self) -> Registers {
        self.writes.when(self.is_valu())
    }

    fn salu_writes(&self) -> Registers {
        self.writes.when(self.is_salu())
    }
}
