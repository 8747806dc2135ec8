//! The text of memory and export instructions.

use super::Printer;
use crate::control::{Buffer, Cache, Ds, Export, Flat, Image, Scope, Smem};
use crate::{Format, Generation, Location, Type};

/// GFX12's temporal hints, by number.
const LOAD_HINTS: [&str; 8] = ["RT", "NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT", "RESERVED"];
const STORE_HINTS: [&str; 8] = ["RT", "NT", "HT", "WB", "NT_RT", "RT_NT", "NT_HT", "NT_WB"];
const ATOMIC_HINTS: [&str; 8] = ["RT", "RETURN", "NT", "NT_RETURN", "CASCADE_RT", "RESERVED", "CASCADE_NT", "RESERVED"];
const DIMS: [&str; 8] = ["1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY", "2D_MSAA", "2D_MSAA_ARRAY"];

impl Printer<'_> {
    fn cache(&mut self, cache: Cache) {
        let info = self.instruction.op.info();
        let glc = if info.atomic { self.instruction.dst[0].is_some() } else { cache.glc };
        if !self.since(Generation::Gfx12) {
            self.flag("glc", glc);
            self.flag("slc", cache.slc);
            return self.flag("dlc", cache.dlc);
        }
        match usize::from(glc) | usize::from(cache.slc) << 1 | usize::from(cache.dlc) << 2 {
            0 => {}
            hint if info.atomic => write!(self, " th:TH_ATOMIC_{}", ATOMIC_HINTS[hint]),
            3 if cache.scope == Scope::System => {
                write!(self, " th:TH_{}_BYPASS", if info.stores { "STORE" } else { "LOAD" })
            }
            hint if info.stores => write!(self, " th:TH_STORE_{}", STORE_HINTS[hint]),
            hint => write!(self, " th:TH_LOAD_{}", LOAD_HINTS[hint]),
        }
        self.text.push_str(["", " scope:SCOPE_SE", " scope:SCOPE_DEV", " scope:SCOPE_SYS"][cache.scope as usize]);
    }

    /// The register that serves as both result and data.
    fn data(&mut self, slot: usize) {
        if self.instruction.op.info().loads { self.dst(0) } else { self.src(slot) }
    }

    pub(super) fn smem(&mut self) {
        let (info, smem) = (self.instruction.op.info(), Smem::unpack(self.instruction.control));
        (0..info.dst_count.into()).for_each(|slot| self.dst(slot));
        if !info.loads {
            return;
        }
        self.src(0);
        let offset = if self.since(Generation::Gfx8) { smem.offset } else { smem.offset / 4 };
        let (sign, offset) = (if offset < 0 { "-" } else { "" }, offset.unsigned_abs());
        if self.instruction.src[1].is_none() {
            write!(self.next_operand(), "{sign}{offset:#x}");
        } else {
            self.src(1);
            if offset != 0 {
                write!(self, " offset:{sign}{offset:#x}");
            }
        }
        self.cache(smem.cache);
    }

    pub(super) fn ds(&mut self) {
        let (info, ds) = (self.instruction.op.info(), Ds::unpack(self.instruction.control));
        (0..info.dst_count.into()).for_each(|slot| self.dst(slot));
        let encoded = |&slot: &u8| info.tied != Some(slot) && info.src[usize::from(slot)].ty != Type::Unused;
        (0..info.src_count).filter(encoded).for_each(|slot| self.src(slot.into()));
        self.nonzero(if info.pair { "offset0" } else { "offset" }, ds.offset0);
        self.nonzero("offset1", ds.offset1);
    }

    pub(super) fn buffer(&mut self, typed: bool) {
        if self.instruction.op.info().src_count == 0 {
            return;
        }
        let buffer = Buffer::unpack(self.instruction.control);
        if self.since(Generation::Gfx12) && self.instruction.src[2] == Location::ZERO {
            self.instruction.src[2] = Location::NULL;
        }
        self.data(3);
        [1, 0, 2].into_iter().for_each(|slot| self.src(slot));
        if typed {
            let data = format!("{:?}", buffer.data_format).trim_start_matches('D').to_uppercase();
            let numeric = format!("{:?}", buffer.numeric_format).to_uppercase();
            if self.since(Generation::Gfx10) {
                write!(self, " format:[BUF_FMT_{data}_{numeric}]");
            } else {
                write!(self, " format:[BUF_DATA_FORMAT_{data},BUF_NUM_FORMAT_{numeric}]");
            }
        }
        self.flag("idxen", buffer.idxen);
        self.flag("offen", buffer.offen);
        self.flag("addr64", buffer.addr64);
        self.nonzero("offset", buffer.offset);
        self.cache(buffer.cache);
        self.flag("tfe", buffer.tfe);
    }

    pub(super) fn flat(&mut self, format: Format) {
        let (info, flat) = (self.instruction.op.info(), Flat::unpack(self.instruction.control));
        if self.instruction.dst[0].is_some() {
            self.dst(0);
        }
        if info.src[0].ty != Type::Unused {
            self.src(0);
        }
        if info.stores || info.atomic {
            self.src(2);
        }
        if format != Format::Flat && info.src_count != 0 {
            self.src(1);
        }
        self.nonzero("offset", flat.offset);
        self.cache(flat.cache);
    }

    pub(super) fn image(&mut self) {
        let (op, image) = (self.instruction.op, Image::unpack(self.instruction.control));
        self.data(2);
        self.addresses(image);
        self.src(0);
        if op.info().src[1].ty != Type::Unused {
            self.src(1);
        }
        write!(self, " dmask:{:#x}", image.dmask);
        if self.since(Generation::Gfx10) {
            write!(self, " dim:SQ_RSRC_IMG_{}", DIMS[image.dim as usize]);
        }
        self.flag("unorm", image.unorm);
        self.cache(image.cache);
        self.flag("a16", image.a16);
        self.flag("tfe", image.tfe);
        self.flag("lwe", image.lwe);
        self.flag("da", image.dim.is_layered() && !self.since(Generation::Gfx10));
        self.flag("d16", image.d16);
    }

    fn addresses(&mut self, image: Image) {
        let count = u32::from(image.address_count);
        if count <= 1 || !(image.nsa || self.since(Generation::Gfx12)) {
            // Before GFX10 the size is not encoded, and LLVM takes only some sizes for each opcode.
            let count = if self.since(Generation::Gfx10) { count } else { self.legacy_address_count(count) };
            let first = self.instruction.src[3];
            return self.next_operand().registers(first, if count > 12 { 16 } else { count });
        }
        let fields =
            if self.device.partial_nsa { count.min(self.device.nsa_limit_of(self.instruction.op)) } else { count };
        self.next_operand();
        for index in 0..fields {
            self.text.push_str(if index == 0 { "[" } else { ", " });
            self.registers(
                self.instruction.address(index as usize),
                if index + 1 == fields { count - index } else { 1 },
            );
        }
        self.text.push(']');
    }

    fn legacy_address_count(&self, count: u32) -> u32 {
        let least = Image { a16: Image::unpack(self.instruction.control).a16, ..Image::default() }
            .addresses_of(self.instruction.op)
            .into();
        if count <= 4 { count.max(least) } else { least }
    }

    pub(super) fn export(&mut self) {
        let export = Export::unpack(self.instruction.control);
        match export.target {
            Export::MRTZ => write!(self, " mrtz"),
            Export::NULL => write!(self, " null"),
            Export::PRIMITIVE => write!(self, " prim"),
            target @ Export::PARAM0.. => write!(self, " param{}", target - Export::PARAM0),
            target @ Export::DUAL_SOURCE0.. => write!(self, " dual_src_blend{}", target - Export::DUAL_SOURCE0),
            target @ Export::POS0.. => write!(self, " pos{}", target - Export::POS0),
            target => write!(self, " mrt{target}"),
        }
        for channel in 0..4 {
            let slot = if export.compr { channel / 2 } else { channel };
            if export.reads(slot) { self.src(slot) } else { write!(self.next_operand(), "off") }
        }
        self.flag("done", export.done);
        self.flag("compr", export.compr);
        self.flag("vm", export.vm);
        self.flag("row_en", export.row);
    }
}
