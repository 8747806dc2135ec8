//! Sets of registers, and short histories of them.

use crate::flow::{Range, Simple, Site};
use crate::isa::{Class, File, Format, Location, Op, Type};
use kiln_engine::Value;
use kiln_engine::ir::Register;
use std::ops::{BitAnd, BitOr};

/// A bit for each scalar register.
pub(super) type Scalars = u128;
/// A bit for each VGPR number modulo 64, which at worst cures a hazard that is none.
pub(super) type Vectors = u64;

pub(super) const EXEC: Scalars = 3 << Location::EXEC.0;
pub(super) const VCC: Scalars = 3 << Location::VCC.0;
pub(super) const M0: Scalars = 1 << Location::M0.0;
/// The SGPRs and VCC.
pub(super) const ORDINARY: Scalars = (1 << 108) - 1;

#[inline]
pub(super) fn scalars(range: Range) -> Scalars {
    let is_register = range.first < 128 && range.first != Location::NULL.0;
    if is_register { Scalars::from((1u32 << range.count) - 1) << range.first } else { 0 }
}

#[inline]
pub(super) fn vectors(range: Range) -> Vectors {
    if Location(range.first).is_vgpr() { ((1u64 << range.count) - 1).rotate_left(range.first.into()) } else { 0 }
}

/// An instruction's registers. EXEC counts as read only where it is a scalar operand.
pub(super) struct Operands {
    pub vector_reads: Vectors,
    pub vector_writes: Vectors,
    pub scalar_reads: Scalars,
    pub scalar_writes: Scalars,
}

/// The bit of a location that is a VGPR.
#[inline(always)]
pub(super) fn vector(location: Location) -> Vectors {
    Vectors::from(location.is_vgpr()) << (location.0 % 64)
}

impl Operands {
    #[inline(always)]
    pub fn of(site: &Site) -> Operands {
        let shader = site.shader;
        let (registers, is_narrow) = (shader.column::<Register>(), site.info.narrow && site.info.format.is_valu());
        let add = |(scalar, vector): (Scalars, Vectors), &value: &Value| match registers[value.index()].0 >> 1 {
            first @ 256..Range::NOWHERE if is_narrow => (scalar, vector | 1 << (first % 64)),
            256..Range::NOWHERE => (scalar, vector | vectors(Range::of(shader, value))),
            ..128 => (scalar | scalars(Range::of(shader, value)), vector),
            _ => (scalar, vector),
        };
        let read = match site.op {
            _ if site.info.reads_m0 => M0,
            _ if !site.info.format.is_salu() => 0,
            Op::s_cbranch_vccz | Op::s_cbranch_vccnz => VCC,
            _ if site.info.writes_exec => EXEC,
            _ => 0,
        };
        let (scalar_reads, vector_reads) = shader.operands(site.inst).iter().fold((read, 0), add);
        let (scalar_writes, vector_writes) =
            shader.results(site.inst).iter().fold((if site.info.writes_exec { EXEC } else { 0 }, 0), add);
        Operands { vector_reads, vector_writes, scalar_reads, scalar_writes }
    }
}

/// For rules that need one of the [`Operands`]; the work for the others drops out.
impl Site<'_> {
    /// The registers of vector arithmetic within a lane and within 32 bits, which has no mask and gives a VGPR.
    #[inline(always)]
    pub(super) fn ordinary(&self) -> Option<Simple> {
        static ORDINARY_OPS: [bool; Op::COUNT] = {
            let (mut ops, mut index) = ([false; Op::COUNT], 0);
            while index < Op::COUNT {
                let info = Op::ALL[index].info();
                ops[index] = matches!(info.format, Format::Vop1 | Format::Vop2 | Format::Vop3 | Format::Vop3p)
                    && info.narrow
                    && !info.reads_m0
                    && !matches!(info.dst[0].file, File::Sgpr)
                    && matches!(info.src[0].file, File::Any)
                    && !matches!(info.src[2].ty, Type::Mask);
                index += 1;
            }
            ops
        };
        if ORDINARY_OPS[self.op as usize] && !self.form().is_dpp() { self.simple() } else { None }
    }

    #[inline]
    pub(super) fn scalar_reads(&self) -> Scalars {
        Operands::of(self).scalar_reads
    }

    #[inline]
    pub(super) fn scalar_writes(&self) -> Scalars {
        Operands::of(self).scalar_writes
    }

    #[inline]
    pub(super) fn vector_reads(&self) -> Vectors {
        Operands::of(self).vector_reads
    }

    #[inline]
    pub(super) fn vector_writes(&self) -> Vectors {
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
pub(super) fn grow<T: Copy + PartialEq + BitOr<Output = T>>(set: &mut T, other: T) -> bool {
    std::mem::replace(set, *set | other) != *set
}

pub(super) trait Set: Copy + Default + PartialEq + BitOr<Output = Self> + BitAnd<Output = Self> {}
impl Set for Scalars {}
impl Set for Vectors {}

/// The sets of the last `N` steps, where a step is whatever a rule counts. Age 0 is the newest.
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
        if set != T::default() {
            self.ring[self.newest % N] = set;
            self.filled |= 1;
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.filled == 0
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

    /// The steps still missing until `distance` lie between such a step and now.
    #[inline]
    pub fn missing(&self, registers: T, distance: usize) -> usize {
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
