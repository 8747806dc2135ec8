//! The fields of each format that are not operands. Each struct packs into
//! [`Instruction::control`](crate::Instruction::control) in the same way on every generation.
//!
//! SOPP and SOPK need no struct: `control` is their 16-bit immediate.

use crate::Op;

/// A value that takes a fixed number of bits in a control word.
pub(crate) trait Field: Copy {
    fn to_bits(self) -> u64;
    fn from_bits(bits: u64) -> Self;
}

macro_rules! integer_fields {
    ($($ty:ty),*) => {$(
        impl Field for $ty {
            #[inline]
            fn to_bits(self) -> u64 { self as u64 }
            #[inline]
            fn from_bits(bits: u64) -> Self { bits as Self }
        }
    )*};
}
integer_fields!(u8, u16, u32, u64, i32);

impl Field for bool {
    #[inline]
    fn to_bits(self) -> u64 {
        self.into()
    }

    #[inline]
    fn from_bits(bits: u64) -> bool {
        bits != 0
    }
}

/// An enum whose variants have the hardware's numbers.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$note:meta])* $variant:ident),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $name { $($(#[$note])* $variant),* }

        impl $name {
            pub const ALL: &'static [$name] = &[$($name::$variant),*];
        }

        impl $crate::control::Field for $name {
            #[inline]
            fn to_bits(self) -> u64 { self as u64 }
            #[inline]
            fn from_bits(bits: u64) -> Self { Self::ALL.get(bits as usize).copied().unwrap_or_default() }
        }
    };
}
pub(crate) use choice;

