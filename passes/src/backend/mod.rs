//! The systems that every back end shares, in the order in which they run after selection.

mod demand;
pub mod liveness;
pub mod parallel_copy;
pub mod regalloc;
pub mod schedule;
pub mod spill;

pub use liveness::Liveness;
pub use regalloc::{AllocateRegisters, check_allocation};
pub use schedule::ScheduleInstructions;
pub use spill::Spill;
