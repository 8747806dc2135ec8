//! Shares copies and conversions between neighbouring instructions.

use super::Selector;
use kiln_engine::{Inst, Value};

/// What a remembered value is of its key.
#[derive(Clone, Copy, Default)]
pub(super) enum Made {
    #[default]
    Vgpr,
    Sgpr,
    VgprConstant,
    SgprConstant,
    Plain,
    Forced,
    Sum,
    Swizzled,
}

/// Recent copies and conversions, so that neighbours share them. Old ones are forgotten, which bounds their live ranges.
#[derive(Default)]
pub(super) struct Memo {
    /// A bit for each entry that is this shader's.
    filled: u32,
    /// The key, its meaning, the value, and when it was last used.
    entries: [(u64, Made, Value, u32); 32],
}

impl Memo {
    pub fn clear(&mut self) {
        self.filled = 0;
    }
}

impl Selector<'_> {
    /// For how many instructions after its last use a value is remembered.
    const MEMORY: u32 = 64;

    #[inline]
    pub(super) fn remembered(&mut self, made: Made, key: u64, make: impl FnOnce(&mut Self) -> Value) -> Value {
        self.recall(made, key).unwrap_or_else(|place| {
            let (Inst(now), value) = (self.next_inst(), make(self));
            self.scratch.memo.entries[place] = (key, made, value, now);
            self.scratch.memo.filled |= 1 << place;
            value
        })
    }

    /// The value, or else the place for it.
    #[inline(never)]
    fn recall(&mut self, made: Made, key: u64) -> Result<Value, usize> {
        // Keys that differ only in the high word, as the words of one group do, never share a place.
        let hash = (key as u32).wrapping_add(made as u32).wrapping_mul(0x9e37_79b9) >> 27;
        let (Inst(now), memo) = (self.next_inst(), &mut self.scratch.memo);
        let place = (hash as usize + (key >> 32) as usize) % memo.entries.len();
        let (known, how, value, used) = &mut memo.entries[place];
        let is_known = (memo.filled >> place & 1 != 0) & (*known == key) & (*how as u8 == made as u8);
        if is_known && self.out.definition(*value) >= self.epoch && *used + Self::MEMORY >= now {
            *used = now;
            return Ok(*value);
        }
        Err(place)
    }
}
