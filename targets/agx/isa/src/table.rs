//! Every instruction: its name, lengths, fixed bits, operands, fields and cost.
//!
//! Bits that belong to no operand or field must equal the fixed ones. Where two rows match, the first is the more
//! specific.

use crate::Field;
use crate::bits::{Bits, bits};
use crate::short_cuts::{Fields, ShortCut};
use crate::slots::*;

/// What runs an instruction, with the cycles for which it is busy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Floats, selects and simple integer work.
    Simple(u8),
    Complex(u8),
    /// Runs in the background until a `wait` on its slot.
    Async,
    /// Sets the active threads, or jumps.
    Flow,
    Other,
}

pub struct Info {
    /// As the listing spells it, which several instructions may share.
    pub mnemonic: &'static str,
    /// In bytes: the short form, then the long one.
    pub lengths: [u8; 2],
    pub has_result: bool,
    pub unit: Unit,
    pub(crate) long_bit: u128,
    /// The bits that only the long form has.
    pub(crate) beyond_short: u128,
    pub(crate) fixed: u128,
    pub(crate) variable: u128,
    pub(crate) slots: &'static [Slot],
    pub(crate) fields: &'static [(Field, Bits)],
    pub(crate) short_cuts: &'static [ShortCut],
    pub(crate) all_fields: &'static Fields,
}

impl Info {
    /// How many operands it has, its result included.
    #[inline]
    pub fn operand_count(&self) -> usize {
        self.slots.len()
    }
}

/// The lengths, the long form's bit, whether there is a result, the operands and the fields, and the short cuts for
/// those two.
struct Form(Lengths, bool, &'static [Slot], &'static [(Field, Bits)], &'static [ShortCut], &'static Fields);
struct Lengths([u8; 2], u8);

const fn only(bytes: u8) -> Lengths {
    Lengths([bytes; 2], 0)
}

const fn either(short: u8, long: u8) -> Lengths {
    Lengths([short, long], 15)
}

const fn info(mnemonic: &'static str, fixed: u128, form: Form, unit: Unit) -> Info {
    let Form(Lengths(lengths, long_bit), has_result, slots, fields, short_cuts, all_fields) = form;
    let long_bit = if long_bit == 0 { 0 } else { 1 << long_bit };
    let (mut variable, mut index) = (long_bit, 0);
    while index < slots.len() + fields.len() {
        variable |= if index < slots.len() { slots[index].mask() } else { fields[index - slots.len()].1.mask() };
        index += 1;
    }
    assert!(fixed & variable == 0);
    let beyond_short = u128::MAX << (8 * lengths[0]);
    Info {
        mnemonic,
        lengths,
        has_result,
        unit,
        long_bit,
        beyond_short,
        fixed,
        variable,
        slots,
        fields,
        short_cuts,
        all_fields,
    }
}

macro_rules! forms {
    ($($name:ident $lengths:expr, [$($result:expr)?] [$($slot:expr),*] $($field:ident $bits:literal)*;)*) => {$(
        const $name: Form = {
            const FIELDS: &[(Field, Bits)] = &[$((Field::$field, bits($bits))),*];
            const SLOTS: &[Slot] = &[$($result,)? $($slot),*];
            const SHORT_CUTS: &[ShortCut] = &[$(ShortCut::new(&$result),)? $(ShortCut::new(&$slot)),*];
            const ALL_FIELDS: &Fields = &Fields::new(FIELDS);
            Form($lengths, !stringify!($($result)?).is_empty(), SLOTS, FIELDS, SHORT_CUTS, ALL_FIELDS)
        };
    )*};
}

// The top two bits of each register number come at the end of the instruction, so they depend on its length.
const D6: Slot = result("9-14 44-45");
const A6: Slot = source("16-21 42-43", "22-25");
const B6: Slot = source("28-33 40-41", "34-37");
const D8: Slot = result("9-14 60-61");
const A8: Slot = source("16-21 58-59", "22-25");
const B8: Slot = source("28-33 56-57", "34-37");
const C8: Slot = source("40-45 54-55", "46-49");
const D10: Slot = result("9-14 76-77");
const A10: Slot = source("16-21 74-75", "22-25");
const B10: Slot = source("28-33 72-73", "34-37");
const X10: Slot = picked("40-45 70-71", "46-48 8");
const Y10: Slot = picked("52-57 68-69", "58-60 8");
const DATA: Slot = vector("10-15 40-41", "49", Count::Mask);
const LOCAL_DATA: Slot = vector("9-14 60-61", "8", Count::Mask);
const MEMORY: Lengths = Lengths([6, 8], 47);
const SAMPLES: Slot = half_or_immediate("9-14 24-25", "8");
const SMALL: Slot = half_or_immediate("16-21 26-27", "23");
const IMAGE_LOD: Slot = half_or_immediate("24-29 60-61", "31");
const VARYINGS: Slot = vector("9-14 56-57", "8", Count::Channels);

