//! The operations that are in flight at one point of the program, and the registers that they own.

use crate::flow::{Range, State};
use crate::isa::{Counter, Generation, WaitCounts};
use kiln_engine::ir::Register;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// Vector memory loads and, before GFX10, stores.
    Memory,
    Sample,
    Store,
    Lds,
    Scalar,
    /// A flat access counts on two counters, and finishes in any order.
    FlatMemory,
    FlatLds,
    Parameter,
    /// These and the following read their registers; the ones above write them.
    StoreData,
    ColorExport,
    PositionExport,
    ParameterExport,
}

impl Kind {
    #[inline]
    pub fn counter(self, generation: Generation) -> Counter {
        let gfx12 = generation >= Generation::Gfx12;
        match self {
            Kind::Sample if gfx12 => Counter::Sample,
            Kind::Scalar if gfx12 => Counter::Km,
            Kind::Memory | Kind::Sample | Kind::FlatMemory => Counter::Vm,
            Kind::Lds | Kind::Scalar | Kind::FlatLds => Counter::Lgkm,
            Kind::Store => Counter::Vs,
            _ => Counter::Exp,
        }
    }

    /// Operations of one queue leave their counter in the order of their issue.
    #[inline]
    fn queue(self, generation: Generation) -> Option<Kind> {
        match self {
            Kind::Scalar | Kind::FlatMemory | Kind::FlatLds => None,
            Kind::Sample if generation < Generation::Gfx12 => Some(Kind::Memory),
            kind => Some(kind),
        }
    }

    /// Whether two operations of this kind also write their results in order.
    #[inline]
    pub fn writes_in_order(self, generation: Generation) -> bool {
        match self {
            Kind::Memory => generation < Generation::Gfx12,
            // GFX11.5 turns some samples into plain loads.
            Kind::Sample => generation < Generation::Gfx11_5,
            kind => kind == Kind::Lds,
        }
    }

    /// Roughly, in instructions.
    fn latency(self) -> u32 {
        match self {
            Kind::Memory | Kind::Sample | Kind::Store | Kind::FlatMemory | Kind::FlatLds => 300,
            _ => 20,
        }
    }

    #[inline]
    fn writes(self) -> bool {
        (self as u8) < Kind::StoreData as u8
    }
}

/// Memory accesses that a barrier or the end of a stage may have to wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Shared,
    DeviceLoad,
    DeviceStore,
    Scalar,
}

#[derive(Clone, Copy)]
struct Owner {
    registers: Range,
    kind: Kind,
    counter: Counter,
    /// Later operations of its queue: the highest count that proves it finished.
    later: u8,
    /// A guess at when it finishes, on the clock of [`Pending::now`].
    done_at: u32,
}

#[derive(Default)]
pub struct Pending {
    owners: Vec<Owner>,
    /// The registers of all owners, and room for [`Range::NOWHERE`].
    owned: [u64; 10],
    /// For each [`Access`], a bit for each counter on which one may be outstanding.
    accesses: [u8; 4],
    /// A guess at the cycles spent in waits so far.
    stalled: u32,
}

impl Pending {
    #[inline]
    pub(super) fn owns_nothing(&self) -> bool {
        self.owners.is_empty()
    }

    /// A quick test for a VGPR, an SGPR or a pair of SGPRs, which may say yes wrongly.
    #[inline]
    pub(super) fn may_own_small(&self, register: Register) -> bool {
        self.owned[register.index() / 128 % 8] >> (register.0 / 2 % 64) & 1 != 0
    }

    /// The same for any registers.
    #[inline]
    pub(super) fn may_own(&self, registers: Range) -> bool {
        let word = usize::from(registers.first.min(Range::NOWHERE) / 64);
        let bits = (u128::from(self.owned[word + 1]) << 64 | u128::from(self.owned[word])) >> (registers.first % 64);
        bits as u32 & ((1 << registers.count) - 1) != 0
    }

    /// An SGPR also marks the start of its pair.
    #[inline]
    fn mark(owned: &mut [u64; 10], Range { first, count }: Range) {
        let before = u16::from(first < 128) & first;
        let (first, count) = (first - before, count + before);
        let (word, bits) = (usize::from(first / 64 % 8), u128::from((1u32 << count) - 1) << (first % 64));
        owned[word] |= bits as u64;
        owned[word + 1] |= (bits >> 64) as u64;
    }

