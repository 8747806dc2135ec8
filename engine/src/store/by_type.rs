//! One value of each type that was asked for.

use std::any::{Any, TypeId};

/// A value that has been taken out leaves its entry empty.
pub(crate) struct ByType<A: ?Sized>(Vec<(TypeId, Option<Box<A>>)>);

impl<A: ?Sized> Default for ByType<A> {
    fn default() -> Self {
        ByType(Vec::new())
    }
}

impl<A: ?Sized> ByType<A> {
    #[inline]
    pub(crate) fn entry<T: Any>(&mut self) -> &mut Option<Box<A>> {
        let index = self.0.iter().position(|(id, _)| *id == TypeId::of::<T>()).unwrap_or_else(|| {
            self.0.push((TypeId::of::<T>(), None));
            self.0.len() - 1
        });
        &mut self.0[index].1
    }
}

impl ByType<dyn Any + Send> {
    pub(crate) fn get<T: Default + Send + 'static>(&mut self) -> &mut T {
        self.entry::<T>().get_or_insert_with(|| Box::<T>::default()).downcast_mut().expect("found by its type")
    }
}