forms! {
    BARE only(2), [] [];
    HALF_CONSTANT either(4, 6), [sized_result("9-14 44-45", 1)] [] Number "16-31";
    WORD_CONSTANT either(6, 8), [sized_result("9-14 60-61", 2)] [] Number "16-47";
    SPECIAL only(4), [result("9-14 28-29")] [] Special "16-21 26-27";
    ADD only(8), [wide_result("10-14 44-45")]
        [addend("16-21 42-43", "22-25").signed("26"), addend("28-33 40-41", "34-37").signed("38")] Shift "39 52-53" Saturate "6";
    MULTIPLY only(8), [wide_result("10-14 60-61")] [A8.signed("26"), B8.signed("38")] Saturate "6";
    MULTIPLY_ADD only(8), [wide_result("10-14 60-61")]
        [A8.signed("26"), B8.signed("38"), addend("40-45 54-55", "46-49").signed("50")] Shift "39 52-53" Saturate "6";
    CONVERT only(6), [D6] [B6] Rounding "26-27";
    SHIFT only(8), [D8] [B8, C8];
    BIT_FIELD only(8), [D8] [A8, B8, C8] Number "38-39 50-51 63";
    UNARY only(6), [D6] [A6];
    BINARY only(6), [D6] [A6, B6];
    FLOAT_1 either(4, 6), [D6] [A6.float("26-27")] Saturate "6";
    FLOAT_2 either(4, 6), [D6] [A6.float("26-27"), B6.float("38-39")] Saturate "6";
    FLOAT_3 either(6, 8), [D8] [A8.float("26-27"), B8.float("38-39"), C8.float("50-51")] Saturate "6";
    HALF_2 either(4, 6), [sized_result("9-14 44-45", 1)]
        [half_source("16-21 42-43", "22-24").float("25-26"), half_source("28-33 40-41", "34-36").float("37-38")] Saturate "6";
    HALF_3 either(6, 8), [sized_result("9-14 60-61", 1)]
        [half_source("16-21 58-59", "22-24").float("25-26"), half_source("28-33 56-57", "34-36").float("37-38"),
         half_source("40-45 54-55", "46-48").float("49-50")] Saturate "6";
    INTEGER_SELECT either(8, 10), [D10] [A10, B10, X10, Y10] IntegerCondition "61-63";
    FLOAT_SELECT either(8, 10), [D10] [A10.float("26-27"), B10.float("38-39"), X10, Y10] FloatCondition "61-63";

    JUMP only(6), [] [] Distance "16-47";
    SHORT_JUMP only(4), [] [] Number "16-23";
    JUMP_REGISTER only(2), [] [word("9-15")];
    POP only(6), [] [] Nest "11-12" Cache "7";
    UPDATE only(6), [] [] Cache "7";
    INTEGER_FLOW only(6), [] [A6, B6] Nest "11-12" Cache "7" IntegerCondition "13-15 8";
    FLOAT_FLOW only(6), [] [A6.float("26-27"), B6.float("38-39")] Nest "11-12" Cache "7" FloatCondition "13-15 8";

    ACTIVE only(8), [D6] [];
    INTEGER_BALLOT only(8), [D6] [A6, B6] Wide "48" IntegerCondition "61-63 47";
    FLOAT_BALLOT only(8), [D6] [A6.float("26-27"), B6.float("38-39")] Wide "48" FloatCondition "61-63 47";
    SHUFFLE only(6), [D6] [A6, B6] Wide "26" Rotate "47" Shuffle "38-39";
    REDUCE only(6), [D6] [A6] Prefix "30" Reduction "28 38-40 47";

    WAIT only(2), [] [] Slot "8";
    DOORBELL only(2), [] [] Number "8-15";
    LOAD MEMORY, [DATA] [BASE, INDEX] Shift "42-43" Format "7-9 48" Mask "52-55" Coherency "44-45" Slot "30";
    STORE MEMORY, [] [DATA, BASE, INDEX] Shift "42-43" Format "7-9 48" Mask "52-55" Coherency "44-45" Slot "30";
    ATOMIC only(8), [atomic_result("10-15 40-41", "47")] [atomic_source("48-55"), BASE, INDEX] Atomic "6-9" Coherency "44-45" Slot "30";
    LOCAL_LOAD either(6, 8), [LOCAL_DATA] [LOCAL_BASE, LOCAL_INDEX] Format "24-27" Mask "36-39";
    LOCAL_STORE either(6, 8), [] [LOCAL_DATA, LOCAL_BASE, LOCAL_INDEX] Format "24-27" Mask "36-39";
    LOCAL_ATOMIC either(6, 10), [LOCAL_RESULT] [atomic_source("64-71"), LOCAL_BASE, LOCAL_INDEX] Atomic "24-27";
    STACK_LOAD MEMORY, [DATA] [INDEX] Shift "42-43" Format "8-9 50-51" Mask "52-55" Slot "30";
    STACK_STORE MEMORY, [] [DATA, INDEX] Shift "42-43" Format "8-9 50-51" Mask "52-55" Slot "30";
    STACK_ADJUST MEMORY, [] [INDEX];
    STACK_MAP only(8), [] [word("11-15 40-41")] Nest "36" Number "20-23 32-35 56-63";
    UNIFORM_STORE MEMORY, [] [STORED_UNIFORM, UNIFORM_DATA] Halves "52-55";
    WIDE_UNIFORM_STORE MEMORY, [] [DATA, INDEX] Shift "42-43" Format "7-9 48" Mask "52-55" Slot "30";
    BIND_TEXTURE only(8), [] [TEXTURE_STATE, STATE_HEAP, STATE_OFFSET] Slot "16";
    BIND_SAMPLER only(8), [] [SAMPLER_STATE, STATE_HEAP, STATE_OFFSET] Slot "16";

    TEXTURE either(8, 12), [vector("9-14 72-73", "8", Count::Texel)]
        [heap("64-68"), texture("32-37 78-79"), SAMPLER, coordinates("16-21 74-75"), LOD, REFERENCE]
        Shadow "23" TexelOffset "91" QueryLod "31" Writable "43" CoherentImage "44" Sparse "70" Kill "69" Dim "40-42 71"
        Mask "48-51" Lod "52-55" Gather "87-90" Slot "63";
    IMAGE_WRITE either(6, 8), []
        [vector("9-14 56-57", "8", Count::Fixed(4)), heap("48-52"), texture("32-37 62-63"), coordinates("16-21 58-59"), IMAGE_LOD]
        Dim "40-42 55" TowardZero "53" Coherency "44-45";
    BLOCK_WRITE either(6, 10), [] [half("9-14 56-57"), heap("48-52"), texture("32-37 62-63"), coordinates("16-21 58-59"), IMAGE_LOD]
        ExplicitCoordinates "23" Dim "40-42 55" Format "8 64-66" TowardZero "53";

    STORE_VARYING only(4), [] [word("10-14 24-25"), SMALL] Last "7";
    WORD_ONLY only(4), [] [];
    ITERATE either(4, 8), [VARYINGS] [COEFFICIENT, SAMPLE] Channels "30-31" Forward "22" Elide "46" Interpolation "48-49" Kill "52";
    PROJECT either(4, 8), [VARYINGS] [COEFFICIENT, DIVISOR, SAMPLE]
        Channels "30-31" Forward "22" Elide "46" Interpolation "48-49" Kill "52";
    PLANE either(4, 8), [vector("9-14 56-57", "8", Count::Fixed(3))] [COEFFICIENT];
    PIXEL only(4), [] [] Number "8-17" Nest "22-23";
    LOAD_TILE either(8, 10), [LOCAL_DATA] [TILE_POSITION, TILE_SAMPLES] Number "28-34 40-41" Format "24-27" Mask "36-39";
    STORE_TILE either(8, 10), [] [LOCAL_DATA, TILE_POSITION, TILE_SAMPLES]
        Number "28-34 40-41" ExplicitCoordinates "35" Format "24-27" Mask "36-39";
    SAMPLE_MASK only(4), [] [SAMPLES, SMALL];
    EMIT_DEPTH only(4), [] [SAMPLES, DEPTH_STENCIL];
}

