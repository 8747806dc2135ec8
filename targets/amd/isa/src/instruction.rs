//! One final instruction on physical registers.

use crate::control::{Buffer, Image};
use crate::{Device, Format, Generation, Location, Op, Operand, Type};

/// Which of its encodings a vector ALU instruction takes. Every other instruction is `Native`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Form {
    /// The opcode's own format. For an opcode that is only VOP3 on the chip it means `Vop3`, which the decoder reports.
    #[default]
    Native,
    Vop3,
    Sdwa,
    Dpp16,
    Dpp8,
    /// VOP3 or VOP3P with DPP, from GFX11.
    Vop3Dpp16,
    Vop3Dpp8,
    /// VOPD: see [`Instruction::dual`].
    Dual,
}

impl Form {
    #[inline]
    pub const fn is_vop3(self) -> bool {
        matches!(self, Form::Vop3 | Form::Vop3Dpp16 | Form::Vop3Dpp8)
    }

    #[inline]
    pub fn is_dpp(self) -> bool {
        matches!(self, Form::Dpp16 | Form::Dpp8 | Form::Vop3Dpp16 | Form::Vop3Dpp8)
    }
}

/// Input and output modifiers: neg in bits 0-2, abs (neg_hi in packed maths) in 3-5, clamp in 6, omod in 7-8.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Modifiers(pub u16);

impl Modifiers {
    pub const NONE: Modifiers = Modifiers(0);
    pub const CLAMP: Modifiers = Modifiers(1 << 6);

    /// `neg` and `abs` have a bit per source. `omod` is 1 to double, 2 to quadruple and 3 to halve.
    #[inline]
    pub const fn new(neg: u8, abs: u8, clamp: bool, omod: u8) -> Modifiers {
        Modifiers((neg as u16 & 7) | (abs as u16 & 7) << 3 | (clamp as u16) << 6 | (omod as u16 & 3) << 7)
    }

    #[inline]
    pub const fn neg_bits(self) -> u8 {
        self.0 as u8 & 7
    }

    #[inline]
    pub const fn abs_bits(self) -> u8 {
        self.0 as u8 >> 3 & 7
    }

    #[inline]
    pub const fn neg(self, source: usize) -> bool {
        self.neg_bits() >> source & 1 != 0
    }

    #[inline]
    pub const fn abs(self, source: usize) -> bool {
        self.abs_bits() >> source & 1 != 0
    }

    #[inline]
    pub const fn clamp(self) -> bool {
        self.0 & Modifiers::CLAMP.0 != 0
    }

    #[inline]
    pub const fn omod(self) -> u8 {
        (self.0 >> 7) as u8 & 3
    }
}

