//! The operations that all targets share, as one table.

use super::*;

/// How an operation behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traits(u16);

impl Traits {
    /// Can go when no result is used.
    pub const REMOVABLE: Traits = Traits(1);
    /// Gives the same results as an equal instruction that dominates it.
    pub const NUMBERED: Traits = Traits(2);
    /// May run in lanes that would not have run it.
    pub const SPECULATABLE: Traits = Traits(4);
    /// May move to where fewer lanes run it.
    pub const SINKABLE: Traits = Traits(8);
    /// A function of at most three operands with one result, which the evaluator can compute.
    pub const ARITHMETIC: Traits = Traits(16);
    /// The first two operands can change places.
    pub const COMMUTATIVE: Traits = Traits(32);
    /// Reads or gives floats, so `Modifiers::EXACT` matters.
    pub const FLOAT: Traits = Traits(64);
    /// The results differ between lanes even where the operands do not.
    pub const VARYING: Traits = Traits(128);
    /// The results are the same in all lanes even where the operands are not.
    pub const UNIFORM: Traits = Traits(256);
    /// Ends a block.
    pub const TERMINATOR: Traits = Traits(512);
    /// Is offered to the target's `Lowering`.
    pub const ABSTRACT: Traits = Traits(1024);
    /// Reads its neighbours in the quad, so helper lanes must run up to it.
    pub const QUAD: Traits = Traits(2048);

    const FLOATING: Traits = Traits(0);
    const EFFECT: Traits = Traits(0);
    const STABLE: Traits = Traits(Traits::REMOVABLE.0 | Traits::NUMBERED.0 | Traits::SINKABLE.0);
    const PURE: Traits = Traits(Traits::STABLE.0 | Traits::SPECULATABLE.0);
    const INT: Traits = Traits(Traits::PURE.0 | Traits::ARITHMETIC.0);
    const REAL: Traits = Traits(Traits::INT.0 | Traits::FLOAT.0);

    #[inline]
    pub const fn has(self, other: Traits) -> bool {
        self.0 & other.0 != 0
    }
}

/// Operations as a table, whose test takes no branch where a `match` may take several.
pub struct OpSet([bool; Op::ALL.len()]);

impl OpSet {
    pub const fn of(ops: &[Op]) -> OpSet {
        let (mut set, mut index) = ([false; _], 0);
        while index < ops.len() {
            set[ops[index] as usize] = true;
            index += 1;
        }
        OpSet(set)
    }

    #[inline(always)]
    pub fn has(&self, op: Op) -> bool {
        self.0[op as usize]
    }
}

#[derive(Debug)]
pub struct OpInfo {
    pub name: &'static str,
    /// `None` where the number varies.
    pub operands: Option<u8>,
    /// Roughly, in machine instructions.
    pub cost: u8,
    /// The layout of the `Immediate`.
    pub immediate: &'static [FieldInfo],
}

