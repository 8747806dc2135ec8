//! Pooled entities, and access to their components at the speed of plain arrays.
//!
//! hecs owns every component. Looking a column up costs about 24 ns and a borrowed column cannot grow, so the pool
//! remembers where hecs keeps each one and refreshes that table whenever hecs touches the archetypes.
#![allow(unsafe_code)]

use super::columns::{Access, COLUMN_COUNT, Column, ColumnVisitor, Query, visit_columns};
use super::{Inst, Row, Shader, Value};
use std::ptr::NonNull;

const KINDS: usize = 3;
const FIRST_ROWS: [u32; KINDS] = [128, 192, 16];
/// hecs doubles its columns by itself. Filling them in steps keeps each batch in cache, and leaves the rest untouched.
const MOST_SPAWNED: u32 = 1024;
/// A guess at a size is trusted only this far.
const MOST_EXPECTED: usize = 1 << 14;

/// The entities of one shader.
///
/// Invariant: `bases[C::ID]` points at `capacity[C::Row::KIND]` initialised components of type `C` inside `world`, and
/// `used` never exceeds `capacity`.
struct Rows {
    /// Boxed because it has atomics, which would stop the compiler from keeping a `&Shader`'s fields in registers.
    world: Box<hecs::World>,
    bases: [NonNull<u8>; COLUMN_COUNT],
    used: [u32; KINDS],
    capacity: [u32; KINDS],
}

// SAFETY: the pointers refer only to data that `world` owns, which is `Send + Sync`, and follow `Rows`' own borrows.
unsafe impl Send for Rows {}
// SAFETY: as above.
unsafe impl Sync for Rows {}

impl Default for Rows {
    fn default() -> Rows {
        // Aligned for every component, so that empty columns are valid slices.
        let dangling = NonNull::<u128>::dangling().cast();
        Rows { world: Box::default(), bases: [dangling; COLUMN_COUNT], used: [0; KINDS], capacity: [0; KINDS] }
    }
}

impl Rows {
    #[cold]
    #[inline(never)]
    fn grow(&mut self, kind: usize) {
        self.grow_to(kind, self.capacity[kind] + self.capacity[kind].min(MOST_SPAWNED));
    }

    fn grow_to(&mut self, kind: usize, capacity: u32) {
        struct Declare(hecs::ColumnBatchType);
        impl ColumnVisitor for Declare {
            fn visit<C: Column>(&mut self) {
                self.0.add::<C>();
            }
        }
        struct Fill(hecs::ColumnBatchBuilder);
        impl ColumnVisitor for Fill {
            fn visit<C: Column>(&mut self) {
                let mut writer = self.0.writer::<C>().expect("the column was declared");
                while writer.push(C::default()).is_ok() {}
            }
        }
        let added = capacity.max(FIRST_ROWS[kind]) - self.capacity[kind];
        let mut declare = Declare(hecs::ColumnBatchType::new());
        visit_columns(kind, &mut declare);
        let mut fill = Fill(declare.0.into_batch(added));
        visit_columns(kind, &mut fill);
        self.world.spawn_column_batch(fill.0.build().expect("every column was filled"));
        self.locate_columns(kind);
        self.capacity[kind] += added;
    }

    fn locate_columns(&mut self, kind: usize) {
        struct Locate<'a>(&'a mut Rows);
        impl ColumnVisitor for Locate<'_> {
            fn visit<C: Column>(&mut self) {
                if let Some(mut column) = self.0.world.archetypes().find_map(|archetype| archetype.get::<&mut C>()) {
                    self.0.bases[C::ID] = NonNull::from(&mut *column).cast();
                }
            }
        }
        visit_columns(kind, &mut Locate(self));
    }
}

#[derive(Default)]
pub(super) struct Pool {
    rows: Rows,

    pub(super) allowed: Access,
}

/// A row that was just taken into use, so that writing it needs no bounds checks.
pub(super) struct NewRow<'a, R> {
    pool: &'a mut Pool,
    row: R,
}

impl<R: Row> NewRow<'_, R> {
    #[inline(always)]
    pub(super) fn with<C: Column<Row = R> + Copy>(self, component: C) -> Self {
        debug_assert!(self.pool.allowed.writes >> C::ID & 1 != 0, "undeclared write of {}", std::any::type_name::<C>());
        // SAFETY: `take_row` put the row within the capacity, and the pool has been borrowed exclusively since.
        unsafe { self.pool.rows.bases[C::ID].cast::<C>().add(self.row.index()).write(component) };
        self
    }

    #[inline(always)]
    pub(super) fn row(self) -> R {
        self.row
    }
}

