//! The layouts of the scalar ALU and scalar memory formats. Each returns its size in dwords, without a literal.

use super::coder::{ABSENT, Coder};
use crate::Generation::*;
use crate::control::Smem;
use crate::{File, Format, Instruction, Location, Op};

impl<const READ: bool> Coder<'_, READ> {
    #[inline(always)]
    pub fn sop(&mut self, instruction: &mut Instruction, format: Format) -> usize {
        if self.info.dst_count != 0 {
            self.source(&mut instruction.dst[0], 16, 7);
        }
        if self.encodes(0) {
            self.source(&mut instruction.src[0], 0, 8);
        }
        match instruction.op {
            Op::s_sendmsg_rtn_b32 | Op::s_sendmsg_rtn_b64 => self.field(&mut instruction.control, 0, 8),
            Op::s_set_gpr_idx_on => self.field(&mut instruction.control, 8, 8),
            Op::s_fmamk_f32 => self.source(&mut instruction.src[2], 8, 8),
            _ if format != Format::Sop1 => self.source(&mut instruction.src[1], 8, 8),
            _ => {}
        }
        1
    }

    #[inline(always)]
    pub fn sop_immediate(&mut self, instruction: &mut Instruction, format: Format) -> usize {
        self.field(&mut instruction.control, 0, 16);
        if format == Format::Sopk && self.info.dst_count != 0 {
            self.source(&mut instruction.dst[0], 16, 7);
        } else if format == Format::Sopk && self.info.src[0].file != File::Literal {
            self.source(&mut instruction.src[0], 16, 7);
        }
        1
    }

    #[inline(always)]
    pub fn smem(&mut self, instruction: &mut Instruction) -> usize {
        let mut smem = Smem::unpack(instruction.control);
        let gfx8 = self.since(Gfx8);
        if self.info.dst_count != 0 {
            self.source(&mut instruction.dst[0], if gfx8 { 6 } else { 15 }, 7);
        }
        if !self.info.loads {
            return 1 + usize::from(gfx8);
        }
        self.aligned_sgpr(&mut instruction.src[0], 1, if gfx8 { 0 } else { 9 });
        let soffset = &mut instruction.src[1];
        let mut count = 2;
        if self.since(Gfx10) {
            self.optional_sgpr(soffset, Location::NULL, 57);
            self.signed(&mut smem.offset, 32, if self.since(Gfx12) { 24 } else { 21 });
        } else if gfx8 {
            let immediate = self.bits((soffset.is_none() || smem.offset != 0).into(), 17, 1) != 0;
            if self.bits((soffset.is_some() && immediate).into(), 14, 1) != 0 {
                self.source(soffset, 57, 7);
            }
            if immediate { self.signed(&mut smem.offset, 32, 21) } else { self.source(soffset, 32, 7) }
        } else {
            count = self.smrd_offset(soffset, &mut smem.offset);
        }
        let policy = match self.device.generation {
            Gfx6 | Gfx7 => [ABSENT; 3],
            Gfx8 | Gfx9 => [16, ABSENT, ABSENT],
            Gfx10 | Gfx10_3 => [16, ABSENT, 14],
            Gfx11 | Gfx11_5 => [14, ABSENT, 13],
            Gfx12 => [23, 24, ABSENT],
        };
        self.cache(&mut smem.cache, Location::NONE, policy);
        self.field(&mut smem.cache.scope, if self.since(Gfx12) { 21 } else { ABSENT }, 2);
        self.set(&mut instruction.control, smem.pack());
        count
    }

    /// GFX6 and GFX7 have an SGPR or a count of dwords, which GFX7 can put in a literal.
    #[inline(always)]
    fn smrd_offset(&mut self, soffset: &mut Location, offset: &mut i32) -> usize {
        let mut dwords = *offset as u32 / 4;
        if self.bits((soffset.is_none() && dwords < 256).into(), 8, 1) != 0 {
            self.field(&mut dwords, 0, 8);
            self.set(offset, dwords as i32 * 4);
            return 1;
        }
        let mut source = if soffset.is_none() { Location::LITERAL } else { *soffset };
        self.source(&mut source, 0, 8);
        if source != Location::LITERAL {
            self.set(soffset, source);
            return 1;
        }
        self.field(&mut dwords, 32, 32);
        self.set(offset, (dwords << 2) as i32);
        2
    }
}
