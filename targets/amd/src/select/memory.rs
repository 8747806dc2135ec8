//! Loads, stores and atomics on buffers, global, shared and scratch memory.

use super::memo::Made;
use super::source::Source;
use super::{Grouped, Selector, atomics, fragment};
use crate::Amd;
use crate::code::{self, SCALAR, VECTOR, native};
use crate::isa::control::{Buffer, Cache, Ds, Flat, Scope, Smem};
use crate::isa::{self, Device, Generation, Op::*};
use kiln_engine::ir::{AtomicOp, Constraints, Element, File, MemoryAccess, Op, Space, Type};
use kiln_engine::{Error, Inst, Result, Value};
use smallvec::SmallVec;

/// Loads and stores of a byte, a short and one to four words.
type Sizes = [[isa::Op; 6]; 2];

#[rustfmt::skip]
const BUFFER: Sizes = [
    [buffer_load_ubyte, buffer_load_ushort, buffer_load_dword, buffer_load_dwordx2, buffer_load_dwordx3, buffer_load_dwordx4],
    [buffer_store_byte, buffer_store_short, buffer_store_dword, buffer_store_dwordx2, buffer_store_dwordx3, buffer_store_dwordx4],
];
#[rustfmt::skip]
const GLOBAL: Sizes = [
    [global_load_ubyte, global_load_ushort, global_load_dword, global_load_dwordx2, global_load_dwordx3, global_load_dwordx4],
    [global_store_byte, global_store_short, global_store_dword, global_store_dwordx2, global_store_dwordx3, global_store_dwordx4],
];
#[rustfmt::skip]
const FLAT: Sizes = [
    [flat_load_ubyte, flat_load_ushort, flat_load_dword, flat_load_dwordx2, flat_load_dwordx3, flat_load_dwordx4],
    [flat_store_byte, flat_store_short, flat_store_dword, flat_store_dwordx2, flat_store_dwordx3, flat_store_dwordx4],
];
#[rustfmt::skip]
const SCRATCH: Sizes = [
    [scratch_load_ubyte, scratch_load_ushort, scratch_load_dword, scratch_load_dwordx2, scratch_load_dwordx3, scratch_load_dwordx4],
    [scratch_store_byte, scratch_store_short, scratch_store_dword, scratch_store_dwordx2, scratch_store_dwordx3, scratch_store_dwordx4],
];
#[rustfmt::skip]
const SHARED: Sizes = [
    [ds_read_u8, ds_read_u16, ds_read_b32, ds_read_b64, ds_read_b96, ds_read_b128],
    [ds_write_b8, ds_write_b16, ds_write_b32, ds_write_b64, ds_write_b96, ds_write_b128],
];
/// From an address and from a buffer: 1, 2, 4, 8, 16 and 3 words.
#[rustfmt::skip]
const SCALAR_LOADS: Sizes = [
    [s_load_dword, s_load_dwordx2, s_load_dwordx4, s_load_dwordx8, s_load_dwordx16, s_load_dwordx3],
    [s_buffer_load_dword, s_buffer_load_dwordx2, s_buffer_load_dwordx4, s_buffer_load_dwordx8, s_buffer_load_dwordx16, s_buffer_load_dwordx3],
];

/// The widest scalar load from here still ends within the page that must be mapped after a buffer.
const LAST_PADDED_OFFSET: u32 = 4096 - 64;

/// The last word of a buffer descriptor up to GFX7, which is null without a format.
pub(crate) const FLOAT_32_FORMAT: u32 = 7 << 12 | 4 << 15;

/// The buffer instruction that stands in for a scratch one on a chip without those.
pub(crate) fn scratch_as_buffer(op: isa::Op) -> Option<isa::Op> {
    SCRATCH.as_flattened().iter().position(|&known| known == op).map(|index| BUFFER.as_flattened()[index])
}

/// Whether a store of less than a word must be coherent. GFX6's first cache can corrupt it otherwise.
fn corrupts_narrow_stores(device: &Device) -> bool {
    device.generation == Generation::Gfx6
}

