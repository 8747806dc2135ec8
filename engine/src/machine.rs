//! What the shared back-end systems need to know about a target.

use crate::ir::{File, Opcode, Register, Type};
use crate::{Shader, Value};
use std::ops::{Add, AddAssign, Index, IndexMut, Sub, SubAssign};

/// An amount of scalar and vector registers, in 16-bit units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pressure(pub [i32; 2]);

impl Pressure {
    /// What a value of this type occupies.
    #[inline]
    pub fn of(ty: Type) -> Pressure {
        Pressure(File::ALLOCATED.map(|file| i32::from(ty.halves) * i32::from(ty.file == file)))
    }

    #[inline]
    pub fn max(self, other: Pressure) -> Pressure {
        Pressure([self.0[0].max(other.0[0]), self.0[1].max(other.0[1])])
    }

    #[inline]
    pub fn min(self, other: Pressure) -> Pressure {
        Pressure([self.0[0].min(other.0[0]), self.0[1].min(other.0[1])])
    }

    #[inline]
    pub fn fits(self, limit: Pressure) -> bool {
        (self.0[0] <= limit.0[0]) & (self.0[1] <= limit.0[1])
    }
}

impl Add for Pressure {
    type Output = Pressure;

    #[inline]
    fn add(self, other: Pressure) -> Pressure {
        Pressure([self.0[0] + other.0[0], self.0[1] + other.0[1]])
    }
}

impl Sub for Pressure {
    type Output = Pressure;

    #[inline]
    fn sub(self, other: Pressure) -> Pressure {
        Pressure([self.0[0] - other.0[0], self.0[1] - other.0[1]])
    }
}

impl AddAssign for Pressure {
    #[inline]
    fn add_assign(&mut self, other: Pressure) {
        *self = *self + other;
    }
}

impl SubAssign for Pressure {
    #[inline]
    fn sub_assign(&mut self, other: Pressure) {
        *self = *self - other;
    }
}

impl Index<File> for Pressure {
    type Output = i32;

    #[inline]
    fn index(&self, file: File) -> &i32 {
        &self.0[file as usize]
    }
}

impl IndexMut<File> for Pressure {
    #[inline]
    fn index_mut(&mut self, file: File) -> &mut i32 {
        &mut self.0[file as usize]
    }
}

/// One register file as a shader may use it. Sizes are in 16-bit units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegFile {
    /// A multiple of 64.
    pub first: Register,
    /// A value or group starts at a multiple of its size, rounded up to a power of two, or else of this.
    pub max_alignment: u16,
    /// A run that the allocator leaves alone, and its length.
    pub reserved: (Register, u16),
    /// A run outside the ordinary range for results that `PREFERS_FAVOURED`, and its length.
    pub favoured: (Register, u16),
}

impl RegFile {
    #[inline]
    pub fn alignment(&self, halves: usize) -> usize {
        (1 << (2 * halves.max(1) - 1).ilog2()).min(self.max_alignment.into())
    }
}

/// The shader resource through which selection, the shared systems and the target's last lowering talk.
#[derive(Clone, Debug, Default)]
pub struct RegisterPlan {
    /// Selection fills this, by `File`.
    pub files: [RegFile; 2],
    /// Liveness: the values that are live across a block boundary. `LiveIn` indexes this list; its first entry is unused.
    pub crossing: Vec<Value>,
    /// Liveness: each value's place in `crossing`, or zero. A shader of one block has none.
    pub crossing_index: Vec<u32>,
    /// Liveness: the values that take a register, though nothing reads them.
    pub unused: Vec<Value>,
    /// Liveness: the most that is live at once. Scheduling may raise the real figure as far as the headroom.
    pub pressure: Pressure,
    /// Scheduling: the registers that it counted on. Liveness clears it.
    pub budget: Pressure,
    /// Spilling: what `Machine::capacity` gives once the spills are known.
    pub capacity: Pressure,
    /// Spilling: the size of each file's slots. A `spill` or `reload` gives its offset in them.
    pub spill_space: Pressure,
    /// Spilling: how much was spilled, counting each value once.
    pub spilled: Pressure,
    /// Allocation: how far into each file's ordinary range it reached.
    pub used: Pressure,
}

/// What an instruction may not pass when it is scheduled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Device,
    Shared,
    Private,
    /// Exports and messages.
    Output,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    /// Cycles until the next instruction can issue.
    pub issue: u8,
    /// Cycles until the results can be read.
    pub latency: u16,
    /// Meaningful for instructions that read or write memory.
    pub storage: Storage,
}

pub trait Machine: Clone + Send + Sync + 'static {
    /// A function that holds all it needs, so that a loop can keep it at hand.
    fn timings(&self) -> impl Fn(Opcode) -> Timing + Copy;

    /// The most registers that the shader can have at all. It may depend on the plan's scalar `spill_space`.
    fn capacity(&self, shader: &mut Shader, plan: &RegisterPlan) -> Pressure;

    /// The most registers that the shader can have while as many waves run as at `pressure`. At most `capacity`.
    fn headroom(&self, shader: &mut Shader, plan: &RegisterPlan, pressure: Pressure) -> Pressure;
}