macro_rules! ops {
    ($($op:ident $mnemonic:literal $fixed:expr, $form:ident $unit:ident $(($cycles:literal))?;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Op {
            $($op,)*
        }

        static INFO: [Info; Op::ALL.len()] = [$(info($mnemonic, $fixed, $form, Unit::$unit$(($cycles))?)),*];

        impl Op {
            pub const ALL: &[Op] = &[$(Op::$op),*];

            /// A name that no other instruction has.
            pub fn name(self) -> &'static str {
                [$(stringify!($op)),*][self as usize]
            }
        }
    };
}

impl Op {
    #[inline]
    pub const fn info(self) -> &'static Info {
        &INFO[self as usize]
    }

    /// For a bitwise operation: bit `a + 2b` is its result for the bits `a` and `b`.
    pub fn truth_table(self) -> Option<u32> {
        (self.info().fixed & 0x7f == 0x7e).then(|| TRUTH_TABLE.gather(self.info().fixed))
    }
}

const TRUTH_TABLE: Bits = bits("26-27 38-39");

const fn bitwise(table: u64) -> u128 {
    0x7e | TRUTH_TABLE.scatter(table)
}

const fn bit_field(op: u64) -> u128 {
    0x2e | bits("15 26-27").scatter(op)
}

const fn convert(mode: u128) -> u128 {
    0x803e | mode << 16
}

