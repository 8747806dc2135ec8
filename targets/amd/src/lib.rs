//! The AMD back end of the kiln shader compiler.

pub mod abi;
pub mod clauses;
pub mod code;
mod cycles;
pub mod delay;
pub mod dual;
pub mod emit;
mod flow;
pub mod hazards;
pub mod linearize;
pub mod lower;
mod machine;
pub mod select;
pub mod statistics;
mod summary;
pub mod validate;
pub mod waits;

pub use kiln_amd_isa as isa;
pub use machine::Amd;
pub use summary::ForgetSummaries;

use kiln_engine::Schedule;
use kiln_engine::machine::Pressure;
use kiln_passes::backend::{AllocateRegisters, Liveness, ScheduleInstructions, Spill};
use kiln_passes::dead_code::DeadCode;
use kiln_passes::memory::{CombineMemory, LegaliseMemory};
use kiln_passes::move_code::MoveCode;
use kiln_passes::shrink_vectors::ShrinkVectors;
use kiln_passes::uniformity::FindUniformity;

/// Few enough registers that most shaders spill from both files, and enough for any one instruction.
const FORCED_SPILL_LIMIT: Pressure = Pressure([2 * 24, 2 * 8]);

impl Amd {
    /// The systems that take a linked, mid-level shader with a `Setup` to the code in its [`abi::Abi`].
    pub fn schedule(self, force_spills: bool) -> Schedule {
        Schedule::default()
            .then(lower::Lower::new(self))
            .then(DeadCode)
            .then(FindUniformity)
            .then(CombineMemory(self))
            .then(LegaliseMemory(self))
            .then(ShrinkVectors(self))
            .then(MoveCode)
            .then(select::Select(self))
            .then(Liveness)
            .then(Spill { machine: self, forced_limit: force_spills.then_some(FORCED_SPILL_LIMIT) })
            .then(ScheduleInstructions(self))
            .then(AllocateRegisters(self))
            .then(linearize::Linearize(self))
            .then(dual::PairInstructions(self))
            .then(waits::InsertWaits(self))
            .then(hazards::FixHazards(self))
            .then(clauses::FormClauses(self))
            .then(delay::DelayAlu(self))
            .then(emit::Encode(self))
    }
}
