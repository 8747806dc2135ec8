//! The components of instructions, values and blocks.
//!
//! Pooled rows hold an earlier shader's data, so each analysis fills its whole column before anything reads it.

use super::{Op, ValueList};
use crate::{Block, Inst, Value};

// Instructions

/// What an instruction does.
///
/// `op` tells shared systems how the instruction behaves. Where `machine` is set, it names an instruction of the
/// target, and the operands and immediate follow that target's conventions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Opcode {
    pub op: Op,
    pub machine: u16,
}

impl Opcode {
    pub const NO_MACHINE_OP: u16 = u16::MAX;

    #[inline]
    pub fn is_machine(self) -> bool {
        self.machine != Opcode::NO_MACHINE_OP
    }
}

impl From<Op> for Opcode {
    #[inline]
    fn from(op: Op) -> Opcode {
        Opcode { op, machine: Opcode::NO_MACHINE_OP }
    }
}

impl Default for Opcode {
    #[inline]
    fn default() -> Opcode {
        Op::Undef.into()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operands(pub ValueList<3>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Results(pub ValueList<1>);

/// Flags of an instruction. The low 16 bits belong to the target: negation, clamping and the like.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Modifiers(pub u32);

impl Modifiers {
    pub const NONE: Modifiers = Modifiers(0);
    /// A float operation that must be computed as written: no contraction and no reassociation.
    pub const EXACT: Modifiers = Modifiers(1 << 16);
    /// Integer arithmetic that does not overflow as an unsigned number.
    pub const NO_WRAP: Modifiers = Modifiers(1 << 17);
    /// On every marker of an `if` or a loop whose lanes may part ways.
    pub const DIVERGENT: Modifiers = Modifiers(1 << 18);
    /// On a `descriptor` whose index may differ between lanes.
    pub const NON_UNIFORM: Modifiers = Modifiers(1 << 19);
    /// On `if`, a hint to flatten it; on `loop`, a hint to unroll it.
    pub const FLATTEN: Modifiers = Modifiers(1 << 20);
    /// The opposite hint.
    pub const KEEP: Modifiers = Modifiers(1 << 21);
    /// Must directly follow the instruction before it, from which it takes a flag or other hidden state.
    pub const GLUED: Modifiers = Modifiers(1 << 22);
    /// Needs no more than 16 bits of precision.
    pub const RELAXED: Modifiers = Modifiers(1 << 23);
    /// On a 32-bit `ffma` that stands for a product and a sum. If it is made `EXACT`, each of them is rounded.
    pub const SEPARABLE: Modifiers = Modifiers(1 << 24);

    pub const NAMES: [(&str, Modifiers); 9] = [
        ("exact", Modifiers::EXACT),
        ("no_wrap", Modifiers::NO_WRAP),
        ("divergent", Modifiers::DIVERGENT),
        ("non_uniform", Modifiers::NON_UNIFORM),
        ("flatten", Modifiers::FLATTEN),
        ("keep", Modifiers::KEEP),
        ("glued", Modifiers::GLUED),
        ("relaxed", Modifiers::RELAXED),
        ("separable", Modifiers::SEPARABLE),
    ];

    #[inline]
    pub fn has(self, flags: Modifiers) -> bool {
        self.0 & flags.0 != 0
    }

    #[inline]
    pub fn target_bits(self) -> u16 {
        self.0 as u16
    }

    /// These flags if `condition` holds, otherwise none.
    #[inline]
    pub fn when(self, condition: bool) -> Modifiers {
        Modifiers(if condition { self.0 } else { 0 })
    }
}

impl std::ops::BitOr for Modifiers {
    type Output = Modifiers;

    #[inline]
    fn bitor(self, other: Modifiers) -> Modifiers {
        Modifiers(self.0 | other.0)
    }
}

/// Which 16-bit halves a machine instruction reads and writes: bits 0 to 2 pick the high half of a source, and bit 3
/// that of the result. Bits 4 to 6 do the same for the upper lane of packed arithmetic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Opsel(pub u8);

impl Opsel {
    pub const RESULT: u8 = 1 << 3;
}

/// Fields that are no operands, packed as the type that the instruction's `OpInfo` names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Immediate(pub u64);

/// What a machine instruction asks of the register allocator. Selection fills it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Constraints {
    /// Bit `i`: operand `i` lies directly after operand `i - 1`. Such a run is a group.
    pub joined_operands: u32,
    /// Bit `i`: the first result takes the registers of the group that starts at operand `i`. At most one bit.
    pub tied: u16,
    pub flags: u8,
    /// Bit `i`: the 16-bit operand `i` cannot be the high half of a register.
    pub low_operands: u8,
}

impl Constraints {
    /// All results form one group.
    pub const JOINED_RESULTS: u8 = 1;
    /// Results may not share registers with operands.
    pub const EARLY_CLOBBER: u8 = 2;
    /// A 16-bit result cannot be the high half of a register.
    pub const LOW_RESULT: u8 = 4;
    /// Writing a 16-bit result destroys the rest of its register.
    pub const WIDE_WRITE: u8 = 8;
    /// The encoding is shorter when the result takes the register of the last operand.
    pub const PREFERS_LAST_OPERAND: u8 = 16;
    /// The encoding is shorter when the last result takes the file's favoured register.
    pub const PREFERS_FAVOURED: u8 = 32;

    /// Whether it has any part of `mask`.
    #[inline(always)]
    pub fn intersects(self, mask: Constraints) -> bool {
        let bits = |Constraints { joined_operands, tied, flags, low_operands }| {
            u64::from(joined_operands) | u64::from(tied) << 32 | u64::from(flags) << 48 | u64::from(low_operands) << 56
        };
        bits(self) & bits(mask) != 0
    }

    /// A mask for `intersects`: any group or tie, and these flags.
    #[inline]
    pub const fn groups_or(flags: u8) -> Constraints {
        Constraints { joined_operands: u32::MAX, tied: u16::MAX, flags, low_operands: 0 }
    }
}

/// Bit `i` is set where operand `i` is the last use of its value. Liveness fills it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kills(pub u32);

/// An index into `Info::lines`, plus one; zero where the source is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SourceLine(pub u32);

// Values

/// The instruction that defines a value, with its operation at hand so that patterns match in one read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Definition {
    pub inst: Inst,
    pub op: Op,
}

impl Default for Definition {
    #[inline]
    fn default() -> Definition {
        Definition { inst: Inst::NONE, op: Op::Undef }
    }
}

/// Where a value lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum File {
    /// One register for the whole wave.
    Scalar,
    /// One register per lane.
    Vector,
    /// Not allocated: mid-level values, constants and fixed registers.
    #[default]
    None,
}

