//! Opcodes and their properties, generated from `tables/`.

use crate::control::choice;
use std::fmt;

use crate::device::COLUMNS;
use crate::{Device, Generation};

include!(concat!(env!("OUT_DIR"), "/ops.rs"));

/// A family of bit layouts. GFX6's SMRD counts as `Smem`, and GFX12's VBUFFER and VIMAGE as `Mubuf` and `Mimg`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Format {
    Sop1,
    Sop2,
    Sopk,
    Sopc,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    Vop3p,
    Vintrp,
    /// The 16-bit interpolations before GFX11, which put the attribute in a VOP3 word.
    Vop3Interp,
    Vinterp,
    Ldsdir,
    Ds,
    Mubuf,
    Mtbuf,
    Mimg,
    Flat,
    Global,
    Scratch,
    Exp,
}

impl Format {
    #[inline]
    pub fn is_salu(self) -> bool {
        self <= Format::Sopp
    }

    #[inline]
    pub fn is_valu(self) -> bool {
        (Format::Vop1..=Format::Vinterp).contains(&self)
    }

    /// VOP1, VOP2 or VOPC.
    #[inline]
    pub const fn is_short_valu(self) -> bool {
        matches!(self, Format::Vop1 | Format::Vop2 | Format::Vopc)
    }

    /// Buffer, image, flat, global or scratch.
    #[inline]
    pub fn is_vmem(self) -> bool {
        (Format::Mubuf..=Format::Scratch).contains(&self)
    }

    #[inline]
    pub fn is_buffer(self) -> bool {
        matches!(self, Format::Mubuf | Format::Mtbuf)
    }

    /// Flat, global or scratch.
    #[inline]
    pub fn is_flat(self) -> bool {
        (Format::Flat..=Format::Scratch).contains(&self)
    }
}

choice! {
    /// The unit and rate at which an operation runs, for latency models.
    ///
    /// Vector arithmetic comes first, then scalar arithmetic, then from `Smem` on all else.
    Class {
        #[default]
        Valu,
        /// 64-bit integer shifts and comparisons.
        Valu64,
        Convert,
        /// f32 fma, which is slow without [`Device::fast_fma32`].
        Fma,
        QuarterRate,
        Transcendental,
        Double,
        DoubleAdd,
        DoubleConvert,
        DoubleTranscendental,
        /// GFX12's transcendentals on scalar registers.
        ScalarTranscendental,
        Wmma,
        Salu,
        ScalarFloat,
        Smem,
        Vmem,
        /// An image operation that takes a sampler.
        Sample,
        Ds,
        LdsDirect,
        Export,
        Branch,
        Wait,
        Barrier,
        Message,
        Other,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Unused,
    I16,
    F16,
    I32,
    F32,
    I64,
    F64,
    PackedI16,
    PackedF16,
    PackedF32,
    B96,
    B128,
    B256,
    B512,
    /// One bit per lane.
    Mask,
    /// A buffer or flat address, whose size follows from the addressing mode.
    Address,
    /// Image data or addresses, whose size follows from the control fields.
    Image,
    /// A WMMA operand, whose size follows from the generation and the wave size.
    Matrix,
}

impl Type {
    /// The size, or 0 where it varies; [`Instruction::src_dwords`](crate::Instruction::src_dwords) knows those.
    #[inline]
    pub const fn bits(self) -> u32 {
        use Type::*;
        match self {
            Unused | Mask | Address | Image | Matrix => 0,
            I16 | F16 => 16,
            I32 | F32 | PackedI16 | PackedF16 => 32,
            I64 | F64 | PackedF32 => 64,
            B96 => 96,
            B128 => 128,
            B256 => 256,
            B512 => 512,
        }
    }

    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Type::F16 | Type::F32 | Type::F64 | Type::PackedF16 | Type::PackedF32)
    }

    #[inline]
    pub const fn is_half(self) -> bool {
        matches!(self, Type::I16 | Type::F16)
    }
}

/// What an operand may be in the opcode's most general form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum File {
    Vgpr,
    /// A scalar register, special ones included.
    Sgpr,
    /// A scalar register or a constant.
    Scalar,
    Literal,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub ty: Type,
    pub file: File,
    /// It may be [`Location::NONE`](crate::Location::NONE).
    pub optional: bool,
}

