//! A system's own data about each value.

use super::{Shader, Value};
use std::ops::{Index, IndexMut};

/// An entry for each value, and one for `Value::NONE`, so that padded operands need no test.
#[derive(Clone, Debug)]
pub struct ValueTable<T>(Vec<T>);

impl<T> Default for ValueTable<T> {
    fn default() -> Self {
        ValueTable(Vec::new())
    }
}

impl<T: Copy> ValueTable<T> {
    /// Gives all of the shader's values the same entry.
    #[inline]
    pub fn fill(&mut self, shader: &Shader, entry: T) {
        self.0.clear();
        self.0.resize(shader.count::<Value>() + 1, entry);
    }

    #[inline]
    pub fn collect(&mut self, for_none: T, entries: impl Iterator<Item = T>) {
        self.0.clear();
        self.0.push(for_none);
        self.0.extend(entries);
    }

    /// The entries of the real values.
    pub fn entries(&self) -> &[T] {
        &self.0[1..]
    }
}

impl<T> Index<Value> for ValueTable<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, value: Value) -> &T {
        &self.0[value.0.wrapping_add(1) as usize]
    }
}

impl<T> IndexMut<Value> for ValueTable<T> {
    #[inline(always)]
    fn index_mut(&mut self, value: Value) -> &mut T {
        &mut self.0[value.0.wrapping_add(1) as usize]
    }
}
