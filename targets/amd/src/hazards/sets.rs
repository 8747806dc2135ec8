//! Sets of registers, and short histories of them.

use crate::flow::Site;
use crate::isa::{Location, Op};
use crate::summary::{PLACES, Range, Traits, place};
use std::ops::{BitAnd, BitOr};

/// A bit for each scalar register: the even ones in the low half, and the odd ones in the high half.
pub(super) type Scalars = u128;
/// A bit for each pair of SGPRs, and for VCC.
pub(super) type Pairs = u64;
/// A bit for each VGPR number modulo 64, which at worst cures a hazard that is none.
pub(super) type Vectors = u64;

pub(super) const fn scalar(Location(number): Location) -> Scalars {
    1 << (number / 2 + number % 2 * 64)
}

pub(super) const EXEC: Scalars = scalar(Location::EXEC) | scalar(Location::EXEC_HI);
pub(super) const VCC: Scalars = scalar(Location::VCC) | scalar(Location::VCC_HI);
pub(super) const M0: Scalars = scalar(Location::M0);
/// The SGPRs and VCC.
pub(super) const ORDINARY: Scalars = both_of((2 << (Location::VCC.0 / 2)) - 1);

#[inline(always)]
pub(super) const fn both_of(pairs: Pairs) -> Scalars {
    (pairs as Scalars) << 64 | pairs as Scalars
}

#[inline(always)]
pub(super) const fn pairs_of(registers: Scalars) -> Pairs {
    registers as Pairs | (registers >> 64) as Pairs
}

/// By location. The last two hold the exclusive or of all lower locations, so that two entries give any range.
struct Bits {
    vector: [Vectors; PLACES],
    pair: [Pairs; PLACES],
    vectors_below: [Vectors; PLACES],
    scalars_below: [Scalars; 129],
}

static BITS: Bits = {
    let mut bits = Bits { vector: [0; _], pair: [0; _], vectors_below: [0; _], scalars_below: [0; _] };
    let mut index = 0;
    while index + 1 < PLACES {
        let location = Location(index as u16);
        bits.vector[index] = (location.is_vgpr() as Vectors) << (index % 64);
        bits.vectors_below[index + 1] = bits.vectors_below[index] ^ bits.vector[index];
        if location.is_scalar_register() {
            let bit = if location.0 == Location::NULL.0 { 0 } else { scalar(location) };
            bits.pair[index] = pairs_of(bit & ORDINARY);
            bits.scalars_below[index + 1] = bits.scalars_below[index] ^ bit;
        }
        index += 1;
    }
    bits
};

#[inline(always)]
pub(super) fn scalars(range: Range) -> Scalars {
    let std::ops::Range { start, end } = range.indices();
    BITS.scalars_below[start.min(128)] ^ BITS.scalars_below[end.min(128)]
}

#[inline(always)]
pub(super) fn vectors(range: Range) -> Vectors {
    let std::ops::Range { start, end } = range.indices();
    BITS.vectors_below[start % PLACES] ^ BITS.vectors_below[end % PLACES]
}

/// The bit of a location that is a VGPR.
#[inline(always)]
pub(super) fn vector(location: Location) -> Vectors {
    BITS.vector[place(location)]
}

/// The bit of a location that is an SGPR or VCC.
#[inline(always)]
pub(super) fn pair(location: Location) -> Pairs {
    BITS.pair[place(location)]
}

