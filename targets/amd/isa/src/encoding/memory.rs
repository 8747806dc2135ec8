//! The layouts of the LDS, vector memory and export formats. Each returns its size in dwords.

use super::coder::{ABSENT, Coder};
use super::typed_format::{split_format, unified_format};
use crate::Generation::*;
use crate::control::{Buffer, Dim, Ds, Export, Flat, Image};
use crate::{Format, Instruction, Location, Type};

impl<const READ: bool> Coder<'_, READ> {
    #[inline(always)]
    pub fn ds(&mut self, instruction: &mut Instruction) -> usize {
        let mut ds = Ds::unpack(instruction.control);
        self.field(&mut ds.offset0, 0, if self.info.pair { 8 } else { 16 });
        self.field(&mut ds.offset1, if self.info.pair { 8 } else { ABSENT }, 8);
        for slot in 0..3 {
            if self.encodes(slot) {
                self.used_vgpr(&mut instruction.src[slot], self.info.src[slot], 32 + 8 * slot as u32);
            }
        }
        self.used_vgpr(&mut instruction.dst[0], self.info.dst[0], 56);
        self.set(&mut instruction.control, ds.pack());
        2
    }

    /// The one field that buffers and images have for the result and for the data in source `slot`.
    #[inline(always)]
    fn data(&mut self, instruction: &mut Instruction, slot: usize, at: u32, glc: bool, tfe: bool) {
        let mut data = if self.info.loads { instruction.dst[0] } else { instruction.src[slot] };
        self.vgpr(&mut data, at);
        if self.info.loads || (self.info.atomic && glc) {
            self.set(&mut instruction.dst[0], data);
        }
        if !self.info.loads || tfe {
            self.set(&mut instruction.src[slot], data);
        }
    }

    #[inline(always)]
    pub fn buffer(&mut self, instruction: &mut Instruction, typed: bool) -> usize {
        let gfx12 = self.since(Gfx12);
        if self.info.src_count == 0 {
            return 2;
        }
        let mut buffer = Buffer::unpack(instruction.control);
        let dst = instruction.dst[0];
        if gfx12 {
            self.gfx12_cache(&mut buffer.cache, dst);
            self.buffer_mode(&mut buffer, [62, 63, 22]);
            self.field(&mut buffer.offset, 72, 24);
            self.source(&mut instruction.src[0], 41, 9);
            let mut soffset = if instruction.src[2] == Location::ZERO { Location::NONE } else { instruction.src[2] };
            self.optional_sgpr(&mut soffset, Location::NULL, 0);
            self.set(&mut instruction.src[2], if soffset.is_none() { Location::ZERO } else { soffset });
            if !typed {
                self.bits(1, 55, 1);
            }
        } else {
            match self.device.generation {
                Gfx8 | Gfx9 if !typed => self.cache(&mut buffer.cache, dst, [14, 17, ABSENT]),
                Gfx6 | Gfx7 | Gfx8 | Gfx9 => self.cache(&mut buffer.cache, dst, [14, 54, ABSENT]),
                Gfx10 | Gfx10_3 => self.cache(&mut buffer.cache, dst, [14, 54, 15]),
                _ => self.cache(&mut buffer.cache, dst, [14, 12, 13]),
            }
            if self.since(Gfx11) {
                self.buffer_mode(&mut buffer, [54, 55, 53])
            } else {
                self.buffer_mode(&mut buffer, [12, 13, 55])
            }
            self.flag(&mut buffer.addr64, if self.since(Gfx8) { ABSENT } else { 15 });
            self.field(&mut buffer.offset, 0, 12);
            self.aligned_sgpr(&mut instruction.src[0], 2, 48);
            self.source(&mut instruction.src[2], 56, 8);
        }
        if typed {
            let generation = self.device.generation;
            let format = unified_format(buffer.data_format, buffer.numeric_format, generation).unwrap_or(0);
            let format = if gfx12 { self.bits(format, 55, 7) } else { self.bits(format, 19, 7) };
            if READ {
                (buffer.data_format, buffer.numeric_format) = split_format(format, generation).unwrap_or_default();
            }
        }
        if buffer.offen || buffer.idxen || buffer.addr64 {
            if gfx12 { self.vgpr(&mut instruction.src[1], 64) } else { self.vgpr(&mut instruction.src[1], 32) }
        }
        self.data(instruction, 3, if gfx12 { 32 } else { 40 }, buffer.cache.glc, buffer.tfe);
        self.set(&mut instruction.control, buffer.pack());
        2 + usize::from(gfx12)
    }

    #[inline(always)]
    fn buffer_mode(&mut self, buffer: &mut Buffer, [offen, idxen, tfe]: [u32; 3]) {
        self.flag(&mut buffer.offen, offen);
        self.flag(&mut buffer.idxen, idxen);
        self.flag(&mut buffer.tfe, tfe);
    }

    #[inline(always)]
    pub fn flat(&mut self, instruction: &mut Instruction, format: Format) -> usize {
        let mut flat = Flat::unpack(instruction.control);
        let (info, dst, scratch) = (self.info, instruction.dst[0], format == Format::Scratch);
        let [address, base, data, _] = &mut instruction.src;
        let gfx12 = self.since(Gfx12);
        let mut has_address = if READ { info.src[0].ty != Type::Unused } else { address.is_some() };
        match self.device.generation {
            Gfx6 | Gfx7 | Gfx8 => self.cache(&mut flat.cache, dst, [16, 17, ABSENT]),
            Gfx9 => {
                self.cache(&mut flat.cache, dst, [16, 17, ABSENT]);
                self.signed(&mut flat.offset, 0, 13);
                if format != Format::Flat {
                    self.optional_sgpr(base, Location::EXEC_HI, 48);
                }
                has_address &= !scratch || base.is_none();
            }
            Gfx10 | Gfx10_3 => {
                self.cache(&mut flat.cache, dst, [16, 17, 12]);
                self.signed(&mut flat.offset, 0, 12);
                // Scratch has one address or the other; EXEC_HI as the base means neither.
                let mut encoded = if scratch && !has_address && base.is_none() { Location::EXEC_HI } else { *base };
                self.optional_sgpr(&mut encoded, Location::NULL, 48);
                has_address &= !scratch || encoded.is_none();
                self.set(base, if scratch && encoded == Location::EXEC_HI { Location::NONE } else { encoded });
            }
            Gfx11 | Gfx11_5 => {
                self.cache(&mut flat.cache, dst, [14, 15, 13]);
                self.signed(&mut flat.offset, 0, 13);
                self.optional_sgpr(base, Location::NULL, 48);
                self.flag(&mut has_address, if scratch { 55 } else { ABSENT });
            }
            Gfx12 => {
                self.gfx12_cache(&mut flat.cache, dst);
                self.signed(&mut flat.offset, 72, 24);
                self.optional_sgpr(base, Location::NULL, 0);
                self.flag(&mut has_address, if scratch { 49 } else { ABSENT });
            }
        }
        if has_address {
            if gfx12 { self.vgpr(address, 64) } else { self.vgpr(address, 32) }
        }
        if self.encodes(2) {
            self.vgpr(data, if gfx12 { 55 } else { 40 });
        }
        if info.loads || (info.atomic && flat.cache.glc && info.dst_count != 0) {
            self.vgpr(&mut instruction.dst[0], if gfx12 { 32 } else { 56 });
        }
        self.set(&mut instruction.control, flat.pack());
        2 + usize::from(gfx12)
    }

    #[inline(always)]
    pub fn image(&mut self, instruction: &mut Instruction) -> usize {
        let mut image = Image::unpack(instruction.control);
        let dst = instruction.dst[0];
        let samples = self.info.src[1].ty != Type::Unused;
        let nsa_dwords = if image.nsa { (u32::from(image.address_count) + 2) / 4 } else { 0 };
        let nsa_dwords = if self.since(Gfx12) {
            self.gfx12_cache(&mut image.cache, dst);
            self.field(&mut image.dim, 0, 3);
            self.field(&mut image.dmask, 22, 4);
            if instruction.op.uses_sampler_encoding() {
                self.image_mode(&mut image, [13, 6, 5, 3, 40]);
            } else {
                self.image_mode(&mut image, [ABSENT, 6, 5, 55, ABSENT]);
            }
            self.source(&mut instruction.src[0], 41, 9);
            if samples {
                self.source(&mut instruction.src[1], 55, 9);
            }
            1
        } else {
            self.field(&mut image.dmask, 8, 4);
            self.aligned_sgpr(&mut instruction.src[0], 2, 48);
            if samples {
                self.aligned_sgpr(&mut instruction.src[1], 2, if self.since(Gfx11) { 58 } else { 53 });
            }
            if self.since(Gfx11) {
                self.cache(&mut image.cache, dst, [14, 12, 13]);
                self.field(&mut image.dim, 2, 3);
                self.image_mode(&mut image, [7, 16, 17, 53, 54]);
                self.bits(nsa_dwords.min(1), 0, 1)
            } else if self.since(Gfx10) {
                self.cache(&mut image.cache, dst, [13, 25, 7]);
                self.field(&mut image.dim, 3, 3);
                self.image_mode(&mut image, [12, 62, 63, 16, 17]);
                self.bits(nsa_dwords, 1, 2)
            } else {
                self.cache(&mut image.cache, dst, [13, 25, ABSENT]);
                let layered = self.bits(image.dim.is_layered().into(), 14, 1) != 0;
                self.set(&mut image.dim, if layered { Dim::D1Array } else { Dim::D1 });
                let a16 = if self.since(Gfx9) { 15 } else { ABSENT };
                self.image_mode(&mut image, [12, a16, 63, 16, 17]);
                0
            }
        };
        self.data(instruction, 2, if self.since(Gfx12) { 32 } else { 40 }, image.cache.glc, image.tfe || image.lwe);
        if READ {
            image.address_count = image.addresses_of(instruction.op);
            instruction.control = image.pack();
        }
        if nsa_dwords == 0 {
            self.vgpr(&mut instruction.src[3], 32);
        } else {
            self.separate_addresses(instruction, image.address_count.into(), nsa_dwords);
        }
        2 + nsa_dwords as usize
    }

    #[inline(always)]
    fn image_mode(&mut self, image: &mut Image, [unorm, a16, d16, tfe, lwe]: [u32; 5]) {
        self.flag(&mut image.unorm, unorm);
        self.flag(&mut image.a16, a16);
        self.flag(&mut image.d16, d16);
        self.flag(&mut image.tfe, tfe);
        self.flag(&mut image.lwe, lwe);
    }

    /// Addresses beyond the last field follow the VGPR that it names.
    #[inline(always)]
    fn separate_addresses(&mut self, instruction: &mut Instruction, count: usize, dwords: u32) {
        let gfx12 = self.since(Gfx12);
        let fields = if gfx12 { self.device.nsa_limit_of(instruction.op) } else { 1 + 4 * dwords };
        let mut addresses = [Location::NONE; 13];
        let count = count.clamp(1, addresses.len());
        for index in 0..count {
            addresses[index] = instruction.address(index);
            match index as u32 {
                field if field >= fields => addresses[index] = addresses[index - 1].offset(1),
                4 if gfx12 => self.vgpr(&mut addresses[index], 56),
                field if gfx12 => self.vgpr(&mut addresses[index], 64 + 8 * field),
                0 => self.vgpr(&mut addresses[index], 32),
                field => self.vgpr(&mut addresses[index], 56 + 8 * field),
            }
        }
        if READ {
            instruction.set_addresses(&addresses[..count]);
        }
    }

    #[inline(always)]
    pub fn export(&mut self, instruction: &mut Instruction) -> usize {
        let mut export = Export::unpack(instruction.control);
        self.field(&mut export.enable, 0, 4);
        self.field(&mut export.target, 4, 6);
        self.flag(&mut export.done, 11);
        if self.since(Gfx11) {
            self.flag(&mut export.row, 13);
        } else {
            self.flag(&mut export.compr, 10);
            self.flag(&mut export.vm, 12);
        }
        for slot in (0..4).filter(|&slot| export.reads(slot)) {
            self.vgpr(&mut instruction.src[slot], 32 + 8 * slot as u32);
        }
        self.set(&mut instruction.control, export.pack());
        2
    }
}
