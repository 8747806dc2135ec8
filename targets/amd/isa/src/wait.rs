//! The counters of outstanding operations, and the instructions that wait on them.

use std::ops::{Index, IndexMut};

use crate::{Generation, Instruction, Location, Op};

/// Before GFX12 samples count on `Vm` and scalar loads on `Lgkm`. Before GFX10 stores count on `Vm` too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Counter {
    /// GFX12's loadcnt.
    Vm,
    /// GFX12's dscnt.
    Lgkm,
    Exp,
    /// GFX12's storecnt.
    Vs,
    Sample,
    Km,
}

impl Counter {
    pub const ALL: [Counter; 6] = [Counter::Vm, Counter::Lgkm, Counter::Exp, Counter::Vs, Counter::Sample, Counter::Km];

    /// The largest value, at which a wait does nothing; 0 if the generation lacks the counter.
    #[inline]
    pub const fn limit(self, generation: Generation) -> u8 {
        let limits = match generation {
            Generation::Gfx6 | Generation::Gfx7 | Generation::Gfx8 => [15, 15, 7, 0, 0, 0],
            Generation::Gfx9 => [63, 15, 7, 0, 0, 0],
            Generation::Gfx12 => [63, 63, 7, 63, 63, 31],
            _ => [63, 63, 7, 63, 0, 0],
        };
        limits[self as usize]
    }
}

/// For each [`Counter`], how many operations may still be outstanding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WaitCounts(pub [u8; 6]);

const GFX12_WAITS: [Op; 6] = [
    Op::s_wait_loadcnt,
    Op::s_wait_dscnt,
    Op::s_wait_expcnt,
    Op::s_wait_storecnt,
    Op::s_wait_samplecnt,
    Op::s_wait_kmcnt,
];

impl WaitCounts {
    /// The count that means no wait.
    pub const ANY: u8 = u8::MAX;
    pub const NONE: WaitCounts = WaitCounts([WaitCounts::ANY; 6]);

    #[inline]
    pub fn is_none(self) -> bool {
        self == WaitCounts::NONE
    }

    /// The wait that covers both.
    #[inline]
    pub fn and(self, other: WaitCounts) -> WaitCounts {
        WaitCounts(std::array::from_fn(|index| self.0[index].min(other.0[index])))
    }

    /// The immediate of `s_waitcnt`, which holds `Vm`, `Lgkm` and `Exp`.
    #[inline]
    pub fn pack(self, generation: Generation) -> u16 {
        let [vm, lgkm, exp] = [Counter::Vm, Counter::Lgkm, Counter::Exp]
            .map(|counter| u16::from(self[counter].min(counter.limit(generation))));
        if generation >= Generation::Gfx11 {
            vm << 10 | lgkm << 4 | exp
        } else {
            vm >> 4 << 14 | lgkm << 8 | exp << 4 | vm & 15
        }
    }

    #[inline]
    pub fn unpack(immediate: u16, generation: Generation) -> WaitCounts {
        let fields = if generation >= Generation::Gfx11 {
            [immediate >> 10, immediate >> 4, immediate]
        } else {
            [immediate >> 14 << 4 | immediate & 15, immediate >> 8, immediate >> 4]
        };
        let pairs = Counter::ALL.into_iter().zip(fields);
        pairs.fold(WaitCounts::NONE, |counts, (counter, field)| counts.with_field(counter, field, generation))
    }

    #[inline]
    fn with_field(mut self, counter: Counter, field: u16, generation: Generation) -> WaitCounts {
        let limit = counter.limit(generation);
        self[counter] = if field as u8 & limit == limit { WaitCounts::ANY } else { field as u8 & limit };
        self
    }

    /// What an instruction waits for, if it is a counter wait.
    #[inline]
    pub fn of(instruction: &Instruction, generation: Generation) -> Option<WaitCounts> {
        let immediate = instruction.immediate();
        let one = |counter, field| WaitCounts::NONE.with_field(counter, field, generation);
        Some(match instruction.op {
            Op::s_waitcnt => WaitCounts::unpack(immediate, generation),
            Op::s_wait_idle => WaitCounts([0; 6]),
            Op::s_waitcnt_vmcnt => one(Counter::Vm, immediate),
            Op::s_waitcnt_lgkmcnt => one(Counter::Lgkm, immediate),
            Op::s_waitcnt_expcnt => one(Counter::Exp, immediate),
            Op::s_waitcnt_vscnt => one(Counter::Vs, immediate),
            Op::s_wait_loadcnt_dscnt => one(Counter::Vm, immediate >> 8).and(one(Counter::Lgkm, immediate)),
            Op::s_wait_storecnt_dscnt => one(Counter::Vs, immediate >> 8).and(one(Counter::Lgkm, immediate)),
            op => one(Counter::ALL[GFX12_WAITS.iter().position(|&wait| wait == op)?], immediate),
        })
    }

    /// Gives `emit` the fewest instructions that wait for these counts.
    pub fn emit(mut self, generation: Generation, mut emit: impl FnMut(Instruction)) {
        let waits = |counts: WaitCounts, counter: Counter| counts[counter] < counter.limit(generation);
        if generation < Generation::Gfx12 {
            if Counter::ALL[..3].iter().any(|&counter| waits(self, counter)) {
                emit(Instruction::with_immediate(Op::s_waitcnt, self.pack(generation)));
            }
            if waits(self, Counter::Vs) {
                let wait = Instruction::with_operands(Op::s_waitcnt_vscnt, &[], &[Location::NULL]);
                emit(Instruction { control: self[Counter::Vs].into(), ..wait });
            }
            return;
        }
        for (counter, op) in [(Counter::Vm, Op::s_wait_loadcnt_dscnt), (Counter::Vs, Op::s_wait_storecnt_dscnt)] {
            if waits(self, counter) && waits(self, Counter::Lgkm) {
                emit(Instruction::with_immediate(op, u16::from_be_bytes([self[counter], self[Counter::Lgkm]])));
                (self[counter], self[Counter::Lgkm]) = (WaitCounts::ANY, WaitCounts::ANY);
            }
        }
        for counter in Counter::ALL.into_iter().filter(|&counter| waits(self, counter)) {
            emit(Instruction::with_immediate(GFX12_WAITS[counter as usize], self[counter].into()));
        }
    }
}

impl Default for WaitCounts {
    fn default() -> WaitCounts {
        WaitCounts::NONE
    }
}

impl Index<Counter> for WaitCounts {
    type Output = u8;

    #[inline]
    fn index(&self, counter: Counter) -> &u8 {
        &self.0[counter as usize]
    }
}

impl IndexMut<Counter> for WaitCounts {
    #[inline]
    fn index_mut(&mut self, counter: Counter) -> &mut u8 {
        &mut self.0[counter as usize]
    }
}
