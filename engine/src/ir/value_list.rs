//! Short lists of values that live inside a component.

use crate::Value;
use std::ops::Range;

/// Up to `N` values in place, padded with `Value::NONE`. A longer list is a range of the shader's overflow area.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValueList<const N: usize> {
    items: [Value; N],
    len: u32,
}

impl<const N: usize> Default for ValueList<N> {
    #[inline]
    fn default() -> Self {
        ValueList { items: [Value::NONE; N], len: 0 }
    }
}

impl ValueList<1> {
    /// The values with these numbers.
    #[inline(always)]
    pub(crate) fn of_run(run: Range<u32>, overflow: &mut Vec<Value>) -> Self {
        let len = run.end - run.start;
        let first = match len {
            0 => Value::NONE,
            1 => Value(run.start),
            _ => {
                overflow.extend(run.map(Value));
                Value(overflow.len() as u32 - len)
            }
        };
        ValueList { items: [first], len }
    }
}

impl<const N: usize> ValueList<N> {
    #[inline(always)]
    pub(crate) fn new(values: &[Value], overflow: &mut Vec<Value>) -> Self {
        let mut items = std::array::from_fn(|index| values.get(index).copied().unwrap_or(Value::NONE));
        if values.len() > N {
            items[0] = Value(overflow.len() as u32);
            overflow.extend_from_slice(values);
        }
        ValueList { items, len: values.len() as u32 }
    }

    #[inline(always)]
    pub(crate) fn from_padded(items: [Value; N]) -> Self {
        ValueList { items, len: 1 + items[1..].iter().map(|item| u32::from(item.is_some())).sum::<u32>() }
    }

    /// The values padded with `Value::NONE`, unless the list is too long for that.
    #[inline(always)]
    pub fn short(&self) -> Option<[Value; N]> {
        (self.len() <= N).then_some(self.items)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The values padded with `Value::NONE`. Meaningful only where the list is known to be short, as in arithmetic.
    #[inline]
    pub fn padded(&self) -> [Value; N] {
        debug_assert!(self.len() <= N);
        self.items
    }

    #[inline]
    pub(crate) fn long_range(&self) -> Option<Range<usize>> {
        (self.len() > N).then(|| self.items[0].index()..self.items[0].index() + self.len())
    }

    #[inline]
    pub(crate) fn as_slice<'a>(&'a self, overflow: &'a [Value]) -> &'a [Value] {
        match self.long_range() {
            None => &self.items[..self.len()],
            Some(range) => &overflow[range],
        }
    }

    /// The values of a short list with their padding.
    #[inline(always)]
    pub(crate) fn padded_mut(&mut self) -> Option<&mut [Value; N]> {
        (self.len() <= N).then_some(&mut self.items)
    }

    #[inline]
    pub(crate) fn inline_mut(&mut self) -> &mut [Value] {
        &mut self.items[..self.len as usize]
    }
}