impl Operand {
    const UNUSED: Operand = Operand { ty: Type::Unused, file: File::Any, optional: true };
}

/// How one chip encodes an opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    pub format: Format,
    pub number: u16,
}

/// What holds for an opcode on every chip. Operands are in the order that [`Instruction`](crate::Instruction) gives.
#[derive(Debug)]
pub struct OpInfo {
    pub name: &'static str,
    /// The format on GFX10.3, or else the newest. Some opcodes move between VOP2 and VOP3: see [`Op::format`].
    pub format: Format,
    pub class: Class,
    pub dst: [Operand; 2],
    pub src: [Operand; 4],
    /// Slots in use, unused ones in between included.
    pub dst_count: u8,
    pub src_count: u8,
    /// The source that shares its register with `dst[0]`: an accumulator, a partly kept value or an atomic's data.
    pub tied: Option<u8>,
    /// The opcode that gives the same result with the first two sources exchanged: itself if it commutes.
    pub swapped: Option<Op>,
    /// The comparison with the opposite result, NaNs included.
    pub inverse: Option<Op>,
    /// The same comparison, writing EXEC.
    pub cmpx: Option<Op>,
    /// The VOPD number. From 16 up it can only be the second half.
    pub dual: Option<u8>,
    pub reads_scc: bool,
    pub writes_scc: bool,
    pub writes_exec: bool,
    /// Before GFX9 all LDS accesses read M0 too: see [`Device::lds_needs_m0`].
    pub reads_m0: bool,
    pub writes_m0: bool,
    pub loads: bool,
    pub stores: bool,
    /// An atomic has neither `loads` nor `stores`.
    pub atomic: bool,
    /// `v_fma_mix*`: opsel_hi makes a source 16 bits wide, and the abs bits mean abs.
    pub mix: bool,
    /// An LDS access with two offsets.
    pub pair: bool,
    /// A load that keeps the other half of its destination.
    pub half: bool,
    /// An integer dot product whose neg bits mark signed sources.
    pub signs: bool,
    /// No operand of an ALU opcode is wider than 32 bits, lane masks aside.
    pub narrow: bool,
    pub(crate) mods: bool,
    pub(crate) clamp: bool,
    exact: bool,
    /// It has no VOP3 form beside its own.
    pub short_only: bool,
    pub(crate) no_sdwa: bool,
    pub(crate) plain: bool,
    /// A SOPP opcode without an immediate.
    pub bare: bool,
    opsel_from: u8,
    spellings: &'static [(u8, &'static str)],
}

impl OpInfo {
    #[inline]
    pub fn dsts(&self) -> &[Operand] {
        &self.dst[..self.dst_count as usize]
    }

    #[inline]
    pub fn srcs(&self) -> &[Operand] {
        &self.src[..self.src_count as usize]
    }

    /// Whether a source takes neg and abs (neg and neg_hi in packed maths) in the forms that have them.
    #[inline]
    pub fn takes_input_modifiers(&self, source: usize) -> bool {
        let operand = self.src[source];
        let modifiable = operand.ty.is_float() || (self.mods && source < 2);
        self.format.is_valu() && modifiable && self.tied != Some(source as u8) && !self.short_only
    }

    #[inline]
    pub fn takes_omod(&self) -> bool {
        let has_field = matches!(self.format, Format::Vop1 | Format::Vop2 | Format::Vop3) && !self.short_only;
        has_field && !self.exact && matches!(self.dst[0].ty, Type::F16 | Type::F32 | Type::F64)
    }
}

impl Op {
    pub const COUNT: usize = COUNT;
    pub const ALL: &'static [Op] = &ALL;

    #[inline]
    pub fn from_index(index: u16) -> Option<Op> {
        ALL.get(index as usize).copied()
    }

    pub fn from_name(name: &str) -> Option<Op> {
        BY_NAME.binary_search_by_key(&name, |op| op.name()).ok().map(|index| BY_NAME[index])
    }