const fn function(op: u128) -> u128 {
    0x0a | op << 28
}

const UNIFORM_ACCESS: u128 = 0x45 | 0xf << 26;
const STACK_ACCESS: u128 = 1 << 26 | 1 << 46;
const MAP: u128 = 0x0010_c000_0500_0075;

ops! {
    HalfConstant "ldimm" 0x62, HALF_CONSTANT Simple(1);
    Constant "ldimm" 0x62, WORD_CONSTANT Simple(1);
    ReadSpecial "mov" 0x72, SPECIAL Simple(2);
    Iadd "iadd" 0x0e, ADD Simple(1);
    Isub "isub" 0x0e | 1 << 27, ADD Simple(1);
    Imul "imul" 0x1e, MULTIPLY Complex(2);
    Imadd "imadd" 0x1e, MULTIPLY_ADD Complex(2);
    Imsub "imsub" 0x1e | 1 << 27, MULTIPLY_ADD Complex(2);
    U8ToFloat "u8_to_f" convert(0), CONVERT Other;
    S8ToFloat "s8_to_f" convert(1), CONVERT Other;
    FloatToU16 "f_to_u16" convert(4), CONVERT Other;
    FloatToS16 "f_to_s16" convert(5), CONVERT Other;
    U16ToFloat "u16_to_f" convert(6), CONVERT Other;
    S16ToFloat "s16_to_f" convert(7), CONVERT Other;
    FloatToU32 "f_to_u32" convert(8), CONVERT Other;
    FloatToS32 "f_to_s32" convert(9), CONVERT Other;
    U32ToFloat "u32_to_f" convert(10), CONVERT Other;
    S32ToFloat "s32_to_f" convert(11), CONVERT Other;
    Shl "shl" bit_field(0), SHIFT Complex(2);
    Shr "shr" bit_field(1), SHIFT Complex(2);
    Bfi "bfi" bit_field(0), BIT_FIELD Complex(2);
    Bfeil "bfeil" bit_field(1), BIT_FIELD Complex(2);
    Extr "extr" bit_field(2), BIT_FIELD Complex(2);
    Asr "asr" bit_field(3), BIT_FIELD Complex(2);
    Shlhi "shlhi" bit_field(4), BIT_FIELD Complex(2);
    Shrhi "shrhi" bit_field(5), BIT_FIELD Complex(2);
    Asrh "asrh" bit_field(7), BIT_FIELD Complex(2);
    Mov "mov" bitwise(0b1010), UNARY Simple(1);
    Not "not" bitwise(0b0101), UNARY Simple(1);
    And "and" bitwise(0b1000), BINARY Simple(1);
    Or "or" bitwise(0b1110), BINARY Simple(1);
    Xor "xor" bitwise(0b0110), BINARY Simple(1);
    Nand "nand" bitwise(0b0111), BINARY Simple(1);
    Nor "nor" bitwise(0b0001), BINARY Simple(1);
    Xnor "xnor" bitwise(0b1001), BINARY Simple(1);
    AndNotFirst "andn1" bitwise(0b0100), BINARY Simple(1);
    AndNot "andn2" bitwise(0b0010), BINARY Simple(1);
    OrNotFirst "orn1" bitwise(0b1101), BINARY Simple(1);
    OrNot "orn2" bitwise(0b1011), BINARY Simple(1);
    Zeros "zero" bitwise(0), BINARY Simple(1);
    Ones "one" bitwise(15), BINARY Simple(1);
    Interleave "intl" 0x3e, BINARY Other;
    Bitrev "bitrev" 0x3e | 1 << 26, UNARY Other;
    Popcount "popcnt" 0x3e | 2 << 26, UNARY Other;
    FindMsb "ffs" 0x3e | 3 << 26, UNARY Other;
    Fadd "fadd" 0x2a, FLOAT_2 Simple(1);
    Fmul "fmul" 0x1a, FLOAT_2 Simple(1);
    Ffma "ffma" 0x3a, FLOAT_3 Simple(1);
    Hadd "hadd" 0x26, HALF_2 Simple(1);
    Hmul "hmul" 0x16, HALF_2 Simple(1);
    Hfma "hfma" 0x36, HALF_3 Simple(1);
    Floor "floor" function(0), FLOAT_1 Complex(2);
    Ceil "ceil" function(16), FLOAT_1 Complex(2);
    Trunc "trunc" function(32), FLOAT_1 Complex(2);
    Rint "rint" function(48), FLOAT_1 Complex(2);
    Rcp "rcp" function(8), FLOAT_1 Complex(3);
    Rsqrt "rsqrt" function(9), FLOAT_1 Complex(4);
    RsqrtForRoot "rsqrts" function(1), FLOAT_1 Complex(4);
    FoldAngle "sinr" function(10), FLOAT_1 Complex(2);
    Sinc "sinc" function(14), FLOAT_1 Complex(2);
    Log2 "log2" function(12), FLOAT_1 Complex(2);
    Exp2 "exp2" function(13), FLOAT_1 Complex(2);
    Dfdx "dfdx" function(4), FLOAT_1 Other;
    Dfdy "dfdy" function(6), FLOAT_1 Other;
    IntegerSelect "csel" 0x12, INTEGER_SELECT Simple(1);
    FloatSelect "csel" 0x02, FLOAT_SELECT Simple(1);

    Stop "stop" 0x88, BARE Other;
    Trap "trap" 0x08, BARE Other;
    JumpIfAny "jmp_any" 0xc000, JUMP Flow;
    JumpIfNone "jmp_none" 0xc020, JUMP Flow;
    Call "call" 0xc010, JUMP Flow;
    CallRegister "call" 0x04, JUMP_REGISTER Flow;
    Return "ret" 0x14, JUMP_REGISTER Flow;
    JumpIfIncomplete "jmp_incomplete" 0, SHORT_JUMP Flow;
    JumpIfSkippingDoorbell "jmp_if_skipping_doorbell" 0x20, SHORT_JUMP Flow;
    Pop "pop_exec" 0x52 | 3 << 9, POP Flow;
    UpdateMask "update_exec" 0x42, UPDATE Flow;
    IntegerIf "if" 0x52, INTEGER_FLOW Flow;
    IntegerElse "else" 0x52 | 1 << 9, INTEGER_FLOW Flow;
    IntegerWhile "while" 0x52 | 2 << 9, INTEGER_FLOW Flow;
    FloatIf "if" 0x42, FLOAT_FLOW Flow;
    FloatElse "else" 0x42 | 1 << 9, FLOAT_FLOW Flow;
    FloatWhile "while" 0x42 | 2 << 9, FLOAT_FLOW Flow;

    ActiveBallot "ballot" 0x32 | 1 << 16 | 3 << 47, ACTIVE Simple(2);
    IntegerBallot "ballot" 0x32, INTEGER_BALLOT Simple(2);
    FloatBallot "ballot" 0x22, FLOAT_BALLOT Simple(2);
    Shuffle "shuffle" 0x6f, SHUFFLE Simple(2);
    QuadReduce "quad" 0x806f, REDUCE Simple(24);
    Reduce "simd" 0x806f | 1 << 29, REDUCE Simple(24);

    Wait "wait" 0x38, WAIT Other;
    Load "load" 0x05 | 1 << 26 | 1 << 46, LOAD Async;
    Store "store" 0x45 | 1 << 26 | 1 << 46, STORE Async;
    Atomic "atomic" 0x15 | 1 << 26 | 1 << 31 | 1 << 46, ATOMIC Async;
    LocalLoad "lload" 0x69, LOCAL_LOAD Other;
    LocalStore "lstore" 0x29, LOCAL_STORE Other;
    LocalAtomic "latomic" 0x19 | 1 << 36 | 1 << 47, LOCAL_ATOMIC Other;
    StackLoad "stack_load" 0x35 | STACK_ACCESS, STACK_LOAD Async;
    StackStore "stack_store" 0xb5 | STACK_ACCESS, STACK_STORE Async;
    StackAdjust "stack_adjust" 0xb5 | 1 << 16 | 1 << 26 | 2 << 36, STACK_ADJUST Other;
    StackUnmap "unmap" MAP, STACK_MAP Other;
    StackMap "map" MAP | 1 << 16, STACK_MAP Other;
    UniformStore "mov" UNIFORM_ACCESS | 1 << 7 | 1 << 24, UNIFORM_STORE Other;
    FormattedUniformStore "uniform_store_unk" UNIFORM_ACCESS, WIDE_UNIFORM_STORE Other;
    BindTexture "load" 0xed | 1 << 20, BIND_TEXTURE Async;
    BindSampler "load" 0xad | 1 << 20, BIND_SAMPLER Async;
    Doorbell "doorbell" 0x28, DOORBELL Other;
    Barrier "barrier" 0x68, BARE Other;
    MemoryBarrier "memory_barrier" 0x96f5, BARE Other;
    MemoryBarrier2 "memory_barrier_2" 0x9af5, BARE Other;
    MemoryBarrier3 "memory_barrier_3" 0x99f5, BARE Other;
    DeviceBarrier1 "device_barrier_1" 0x9df5, BARE Other;
    DeviceBarrier2 "device_barrier_2" 0x9ef5, BARE Other;
    ImageBarrier1 "image_barrier_1" 0xaaf5, BARE Other;
    ImageBarrier2 "image_barrier_2" 0xaef5, BARE Other;
    ImageBarrier3 "image_barrier_3" 0xa9f5, BARE Other;
    ImageBarrier4 "image_barrier_4" 0xadf5, BARE Other;
    FlushToTexture "flush_memory_to_texture" 0x40f5, BARE Other;
    UnknownBarrier1 "unknown_barrier_1" 0x33f5, BARE Other;
    UnknownBarrier2 "unknown_barrier_2" 0x03f5, BARE Other;

    Sample "smpf" 0x31 | 3 << 45, TEXTURE Async;
    Fetch "smpi" 0x71 | 3 << 45, TEXTURE Async;
    ImageWrite "imgw" 0xf1 | 1 << 23 | 1 << 43 | 1 << 46, IMAGE_WRITE Other;
    BlockWrite "imgwblk" 0xb1 | 1 << 43 | 1 << 46 | 1 << 67, BLOCK_WRITE Other;

    NoVaryings "no_var" 0x8000_0051, WORD_ONLY Other;
    StoreVarying "st_var" 0x8000_0011, STORE_VARYING Other;
    Iterate "iter" 0x21, ITERATE Other;
    Project "iter" 0x61, PROJECT Other;
    LoadPlane "ldcf" 0xa1 | 1 << 30, PLANE Other;
    PixelWait "pixwait" 0x48, PIXEL Other;
    PixelRelease "pixrel" 0x58, PIXEL Other;
    LoadTile "ld_tile" 0x49 | 1 << 35, LOAD_TILE Other;
    StoreTile "st_tile" 0x09, STORE_TILE Other;
    SampleMask "sample_mask" 0xc1, SAMPLE_MASK Other;
    EmitDepth "zs_emit" 0x41, EMIT_DEPTH Other;
}
