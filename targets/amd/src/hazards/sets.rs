//! Sets of registers, and short histories of them.

use crate::flow::{Range, Site};
use crate::isa::{Class, Location, Op};

/// A bit for each scalar register, or for each VGPR number modulo 128, which at worst cures a hazard that is none.
pub(super) type Registers = u128;

pub(super) const EXEC: Registers = 3 << Location::EXEC.0;
pub(super) const VCC: Registers = 3 << Location::VCC.0;
pub(super) const M0: Registers = 1 << Location::M0.0;
/// The SGPRs and VCC.
pub(super) const ORDINARY: Registers = (1 << 108) - 1;

#[inline]
fn bits(range: Range) -> Registers {
    static SINGLES: [Registers; 128] = {
        let (mut singles, mut index) = ([1; 128], 0);
        while index < 128 {
            singles[index] <<= index;
            index += 1;
        }
        singles
    };
    match range.count {
        1 => SINGLES[usize::from(range.first) % 128],
        count => Registers::from((1u32 << count) - 1).rotate_left(u32::from(range.first) % 128),
    }
}

#[inline]
pub(super) fn scalars(range: Range) -> Registers {
    if range.first < 128 && range.first != Location::NULL.0 { bits(range) } else { 0 }
}

#[inline]
pub(super) fn vectors(range: Range) -> Registers {
    if Location(range.first).is_vgpr() { bits(range) } else { 0 }
}

/// An instruction's registers. EXEC counts as read only where it is a scalar operand.
pub(super) struct Operands {
    pub vector_reads: Registers,
    pub vector_writes: Registers,
    pub scalar_reads: Registers,
    pub scalar_writes: Registers,
}

impl Operands {
    #[inline(always)]
    pub fn of(site: &Site) -> Operands {
        let add = |(scalar, vector): (Registers, Registers), range: Range| match range.first {
            256..Range::NOWHERE => (scalar, vector | bits(range)),
            _ => (scalar | scalars(range), vector),
        };
        let read = match site.op {
            Op::s_cbranch_vccz | Op::s_cbranch_vccnz => VCC,
            _ if site.info.writes_exec && site.info.format.is_salu() => EXEC,
            _ if site.info.reads_m0 => M0,
            _ => 0,
        };
        let (scalar_reads, vector_reads) = site.sources().fold((read, 0), add);
        let (scalar_writes, vector_writes) =
            site.results().fold((if site.info.writes_exec { EXEC } else { 0 }, 0), add);
        Operands { vector_reads, vector_writes, scalar_reads, scalar_writes }
    }
}

/// For rules that need one of the [`Operands`]; the work for the others drops out.
impl Site<'_> {
    #[inline]
    pub(super) fn scalar_reads(&self) -> Registers {
        Operands::of(self).scalar_reads
    }

    #[inline]
    pub(super) fn scalar_writes(&self) -> Registers {
        Operands::of(self).scalar_writes
    }

    #[inline]
    pub(super) fn vector_reads(&self) -> Registers {
        Operands::of(self).vector_reads
    }

    #[inline]
    pub(super) fn vector_writes(&self) -> Registers {
        Operands::of(self).vector_writes
    }

    #[inline]
    pub(crate) fn is_transcendental(&self) -> bool {
        matches!(self.info.class, Class::Transcendental | Class::DoubleTranscendental | Class::ScalarTranscendental)
    }

    /// The wait states that it puts between its neighbours.
    #[inline]
    pub(super) fn wait_states(&self) -> usize {
        if self.op == Op::s_nop { 1 + (self.control() & 15) as usize } else { 1 }
    }
}

/// Makes `set` cover `other`, and tells whether that changed it.
#[inline]
pub(super) fn grow<T: Copy + PartialEq + std::ops::BitOr<Output = T>>(set: &mut T, other: T) -> bool {
    std::mem::replace(set, *set | other) != *set
}

/// The sets of the last `N` steps, where a step is whatever a rule counts. Age 0 is the newest.
#[derive(Clone)]
pub(super) struct History<const N: usize> {
    ring: [Registers; N],
    newest: usize,
    /// Bit `age` is set where that step's set is not empty. The other entries of the ring are stale.
    filled: u32,
}

impl<const N: usize> Default for History<N> {
    fn default() -> Self {
        History { ring: [0; N], newest: 0, filled: 0 }
    }
}

impl<const N: usize> History<N> {
    #[inline]
    pub fn push(&mut self, set: Registers) {
        self.skip(1);
        if set != 0 {
            self.ring[self.newest % N] = set;
            self.filled |= 1;
        }
    }

    /// Adds empty steps, at most 16.
    #[inline]
    pub fn skip(&mut self, steps: usize) {
        self.newest = (self.newest + 16 * N - steps) % N;
        self.filled = self.filled << steps & ((1 << N) - 1);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.filled = 0;
    }

    #[inline]
    pub fn at(&self, age: usize) -> Registers {
        if self.filled >> age & 1 != 0 { self.ring[(self.newest + age) % N] } else { 0 }
    }

    /// The age of the newest step that has one of these registers.
    #[inline]
    pub fn age_of(&self, registers: Registers) -> Option<usize> {
        let mut filled = self.filled;
        while filled != 0 {
            let age = filled.trailing_zeros() as usize;
            if self.ring[(self.newest + age) % N] & registers != 0 {
                return Some(age);
            }
            filled &= filled - 1;
        }
        None
    }

    /// The steps still missing until `distance` lie between such a step and now.
    #[inline]
    pub fn missing(&self, registers: Registers, distance: usize) -> usize {
        self.age_of(registers).map_or(0, |age| distance.saturating_sub(age))
    }

    pub fn join(&mut self, other: &Self) -> bool {
        (0..N).filter(|age| other.filled >> age & 1 != 0).fold(false, |changed, age| {
            let mut set = self.at(age);
            let grew = grow(&mut set, other.at(age));
            self.ring[(self.newest + age) % N] = set;
            self.filled |= 1 << age;
            changed | grew
        })
    }
}