/// One machine instruction. A location names the first register of a wider operand.
///
/// SCC, M0 and EXEC are implicit (see [`OpInfo`](crate::OpInfo)); VCC as an operand is always explicit. A *tied* source
/// is the destination's old value. The encoder ignores it unless it is an atomic's data, and the decoder fills it in.
///
/// | format | `dst` | `src` | `control` |
/// | --- | --- | --- | --- |
/// | SOP1, SOP2, SOPC | result | as in assembly, then the tied one (`s_cmov`, `s_bitset`, `s_fmac`) | the message of `s_sendmsg_rtn`, the mode of `s_set_gpr_idx_on` |
/// | SOPK | result | the register read (`NULL` for `s_waitcnt_vscnt`), or the literal of `s_setreg_imm32_b32` | the immediate |
/// | SOPP | | | the immediate; for a branch, dwords from its end, as an `i16` |
/// | SMEM | data | base or descriptor, SGPR offset? | `Smem` |
/// | VOP1, VOP2, VOP3, VOP3P | result, carry | as in assembly, with the mask or carry and the literal of `v_fmamk`; then the tied one (`v_fmac`, `v_writelane`, `v_permlane16`, `v_fma_mixlo`) or the VCC of `v_div_fmas` | `Sdwa`, `Dpp` or `Dpp8`, by form |
/// | `v_swap` | a, b | b, a | |
/// | VOPC | mask (`EXEC` for `v_cmpx` from GFX10) | a, b | as above |
/// | VINTRP | result | barycentric (none for `v_interp_mov`), the first step's result | `Interp` |
/// | VINTERP | result | as in assembly | `Interp` |
/// | LDSDIR | result | | `Interp` |
/// | DS | data | address, data 0 (tied in a d16 load), data 1 | `Ds` |
/// | MUBUF, MTBUF | data | descriptor, address?, scalar offset, data (tied in a d16 or TFE load) | `Buffer` |
/// | MIMG | data | descriptor, sampler, data (tied in a TFE load), first address | `Image` |
/// | flat, global, scratch | data | vector address, scalar address?, data (tied in a d16 load) | `Flat` |
/// | EXP | | four channels, or two when compressed; `NONE` where disabled | `Export` |
///
/// An atomic returns its old value exactly when `dst[0]` is present. For buffers and images that is the data's register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub op: Op,
    pub form: Form,
    /// Bits 0-2 select the high half of a source and bit 3 that of the destination. Bits 4-6 are VOP3P's opsel_hi, which
    /// plain packed maths sets for each source. `v_permlane16` has fetch-inactive in bit 0 and bound-control in bit 1.
    pub opsel: u8,
    pub modifiers: Modifiers,
    pub dst: [Location; 2],
    pub src: [Location; 4],
    /// The value of every source that is [`Location::LITERAL`]; the high half of an f64.
    pub literal: u32,
    /// The packed struct of [`control`](crate::control) that the format takes.
    pub control: u64,
    /// With [`Image::nsa`], the VGPR numbers of the address dwords after the first.
    pub nsa: [u8; 12],
}

const _: () = assert!(size_of::<Instruction>() == 48);

impl Instruction {
    /// An instruction without operands.
    #[inline]
    pub const fn new(op: Op) -> Instruction {
        Instruction {
            op,
            form: Form::Native,
            opsel: 0,
            modifiers: Modifiers::NONE,
            dst: [Location::NONE; 2],
            src: [Location::NONE; 4],
            literal: 0,
            control: 0,
            nsa: [0; 12],
        }
    }

    #[inline]
    pub fn with_operands(op: Op, dst: &[Location], src: &[Location]) -> Instruction {
        let mut instruction = Instruction::new(op);
        instruction.dst[..dst.len()].copy_from_slice(dst);
        instruction.src[..src.len()].copy_from_slice(src);
        instruction
    }

    /// A SOPP instruction.
    #[inline]
    pub const fn with_immediate(op: Op, immediate: u16) -> Instruction {
        Instruction { control: immediate as u64, ..Instruction::new(op) }
    }

    #[inline]
    pub const fn immediate(&self) -> u16 {
        self.control as u16
    }

    #[inline]
    pub fn has_literal(&self) -> bool {
        // Finds a zero among the four differences at once.
        const ONES: u64 = u64::MAX / 0xffff;
        let [a, b, c, d] = self.src.map(|location| u64::from(location.0));
        let differences = (a | b << 16 | c << 32 | d << 48) ^ (ONES * u64::from(Location::LITERAL.0));
        differences.wrapping_sub(ONES) & !differences & ONES << 15 != 0
    }

    /// Whether an assembler would make an inline constant of the literal.
    pub(crate) fn literal_is_inline(&self, ty: Type, device: &Device) -> bool {
        let literal = u64::from(self.literal);
        let inline = |bits, ty| Location::inline(bits, ty, device.generation).is_some();
        let as_half = (self.op.info().mix || ty == Type::I16) && inline(literal, Type::PackedF16);
        inline(literal, ty) || as_half || (ty == Type::F64 && inline(literal << 32, ty))
    }

