//! A barrier does not finish a wave's LDS stores. Those that no wait has followed are hidden from the other waves while it
//! stands there, so that a missing wait gives a wrong result.

use std::ops::Range;

/// A wave with this many stores outstanding has long stalled on its counter.
const MOST: usize = 1 << 12;

/// Oldest first: where each store went, and the bytes that are not in LDS.
#[derive(Default)]
pub struct LateStores(Vec<(Range<usize>, [u8; 16])>);

impl LateStores {
    /// Call this before the store.
    pub fn note(&mut self, lds: &[u8], range: Range<usize>) {
        if self.0.len() == MOST {
            self.finish();
        }
        let mut former = [0; 16];
        if let Some(bytes) = lds.get(range.clone()) {
            former[..bytes.len()].copy_from_slice(bytes);
            self.0.push((range, former));
        }
    }

    pub fn finish(&mut self) {
        self.0.clear();
    }

    pub fn hide(&mut self, lds: &mut [u8]) {
        self.0.iter_mut().rev().for_each(|store| exchange(store, lds));
    }

    /// Undoes `hide`.
    pub fn land(&mut self, lds: &mut [u8]) {
        self.0.drain(..).for_each(|mut store| exchange(&mut store, lds));
    }
}

fn exchange((range, bytes): &mut (Range<usize>, [u8; 16]), lds: &mut [u8]) {
    lds[range.clone()].swap_with_slice(&mut bytes[..range.len()]);
}