    /// Adds to `counts` what reading or writing the registers needs. Owners of kind `in_order` need nothing.
    pub(super) fn require(&self, registers: Range, writing: bool, in_order: Option<Kind>, counts: &mut WaitCounts) {
        for owner in &self.owners {
            if owner.registers.overlaps(registers) && (writing || owner.kind.writes()) && Some(owner.kind) != in_order {
                counts[owner.counter] = counts[owner.counter].min(owner.later);
            }
        }
    }

    /// The wait that finishes all such accesses.
    pub(super) fn finishing(&self, access: Access) -> WaitCounts {
        let counters = self.accesses[access as usize];
        WaitCounts(Counter::ALL.map(|counter| if counters >> counter as u8 & 1 != 0 { 0 } else { WaitCounts::ANY }))
    }

    pub(super) fn note(&mut self, access: Access, kind: Kind, generation: Generation) {
        self.accesses[access as usize] |= 1 << kind.counter(generation) as u8;
    }

    fn now(&self, position: usize) -> u32 {
        position as u32 + self.stalled
    }

    /// A guess at how long such a wait at `position` lasts.
    pub(super) fn duration(&self, counts: WaitCounts, position: usize) -> u32 {
        let awaited = self.owners.iter().filter(|owner| owner.later >= counts[owner.counter]);
        awaited.map(|owner| owner.done_at).fold(0, u32::max).saturating_sub(self.now(position))
    }

    /// Starts an operation that owns `registers`.
    #[inline]
    pub(super) fn issue(
        &mut self,
        kind: Kind,
        registers: impl Iterator<Item = Range>,
        generation: Generation,
        position: usize,
    ) {
        let (counter, done_at) = (kind.counter(generation), self.now(position) + kind.latency());
        if let Some(queue) = kind.queue(generation) {
            let most = counter.limit(generation) - 1;
            for owner in self.owners.iter_mut().filter(|owner| owner.kind.queue(generation) == Some(queue)) {
                owner.later = (owner.later + 1).min(most);
            }
        }
        for registers in registers.filter(|registers| registers.holds_data()) {
            self.add(Owner { registers, kind, counter, later: 0, done_at });
        }
    }

    #[inline]
    fn add(&mut self, new: Owner) -> bool {
        let same = |owner: &&mut Owner| owner.registers == new.registers && owner.kind == new.kind;
        if self.may_own(new.registers)
            && let Some(owner) = self.owners.iter_mut().find(same)
        {
            let former = owner.later;
            (owner.later, owner.done_at) = (former.min(new.later), new.done_at);
            return new.later < former;
        }
        Pending::mark(&mut self.owned, new.registers);
        self.owners.push(new);
        true
    }

    pub(super) fn wait(&mut self, counts: WaitCounts, position: usize) {
        self.stalled = self.stalled.saturating_add(self.duration(counts, position)).min(u32::MAX / 2);
        self.owners.retain(|owner| owner.later < counts[owner.counter]);
        self.owned = [0; 10];
        self.owners.iter().for_each(|owner| Pending::mark(&mut self.owned, owner.registers));
        let drained: u8 = Counter::ALL.map(|counter| u8::from(counts[counter] == 0) << counter as u8).iter().sum();
        self.accesses = self.accesses.map(|counters| counters & !drained);
    }
}

impl Clone for Pending {
    fn clone(&self) -> Pending {
        Pending { owners: self.owners.clone(), ..*self }
    }

    fn clone_from(&mut self, other: &Pending) {
        self.owners.clone_from(&other.owners);
        (self.owned, self.accesses, self.stalled) = (other.owned, other.accesses, other.stalled);
    }
}

impl State for Pending {
    fn join(&mut self, other: &Pending) -> bool {
        self.stalled = self.stalled.max(other.stalled);
        let former = self.accesses;
        self.accesses = std::array::from_fn(|access| former[access] | other.accesses[access]);
        other.owners.iter().fold(self.accesses != former, |changed, &owner| self.add(owner) | changed)
    }
}