pub(crate) fn cache_policy(device: &Device, behaviour: Op, coherent: bool, non_temporal: bool) -> Cache {
    let loads = matches!(behaviour, Op::Load | Op::LoadInvariant | Op::ImageLoad | Op::ImageRead);
    let atomic = matches!(behaviour, Op::Atomic | Op::ImageAtomic);
    match device.generation {
        Generation::Gfx12 => {
            let scope = if coherent || atomic { Scope::Device } else { Scope::ComputeUnit };
            Cache { glc: non_temporal && !atomic, scope, ..Cache::default() }
        }
        // From GFX11 stores always reach the level that the whole device shares.
        generation => {
            // Any image may have narrow texels.
            let coherent = coherent || behaviour == Op::ImageStore && corrupts_narrow_stores(device);
            let glc = coherent && !atomic && (loads || generation < Generation::Gfx11);
            let dlc = glc && loads && matches!(generation, Generation::Gfx10 | Generation::Gfx10_3);
            Cache { glc, slc: non_temporal, dlc, ..Cache::default() }
        }
    }
}

/// An access on its way to an instruction.
struct Access {
    how: MemoryAccess,
    behaviour: Op,
    base: Source,
    /// `Source::NONE` where all of it is constant.
    offset: Source,
    data: SmallVec<[Source; 4]>,
    /// The words that come back.
    returned: usize,
}

impl Access {
    fn pick(&self, sizes: &Sizes) -> isa::Op {
        let size = [self.returned.max(self.data.len()) + 1, 1, 0][self.how.element as usize];
        sizes[usize::from(!self.data.is_empty())][size]
    }

    fn is_wide_atomic(&self) -> bool {
        self.data.len() == if self.how.atomic == AtomicOp::CompareExchange { 4 } else { 2 }
    }

    fn buffer_op(&self, device: &Device) -> Result<isa::Op> {
        match self.behaviour {
            Op::Atomic => atomics::buffer(device, self.how.atomic, self.is_wide_atomic()),
            _ => Ok(self.pick(&BUFFER)),
        }
    }
}

/// A vector memory instruction but for its operands and results.
pub(super) struct Chosen {
    pub op: isa::Op,
    pub control: u64,
    /// The group whose registers the results take, if there are any.
    pub tied: Option<usize>,
}