/// A struct of fields with their widths in bits.
macro_rules! control {
    ($(#[$doc:meta])* $name:ident { $($(#[$note:meta])* $field:ident: $ty:ty = $width:expr),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name { $($(#[$note])* pub $field: $ty),* }

        impl $name {
            #[inline]
            pub fn pack(self) -> u64 {
                let (mut bits, mut end) = (0, 0);
                $(end += $width; bits |= (self.$field.to_bits() & ((1 << $width) - 1)) << (end - $width);)*
                bits
            }

            #[inline]
            pub fn unpack(control: u64) -> Self {
                let mut end = 0;
                Self { $($field: { end += $width; Field::from_bits(control >> (end - $width) & ((1 << $width) - 1)) }),* }
            }
        }

        impl Field for $name {
            #[inline]
            fn to_bits(self) -> u64 { self.pack() }
            #[inline]
            fn from_bits(bits: u64) -> Self { Self::unpack(bits) }
        }
    };
}

choice! {
    /// How far a GFX12 access is coherent.
    Scope { #[default] ComputeUnit, ShaderEngine, Device, System }
}

control! {
    /// Cache policy. On GFX12 `glc`, `slc` and `dlc` are bits 0 to 2 of the temporal hint.
    ///
    /// For an atomic the encoder ignores `glc` and sets it when there is a destination; the decoder reports it.
    Cache { glc: bool = 1, slc: bool = 1, dlc: bool = 1, scope: Scope = 2 }
}

control! {
    Smem {
        /// In bytes on every generation.
        offset: i32 = 32,
        cache: Cache = 5,
    }
}

choice! {
    /// Channel sizes of a typed buffer access, with the names and numbers of GFX6.
    #[allow(non_camel_case_types)]
    DataFormat {
        #[default] Invalid, D8, D16, D8_8, D32, D16_16, D10_11_11, D11_11_10, D10_10_10_2, D2_10_10_10, D8_8_8_8, D32_32,
        D16_16_16_16, D32_32_32, D32_32_32_32,
    }
}

choice! {
    NumericFormat { #[default] Unorm, Snorm, Uscaled, Sscaled, Uint, Sint, Reserved, Float }
}

control! {
    /// MUBUF and MTBUF.
    Buffer {
        offset: u32 = 32,
        cache: Cache = 5,
        offen: bool = 1,
        idxen: bool = 1,
        /// The address is a 64-bit VGPR pair (GFX6 and GFX7).
        addr64: bool = 1,
        tfe: bool = 1,
        /// MTBUF only.
        data_format: DataFormat = 4,
        numeric_format: NumericFormat = 3,
    }
}

control! {
    /// Flat, global and scratch.
    Flat { offset: i32 = 32, cache: Cache = 5 }
}

control! {
    Ds {
        /// The byte offset, the swizzle pattern, or the first element offset (up to 255) of a pair.
        offset0: u16 = 16,
        /// The second element offset of a pair.
        offset1: u8 = 8,
    }
}

choice! {
    /// Before GFX10 only [`Dim::is_layered`] is encoded, and the decoder gives `D1` or `D1Array`.
    Dim { #[default] D1, D2, D3, Cube, D1Array, D2Array, D2Msaa, D2MsaaArray }
}

impl Dim {
    pub fn is_layered(self) -> bool {
        matches!(self, Dim::Cube | Dim::D1Array | Dim::D2Array | Dim::D2MsaaArray)
    }

    /// Coordinates, with the layer and the sample.
    pub fn coordinates(self) -> u8 {
        [1, 2, 3, 3, 2, 3, 3, 4][self as usize]
    }

    /// Derivatives in one screen direction.
    pub fn gradients(self) -> u8 {
        [1, 2, 3, 2, 1, 2, 2, 2][self as usize]
    }
}

control! {
    Image {
        dmask: u8 = 4,
        dim: Dim = 3,
        /// Address dwords. [`Instruction::set_addresses`](crate::Instruction::set_addresses) sets this and `nsa`.
        address_count: u8 = 5,
        /// The addresses are not consecutive.
        nsa: bool = 1,
        a16: bool = 1,
        d16: bool = 1,
        unorm: bool = 1,
        tfe: bool = 1,
        lwe: bool = 1,
        cache: Cache = 5,
    }
}

impl Image {
    /// The address dwords that `op` reads with this `dim` and `a16`.
    pub fn addresses_of(self, op: Op) -> u8 {
        let has = |part: &str| u8::from(op.name().split('_').any(|word| word == part));
        let packed = |count: u8, half: bool| if half { count.div_ceil(2) } else { count };
        let coordinates = if op == Op::image_get_resinfo { 1 } else { self.dim.coordinates() };
        let gradients = has("d") * 2 * packed(self.dim.gradients(), has("g16") != 0);
        has("o") + has("b") + has("c") + gradients + packed(coordinates + has("l") + has("cl") + has("mip"), self.a16)
    }
}

control! {
    Export {
        target: u8 = 6,
        /// One bit per channel. With `compr`, bits 0 and 1 enable `src[0]` and bits 2 and 3 `src[1]`.
        enable: u8 = 4,
        done: bool = 1,
        /// Before GFX11.
        vm: bool = 1,
        /// Before GFX11.
        compr: bool = 1,
        /// From GFX11: M0 holds the row.
        row: bool = 1,
    }
}

impl Export {
    pub const MRT0: u8 = 0;
    pub const MRTZ: u8 = 8;
    pub const NULL: u8 = 9;
    pub const POS0: u8 = 12;
    pub const PRIMITIVE: u8 = 20;
    pub const DUAL_SOURCE0: u8 = 21;
    pub const PARAM0: u8 = 32;

    /// Whether a source is enabled.
    #[inline]
    pub fn reads(self, slot: usize) -> bool {
        if self.compr { self.enable >> (2 * slot) & 3 != 0 } else { self.enable >> slot & 1 != 0 }
    }
}

choice! {
    /// What `v_interp_mov_f32` reads.
    Parameter { #[default] P10, P20, P0 }
}

control! {
    /// VINTRP, LDS parameter loads and VINTERP.
    Interp {
        attribute: u8 = 6,
        channel: u8 = 2,
        /// The high half of a 16-bit attribute, before GFX11.
        high: bool = 1,
        parameter: Parameter = 2,
        /// An LDS parameter load first waits until at most this many VALU results are outstanding; 15 is no wait.
        wait_vdst: u8 = 4,
        /// A GFX12 LDS parameter load first waits until memory instructions have read their VGPRs.
        wait_vsrc: bool = 1,
        /// VINTERP first waits for this export count; 7 is no wait.
        wait_exp: u8 = 3,
    }
}

choice! {
    Select { Byte0, Byte1, Byte2, Byte3, Word0, Word1, #[default] Dword }
}

choice! {
    /// What SDWA does with the destination's other bits.
    Unused { #[default] Pad, SignExtend, Preserve }
}

control! {
    Sdwa { dst: Select = 3, unused: Unused = 2, src0: Select = 3, src1: Select = 3, sext0: bool = 1, sext1: bool = 1 }
}

control! {
    Dpp {
        /// The hardware's `dpp_ctrl`.
        pattern: u16 = 9,
        row_mask: u8 = 4,
        bank_mask: u8 = 4,
        /// Lanes without a source read zero, where they would otherwise not be written.
        bound_ctrl: bool = 1,
        fetch_inactive: bool = 1,
    }
}

impl Dpp {
    /// Add the distance to the patterns that have one.
    pub const ROW_SHL: u16 = 0x100;
    pub const ROW_SHR: u16 = 0x110;
    pub const ROW_ROR: u16 = 0x120;
    pub const WAVE_SHL1: u16 = 0x130;
    pub const WAVE_ROL1: u16 = 0x134;
    pub const WAVE_SHR1: u16 = 0x138;
    pub const WAVE_ROR1: u16 = 0x13c;
    pub const ROW_MIRROR: u16 = 0x140;
    pub const ROW_HALF_MIRROR: u16 = 0x141;
    pub const ROW_BCAST15: u16 = 0x142;
    pub const ROW_BCAST31: u16 = 0x143;
    pub const ROW_SHARE: u16 = 0x150;
    pub const ROW_XMASK: u16 = 0x160;

    /// All rows and banks, with `bound_ctrl`.
    pub const fn new(pattern: u16) -> Dpp {
        Dpp { pattern, row_mask: 15, bank_mask: 15, bound_ctrl: true, fetch_inactive: false }
    }

    pub const fn quad_perm(lanes: [u16; 4]) -> Dpp {
        Dpp::new(lanes[0] | lanes[1] << 2 | lanes[2] << 4 | lanes[3] << 6)
    }
}

control! {
    Dpp8 {
        /// Three bits for each of eight lanes.
        lanes: u32 = 24,
        fetch_inactive: bool = 1,
    }
}

control! {
    /// The immediate of `s_getreg` and `s_setreg`.
    HardwareRegister { id: u8 = 6, offset: u8 = 5, size_minus_one: u8 = 5 }
}

impl HardwareRegister {
    pub const MODE: u8 = 1;
    pub const FLAT_SCRATCH_LO: u8 = 20;
    pub const FLAT_SCRATCH_HI: u8 = 21;
}
