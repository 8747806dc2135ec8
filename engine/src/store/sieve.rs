//! Finding the few instructions that a system cares about.

use super::{Inst, Shader};
use crate::ir::OpSet;
use std::ops::Range;

/// The places in a range of `Shader::order` whose instructions pass a test, to be taken from one end.
///
/// It tests 64 at a time without a branch, where a plain filter would have the processor guess at each. It does not
/// borrow the shader, which may change in between as long as the order and the test's answers stay.
pub struct Sieve {
    untested: Range<usize>,
    /// Bit `i`: the instruction at `first + i` has passed, and is yet to be taken.
    passed: u64,
    first: usize,
}

impl Sieve {
    #[inline]
    pub fn new(places: Range<usize>) -> Sieve {
        Sieve { untested: places, passed: 0, first: 0 }
    }

    #[inline(always)]
    pub fn first(&mut self, shader: &Shader, test: impl Fn(Inst) -> bool) -> Option<usize> {
        while self.passed == 0 {
            let Range { start, end } = self.untested;
            self.untested.start = end.min(start + 64);
            self.sift(shader, start..self.untested.start, &test)?;
        }
        let bit = self.passed.trailing_zeros();
        self.passed &= self.passed - 1;
        Some(self.first + bit as usize)
    }

    #[inline(always)]
    pub fn last(&mut self, shader: &Shader, test: impl Fn(Inst) -> bool) -> Option<usize> {
        while self.passed == 0 {
            let Range { start, end } = self.untested;
            self.untested.end = start.max(end.saturating_sub(64));
            self.sift(shader, self.untested.end..end, &test)?;
        }
        let bit = self.passed.ilog2();
        self.passed ^= 1 << bit;
        Some(self.first + bit as usize)
    }

    #[inline(always)]
    fn sift(&mut self, shader: &Shader, places: Range<usize>, test: &impl Fn(Inst) -> bool) -> Option<()> {
        self.first = places.clone().next()?;
        for &inst in shader.order[places].iter().rev() {
            self.passed = 2 * self.passed + u64::from(test(inst));
        }
        Some(())
    }
}

impl Shader {
    /// The instructions from `order[first]` on that have one of the operations.
    #[inline(always)]
    pub fn find_ops(&self, first: usize, ops: &OpSet) -> impl Iterator<Item = Inst> {
        let mut sieve = Sieve::new(first..self.order.len());
        std::iter::from_fn(move || sieve.first(self, |inst| ops.has(self.op(inst))).map(|place| self.order[place]))
    }
}