    #[inline]
    pub const fn info(self) -> &'static OpInfo {
        &INFO[self as usize]
    }

    #[inline]
    pub const fn name(self) -> &'static str {
        self.info().name
    }

    #[inline]
    pub fn encoding(self, device: &Device) -> Option<Encoding> {
        self.encoding_in(device.column as usize)
    }

    #[inline]
    pub(crate) const fn encoding_in(self, column: usize) -> Option<Encoding> {
        ENCODINGS[column][self as usize]
    }

    /// The shortest format on this chip.
    #[inline]
    pub fn format(self, device: &Device) -> Format {
        self.encoding(device).map_or(self.info().format, |encoding| encoding.format)
    }

    /// LLVM's spelling for this chip.
    pub fn mnemonic(self, device: &Device) -> &'static str {
        let spelling = self.info().spellings.iter().rfind(|(from, _)| *from <= device.column);
        spelling.map_or(self.name(), |(_, name)| name)
    }

    #[inline]
    pub fn has_vop3(self, device: &Device) -> bool {
        let format = self.format(device);
        format == Format::Vop3 || (format.is_short_valu() && !self.info().short_only)
    }

    pub fn has_sdwa(self, device: &Device) -> bool {
        let info = self.info();
        let excluded = info.plain || info.no_sdwa || info.dst_count == 0;
        let accumulates = info.tied.is_some() && device.generation != Generation::Gfx8;
        device.sdwa && self.format(device).is_short_valu() && info.narrow && !excluded && !accumulates
    }

    /// Whether it has DPP in some form. VOP3 and VOP3P need [`Device::vop3_dpp`].
    pub fn has_dpp(self, device: &Device) -> bool {
        let info = self.info();
        let encodable = match self.format(device) {
            Format::Vop1 | Format::Vop2 => device.dpp,
            // LLVM assembles DPP comparisons only from GFX11 on.
            Format::Vopc => device.vop3_dpp,
            Format::Vop3 => device.vop3_dpp,
            Format::Vop3p => device.vop3_dpp && (info.mix || self == Op::v_dot2_f32_f16),
            _ => false,
        };
        encodable && info.narrow && !info.plain && info.dst_count != 0
    }

    /// Whether the result can be clamped (floats to 0..1, integers saturating) in the VOP3, VOP3P and SDWA forms.
    #[inline]
    pub fn takes_clamp(self, device: &Device) -> bool {
        let info = self.info();
        let float = info.dst[0].ty.is_float() && info.format.is_valu() && info.format != Format::Vintrp;
        // Before GFX8 a second destination takes the clamp bit's place.
        let gfx8 = device.generation >= Generation::Gfx8;
        (float && !info.short_only && !info.exact && (gfx8 || info.dst_count == 1)) || (info.clamp && gfx8)
    }

    /// The bits of [`Instruction::opsel`](crate::Instruction::opsel) that select register halves on this chip. Before
    /// GFX11 they need the VOP3 form.
    pub fn opsel_mask(self, device: &Device) -> u8 {
        let info = self.info();
        if info.format == Format::Vop3p {
            let sources = (1 << info.src_count.min(3)) - 1;
            let selects = info.mix || matches!(info.src[0].ty, Type::PackedI16 | Type::PackedF16 | Type::PackedF32);
            return if selects || self == Op::v_pk_mov_b32 { sources | sources << 4 } else { 0 };
        }
        if device.column < info.opsel_from || !info.format.is_valu() || info.dst[0].file == File::Sgpr && info.plain {
            return 0;
        }
        let selectable = |slot: usize| info.src[slot].ty.is_half() && info.tied != Some(slot as u8);
        (0..3).map(|slot| u8::from(selectable(slot)) << slot).sum::<u8>() | u8::from(info.dst[0].ty.is_half()) << 3
    }

    /// Whether a 16-bit result leaves the other half of its VGPR alone. Otherwise the high half becomes zero.
    pub fn keeps_other_half(self, device: &Device) -> bool {
        let info = self.info();
        let named = matches!(self, Op::v_mac_f16 | Op::v_madak_f16 | Op::v_madmk_f16 | Op::v_interp_p2_f16) || info.mix;
        let gfx9 = device.generation == Generation::Gfx9 && (named || self.opsel_mask(device) & 8 != 0);
        info.dst[0].ty.is_half() && info.dst[0].file == File::Vgpr && (gfx9 || device.generation >= Generation::Gfx10)
    }
}

impl Device {
    /// By opcode, for loops that ask about many.
    #[inline]
    pub fn encodings(&self) -> &'static [Option<Encoding>; COUNT] {
        &ENCODINGS[self.column as usize]
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}
