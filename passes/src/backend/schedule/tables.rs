//! What a stretch has used so far: registers, issue slots and memory, each by cycle.

use super::Kind;
use kiln_engine::ir::{File, Outline, Register, Type};
use kiln_engine::machine::{Pressure, Storage};
use kiln_engine::{Inst, Value};
use std::hint::cold_path;

/// A longer stretch is cut, which leaves the tables room for the latency and the issue cycles of its last instruction.
pub(super) const MOST_CYCLES: u32 = CYCLES as u32 - LONGEST;
pub(super) const LONGEST: u32 = 1024;
const CYCLES: usize = 1 << 13;

/// The free registers of one file, as the cycles from which they are free, roughly oldest first.
///
/// All that earlier blocks left in the ring lies in the past, so a block only says how many tokens it starts with.
pub(super) struct Tokens {
    ring: [u32; Register::COUNT],
    first: usize,
    end: usize,
}

impl Tokens {
    /// Takes a register for a result that could start at `cycle`, and gives the cycle from which it is free.
    #[inline(always)]
    pub fn take(&mut self, cycle: u32) -> u32 {
        if self.first == self.end {
            cold_path();
            return cycle;
        }
        // The newest will do if it is free in time, and leaves the oldest to a later load.
        let is_late = self.ring[(self.end - 1) % Register::COUNT] > cycle;
        let oldest = self.ring[self.first % Register::COUNT];
        self.first += usize::from(is_late);
        self.end -= usize::from(!is_late);
        cycle.max(oldest * u32::from(is_late))
    }

    #[inline(always)]
    pub fn give_back(&mut self, cycle: u32) {
        self.ring[self.end % Register::COUNT] = cycle;
        self.end += 1;
    }
}

#[derive(Clone, Copy)]
pub(super) struct Placed {
    pub inst: Inst,
    /// Its cycle in the stretch.
    pub offset: u32,
}

pub(super) struct Tables {
    /// Cycles count on from shader to shader. The stretch starts at `start`, and nothing is placed after `end`.
    pub start: u32,
    pub end: u32,
    /// The instructions of the stretch, in their old order.
    pub placed: Vec<Placed>,
    /// A token is two to this power of 16-bit units: a whole register, unless the shader has halves.
    pub token_shift: u8,
    /// By `File`: whether the block defines more than is free. Otherwise no result waits for a token.
    is_scarce: [bool; 3],
    /// By `Storage`.
    pub last_read: [u32; 4],
    pub last_write: [u32; 4],
    /// Values whose last use in the old order has passed another, with the positions of those two.
    pub moved_kills: Vec<(Value, usize, usize)>,
    tokens: [Tokens; 2],
    /// By cycle of the stretch: whether its issue slot is taken, whether it has instructions that need none, and how
    /// many instructions it has.
    busy: [u64; CYCLES / 64],
    slotless: [u64; CYCLES / 64],
    counts: [u32; CYCLES],
    /// Where each cycle's instructions go in the new order.
    starts: [u32; CYCLES],
}

impl Default for Tables {
    fn default() -> Tables {
        Tables {
            start: 0,
            end: 0,
            placed: Vec::new(),
            token_shift: 0,
            is_scarce: [false; 3],
            last_read: [0; 4],
            last_write: [0; 4],
            moved_kills: Vec::new(),
            tokens: [const { Tokens { ring: [0; _], first: 0, end: 0 } }; 2],
            busy: [0; _],
            slotless: [0; _],
            counts: [0; _],
            starts: [0; _],
        }
    }
}

impl Tables {
    #[inline]
    pub fn start_block(&mut self, free: Pressure, Outline { defined, .. }: Outline) {
        for file in File::ALLOCATED {
            let tokens = &mut self.tokens[file as usize];
            (tokens.first, tokens.end) = (0, (free[file].max(0) >> self.token_shift) as usize);
            self.is_scarce[file as usize] = defined[file] > free[file];
        }
    }

    /// Calls `step` once for each token that a value of this type takes.
    #[inline(always)]
    pub fn for_each_token(&mut self, ty: Type, mut step: impl FnMut(&mut Tokens)) {
        if !self.is_scarce[ty.file as usize] {
            return;
        }
        let (tokens, mut left) = (&mut self.tokens[ty.file as usize % 2], ty.halves >> self.token_shift);
        step(tokens);
        while left > 1 {
            cold_path();
            step(tokens);
            left -= 1;
        }
    }

    #[inline(always)]
    pub fn after_memory(&self, kind: Kind, storage: Storage, cycle: u32) -> u32 {
        let (read, write) = (self.last_read[storage as usize], self.last_write[storage as usize]);
        cycle.max(match kind {
            Kind::Free | Kind::Fetch => 0,
            Kind::Read | Kind::Reload => write,
            Kind::Write => read.max(write),
            Kind::Fence => self.last_read.iter().chain(&self.last_write).copied().fold(0, u32::max),
            Kind::Boundary => self.end,
        })
    }

    #[inline(always)]
    pub fn note_memory(&mut self, kind: Kind, storage: Storage, cycle: u32) {
        match kind {
            Kind::Read | Kind::Reload => self.last_read[storage as usize] = cycle.max(self.last_read[storage as usize]),
            Kind::Write => self.last_write[storage as usize] = cycle,
            Kind::Fence => self.last_write = [cycle; 4],
            _ => {}
        }
    }

    /// Gives the first cycle from `cycle` on whose issue slot is free, and occupies `issue` slots from there.
    #[inline(always)]
    pub fn enter_cycle(&mut self, cycle: u32, issue: u8) -> u32 {
        let mut offset = self.offset(cycle);
        if issue == 0 {
            self.slotless[offset / 64] |= 1 << (offset % 64);
            return cycle;
        }
        let mut free = !self.busy[offset / 64] >> (offset % 64);
        while free == 0 {
            cold_path();
            offset = ((offset | 63) + 1) % CYCLES;
            free = !self.busy[offset / 64];
        }
        let (word, offset) = (offset / 64, offset + free.trailing_zeros() as usize);
        self.busy[word] |= ((1 << (issue % 64)) - 1) << (offset % 64);
        self.start + offset as u32
    }

    #[inline(always)]
    fn offset(&self, cycle: u32) -> usize {
        (cycle - self.start) as usize % CYCLES
    }

    /// Puts the instruction last in a cycle that was entered.
    #[inline(always)]
    pub fn add(&mut self, inst: Inst, cycle: u32) {
        let offset = self.offset(cycle);
        self.counts[offset] += 1;
        self.end = self.end.max(cycle);
        self.placed.push(Placed { inst, offset: offset as u32 });
    }

    /// A counting sort by cycle, which leaves the tables empty.
    #[inline(never)]
    pub fn read_out(&mut self, order: &mut [Inst]) {
        let mut before = 0;
        for word in 0..self.offset(self.end) / 64 + 1 {
            let mut cycles = std::mem::take(&mut self.busy[word]) | std::mem::take(&mut self.slotless[word]);
            while cycles != 0 {
                let offset = (word * 64 + cycles.trailing_zeros() as usize) % CYCLES;
                self.starts[offset] = before;
                before += std::mem::take(&mut self.counts[offset]);
                cycles &= cycles - 1;
            }
        }
        for placed in &self.placed {
            let place = &mut self.starts[placed.offset as usize % CYCLES];
            order[*place as usize] = placed.inst;
            *place += 1;
        }
    }
}
