//! The registers that an instruction names.

use crate::isa::Location;
use kiln_engine::ir::{self, Operands, Register, Results};
use kiln_engine::{Inst, Shader, Value};

/// Whole registers, numbered as locations. An absent operand starts at [`Range::NOWHERE`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Range {
    pub first: u16,
    pub count: u16,
}

impl Range {
    pub const NOWHERE: u16 = PLACES as u16 - 1;

    #[inline]
    pub fn new(first: Location, count: u32) -> Range {
        Range { first: first.0 & Range::NOWHERE, count: count as u16 }
    }

    #[inline]
    pub fn of(shader: &Shader, value: Value) -> Range {
        Slot::of(shader, value).range()
    }

    #[inline]
    pub fn overlaps(self, other: Range) -> bool {
        (self.first < other.first + other.count) & (other.first < self.first + self.count)
    }

    /// Whether these are registers that hold something: no constant, and not null.
    #[inline]
    pub fn holds_data(self) -> bool {
        let first = Location(self.first);
        first.is_vgpr() || (first.is_scalar_register() && first != Location::NULL)
    }

    #[inline]
    pub fn indices(self) -> std::ops::Range<usize> {
        self.first.into()..(self.first + self.count).into()
    }
}

/// The length of a table by location. Its last entry gives absent operands a place.
pub(crate) const PLACES: usize = 1024;

#[inline(always)]
pub(crate) fn place(location: Location) -> usize {
    usize::from(location.0) % PLACES
}

/// Gives the registers that a program can name their default entry.
#[inline]
pub(crate) fn clear_places<T: Copy + Default>(table: &mut [T; PLACES], vgprs: u32) {
    table[..place(Location::ZERO)].fill(T::default());
    table[place(Location::vgpr(0))..][..vgprs.min(256) as usize].fill(T::default());
}

/// A value's [`Register`], and in the five bits below it the size in dwords.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot(u16);

impl Slot {
    pub const ABSENT: Slot = Slot(Range::NOWHERE << 6);

    #[inline(always)]
    pub fn new(Register(register): Register, ty: ir::Type) -> Slot {
        Slot(register << 5 | (u16::from(ty.halves) + 1) >> 1)
    }

    #[inline(always)]
    pub fn of(shader: &Shader, value: Value) -> Slot {
        match (shader.column::<Register>().get(value.index()), shader.column::<ir::Type>().get(value.index())) {
            (Some(&register), Some(&ty)) => Slot::new(register, ty),
            _ => Slot::ABSENT,
        }
    }

    #[inline(always)]
    pub fn is(self, location: Location) -> bool {
        self.0 >> 6 == place(location) as u16
    }

    #[inline(always)]
    pub fn is_vgpr(self) -> bool {
        self.0 >> 14 == 1
    }

    #[inline(always)]
    pub fn is_vgpr_or_absent(self) -> bool {
        self.0 >= Location::vgpr(0).0 << 6
    }

    #[inline(always)]
    pub fn any_high_half([a, b, c, d]: [Slot; 4]) -> bool {
        Slot(a.0 | b.0 | c.0 | d.0).is_high_half()
    }

    #[inline(always)]
    pub fn location(self) -> Location {
        Location((self.0 as i16 >> 6) as u16)
    }

    #[inline(always)]
    pub fn is_high_half(self) -> bool {
        self.0 & 1 << 5 != 0
    }

    #[inline(always)]
    fn range(self) -> Range {
        Range { first: self.0 >> 6, count: self.0 % 32 }
    }
}

/// The first four operands and the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slots {
    pub src: [Slot; 4],
    pub dst: [Slot; 2],
}

impl Slots {
    pub(super) const EMPTY: Slots = Slots { src: [Slot::ABSENT; 4], dst: [Slot::ABSENT; 2] };

    /// Also tells whether there are more operands.
    #[inline(always)]
    pub fn of(shader: &Shader, inst: Inst) -> (Slots, bool) {
        let slot = |value| Slot::of(shader, value);
        let (Operands(operands), Results(results)) = (shader.get_ref(inst), shader.get_ref(inst));
        let src = if operands.len() <= 3 {
            let [a, b, c] = operands.padded();
            [slot(a), slot(b), slot(c), Slot::ABSENT]
        } else {
            let long = &shader.operands(inst)[..4];
            [slot(long[0]), slot(long[1]), slot(long[2]), slot(long[3])]
        };
        let dst = if results.len() <= 1 {
            [slot(results.padded()[0]), Slot::ABSENT]
        } else {
            [slot(shader.results(inst)[0]), slot(shader.results(inst)[1])]
        };
        (Slots { src, dst }, operands.len() > 4)
    }

    #[inline(always)]
    pub fn sources(&self) -> [Location; 4] {
        [self.src[0].location(), self.src[1].location(), self.src[2].location(), self.src[3].location()]
    }

    #[inline(always)]
    pub fn results(&self) -> [Location; 2] {
        [self.dst[0].location(), self.dst[1].location()]
    }

    #[inline(always)]
    pub fn source(&self, slot: usize) -> Range {
        self.src[slot].range()
    }

    #[inline(always)]
    pub fn result(&self, slot: usize) -> Range {
        self.dst[slot].range()
    }
}
