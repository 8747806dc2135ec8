//! What a rule remembers along a path: registers that an earlier instruction has put at risk, and for how much longer.

use kiln_amd_isa::Location;

use crate::step::{Registers, Step};

/// Stands for the wave as a whole, in rules that involve no register.
pub const WAVE: Registers = Registers::range(Location(0), 1);
/// A life that only a cure ends, and the progress that is a cure.
pub const FOREVER: u8 = u8::MAX;

#[derive(Clone, Copy)]
pub struct Fact {
    /// Tells apart the kinds of fact that one rule has.
    pub tag: u8,
    pub register: Location,
    /// How much more progress it takes to expire.
    pub life: u8,
    /// The offset of the instruction that it comes from.
    pub origin: u32,
}

/// Sorted by tag and register. There are only so many of both, which bounds the work for each instruction.
#[derive(Clone, Default)]
pub struct Facts(Vec<Fact>);

impl Facts {
    /// Says whether that is news. Of two lives the longer counts.
    pub fn insert(&mut self, fact: Fact) -> bool {
        match self.0.binary_search_by_key(&(fact.tag, fact.register), |known| (known.tag, known.register)) {
            Ok(index) if self.0[index].life >= fact.life => return false,
            Ok(index) => self.0[index] = fact,
            Err(index) => self.0.insert(index, fact),
        }
        true
    }

    pub fn add(&mut self, tag: u8, registers: Registers, life: u8, step: &Step) {
        if registers != Registers::NONE {
            registers.iter().for_each(|register| _ = self.insert(Fact { tag, register, life, origin: step.offset }));
        }
    }

    /// Adds what holds on another path, and says whether any of it is news.
    pub fn merge(&mut self, other: &Facts) -> bool {
        other.0.iter().filter(|&&fact| self.insert(fact)).count() != 0
    }

    /// Shortens each life by what `progress` gives for it.
    pub fn age(&mut self, progress: impl Fn(&Fact) -> u8) {
        self.0.retain_mut(|fact| {
            fact.life = fact.life.saturating_sub(progress(fact));
            fact.life != 0
        });
    }

    pub fn forget(&mut self, is_cured: impl Fn(&Fact) -> bool) {
        self.0.retain(|fact| !is_cured(fact));
    }

    pub fn iter(&self) -> impl Iterator<Item = Fact> {
        self.0.iter().copied()
    }

    pub fn find(&self, tag: u8, registers: Registers) -> Option<Fact> {
        self.iter().find(|fact| fact.tag == tag && registers.has(fact.register))
    }

    pub fn registers(&self, tag: u8) -> Registers {
        let tagged = self.iter().filter(|fact| fact.tag == tag);
        tagged.fold(Registers::NONE, |all, fact| all | Registers::range(fact.register, 1))
    }
}
