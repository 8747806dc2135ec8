//! A system's own data about each value.

use super::{Shader, Value};
use std::ops::{Index, IndexMut};

/// An entry for each value, and one for `Value::NONE`, so that padded operands need no test.
///
/// Its length is a power of two, so that a mask takes the place of a bounds check and finds `NONE` in the last entry.
#[derive(Clone, Debug)]
pub struct ValueTable<T>(Vec<T>);

/// A [`ValueTable`] as a hot loop should hold it: by value, so that it can stay in registers.
pub struct ValueView<'a, T>(&'a mut [T]);

impl<T> Default for ValueTable<T> {
    fn default() -> Self {
        ValueTable(Vec::new())
    }
}

impl<T: Copy> ValueTable<T> {
    /// Gives all of the shader's values the same entry.
    #[inline]
    pub fn fill(&mut self, shader: &Shader, entry: T) {
        self.start(shader.count::<Value>(), entry).fill(entry);
    }

    #[inline]
    pub fn collect(&mut self, for_none: T, entries: impl ExactSizeIterator<Item = T>) {
        self.start(entries.len(), for_none).iter_mut().zip(entries).for_each(|(slot, entry)| *slot = entry);
    }

    /// The entries of the shader's values as an earlier shader left them, or else `for_none`.
    #[inline]
    pub fn reuse(&mut self, shader: &Shader, for_none: T) -> &mut [T] {
        self.start(shader.count::<Value>(), for_none)
    }

    /// Sets the entry of a value that the shader may have got since the table was filled.
    #[inline]
    pub fn insert(&mut self, value: Value, entry: T) {
        let for_none = self[Value::NONE];
        self.start(value.index() + 1, for_none)[value.index()] = entry;
    }

    #[inline]
    fn start(&mut self, count: usize, for_none: T) -> &mut [T] {
        if self.0.len() <= count {
            self.grow(count, for_none);
        }
        self[Value::NONE] = for_none;
        &mut self.0[..count]
    }

    #[cold]
    fn grow(&mut self, count: usize, for_none: T) {
        self.0.resize((count + 1).next_power_of_two(), for_none);
    }

    /// The entries of the shader's values.
    #[inline]
    pub fn entries(&self, shader: &Shader) -> &[T] {
        &self.0[..shader.count::<Value>()]
    }

    #[inline(always)]
    pub fn view(&mut self) -> ValueView<'_, T> {
        ValueView(&mut self.0).checked()
    }
}

impl<T> ValueView<'_, T> {
    /// Telling the compiler once that there are entries lets it drop each later check.
    #[inline(always)]
    fn checked(self) -> Self {
        assert!(!self.0.is_empty(), "the table was filled");
        self
    }

    /// A copy to pass to a function, so that this view's address is never taken.
    #[inline(always)]
    pub fn reborrow(&mut self) -> ValueView<'_, T> {
        ValueView(self.0).checked()
    }
}

macro_rules! index_by_value {
    ($($table:ty),*) => {$(
        impl<T> Index<Value> for $table {
            type Output = T;

            #[inline(always)]
            fn index(&self, value: Value) -> &T {
                &self.0[slot(value, self.0.len())]
            }
        }

        impl<T> IndexMut<Value> for $table {
            #[inline(always)]
            fn index_mut(&mut self, value: Value) -> &mut T {
                let slot = slot(value, self.0.len());
                &mut self.0[slot]
            }
        }
    )*};
}

index_by_value!(ValueTable<T>, ValueView<'_, T>);

#[inline(always)]
fn slot(value: Value, length: usize) -> usize {
    debug_assert!(value.is_none() || value.index() + 1 < length, "{value:?} is newer than the table");
    // With the sign extended, the compiler sees that the mask keeps the index in bounds.
    value.0 as i32 as usize & length.wrapping_sub(1)
}
