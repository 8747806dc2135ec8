//! Which components each kind of entity has, and how a system declares the ones that it queries.

use super::{Block, Inst, Row, Value};
use crate::ir::*;

mod sealed {
    pub trait Sealed {}
}

/// A component that every entity of one kind has.
pub trait Column: hecs::Component + Clone + Default + sealed::Sealed {
    type Row: Row;
    /// The column's place in the pool's table and in [`Access`] masks.
    const ID: usize;
}

/// What the pool does for each column of a kind.
pub(super) trait ColumnVisitor {
    fn visit<C: Column>(&mut self);
}

macro_rules! columns {
    ($($row:ident: $($name:ident),*;)*) => {
        enum Id {
            $($($name,)*)*
            Count,
        }

        pub(super) const COLUMN_COUNT: usize = Id::Count as usize;

        $($(
            impl sealed::Sealed for $name {}

            impl Column for $name {
                type Row = $row;
                const ID: usize = Id::$name as usize;
            }
        )*)*

        pub(super) fn visit_columns(kind: usize, visitor: &mut impl ColumnVisitor) {
            $(if kind == $row::KIND {
                $(visitor.visit::<$name>();)*
            })*
        }
    };
}

columns! {
    Inst: Opcode, Operands, Results, Modifiers, Opsel, Immediate, Constraints, Kills, SourceLine;
    Value: Definition, Type, Constant, Bounds, DefiningBlock, Uniformity, Weight, Uses, Register, Origin;
    Block: Span, Edges, Construct, Dominator, LoopDepth, FpMode, LiveIn, LiveOut, EntryPressure, Outline;
}

/// The columns that a system may read and write, as bit masks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub(super) reads: u64,
    pub(super) writes: u64,
}

impl Access {
    pub const ALL: Access = Access { reads: u64::MAX, writes: u64::MAX };
    const NOTHING: Access = Access { reads: 0, writes: 0 };

    const fn union(self, other: Access) -> Access {
        Access { reads: self.reads | other.reads, writes: self.writes | other.writes }
    }

    pub(super) fn covers(self, other: Access) -> bool {
        self.union(other) == self
    }
}

impl Default for Access {
    fn default() -> Access {
        Access::ALL
    }
}

/// A set of components: `&C`, `&mut C`, the bundle [`Code`], or a tuple of those.
pub trait Query {
    const ACCESS: Access;
}

impl<C: Column> Query for &C {
    const ACCESS: Access = Access { reads: 1 << C::ID, writes: 0 };
}

impl<C: Column> Query for &mut C {
    const ACCESS: Access = Access { reads: 1 << C::ID, writes: 1 << C::ID };
}

/// The components that make up the program itself, as opposed to the results of analyses.
///
/// A system that adds instructions, values or blocks queries `&mut Code`.
pub enum Code {}

type InstCode<'a> = (&'a Opcode, &'a Operands, &'a Results, &'a Modifiers, &'a Opsel, &'a Immediate, &'a SourceLine);
type ValueCode<'a> = (&'a Definition, &'a Type, &'a Constant);
type BlockCode<'a> = (&'a Span, &'a Edges, &'a Construct, &'a Dominator, &'a LoopDepth, &'a FpMode);

impl Query for &Code {
    const ACCESS: Access = <(InstCode<'_>, ValueCode<'_>, BlockCode<'_>)>::ACCESS;
}

impl Query for &mut Code {
    const ACCESS: Access = Access { reads: <&Code>::ACCESS.reads, writes: <&Code>::ACCESS.reads };
}

macro_rules! tuple_queries {
    () => {
        impl Query for () {
            const ACCESS: Access = Access::NOTHING;
        }
    };
    ($first:ident $($rest:ident)*) => {
        impl<$first: Query, $($rest: Query),*> Query for ($first, $($rest),*) {
            const ACCESS: Access = $first::ACCESS$(.union($rest::ACCESS))*;
        }
        tuple_queries!($($rest)*);
    };
}

tuple_queries!(A B C D E F G H I J);