    /// Whether each lane mask is where a 32-bit encoding has it.
    #[inline]
    pub(crate) fn masks_are_implicit(&self, device: &Device) -> bool {
        let info = self.op.info();
        let result =
            if info.writes_exec && device.generation >= Generation::Gfx10 { Location::EXEC } else { Location::VCC };
        (info.dst[0].ty != Type::Mask || self.dst[0] == result)
            && (info.dst[1].ty != Type::Mask || self.dst[1] == Location::VCC)
            && (info.src[2].ty != Type::Mask || self.src[2] == Location::VCC)
    }

    /// A 32-bit encoding names halves only from GFX11, and then only those of v0 to v127.
    #[inline]
    pub(crate) fn halves_fit_short_form(&self, device: &Device) -> bool {
        if !device.true16 {
            return self.opsel == 0;
        }
        let info = self.op.info();
        let fits = |location: Location, operand: Operand, bit: usize| {
            let high = self.opsel >> bit & 1 != 0;
            !operand.ty.is_half() || if location.is_vgpr() { location.number() < 128 } else { !high }
        };
        fits(self.dst[0], info.dst[0], 3) && (0..3).all(|slot| fits(self.src[slot], info.src[slot], slot))
    }

    /// Sets an image instruction's address dwords, one VGPR each. Set `control` first.
    pub fn set_addresses(&mut self, addresses: &[Location]) {
        let nsa = addresses.windows(2).any(|pair| pair[1] != pair[0].offset(1));
        self.control = Image { address_count: addresses.len() as u8, nsa, ..Image::unpack(self.control) }.pack();
        self.src[3] = addresses[0];
        self.nsa = [0; 12];
        if nsa {
            self.nsa.iter_mut().zip(&addresses[1..]).for_each(|(slot, address)| *slot = address.number() as u8);
        }
    }

    /// The VGPR of an image instruction's address dword.
    #[inline]
    pub fn address(&self, index: usize) -> Location {
        match self.nsa.get(index.wrapping_sub(1)) {
            Some(&number) if Image::unpack(self.control).nsa => Location::vgpr(number.into()),
            _ => self.src[3].offset(index as u16),
        }
    }

    /// Two VOP1 or VOP2 instructions as one VOPD. `dst` has both results, `src` the two encoded sources of each, and
    /// `control` the second opcode. [`Instruction::halves`] takes it apart again.
    pub fn dual(x: &Instruction, y: &Instruction) -> Instruction {
        let sources = |half: &Instruction| [half.src[0], half.src[if half.op == Op::v_fmamk_f32 { 2 } else { 1 }]];
        let ([a, b], [c, d]) = (sources(x), sources(y));
        Instruction {
            form: Form::Dual,
            dst: [x.dst[0], y.dst[0]],
            src: [a, b, c, d],
            literal: if x.has_literal() { x.literal } else { y.literal },
            control: y.op as u64,
            ..Instruction::new(x.op)
        }
    }

    /// The two instructions of a VOPD. Both read their sources before either writes.
    pub fn halves(&self) -> [Instruction; 2] {
        [(self.op, 0), (Op::from_index(self.control as u16).unwrap_or(Op::v_nop), 1)].map(|(op, half)| {
            let (dst, a, b) = (self.dst[half], self.src[2 * half], self.src[2 * half + 1]);
            let src = match op {
                Op::v_fmamk_f32 => [a, Location::LITERAL, b],
                Op::v_fmaak_f32 => [a, b, Location::LITERAL],
                Op::v_cndmask_b32 => [a, b, Location::VCC],
                _ if op.info().tied.is_some() => [a, b, dst],
                _ => [a, b, Location::NONE],
            };
            let plain = Instruction::with_operands(op, &[dst], &src);
            Instruction { literal: if plain.has_literal() { self.literal } else { 0 }, ..plain }
        })
    }

    /// Registers that a destination covers; 0 if it is absent. Split a VOPD into its halves first.
    #[inline]
    pub fn dst_dwords(&self, slot: usize, device: &Device, wave_size: u32) -> u32 {
        if self.dst[slot].is_none() { 0 } else { self.dwords(self.op.info().dst[slot], None, device, wave_size) }
    }

