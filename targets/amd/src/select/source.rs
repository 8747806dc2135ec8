//! What stands for a mid-level value.

use kiln_engine::ir::Type;
use kiln_engine::{Block, Value};

/// One word, so that it travels in a register. From the top: value, high word, size and flags.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Source(i64);

/// Each of the two values has this many bits. The top one extends, which gives `Value::NONE`.
pub(super) const VALUE_BITS: u32 = 26;
const FLAG_BITS: u32 = 7;
const HIGH_AT: u32 = 64 - 2 * VALUE_BITS;
const VALUE_AT: u32 = 64 - VALUE_BITS;

impl Source {
    pub const NONE: Source = Source::new(Value::NONE, 0);
    /// Like `NONE`, but for a value that has no source yet.
    pub const UNSET: Source = Source::new(Value::NONE, 1);
    /// Negated or, for a Boolean, inverted.
    pub const NEG: u8 = 1;
    pub const ABS: u8 = 2;
    pub const SIGN: u8 = Source::NEG | Source::ABS;
    pub const HIGH_HALF: u8 = 4;
    /// A 32-bit float that is still 16 bits wide.
    pub const WIDENED: u8 = 8;
    /// Not emitted yet: `value` is the mid-level value.
    pub const DEFERRED: u8 = 16;
    /// A lane mask with all bits equal.
    pub const FULL: u8 = 32;
    /// A lane mask that, if its Boolean is uniform, is zero exactly where that is false.
    pub const CLEAN: u8 = 64;

    /// A machine value. A 16-bit one may be either half of 32 bits, and a 64-bit one whole or just the low word.
    #[inline(always)]
    pub const fn value(self) -> Value {
        Value((self.0 >> VALUE_AT) as u32)
    }

    /// The high word of a 64-bit value that is not whole. In a deferred source, the number of its block.
    #[inline(always)]
    pub const fn high(self) -> Value {
        Value((self.0 << VALUE_BITS >> VALUE_AT) as u32)
    }

    #[inline(always)]
    pub const fn flags(self) -> u8 {
        self.0 as u8 % (1 << FLAG_BITS)
    }

    /// The mid-level size.
    #[inline(always)]
    pub const fn halves(self) -> u8 {
        ((self.0 as u32 % (1 << HIGH_AT)) >> FLAG_BITS) as u8
    }

    /// Whether all are 32 bits wide and have no flags.
    #[inline(always)]
    pub fn are_words(sources: &[Source]) -> bool {
        let word = Source::word(Value::NONE).0;
        sources.iter().fold(0, |differences, source| differences | source.0 ^ word) & ((1 << HIGH_AT) - 1) == 0
    }

    #[inline(always)]
    pub const fn sized(self, halves: u8) -> Source {
        Source(self.0 & !((1 << HIGH_AT) - (1 << FLAG_BITS)) | (halves as i64) << FLAG_BITS)
    }

    #[inline(always)]
    pub const fn new(value: Value, halves: u8) -> Source {
        Source::pair(value, Value::NONE).sized(halves)
    }

    #[inline(always)]
    pub const fn word(value: Value) -> Source {
        Source::new(value, 2)
    }

    #[inline(always)]
    pub const fn pair(low: Value, high: Value) -> Source {
        Source((low.0 as i64) << VALUE_AT | ((high.0 % (1 << VALUE_BITS)) as i64) << HIGH_AT).sized(4)
    }

    #[inline(always)]
    pub const fn full_mask(value: Value) -> Source {
        Source::new(value, 0).with(Source::FULL | Source::CLEAN)
    }

    #[inline(always)]
    pub const fn deferred(mid: Value, ty: Type, block: Block) -> Source {
        Source::pair(mid, Value(block.0)).sized(ty.halves).with(Source::DEFERRED)
    }

    #[inline(always)]
    pub const fn has(self, flags: u8) -> bool {
        self.0 as u8 & flags != 0
    }

    #[inline(always)]
    pub const fn with(self, flags: u8) -> Source {
        Source(self.0 | flags as i64)
    }

    #[inline(always)]
    pub const fn without(self, flags: u8) -> Source {
        Source(self.0 & !(flags as i64))
    }

    #[inline(always)]
    pub const fn negated(self) -> Source {
        Source(self.0 ^ Source::NEG as i64)
    }

    #[inline(always)]
    pub const fn absolute(self) -> Source {
        self.without(Source::NEG).with(Source::ABS)
    }

    /// With the negation and absolute value of `outer` applied on top.
    #[inline]
    pub const fn signed_like(self, outer: Source) -> Source {
        let inner = if outer.has(Source::ABS) { self.absolute() } else { self };
        if outer.has(Source::NEG) { inner.negated() } else { inner }
    }
}
