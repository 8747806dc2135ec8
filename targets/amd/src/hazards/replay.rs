//! [`Hazard::ClauseOverwritesSource`](crate::isa::Hazard): with xnack a run of memory instructions can be replayed, so
//! none of them may overwrite what one of them reads.

use super::sets::{Scalars, grow};
use crate::flow::Site;
use crate::isa::Format;

/// The registers of the current run: scalar ones for SMEM, VGPRs for VMEM.
#[derive(Clone, Default)]
pub(super) struct Replay {
    reads: [Scalars; 2],
    writes: [Scalars; 2],
}

impl Replay {
    /// Whether the run must be broken before this instruction.
    pub fn breaks_before(&mut self, site: &Site) -> bool {
        let former = std::mem::take(self);
        let (unit, reads, writes) = match site.format() {
            Format::Smem => (0, site.scalar_reads(), site.scalar_writes()),
            format if format.is_vmem() => (1, site.vector_reads().into(), site.vector_writes().into()),
            _ => return false,
        };
        let (all_reads, all_writes) = (former.reads[unit] | reads, former.writes[unit] | writes);
        let clash = former.writes[unit] != 0 && (all_reads & all_writes != 0 || !site.info().loads);
        (self.reads[unit], self.writes[unit]) = if clash { (reads, writes) } else { (all_reads, all_writes) };
        clash
    }

    pub fn join(&mut self, other: &Replay) -> bool {
        let pairs = self.reads.iter_mut().zip(other.reads).chain(self.writes.iter_mut().zip(other.writes));
        pairs.fold(false, |changed, (own, other)| grow(own, other) | changed)
    }
}
