//! Typed handles. Each is a row of its kind's archetype, so side tables are plain arrays.

use std::fmt;

/// A kind of entity.
pub trait Row: Copy {
    const KIND: usize;
    fn from_index(index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident = $kind:literal, $prefix:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub const NONE: $name = $name(u32::MAX);

            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }

            #[inline]
            pub fn is_none(self) -> bool {
                self == Self::NONE
            }

            #[inline]
            pub fn is_some(self) -> bool {
                self != Self::NONE
            }
        }

        impl Default for $name {
            #[inline]
            fn default() -> Self {
                Self::NONE
            }
        }

        impl Row for $name {
            const KIND: usize = $kind;

            #[inline]
            fn from_index(index: usize) -> Self {
                $name(index as u32)
            }

            #[inline]
            fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                if self.is_none() { f.write_str("none") } else { write!(f, concat!($prefix, "{}"), self.0) }
            }
        }
    )*};
}

handles! {
    /// An instruction.
    Inst = 0, "i";
    /// An SSA value, a constant or a fixed register.
    Value = 1, "%";
    /// A basic block. Blocks are numbered in program order.
    Block = 2, "b";
}

impl Block {
    /// The block that follows in program order.
    #[inline]
    pub fn next(self) -> Block {
        Block(self.0 + 1)
    }

    #[inline]
    pub fn previous(self) -> Block {
        Block(self.0 - 1)
    }
}