macro_rules! ops {
    (@count _) => { None };
    (@count $count:literal) => { Some($count) };
    (@fields) => { &[] };
    (@fields $immediate:ty) => { <$immediate as Packed>::FIELDS };
    ($($(#[$doc:meta])* $op:ident $name:literal $count:tt $cost:literal $($traits:ident)|+ $(: $immediate:ty)?;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum Op {
            $($(#[$doc])* $op,)*
        }

        impl Op {
            pub const ALL: &[Op] = &[$(Op::$op),*];
        }

        static TRAITS: [Traits; Op::ALL.len()] = [$(Traits($(Traits::$traits.0)|+)),*];

        static INFO: [OpInfo; Op::ALL.len()] = [$(OpInfo {
            name: $name,
            operands: ops!(@count $count),
            cost: $cost,
            immediate: ops!(@fields $($immediate)?),
        }),*];
    };
}

impl Op {
    #[inline]
    pub const fn info(self) -> &'static OpInfo {
        &INFO[self as usize]
    }

    #[inline]
    pub const fn is(self, traits: Traits) -> bool {
        self.traits().has(traits)
    }

    #[inline]
    pub const fn traits(self) -> Traits {
        TRAITS[self as usize]
    }

    pub fn name(self) -> &'static str {
        self.info().name
    }

    pub fn from_name(name: &str) -> Option<Op> {
        Op::ALL.iter().copied().find(|op| op.name() == name)
    }
}

// Variant, name, operands, cost, traits, immediate.
ops! {
    // Definitions of values that have no instruction.
    Undef "undef" 0 0 FLOATING;
    Const "const" 0 0 FLOATING;
    /// A register that is not allocated, such as the execution mask.
    Fixed "fixed" 0 0 FLOATING;

    // Control flow; see `structure`.
    Phi "phi" _ 0 REMOVABLE;
    If "if" _ 2 TERMINATOR;
    Else "else" _ 0 TERMINATOR;
    EndIf "end_if" _ 0 TERMINATOR;
    Loop "loop" _ 0 TERMINATOR;
    BreakIf "break_if" _ 2 TERMINATOR;
    Break "break" _ 0 TERMINATOR;
    EndLoop "end_loop" _ 1 TERMINATOR;
    End "end" _ 0 TERMINATOR;

    // Integers of 32 or 64 bits. Division by zero gives any value.
    IAdd "iadd" 2 1 INT | COMMUTATIVE;
    ISub "isub" 2 1 INT;
    IMul "imul" 2 1 INT | COMMUTATIVE;
    UMulHigh "umul_high" 2 1 INT | COMMUTATIVE;
    IMulHigh "imul_high" 2 1 INT | COMMUTATIVE;
    UDiv "udiv" 2 16 INT;
    IDiv "idiv" 2 20 INT;
    URem "urem" 2 16 INT;
    /// Has the sign of the dividend.
    IRem "irem" 2 20 INT;
    /// Has the sign of the divisor.
    IMod "imod" 2 22 INT;
    IAbs "iabs" 1 2 INT;
    IMin "imin" 2 1 INT | COMMUTATIVE;
    IMax "imax" 2 1 INT | COMMUTATIVE;
    UMin "umin" 2 1 INT | COMMUTATIVE;
    UMax "umax" 2 1 INT | COMMUTATIVE;
    // 32 bits only. A dot product multiplies four bytes of the first two operands and adds the third.
    UAddSat "uadd_sat" 2 1 INT | COMMUTATIVE;
    USubSat "usub_sat" 2 1 INT;
    IAddSat "iadd_sat" 2 1 INT | COMMUTATIVE;
    SDot4 "sdot4" 3 1 INT | COMMUTATIVE;
    UDot4 "udot4" 3 1 INT | COMMUTATIVE;
    /// The first operand is signed and the second unsigned.
    SUDot4 "sudot4" 3 1 INT;

    // Bits. The first four also take Booleans. Shift counts have 32 bits and count modulo the width.
    And "and" 2 1 INT | COMMUTATIVE;
    Or "or" 2 1 INT | COMMUTATIVE;
    Xor "xor" 2 1 INT | COMMUTATIVE;
    Not "not" 1 1 INT;
    Shl "shl" 2 1 INT;
    UShr "ushr" 2 1 INT;
    IShr "ishr" 2 1 INT;
    /// 32-bit value, offset and width; the last two count modulo 32.
    UBitExtract "ubit_extract" 3 1 INT;
    IBitExtract "ibit_extract" 3 1 INT;
    /// 32 bits: those of the second operand where the first is set, otherwise those of the third.
    BitSelect "bit_select" 3 1 INT;
    BitReverse "bit_reverse" 1 1 INT;
    // These give 32 bits. The searches give -1 where there is no such bit.
    BitCount "bit_count" 1 1 INT;
    FindLsb "find_lsb" 1 1 INT;
    UFindMsb "ufind_msb" 1 3 INT;
    IFindMsb "ifind_msb" 1 3 INT;

    // Comparisons give Booleans. Of the float ones only `fneu` holds for a NaN; `not` makes the other unordered forms.
    IEq "ieq" 2 1 INT | COMMUTATIVE;
    INe "ine" 2 1 INT | COMMUTATIVE;
    ILt "ilt" 2 1 INT;
    IGe "ige" 2 1 INT;
    ULt "ult" 2 1 INT;
    UGe "uge" 2 1 INT;
    FEq "feq" 2 1 REAL | COMMUTATIVE;
    FNeu "fneu" 2 1 REAL | COMMUTATIVE;
    FNe "fne" 2 1 REAL | COMMUTATIVE;
    FLt "flt" 2 1 REAL;
    FGe "fge" 2 1 REAL;
    /// Condition, value if true, value if false.
    Select "select" 3 1 INT;

    // Floats of 16, 32 or 64 bits. Subtraction adds an `fneg`.
    FAdd "fadd" 2 1 REAL | COMMUTATIVE;
    FMul "fmul" 2 1 REAL | COMMUTATIVE;
    FFma "ffma" 3 1 REAL | COMMUTATIVE;
    FDiv "fdiv" 2 3 REAL;
    /// Flips the sign bit and nothing else.
    FNeg "fneg" 1 0 REAL;
    FAbs "fabs" 1 0 REAL;
    /// Clamps to between 0 and 1; a NaN gives 0.
    FSat "fsat" 1 0 REAL;
    /// Gives the other operand where one is a NaN.
    FMin "fmin" 2 1 REAL | COMMUTATIVE;
    FMax "fmax" 2 1 REAL | COMMUTATIVE;
    FFloor "ffloor" 1 1 REAL;
    FCeil "fceil" 1 1 REAL;
    FTrunc "ftrunc" 1 1 REAL;
    FRoundEven "fround_even" 1 1 REAL;
    FFract "ffract" 1 1 REAL;
    FSign "fsign" 1 3 REAL;
    FRcp "frcp" 1 2 REAL;
    FRsq "frsq" 1 2 REAL;
    FSqrt "fsqrt" 1 2 REAL;
    // 16 or 32 bits only.
    FExp2 "fexp2" 1 2 REAL;
    FLog2 "flog2" 1 2 REAL;
    FPow "fpow" 2 5 REAL;
    /// The angle is in whole turns.
    FSin "fsin" 1 2 REAL;
    FCos "fcos" 1 2 REAL;
    /// The exponent is a 32-bit integer, here and in `frexp_exponent`.
    FLdexp "fldexp" 2 1 REAL;
    FrexpMantissa "frexp_mantissa" 1 1 REAL;
    FrexpExponent "frexp_exponent" 1 1 REAL;

    // Conversions, to the result's type. Integers have 32 or 64 bits, and those from floats saturate.
    /// Rounds as the block's `FpMode` says.
    FToF "f_to_f" 1 1 REAL;
    FToHalfEven "f_to_half_even" 1 1 REAL;
    FToHalfZero "f_to_half_zero" 1 1 REAL;
    FToI "f_to_i" 1 1 REAL;
    FToU "f_to_u" 1 1 REAL;
    IToF "i_to_f" 1 1 REAL;
    UToF "u_to_f" 1 1 REAL;
    /// The low half of 32 or 64 bits.
    Low "low" 1 0 INT;
    High "high" 1 0 INT;
    /// Joins a low and a high half. Extension packs with a constant or a sign.
    Pack "pack" 2 1 INT;
    /// One result per operand: a vector, or a vector constant.
    Vector "vector" _ 0 REMOVABLE | SPECULATABLE;

    // Memory. The operands are base, offset and then any data.
    /// Takes the array index, and gives what buffer and image operations take.
    Descriptor "descriptor" 1 1 PURE | ABSTRACT: DescriptorUse;
    /// The size in bytes of the buffer behind a descriptor.
    BufferSize "buffer_size" 1 1 PURE | ABSTRACT;
    /// Reads memory that nothing writes while the shader runs.
    LoadInvariant "load_invariant" 2 2 STABLE | ABSTRACT: MemoryAccess;
    Load "load" 2 2 REMOVABLE | ABSTRACT: MemoryAccess;
    Store "store" _ 2 EFFECT | ABSTRACT: MemoryAccess;
    Atomic "atomic" _ 2 EFFECT | VARYING | ABSTRACT: MemoryAccess;
    Barrier "barrier" 0 1 EFFECT: Barrier;

    // Images; see `ImageOperands`.
    /// Takes derivatives of its coordinates.
    ImageSample "image_sample" _ 4 REMOVABLE | NUMBERED | QUAD | VARYING | ABSTRACT: ImageAccess;
    /// Any other read or query of an image that nothing writes.
    ImageRead "image_read" _ 4 STABLE | ABSTRACT: ImageAccess;
    ImageLoad "image_load" _ 4 REMOVABLE | ABSTRACT: ImageAccess;
    ImageStore "image_store" _ 4 EFFECT | ABSTRACT: ImageAccess;
    ImageAtomic "image_atomic" _ 4 EFFECT | VARYING | ABSTRACT: ImageAccess;

    // The stage's interface, one slot of 16 or 32 bits at a time.
    SystemValue "system_value" _ 0 PURE | ABSTRACT: SystemValue;
    /// A vertex attribute, or a fragment input that is not interpolated.
    LoadInput "load_input" 0 1 PURE | VARYING | ABSTRACT: Varying;
    /// Gives the two weights that `interpolate` takes.
    Barycentric "barycentric" _ 0 REMOVABLE | NUMBERED | SPECULATABLE | VARYING | ABSTRACT: Interpolation;
    Interpolate "interpolate" 2 2 PURE | VARYING | ABSTRACT: Varying;
    /// Once for each slot: in the last block or, in a geometry shader, directly before each `emit_vertex`.
    StoreOutput "store_output" 1 1 EFFECT | ABSTRACT: Varying;
    /// A word that the stage before wrote for a vertex, which is the operand, of this patch or primitive.
    LoadLinked "load_linked" 1 2 STABLE | VARYING | ABSTRACT: Varying;
    /// A word that a tessellation control shader wrote for a vertex. Slots of the whole patch take vertex zero.
    LoadPatch "load_patch" 1 2 REMOVABLE | VARYING | ABSTRACT: Varying;
    /// Takes the vertex, or in a mesh shader the vertex or primitive, and then the word.
    StorePatch "store_patch" 2 2 EFFECT | ABSTRACT: Varying;
    EmitVertex "emit_vertex" 0 8 EFFECT | ABSTRACT;
    EndPrimitive "end_primitive" 0 1 EFFECT | ABSTRACT;
    /// A mesh shader's numbers of vertices and primitives and a zero, or the mesh workgroups that a task shader starts.
    SetCounts "set_counts" 3 1 EFFECT | ABSTRACT;
    /// In a merged shader, outside every branch and loop: the first stage ends and the second starts.
    NextStage "next_stage" 0 1 EFFECT | ABSTRACT;
    /// Where its operand holds, the lane becomes a helper: it has no more effects and may stop.
    Demote "demote" 1 2 EFFECT;
    IsHelper "is_helper" 0 1 REMOVABLE | VARYING;
    Derivative "derivative" 1 2 REMOVABLE | NUMBERED | SPECULATABLE | QUAD | FLOAT | ABSTRACT: Derivative;

    // Subgroups. Masks have 64 bits. The moves between lanes take 32-bit values.
    Ballot "ballot" 1 1 REMOVABLE | UNIFORM | ABSTRACT;
    /// The lane's own bit of a mask that all active lanes share. Other lanes may hold another mask.
    InverseBallot "inverse_ballot" 1 1 REMOVABLE | VARYING | ABSTRACT;
    /// How many bits of a mask belong to lower lanes.
    CountLowerLanes "count_lower_lanes" 1 2 PURE | VARYING | ABSTRACT;
    VoteAny "vote_any" 1 2 REMOVABLE | UNIFORM;
    /// Holds in the first active lane.
    Elect "elect" 0 2 REMOVABLE | VARYING;
    ReadFirstLane "read_first_lane" 1 1 REMOVABLE | UNIFORM;
    /// The value, then a uniform lane.
    ReadLane "read_lane" 2 1 REMOVABLE | UNIFORM;
    Shuffle "shuffle" 2 3 REMOVABLE | ABSTRACT;
    /// Bits `2i + 1` and `2i` of the immediate name the lane that lane `i` of each quad reads.
    QuadSwizzle "quad_swizzle" 1 1 REMOVABLE | QUAD | ABSTRACT: u64;
    /// Takes any value but a Boolean.
    Reduce "reduce" 1 10 REMOVABLE | ABSTRACT: Reduction;
    /// Adds the product of two 16 x 16 tiles to a third. Takes the words of the sum and then of each factor, as
    /// `Info::tile_layout` deals them to the lanes, and gives those of the new sum.
    MatrixProduct "matrix_product" _ 16 REMOVABLE | VARYING: MatrixProduct;

    // The target's own operations. `Opcode::machine` says which.
    /// A uniform value that is in a register at the start.
    Argument "argument" 0 0 PURE: u64;
    LaneArgument "lane_argument" 0 0 PURE | VARYING: u64;
    Native "native" _ 1 PURE: u64;
    NativeVarying "native_varying" _ 1 PURE | VARYING: u64;
    /// Depends on which lanes are active.
    NativeCrossLane "native_cross_lane" _ 1 REMOVABLE | VARYING: u64;
    NativeEffect "native_effect" _ 1 EFFECT | VARYING: u64;

    // Only in machine code.
    /// Opens the shader and defines the values that arrive in registers, which already have their `Register`.
    Start "start" 0 0 EFFECT;
    /// Changes which lanes are active, or other state that all instructions read. Nothing moves across it.
    MaskChange "mask_change" _ 1 EFFECT: u64;
    /// Copies each operand to its result, all at once.
    Copy "copy" _ 1 PURE;
    /// Joins its operands into a wider value or splits one, by way of a tied group. It costs nothing itself.
    Regroup "regroup" _ 0 PURE;
    /// Stores its operand at the immediate's offset in its file's spill space.
    Spill "spill" 1 1 EFFECT: u64;
    Reload "reload" 0 1 REMOVABLE: u64;
}