impl Pool {
    pub(super) fn release_rows(&mut self) {
        self.rows.used = [0; KINDS];
    }

    pub(super) fn swap_rows(&mut self, other: &mut Pool) {
        std::mem::swap(&mut self.rows, &mut other.rows);
    }

    /// Takes the next pooled entity into use. Its components hold an earlier shader's data.
    #[inline]
    pub(super) fn take_row<R: Row>(&mut self) -> NewRow<'_, R> {
        let row = self.rows.used[R::KIND];
        if row == self.rows.capacity[R::KIND] {
            self.rows.grow(R::KIND);
        }
        self.rows.used[R::KIND] = row + 1;
        NewRow { pool: self, row: R::from_index(row as usize) }
    }

    pub(super) fn truncate<R: Row>(&mut self, count: usize) {
        self.rows.used[R::KIND] = self.rows.used[R::KIND].min(count as u32);
    }

    pub(super) fn query<R: Row, Q: hecs::Query + Query>(&mut self, mut visit: impl FnMut(R, Q::Item<'_>)) {
        assert!(self.allowed.covers(Q::ACCESS), "the system did not declare {}", std::any::type_name::<Q>());
        let used = self.rows.used[R::KIND] as usize;
        for (index, item) in self.rows.world.query_mut::<Q>().into_iter().take(used).enumerate() {
            visit(R::from_index(index), item);
        }
        (0..KINDS).for_each(|kind| self.rows.locate_columns(kind));
    }
}

impl Shader {
    /// Makes the entities equal to those of `other`.
    pub(super) fn copy_rows(&mut self, other: &Shader) {
        struct Copy<'a>(&'a mut Shader, &'a Shader);
        impl ColumnVisitor for Copy<'_> {
            fn visit<C: Column>(&mut self) {
                self.0.column_mut::<C>().clone_from_slice(self.1.column());
            }
        }
        for (kind, used) in other.pool.rows.used.into_iter().enumerate() {
            while self.pool.rows.capacity[kind] < used {
                self.pool.rows.grow(kind);
            }
            self.pool.rows.used[kind] = used;
            visit_columns(kind, &mut Copy(self, other));
        }
    }

    /// How many entities of a kind are in use, dead ones included. Side tables have this length.
    #[inline]
    pub fn count<R: Row>(&self) -> usize {
        self.pool.rows.used[R::KIND] as usize
    }

    /// How many instructions it has spawned, in use or not.
    pub(crate) fn pooled_instructions(&self) -> usize {
        self.pool.rows.capacity[Inst::KIND] as usize
    }

    /// Spawns the entities for this many instructions at once, which costs less than growing to that size.
    pub(crate) fn expect_instructions(&mut self, count: usize) {
        let rows = &mut self.pool.rows;
        if count > rows.capacity[Inst::KIND] as usize {
            let count = count.min(MOST_EXPECTED).next_power_of_two() as u32;
            for (kind, count) in [(Inst::KIND, count), (Value::KIND, count + count / 2)] {
                if count > rows.capacity[kind] {
                    rows.grow_to(kind, count);
                }
            }
        }
    }

    /// One component of every entity in use, indexed by row.
    #[inline]
    pub fn column<C: Column>(&self) -> &[C] {
        debug_assert!(self.pool.allowed.reads >> C::ID & 1 != 0, "undeclared read of {}", std::any::type_name::<C>());
        // SAFETY: the invariant of `Rows`; the slice borrows the shader, so nothing can write or grow the column.
        unsafe { std::slice::from_raw_parts(self.pool.rows.bases[C::ID].cast().as_ptr(), self.count::<C::Row>()) }
    }

    #[inline]
    pub fn column_mut<C: Column>(&mut self) -> &mut [C] {
        debug_assert!(self.pool.allowed.writes >> C::ID & 1 != 0, "undeclared write of {}", std::any::type_name::<C>());
        // SAFETY: the invariant of `Rows`; the slice borrows the shader exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.pool.rows.bases[C::ID].cast().as_ptr(), self.count::<C::Row>()) }
    }
}