impl Site<'_> {
    /// EXEC counts as read only where it is a scalar operand.
    #[inline]
    pub(super) fn scalar_reads(&self) -> Scalars {
        let mut reads = match self.op {
            _ if !self.is(Traits::IMPLICIT) => 0,
            _ if self.info().reads_m0 => M0,
            Op::s_cbranch_vccz | Op::s_cbranch_vccnz => VCC,
            _ if self.format().is_salu() => EXEC,
            _ => 0,
        };
        self.each_source(|_, range| reads |= scalars(range));
        reads
    }

    #[inline]
    pub(super) fn scalar_writes(&self) -> Scalars {
        let implicit = if self.is(Traits::IMPLICIT) && self.info().writes_exec { EXEC } else { 0 };
        let carry = if self.slots.results()[1].is_some() { scalars(self.slots.result(1)) } else { 0 };
        implicit | carry | scalars(self.slots.result(0))
    }

    #[inline]
    pub(super) fn vector_reads(&self) -> Vectors {
        if self.is(Traits::NARROW) {
            return vector(self.slots.sources()[0]) | vector(self.slots.sources()[1]) | vector(self.slots.sources()[2]);
        }
        let mut reads = 0;
        self.each_source(|_, range| reads |= vectors(range));
        reads
    }

    #[inline]
    pub(super) fn vector_writes(&self) -> Vectors {
        vectors(self.slots.result(0)) | vector(self.slots.results()[1])
    }

    /// The pairs of SGPRs that it may read, which is quicker to find than the registers.
    #[inline(always)]
    pub(super) fn pairs_read(&self) -> Pairs {
        let [a, b, c, _] = self.slots.sources();
        if self.is(Traits::SMALL.and(Traits::NARROW)) && !self.is(Traits::IMPLICIT) {
            pair(a) | pair(b) | pair(c)
        } else {
            pairs_of(self.scalar_reads() & ORDINARY)
        }
    }

    /// The wait states that it puts between its neighbours.
    #[inline]
    pub(super) fn wait_states(&self) -> usize {
        if self.op == Op::s_nop { 1 + (self.control() & 15) as usize } else { 1 }
    }
}

/// Makes `set` cover `other`, and tells whether that changed it.
#[inline]
pub(super) fn grow<T: Copy + PartialEq + BitOr<Output = T>>(set: &mut T, other: T) -> bool {
    std::mem::replace(set, *set | other) != *set
}

pub(super) trait Set: Copy + Default + PartialEq + BitOr<Output = Self> + BitAnd<Output = Self> {}
impl Set for Scalars {}
impl Set for Vectors {}

/// The sets of the last `N` steps, where a step is whatever a rule counts. Age 0 is the newest. `N` is a power of two.
#[derive(Clone)]
pub(super) struct History<T, const N: usize> {
    ring: [T; N],
    newest: usize,
    /// Bit `age` is set where that step's set is not empty. The other entries of the ring are stale.
    filled: u32,
}

impl<T: Set, const N: usize> Default for History<T, N> {
    fn default() -> Self {
        History { ring: [T::default(); N], newest: 0, filled: 0 }
    }
}

impl<T: Set, const N: usize> History<T, N> {
    #[inline]
    pub fn push(&mut self, set: T) {
        self.skip(1);
        self.set_newest(set);
    }

    /// Fills the newest step, which is empty.
    #[inline]
    pub fn set_newest(&mut self, set: T) {
        self.ring[self.newest % N] = set;
        self.filled |= u32::from(set != T::default());
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.filled == 0
    }

    /// Adds empty steps, at most 16.
    #[inline]
    pub fn skip(&mut self, steps: usize) {
        self.newest = self.newest.wrapping_sub(steps) % N;
        self.filled = self.filled << steps & ((1 << N) - 1);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.filled = 0;
    }

    #[inline]
    pub fn at(&self, age: usize) -> T {
        if self.filled >> age & 1 != 0 { self.ring[(self.newest + age) % N] } else { T::default() }
    }

    /// The age of the newest step that has one of these registers.
    #[inline]
    pub fn age_of(&self, registers: T) -> Option<usize> {
        let mut filled = self.filled;
        while filled != 0 {
            let age = filled.trailing_zeros() as usize;
            if self.ring[(self.newest + age) % N] & registers != T::default() {
                return Some(age);
            }
            filled &= filled - 1;
        }
        None
    }

    /// A bit for the age of each step that has one of these registers.
    #[inline]
    pub fn ages_of(&self, registers: T) -> u32 {
        let has = |index: usize| u32::from(self.ring[index] & registers != T::default()) << index;
        let places = (0..N).fold(0, |places, index| places | has(index));
        (places << N | places) >> (self.newest % N) & self.filled
    }

    /// The steps still missing until `distance` lie between such a step and now.
    #[inline]
    pub fn missing(&self, registers: impl FnOnce() -> T, distance: usize) -> usize {
        if self.filled & ((1 << distance) - 1) == 0 {
            return 0;
        }
        self.age_of(registers()).map_or(0, |age| distance.saturating_sub(age))
    }

    pub fn join(&mut self, other: &Self) -> bool {
        let (mut changed, mut filled) = (false, other.filled);
        while filled != 0 {
            let age = filled.trailing_zeros() as usize;
            let mut set = self.at(age);
            changed |= grow(&mut set, other.at(age));
            self.ring[(self.newest + age) % N] = set;
            self.filled |= 1 << age;
            filled &= filled - 1;
        }
        changed
    }
}
