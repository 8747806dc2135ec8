//! One value of each type that was asked for.

use std::any::{Any, TypeId};

/// A value that has been taken out leaves its entry empty.
pub(crate) struct ByType<A: ?Sized> {
    entries: Vec<(TypeId, Option<Box<A>>)>,
    /// Where the last search ended. The same type or the next one is nearly always wanted.
    last: usize,
}

impl<A: ?Sized> Default for ByType<A> {
    fn default() -> Self {
        ByType { entries: Vec::new(), last: 0 }
    }
}

impl<A: ?Sized> ByType<A> {
    #[inline]
    pub(crate) fn entry<T: Any>(&mut self) -> &mut Option<Box<A>> {
        if self.entries.get(self.last).is_none_or(|(id, _)| *id != TypeId::of::<T>()) {
            self.last = self.search(TypeId::of::<T>());
        }
        &mut self.entries[self.last].1
    }

    fn search(&mut self, wanted: TypeId) -> usize {
        let is_wanted = |(id, _): &(TypeId, _)| *id == wanted;
        let (earlier, later) = self.entries.split_at(self.last);
        let found = later.iter().position(is_wanted).map(|index| self.last + index);
        found.or_else(|| earlier.iter().position(is_wanted)).unwrap_or_else(|| {
            self.entries.push((wanted, None));
            self.entries.len() - 1
        })
    }
}

impl ByType<dyn Any + Send> {
    pub(crate) fn get<T: Default + Send + 'static>(&mut self) -> &mut T {
        self.entry::<T>().get_or_insert_with(|| Box::<T>::default()).downcast_mut().expect("found by its type")
    }
}