impl Selector<'_> {
    #[inline(never)]
    pub(super) fn descriptor(&mut self, inst: Inst) {
        let ([address, offset], result) = (self.two_operands(inst), self.mid.result(inst));
        let ty = self.mid.ty(result).in_file(File::Scalar);
        let op = code::machine_op(self.mid.get(inst)).expect("it was lowered");
        let value = self.scalar_load(op, [address, offset], self.mid.immediate::<u64>(inst) as u32, ty, 1);
        self.set(result, Source::new(value, ty.halves));
    }

    /// Gives the first of its `count` results.
    #[inline(always)]
    fn scalar_load(
        &mut self,
        op: isa::Op,
        [base, offset]: [Source; 2],
        mut constant: u32,
        ty: Type,
        count: usize,
    ) -> Value {
        let mut operands = Grouped::default();
        self.push_sgprs(&mut operands, base);
        let mut register = Source::NONE;
        match self.constant_of(offset) {
            Some(more) => constant = constant.wrapping_add(more as u32),
            None => register = Source::word(self.sgpr(offset)),
        }
        if constant > self.device.max_smem_offset.min(i32::MAX as u32)
            || register.value().is_some() && !self.device.smem_both_offsets
        {
            register = self.offset_by(register, std::mem::take(&mut constant));
        }
        operands.push(if register.value().is_some() { self.sgpr(register) } else { self.absent });
        let flags = if self.device.xnack { Constraints::EARLY_CLOBBER } else { 0 };
        let new = native(Op::LoadInvariant, op).with(Smem { offset: constant as i32, ..Smem::default() }.pack());
        self.emit_words(new, &operands, ty, count, Constraints { flags, ..operands.constraints() })
    }

    /// Up to GFX7 a scalar load that is out of bounds gives zeros, but still faults on an unmapped page. This keeps it
    /// within the padding after the buffer, and gives its offset and constant.
    #[cold]
    fn bounded_offset(&mut self, descriptor: Value, offset: Source, constant: u32) -> (Source, u32) {
        let (mid, known) = (self.mid, self.constant_of(offset).map(|more| constant.wrapping_add(more as u32)));
        if mid.producer(descriptor) != Op::Descriptor || known.is_some_and(|known| known <= LAST_PADDED_OFFSET) {
            return (offset, constant);
        }
        let inst = mid.definition(descriptor);
        let (place, third_word) = (self.two_operands(inst), (mid.immediate::<u64>(inst) as u32).wrapping_add(8));
        let size = self.scalar_load(s_load_dword, place, third_word, SCALAR, 1);
        let whole = match known {
            Some(known) => self.uint(known),
            None => {
                let plain = self.plain(offset);
                self.offset_by(plain, constant)
            }
        };
        (self.word_op(Op::UMin, whole, Source::word(size)), 0)
    }

    /// A buffer's or an image's descriptor.
    pub(super) fn resource(&mut self, source: Source) -> Value {
        match self.is_undefined(source) {
            true => self.emit_value(Op::Regroup.into(), Type { halves: source.halves(), file: File::Scalar }, &[]),
            false => source.value(),
        }
    }

    #[inline(never)]
    pub(super) fn memory(&mut self, inst: Inst) -> Result<()> {
        let mid = self.mid;
        let (operands, results) = (mid.operands(inst), mid.results(inst));
        let (mut base, offset) = (self.get(operands[0]), self.get(operands[1]));
        let (how, behaviour) = (mid.immediate::<MemoryAccess>(inst), mid.op(inst));
        if how.space == Space::Buffer {
            base = Source::new(self.resource(base), base.halves());
        }
        if Amd::is_scalar_load(behaviour, how, mid.is_uniform(operands[0]) && mid.is_uniform(operands[1])) {
            let size = if results.len() == 3 { 5 } else { results.len().ilog2() as usize };
            let op = SCALAR_LOADS[usize::from(how.space == Space::Buffer)][size];
            let (offset, constant) = match self.bounds_scalar_loads && how.space == Space::Buffer {
                true => self.bounded_offset(operands[0], offset, how.offset),
                false => (offset, how.offset),
            };
            let first = self.scalar_load(op, [base, offset], constant, SCALAR, results.len());
            self.set_words(results, first);
            return Ok(());
        }
        let mut access = Access { how, behaviour, base, offset: Source::NONE, data: SmallVec::new(), returned: 0 };
        for &datum in &operands[2..] {
            let source = self.get(datum);
            if source.halves() == 4 { access.data.extend(self.words(source)) } else { access.data.push(source) }
        }
        let is_wide = results.first().is_some_and(|&result| mid.ty(result) == Type::B64);
        if behaviour != Op::Atomic || results.iter().any(|&result| mid.use_count(result) > 0) {
            access.returned = results.len() << u32::from(is_wide);
        }
        match self.constant_of(offset) {
            Some(more) => access.how.offset = how.offset.wrapping_add(more as u32),
            None => access.offset = self.plain(offset),
        }
        let operands = &mut Grouped::default();
        let chosen = match how.space {
            Space::Buffer => self.buffer_access(&access, operands)?,
            Space::Shared => self.shared_access(&access, operands)?,
            Space::Global if !self.device.has(flat_load_dword) => self.address_access(&access, operands)?,
            Space::Global | Space::Scratch => self.flat_access(&access, operands)?,
            space => return Err(Error::internal(format_args!("the space {space:?} was not lowered"))),
        };
        if access.returned > 0 {
            atomics::check_result(self.device, chosen.op)?;
        }
        // A volatile load keeps its place among all other accesses.
        let behaviour = if how.volatile && access.data.is_empty() { Op::Atomic } else { behaviour };
        let masked = !access.data.is_empty() && fragment::is_visible(mid, inst);
        let first = self.emit_access(behaviour, chosen, operands, access.returned, masked);
        match (results, access.returned) {
            (&[result], 2) => self.set(result, Source::pair(first, Value(first.0 + 1))),
            _ => self.set_words(&results[..results.len().min(access.returned)], first),
        }
        Ok(())
    }

    /// Gives the first of the words that come back. With `masked`, helper lanes are left out.
    #[inline(always)]
    pub(super) fn emit_access(
        &mut self,
        behaviour: Op,
        chosen: Chosen,
        operands: &Grouped,
        returned: usize,
        masked: bool,
    ) -> Value {
        let mut constraints = operands.constraints();
        constraints.tied = chosen.tied.filter(|_| returned > 0).map_or(0, |index| 1 << index);
        if self.device.xnack && constraints.tied == 0 {
            constraints.flags = Constraints::EARLY_CLOBBER;
        }
        let masking = code::WITHOUT_HELPERS.when(masked && self.helpers.live.is_some() && self.keeps_helpers());
        let new = native(behaviour, chosen.op).with(chosen.control).flagged(masking);
        self.emit_words(new, operands, VECTOR, returned, constraints)
    }

    fn cache(&self, access: &Access) -> Cache {
        let Access { how, behaviour, .. } = *access;
        let is_at_risk = corrupts_narrow_stores(self.device) && behaviour == Op::Store && how.element != Element::Word;
        cache_policy(self.device, behaviour, how.coherent || how.volatile || is_at_risk, how.non_temporal)
    }

    /// `offset + more`, where the offset may be absent.
    fn offset_by(&mut self, offset: Source, more: u32) -> Source {
        match () {
            _ if offset.value().is_none() => self.uint(more),
            _ if more == 0 => offset,
            _ => Source::word(self.remembered(
                Made::Sum,
                u64::from(offset.value().0) << 32 | u64::from(more),
                |selector| {
                    let more = selector.uint(more);
                    selector.word_op(Op::IAdd, offset, more).value()
                },
            )),
        }
    }

    /// The operand that adds a uniform offset to a buffer access.
    pub(super) fn scalar_offset(&mut self, offset: Source) -> Value {
        match self.constant_of(offset) {
            _ if self.device.generation < Generation::Gfx12 => self.sgpr_or_inline(offset),
            Some(0) => code::add_fixed(self.out, isa::Location::NULL, 1),
            _ => self.sgpr(offset),
        }
    }

    fn buffer_access(&mut self, access: &Access, operands: &mut Grouped) -> Result<Chosen> {
        let excess = access.how.offset & !self.device.max_buffer_offset;
        let mut offset = if access.offset.value().is_some() || excess != 0 {
            self.offset_by(access.offset, excess)
        } else {
            Source::NONE
        };
        // Up to GFX7 a scalar offset escapes the bounds check.
        let is_scalar =
            offset.value().is_some() && self.is_scalar(offset) && self.device.generation >= Generation::Gfx8;
        let scalar = if is_scalar { std::mem::replace(&mut offset, Source::NONE) } else { self.uint(0) };
        let address = if offset.value().is_some() { self.vgpr(offset) } else { self.absent };
        operands.extend([access.base.value(), address, self.scalar_offset(scalar)]);
        self.push_vgprs(operands, &access.data);
        let control = Buffer {
            offset: access.how.offset - excess,
            offen: offset.value().is_some(),
            cache: self.cache(access),
            ..Buffer::default()
        };
        Ok(Chosen {
            op: access.buffer_op(self.device)?,
            control: control.pack(),
            tied: (!access.data.is_empty()).then_some(3),
        })
    }

    fn shared_access(&mut self, access: &Access, operands: &mut Grouped) -> Result<Chosen> {
        let words = access.returned.max(access.data.len());
        let stores = !access.data.is_empty();
        // Two halves that are less aligned than the whole.
        let is_pair = access.behaviour != Op::Atomic
            && words > 1
            && access.how.alignment() < 4 * words.next_power_of_two() as u32;
        let op = match access.behaviour {
            Op::Atomic => {
                atomics::shared(self.device, access.how.atomic, access.is_wide_atomic(), access.returned > 0)?
            }
            _ if is_pair => {
                [[ds_read2_b32, ds_read2_b64], [ds_write2_b32, ds_write2_b64]][usize::from(stores)][words / 4]
            }
            _ => access.pick(&SHARED),
        };
        let unit = if is_pair { words as u32 * 2 } else { 1 };
        let offset0 = if is_pair { access.how.offset / unit % 255 } else { access.how.offset % (1 << 16) };
        let address = self.offset_by(access.offset, access.how.offset - offset0 * unit);
        operands.extend([self.vgpr(address)]);
        let is_swap = access.behaviour == Op::Atomic && access.how.atomic == AtomicOp::CompareExchange;
        if stores && (is_pair || is_swap) {
            let (first, second) = access.data.split_at(access.data.len() / 2);
            let order =
                if is_swap && self.device.generation < Generation::Gfx11 { [second, first] } else { [first, second] };
            order.into_iter().for_each(|part| self.push_vgprs(operands, part));
        } else {
            self.push_vgprs(operands, &access.data);
        }
        let control = Ds { offset0: offset0 as u16, offset1: if is_pair { offset0 as u8 + 1 } else { 0 } };
        Ok(Chosen { op, control: control.pack(), tied: None })
    }

    fn flat_access(&mut self, access: &Access, operands: &mut Grouped) -> Result<Chosen> {
        let device = self.device;
        let (is_scratch, has_global) = (access.how.space == Space::Scratch, device.has(global_load_dword));
        let op = match access.behaviour {
            _ if is_scratch => access.pick(&SCRATCH),
            Op::Atomic => atomics::global(device, access.how.atomic, access.is_wide_atomic())?,
            _ => access.pick(if has_global { &GLOBAL } else { &FLAT }),
        };
        let reach = match () {
            _ if has_global => device.max_global_offset as u32 + 1,
            _ if is_scratch => device.max_buffer_offset + 1,
            _ => 1,
        };
        let excess = access.how.offset - access.how.offset % reach;
        let offset = self.offset_by(access.offset, excess);
        let base = self.plain(access.base);
        if is_scratch
            && self.constant_of(offset) == Some(0)
            && (!has_global || device.generation >= Generation::Gfx10_3)
        {
            operands.extend([self.absent; 2]);
        } else if is_scratch && self.is_scalar(offset) && has_global {
            let register =
                if self.constant_of(offset).is_some() { self.sgpr_constant(offset.value()) } else { self.sgpr(offset) };
            operands.extend([self.absent, register]);
        } else if is_scratch {
            operands.extend([self.vgpr(offset), self.absent]);
        } else if has_global && self.is_scalar(base) {
            operands.push(self.vgpr(offset));
            self.push_sgprs(operands, base);
        } else {
            let address = self.full_address(base, offset);
            self.push_vgprs(operands, &address);
            operands.push(self.absent);
        }
        self.push_vgprs(operands, &access.data);
        let control = Flat { offset: (access.how.offset - excess) as i32, cache: self.cache(access) };
        Ok(Chosen { op, control: control.pack(), tied: None })
    }

    fn full_address(&mut self, base: Source, offset: Source) -> [Source; 2] {
        if self.constant_of(offset) == Some(0) {
            return self.words(base);
        }
        let wide = Source::pair(offset.value(), self.constant(0));
        let sum = self.wide_sum(Op::IAdd, base, wide);
        self.words(sum)
    }

    /// GFX6 reaches global memory through a buffer instruction whose descriptor covers all addresses.
    fn address_access(&mut self, access: &Access, operands: &mut Grouped) -> Result<Chosen> {
        for (index, word) in [0, 0, u32::MAX, FLOAT_32_FORMAT].into_iter().enumerate() {
            let constant = self.constant(word);
            operands.push_joined(self.fresh(SCALAR, constant), index > 0);
        }
        let excess = access.how.offset & !self.device.max_buffer_offset;
        let (base, offset) = (self.plain(access.base), self.offset_by(access.offset, excess));
        let address = self.full_address(base, offset);
        self.push_vgprs(operands, &address);
        operands.push(self.constant(0));
        self.push_vgprs(operands, &access.data);
        let control =
            Buffer { offset: access.how.offset - excess, addr64: true, cache: self.cache(access), ..Buffer::default() };
        Ok(Chosen {
            op: access.buffer_op(self.device)?,
            control: control.pack(),
            tied: (!access.data.is_empty()).then_some(7),
        })
    }
}
