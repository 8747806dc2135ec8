//! The Apple AGX back end of the kiln shader compiler.

pub mod abi;
pub mod code;
pub mod emit;
pub mod lower;
mod machine;
pub mod select;
pub mod validate;

pub use kiln_agx_isa as isa;
pub use machine::Agx;

use kiln_engine::Schedule;
use kiln_engine::machine::Pressure;
use kiln_passes::backend::{AllocateRegisters, Liveness, ScheduleInstructions, Spill};
use kiln_passes::dead_code::DeadCode;
use kiln_passes::memory::{CombineMemory, LegaliseMemory};
use kiln_passes::move_code::MoveCode;
use kiln_passes::shrink_vectors::ShrinkVectors;
use kiln_passes::uniformity::FindUniformity;

/// Few enough registers that most shaders spill.
const FORCED_SPILL_LIMIT: Pressure = Pressure([0, 2 * 8]);

impl Agx {
    /// The systems that take a linked, mid-level shader with a `Setup` to the code in its [`abi::Abi`].
    pub fn schedule(self, force_spills: bool) -> Schedule {
        Schedule::default()
            .then(lower::Lower::default())
            .then(DeadCode)
            .then(FindUniformity)
            .then(CombineMemory(self))
            .then(LegaliseMemory(self))
            .then(ShrinkVectors(self))
            .then(MoveCode)
            .then(select::Select)
            .then(Liveness)
            .then(Spill { machine: self, forced_limit: force_spills.then_some(FORCED_SPILL_LIMIT) })
            .then(ScheduleInstructions(self))
            .then(AllocateRegisters(self))
            .then(emit::Emit)
    }
}