impl File {
    pub const ALLOCATED: [File; 2] = [File::Scalar, File::Vector];
}

/// The size of a value and, in machine code, its register file. Bits have no integer or float type.
///
/// The mid-level IR holds 8-bit and 16-bit integers zero-extended to 32 bits, so `B16` carries only floats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C, align(2))]
pub struct Type {
    /// In 16-bit units; zero for a Boolean.
    pub halves: u8,
    pub file: File,
}

impl Type {
    pub const BOOL: Type = Type::of_bits(1);
    pub const B16: Type = Type::of_bits(16);
    pub const B32: Type = Type::of_bits(32);
    pub const B64: Type = Type::of_bits(64);
    pub const B128: Type = Type::of_bits(128);
    pub const B256: Type = Type::of_bits(256);

    #[inline]
    pub const fn of_bits(bits: u32) -> Type {
        Type { halves: (bits / 16) as u8, file: File::None }
    }

    #[inline]
    pub const fn in_file(self, file: File) -> Type {
        Type { halves: self.halves, file }
    }

    #[inline]
    pub const fn bits(self) -> u32 {
        if self.halves == 0 { 1 } else { self.halves as u32 * 16 }
    }

    /// All bits of a constant of this type.
    #[inline]
    pub const fn mask(self) -> u64 {
        if self.halves >= 4 { u64::MAX } else { (1 << self.bits()) - 1 }
    }

    #[inline]
    pub fn is_allocated(self) -> bool {
        self.file != File::None
    }
}

/// The bits of a value whose definition is `Op::Const`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Constant(pub u64);

