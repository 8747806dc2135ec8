//! The limits of the memory and export encodings.

use super::{Checked, Checker, Fault, Violation, require};
use crate::Generation::*;
use crate::control::{Buffer, Cache, DataFormat, Dim, Ds, Export, Flat, Image, NumericFormat, Scope, Smem};
use crate::{Class, Format, Location, Op, Type, unified_format};

impl Checker<'_> {
    fn cache(&self, cache: Cache) -> Checked {
        let (info, scalar) = (self.instruction.op.info(), self.format == Format::Smem);
        let hinted = cache.glc || cache.slc || cache.dlc;
        let allowed = if self.since(Gfx12) {
            let reserved = !info.stores && cache.glc && cache.slc && cache.dlc;
            let bypass = info.atomic && cache.slc && cache.scope == Scope::System;
            !(cache.dlc && scalar || reserved || bypass)
        } else {
            let scalar_lacks = cache.slc || (cache.glc && !self.since(Gfx8));
            cache.scope == Scope::ComputeUnit && (!cache.dlc || self.since(Gfx10)) && !(scalar && scalar_lacks)
        };
        // The first chip with float additions cannot return their result.
        let adds_floats = info.atomic && (info.name.ends_with("add_f32") || info.name.ends_with("add_f16"));
        let cannot_return = adds_floats && !self.device.float_add_returns;
        require(!cannot_return || self.instruction.dst[0].is_none(), Violation::Destination(0, Fault::Unexpected))?;
        require(allowed && (info.src_count != 0 || !hinted) && !(info.atomic && cache.dlc), Violation::CachePolicy)
    }

    pub(super) fn smem(&self) -> Checked {
        let Checker { instruction, device, .. } = *self;
        let (info, smem) = (instruction.op.info(), Smem::unpack(instruction.control));
        let special = matches!(instruction.dst[0], Location::M0 | Location::EXEC | Location::EXEC_HI | Location::NULL);
        require(!special, Violation::Destination(0, Fault::File))?;
        require(instruction.src[0] != Location::NULL, Violation::Source(0, Fault::File))?;
        require(instruction.src[1] != Location::NULL, Violation::Source(1, Fault::File))?;
        let largest = i64::from(device.max_smem_offset);
        let smallest = if self.since(Gfx9) && info.src[0].ty == Type::I64 { -largest - 1 } else { 0 };
        let aligned = self.since(Gfx8) || smem.offset % 4 == 0;
        require((smallest..=largest).contains(&smem.offset.into()) && aligned, Violation::Offset)?;
        require(device.smem_both_offsets || instruction.src[1].is_none() || smem.offset == 0, Violation::Addressing)?;
        self.cache(smem.cache)
    }

    pub(super) fn ds(&self) -> Checked {
        let ds = Ds::unpack(self.instruction.control);
        require(if self.instruction.op.info().pair { ds.offset0 < 256 } else { ds.offset1 == 0 }, Violation::Offset)
    }

    pub(super) fn buffer(&self) -> Checked {
        let Checker { instruction, device, .. } = *self;
        let (info, buffer) = (instruction.op.info(), Buffer::unpack(instruction.control));
        require(buffer.offset <= device.max_buffer_offset, Violation::Offset)?;
        let indexed = buffer.offen || buffer.idxen;
        let addr64 = !buffer.addr64 || (!indexed && !self.since(Gfx8));
        require(addr64 && (indexed || buffer.addr64) == instruction.src[1].is_some(), Violation::Addressing)?;
        let soffset = instruction.src[2];
        let constant = !soffset.is_scalar_register() && soffset.is_some() && soffset != Location::ZERO;
        require(!(self.since(Gfx12) && constant), Violation::Source(2, Fault::File))?;
        let typed = self.format == Format::Mtbuf;
        require(!buffer.tfe || (info.loads && !typed && !device.aligned_vgprs), Violation::ImageMode)?;
        let named = buffer.data_format != DataFormat::Invalid && buffer.numeric_format != NumericFormat::Reserved;
        let exists = named && unified_format(buffer.data_format, buffer.numeric_format, device.generation).is_some();
        require(!typed || exists, Violation::BufferFormat)?;
        self.cache(buffer.cache)
    }

    pub(super) fn flat(&self) -> Checked {
        let Checker { instruction, device, format, .. } = *self;
        let flat = Flat::unpack(instruction.control);
        let largest = if format == Format::Flat { device.max_flat_offset } else { device.max_global_offset };
        // The field holds negative offsets on GFX9 too, but there they are broken with a scalar address.
        let smallest = if format == Format::Flat && !self.since(Gfx12) { 0 } else { -largest - 1 };
        let addressed = instruction.op.info().src_count != 0;
        require((smallest..=largest).contains(&flat.offset) && (addressed || flat.offset == 0), Violation::Offset)?;
        let base = instruction.src[1];
        require(
            !matches!(base, Location::NULL | Location::EXEC | Location::EXEC_HI),
            Violation::Source(1, Fault::File),
        )?;
        let mode_exists = match (instruction.src[0].is_some(), base.is_some()) {
            (true, true) => self.since(Gfx11),
            (false, false) => self.since(Gfx10_3),
            _ => true,
        };
        require(format != Format::Scratch || mode_exists, Violation::Addressing)?;
        self.cache(flat.cache)
    }

    pub(super) fn image(&self) -> Checked {
        let Checker { instruction, device, .. } = *self;
        let (op, image) = (instruction.op, Image::unpack(instruction.control));
        let info = op.info();
        let mask = match op {
            Op::image_atomic_cmpswap | Op::image_atomic_fcmpswap => matches!(image.dmask, 3 | 15),
            _ if info.atomic => matches!(image.dmask, 1 | 3),
            _ if op.is_gather(device) => image.dmask.count_ones() == 1,
            _ => image.dmask != 0,
        };
        let raw = info.atomic || op.name().contains("_pck") || matches!(op, Op::image_get_resinfo | Op::image_get_lod);
        let sampled = op.uses_sampler_encoding() || !self.since(Gfx12);
        let multisampled = matches!(image.dim, Dim::D2Msaa | Dim::D2MsaaArray);
        let flags = (!image.d16 || (device.alu16 && !raw))
            && (!image.a16 || self.since(Gfx9))
            && (!image.tfe || (info.loads && !device.aligned_vgprs && !(image.d16 && op.is_gather(device))))
            && (!image.lwe || image.tfe)
            && (!(image.unorm || image.lwe) || sampled)
            && (!multisampled || (info.class != Class::Sample && !op.name().contains("_mip")))
            && (multisampled || op != Op::image_msaa_load);
        require(mask && flags, Violation::ImageMode)?;

        let count = u32::from(image.address_count);
        require(
            count != 0 && (!self.since(Gfx10) || count == image.addresses_of(op).into()),
            Violation::ImageAddresses,
        )?;
        if image.nsa {
            let fields = device.nsa_limit_of(op) as usize;
            let follows = |index: usize| instruction.address(index) == instruction.address(index - 1).offset(1);
            let fits = count as usize <= fields || (device.partial_nsa && (fields..count as usize).all(follows));
            require(count > 1 && fits, Violation::ImageAddresses)?;
        }
        self.cache(image.cache)
    }

    pub(super) fn export(&self) -> Checked {
        let export = Export::unpack(self.instruction.control);
        let gfx11 = self.since(Gfx11);
        let target = match export.target {
            0..=Export::MRTZ | Export::POS0..16 => true,
            Export::NULL | Export::PARAM0.. => !gfx11,
            16 | Export::PRIMITIVE => self.since(Gfx10),
            Export::DUAL_SOURCE0..=22 => gfx11,
            _ => false,
        };
        let flags = if gfx11 { !export.vm && !export.compr } else { !export.row };
        let whole_pairs = !export.compr || matches!(export.enable, 0 | 3 | 12 | 15);
        let sources = (0..4).all(|slot| export.reads(slot) == self.instruction.src[slot].is_some());
        require(target && flags && whole_pairs && sources, Violation::Export)
    }
}
