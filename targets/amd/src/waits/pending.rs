//! The operations that are in flight at one point of the program, and the registers that they own.

use crate::flow::State;
use crate::isa::{Counter, Generation, Location, WaitCounts};
use crate::summary::{PLACES, Range, place};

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
    DualSourceExport,
    PrimitiveExport,
    PositionExport,
    ParameterExport,
}

impl Kind {
    const ALL: [Kind; 14] = {
        use Kind::*;
        [
            Memory,
            Sample,
            Store,
            Lds,
            Scalar,
            FlatMemory,
            FlatLds,
            Parameter,
            StoreData,
            ColorExport,
            DualSourceExport,
            PrimitiveExport,
            PositionExport,
            ParameterExport,
        ]
    };

    const fn counter(self, gfx12: bool) -> Counter {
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
    const fn queue(self, gfx12: bool) -> Option<Kind> {
        match self {
            Kind::Scalar | Kind::FlatMemory | Kind::FlatLds => None,
            Kind::Sample if !gfx12 => Some(Kind::Memory),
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
    const fn latency(self) -> u32 {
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

/// What an operation of one kind does on one generation.
#[derive(Clone, Copy)]
#[repr(align(8))]
pub(super) struct Operation {
    kind: Kind,
    counter: Counter,
    queue: Option<Kind>,
    /// The highest count at which a wait still does something.
    most: u8,
    latency: u32,
}

impl Operation {
    /// By kind.
    pub fn all(generation: Generation) -> &'static Operations {
        const fn new(kind: Kind, generation: Generation) -> Operation {
            let gfx12 = matches!(generation, Generation::Gfx12);
            let counter = kind.counter(gfx12);
            let most = counter.limit(generation).saturating_sub(1);
            Operation { kind, counter, queue: kind.queue(gfx12), most, latency: kind.latency() }
        }
        static ALL: [Operations; Generation::ALL.len()] = {
            let (mut all, mut index) = ([[new(Kind::Memory, Generation::Gfx6); _]; _], 0);
            while index < Kind::ALL.len() * Generation::ALL.len() {
                let (kind, generation) = (Kind::ALL[index % Kind::ALL.len()], Generation::ALL[index / Kind::ALL.len()]);
                all[generation as usize][kind as usize] = new(kind, generation);
                index += 1;
            }
            all
        };
        &ALL[generation as usize]
    }
}

pub(super) type Operations = [Operation; Kind::ALL.len()];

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
    queue: Option<Kind>,
    /// Later operations of its queue: the highest count that proves it finished.
    later: u8,
    /// A guess at when it finishes, on the clock of [`Pending::now`].
    done_at: u32,
}

/// The most registers of one operand.
const WIDEST: usize = 16;

/// A byte for each location, which is set if it has an owner.
struct Owned([u8; PLACES + WIDEST]);

impl Default for Owned {
    fn default() -> Owned {
        Owned([0; _])
    }
}

impl Owned {
    /// The rest stays zero.
    const REGISTERS: std::ops::RangeTo<usize> = ..PLACES / 2;

    /// The bytes from the first register on, and a mask for those of the range.
    #[inline(always)]
    fn window(&self, Range { first, count }: Range) -> (u128, u128) {
        static MASKS: [u128; 2 * WIDEST] = {
            let (mut masks, mut count) = ([u128::MAX; _], 0);
            while count < WIDEST {
                masks[count] = (1 << (8 * count)) - 1;
                count += 1;
            }
            masks
        };
        debug_assert!(usize::from(count) <= WIDEST);
        let bytes = self.0[place(Location(first))..].first_chunk().map_or(0, |&bytes| u128::from_le_bytes(bytes));
        (bytes, MASKS[usize::from(count) % MASKS.len()])
    }

    /// An SGPR also marks the start of its pair.
    #[inline(always)]
    fn mark(&mut self, registers: Range) {
        let ((bytes, mask), first) = (self.window(registers), place(Location(registers.first)));
        self.0[first..first + WIDEST].copy_from_slice(&(bytes | mask).to_le_bytes());
        self.0[first & !usize::from(first < 128)] = u8::MAX;
    }

    #[inline(always)]
    fn clear(&mut self) {
        self.0[Owned::REGISTERS].fill(0);
    }
}

#[derive(Default)]
pub struct Pending {
    owners: Vec<Owner>,
    owned: Owned,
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

    /// A quick test for VGPRs, SGPRs and pairs of SGPRs, which may say yes wrongly.
    #[inline(always)]
    pub(super) fn may_own_small(&self, [a, b, c, d]: [Location; 4]) -> bool {
        let owned = &self.owned.0;
        owned[place(a)] | owned[place(b)] | owned[place(c)] | owned[place(d)] != 0
    }

    /// The same for any registers.
    #[inline(always)]
    pub(super) fn may_own(&self, registers: Range) -> bool {
        let (bytes, mask) = self.owned.window(registers);
        bytes & mask != 0
    }

    /// Adds to `counts` what reading or writing the registers needs. Owners of kind `in_order` need nothing.
    #[inline(never)]
    pub(super) fn require(&self, registers: Range, writing: bool, in_order: Option<Kind>, counts: &mut WaitCounts) {
        for owner in &self.owners {
            let clashes =
                owner.registers.overlaps(registers) & (writing | owner.kind.writes()) & (Some(owner.kind) != in_order);
            let needed = std::hint::select_unpredictable(clashes, owner.later, WaitCounts::ANY);
            counts[owner.counter] = counts[owner.counter].min(needed);
        }
    }

    /// Whether such an access may be outstanding.
    #[inline(always)]
    pub(super) fn has(&self, access: Access) -> bool {
        self.accesses[access as usize] != 0
    }

    /// The wait that finishes all such accesses.
    pub(super) fn finishing(&self, access: Access) -> WaitCounts {
        let counters = self.accesses[access as usize];
        WaitCounts(Counter::ALL.map(|counter| if counters >> counter as u8 & 1 != 0 { 0 } else { WaitCounts::ANY }))
    }

    #[inline(always)]
    pub(super) fn note(&mut self, access: Access, operation: &Operation) {
        self.accesses[access as usize] |= 1 << operation.counter as u8;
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
    #[inline(never)]
    pub(super) fn issue<const N: usize>(&mut self, operation: &Operation, registers: [Range; N], position: usize) {
        let Operation { kind, counter, queue, most, latency } = *operation;
        if queue.is_some() {
            for owner in &mut self.owners {
                owner.later += u8::from((owner.queue == queue) & (owner.later < most));
            }
        }
        let done_at = self.now(position) + latency;
        for registers in registers {
            if registers.holds_data() {
                self.add(Owner { registers, kind, counter, queue, later: 0, done_at });
            }
        }
    }

    #[inline(always)]
    fn add(&mut self, new: Owner) -> bool {
        let same = |owner: &&mut Owner| owner.registers == new.registers && owner.kind == new.kind;
        if self.may_own(new.registers)
            && let Some(owner) = self.owners.iter_mut().find(same)
        {
            let former = owner.later;
            (owner.later, owner.done_at) = (former.min(new.later), new.done_at);
            return new.later < former;
        }
        self.owned.mark(new.registers);
        self.owners.push(new);
        true
    }

    pub(super) fn wait(&mut self, counts: WaitCounts, position: usize) {
        let (mut kept, mut done_at) = (0, 0);
        self.owned.clear();
        for index in 0..self.owners.len() {
            let owner = self.owners[index];
            if owner.later < counts[owner.counter] {
                self.owned.mark(owner.registers);
                self.owners[kept] = owner;
                kept += 1;
            } else {
                done_at = done_at.max(owner.done_at);
            }
        }
        self.owners.truncate(kept);
        self.stalled = self.stalled.saturating_add(done_at.saturating_sub(self.now(position))).min(u32::MAX / 2);
        let drained = (0..6).fold(0, |drained, counter| drained | u32::from(counts.0[counter] == 0) << counter);
        self.accesses = (u32::from_ne_bytes(self.accesses) & !(drained * 0x0101_0101)).to_ne_bytes();
    }
}

impl Clone for Pending {
    fn clone(&self) -> Pending {
        Pending { owners: self.owners.clone(), owned: Owned(self.owned.0), ..*self }
    }

    fn clone_from(&mut self, other: &Pending) {
        self.owners.clone_from(&other.owners);
        self.owned.0[Owned::REGISTERS].copy_from_slice(&other.owned.0[Owned::REGISTERS]);
        (self.accesses, self.stalled) = (other.accesses, other.stalled);
    }
}

impl State for Pending {
    fn reset(&mut self) {
        self.owners.clear();
        self.owned.clear();
        (self.accesses, self.stalled) = Default::default();
    }

    fn join(&mut self, other: &Pending) -> bool {
        self.stalled = self.stalled.max(other.stalled);
        let former = self.accesses;
        self.accesses = std::array::from_fn(|access| former[access] | other.accesses[access]);
        other.owners.iter().fold(self.accesses != former, |changed, &owner| self.add(owner) | changed)
    }
}