/// What is known about a 32-bit value, read as unsigned. The builder fills it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub max: u32,
    /// The bits that may be set.
    pub bits: u32,
}

impl Default for Bounds {
    #[inline]
    fn default() -> Bounds {
        Bounds { max: u32::MAX, bits: u32::MAX }
    }
}

/// The block that defines a value. The builder fills it, and it holds until blocks or instructions move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DefiningBlock(pub Block);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Uniformity {
    /// The same in all active lanes of a wave.
    Uniform,
    #[default]
    Divergent,
}

/// What computing a value late would keep alive. It is filled along with `Uniformity`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Weight {
    /// It follows from constants, inputs, descriptors and uniform loads of invariant memory alone, by way of few
    /// values that others share.
    Light,
    #[default]
    Heavy,
}

/// How a value is used. Dead-code removal fills it, and later mid-level systems keep it right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Uses {
    pub count: u32,
    /// The operation of all users, looking through `fneg`; `Op::Undef` if they differ. Only a hint.
    pub user: Op,
}

impl Default for Uses {
    #[inline]
    fn default() -> Uses {
        Uses { count: 0, user: Op::Undef }
    }
}

/// A place in the target's registers, in 16-bit units. All files share one numbering.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Register(pub u16);

impl Register {
    pub const NONE: Register = Register(u16::MAX);
    /// The number of places.
    pub const COUNT: usize = 1024;

    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.0)
    }

    #[inline]
    pub fn is_high_half(self) -> bool {
        self.0 & 1 != 0
    }

    #[inline]
    pub fn offset(self, halves: usize) -> Register {
        Register(self.0 + halves as u16)
    }
}

/// After allocation: the SSA value of which this one is a moved copy, or itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin(pub Value);

// Blocks

/// A range of `Shader::order`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

/// Where one lane can go from a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Edges {
    /// Padded with `Block::NONE`.
    pub successors: [Block; 2],
    /// Which operand of its only successor's phis this block supplies.
    pub phi_slot: u32,
    pub predecessor_count: u32,
}

/// The `if` or loop to which a block's terminator belongs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Construct {
    /// The block that ends in `if` or `loop`.
    pub opener: Block,
    /// The first block after the construct.
    pub after: Block,
}

/// The immediate dominator; `Block::NONE` for the entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dominator(pub Block);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoopDepth(pub u32);

/// Rounding and denormal handling of a block's float arithmetic. 16-bit and 64-bit floats share their settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FpMode {
    pub toward_zero_32: bool,
    pub toward_zero_16_64: bool,
    pub keep_denormals_32: bool,
    pub keep_denormals_16_64: bool,
}

impl Default for FpMode {
    #[inline]
    fn default() -> FpMode {
        FpMode { toward_zero_32: false, toward_zero_16_64: false, keep_denormals_32: false, keep_denormals_16_64: true }
    }
}

/// The values that are live on entry, phis excluded, by their place in `RegisterPlan::crossing`.
#[derive(Clone, Debug, Default)]
pub struct LiveIn(pub super::SparseSet);

/// The same for the block's end, without the values that only feed phis from there.
#[derive(Clone, Debug, Default)]
pub struct LiveOut(pub super::SparseSet);

/// The registers that are live after the block's phis. Liveness fills it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EntryPressure(pub crate::machine::Pressure);

/// How a block starts and ends, which the systems after selection ask often. Liveness fills it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outline {
    pub phi_count: u32,
    /// The registers of all results after the phis, summed.
    pub defined: crate::machine::Pressure,
    /// The terminator's operation, and whether that is `DIVERGENT`.
    pub marker: Op,
    pub is_divergent: bool,
}

impl Default for Outline {
    #[inline]
    fn default() -> Outline {
        Outline { phi_count: 0, defined: Default::default(), marker: Op::End, is_divergent: false }
    }
}

const _: () = assert!(size_of::<Opcode>() == 4 && size_of::<Operands>() == 16 && size_of::<Results>() == 8);
const _: () = assert!(size_of::<Type>() == 2 && size_of::<Definition>() == 8 && size_of::<Constraints>() == 8);