    /// Registers that a source covers; 0 if it is absent. NSA addresses count 1: see [`Instruction::address`].
    #[inline]
    pub fn src_dwords(&self, slot: usize, device: &Device, wave_size: u32) -> u32 {
        if self.src[slot].is_none() { 0 } else { self.dwords(self.op.info().src[slot], Some(slot), device, wave_size) }
    }

    #[inline]
    fn dwords(&self, operand: Operand, source: Option<usize>, device: &Device, wave_size: u32) -> u32 {
        match operand.ty {
            Type::Mask => wave_size / 32,
            Type::Matrix => self.matrix_dwords(source, device, wave_size),
            _ if self.op.info().format.is_vmem() => self.memory_dwords(operand.ty, source, device),
            ty => ty.bits().div_ceil(32),
        }
    }

    fn memory_dwords(&self, ty: Type, source: Option<usize>, device: &Device) -> u32 {
        let info = self.op.info();
        match (ty, info.format) {
            (Type::Address, Format::Scratch) => 1,
            (Type::Address, Format::Flat | Format::Global) => 1 + u32::from(self.src[1].is_none()),
            (Type::Address, _) => {
                let buffer = Buffer::unpack(self.control);
                1 + u32::from(buffer.addr64 || (buffer.offen && buffer.idxen))
            }
            (Type::Image, _) => {
                let image = Image::unpack(self.control);
                if source == Some(3) {
                    return if image.nsa { 1 } else { image.address_count.into() };
                }
                let channels = if self.op.is_gather(device) { 4 } else { image.dmask.count_ones().max(1) };
                let data = if image.d16 && device.packed_d16 { channels.div_ceil(2) } else { channels };
                let swaps = matches!(self.op, Op::image_atomic_cmpswap | Op::image_atomic_fcmpswap);
                (if swaps && source.is_none() { data.div_ceil(2) } else { data }) + u32::from(image.tfe || image.lwe)
            }
            (_, Format::Mubuf | Format::Mtbuf) if matches!(source, None | Some(3)) => {
                let unpacked = if device.packed_d16 { None } else { info.name.split_once("_d16_") };
                let data = unpacked.map_or(ty.bits() / 32, |(_, channels)| channels.len() as u32);
                data + u32::from(Buffer::unpack(self.control).tfe)
            }
            _ => ty.bits() / 32,
        }
    }

    fn matrix_dwords(&self, source: Option<usize>, device: &Device, wave_size: u32) -> u32 {
        use Op::*;
        let gfx12 = device.generation >= Generation::Gfx12;
        let row_dwords = match (source, self.op) {
            (Some(0 | 1), v_wmma_i32_16x16x16_iu4) => 2,
            (Some(0 | 1), v_wmma_i32_16x16x16_iu8 | v_wmma_i32_16x16x32_iu4) => 4,
            (Some(0 | 1), _) => 8,
            (_, v_wmma_f16_16x16x16_f16 | v_wmma_bf16_16x16x16_bf16) if gfx12 => 8,
            _ => 16,
        };
        // GFX11 repeats the factors in every group of 16 lanes; all else is spread over the wave.
        if !gfx12 && matches!(source, Some(0 | 1)) { row_dwords } else { (row_dwords * 16 / wave_size).max(1) }
    }
}

impl Op {
    /// A permutation across rows, whose opsel bits are not about halves.
    #[inline]
    pub fn is_permlane16(self) -> bool {
        matches!(
            self,
            Op::v_permlane16_b32 | Op::v_permlanex16_b32 | Op::v_permlane16_var_b32 | Op::v_permlanex16_var_b32
        )
    }

    /// An image operation that returns four texels of one channel.
    #[inline]
    pub fn is_gather(self, device: &Device) -> bool {
        self.name().starts_with("image_gather")
            || (self == Op::image_msaa_load && device.generation >= Generation::Gfx11)
    }
}
