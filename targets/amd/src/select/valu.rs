//! Emits ALU instructions, after bringing their operands within the encoding's limits.
//!
//! Only those limits that hold for every encoding are settled here. The last lowering picks the encoding once the
//! registers are known.

use super::source::Source;
use super::{Grouped, Selector};
use crate::code::{self, SCALAR, VECTOR, VECTOR_HALF, native};
use crate::isa::{self, Format, Generation, Location, OpInfo};
use kiln_engine::Value;
use kiln_engine::ir::{Constraints, File, Modifiers, Op, Opsel, Type};
use kiln_engine::store::NewInst;

/// One result, 32 bits in a VGPR or a lane mask, and sources of 32 bits that may be anywhere.
const PLAIN: u8 = 1;
const FLOAT_SOURCES: u8 = 2;
/// It has a shorter form that adds to its result.
const ACCUMULATES: u8 = Constraints::PREFERS_LAST_OPERAND;
const GIVES_MASK: u8 = 8;
/// Its third source is a lane mask.
const TAKES_MASK: u8 = 4;

/// By opcode.
static SHAPES: [u8; isa::Op::COUNT] = {
    use isa::{File, Op::*, Type};
    let (mut shapes, mut index) = ([0; isa::Op::COUNT], 0);
    while index < isa::Op::COUNT {
        let (op, mut slot) = (isa::Op::ALL[index], 0);
        let info = op.info();
        let (gives_mask, takes_mask) = (matches!(info.format, Format::Vopc), matches!(op, v_cndmask_b32));
        let mut plain = matches!(info.format, Format::Vop1 | Format::Vop2 | Format::Vop3)
            && info.dst[0].ty.bits() == 32
            && matches!(info.dst[0].file, File::Vgpr);
        plain = (plain || gives_mask) && info.dst_count == 1 && info.tied.is_none() && !info.short_only;
        let mut floats = true;
        while slot < info.src_count as usize - takes_mask as usize {
            plain &= info.src[slot].ty.bits() == 32 && matches!(info.src[slot].file, File::Any);
            floats &= matches!(info.src[slot].ty, Type::F32);
            slot += 1;
        }
        let accumulates = matches!(op, v_fma_f32 | v_fma_f16 | v_mad_f32 | v_dot4_i32_i8);
        shapes[index] = (plain as u8 * PLAIN) | (floats as u8 * FLOAT_SOURCES) | (accumulates as u8 * ACCUMULATES);
        shapes[index] |= (gives_mask as u8 * GIVES_MASK) | (takes_mask as u8 * TAKES_MASK);
        index += 1;
    }
    shapes
};

/// A bit for each source that has the flag.
#[inline(always)]
fn gather_flag([a, b, c]: [Source; 3], flag: u8) -> u8 {
    u8::from(a.has(flag)) | u8::from(b.has(flag)) << 1 | u8::from(c.has(flag)) << 2
}

/// What an operand counts towards [`safe_bus_load`]: nothing for a VGPR, 1 for an SGPR, 3 for a constant, which may be a
/// literal, and far more if it is no word.
#[inline(always)]
fn bus_load(ty: Type) -> u32 {
    const _: () = assert!(File::Scalar as u8 ^ File::Vector as u8 == 1 && File::None as u8 ^ File::Vector as u8 == 3);
    let bits = |ty: Type| u16::from_le_bytes([ty.halves, ty.file as u8]);
    (bits(ty) ^ bits(VECTOR)).swap_bytes().into()
}

/// One SGPR always fits. Newer chips take a second one or a literal beside it, but no third one.
pub(super) fn safe_bus_load(device: &isa::Device) -> u32 {
    if device.constant_bus > 1 && device.vop3_literal { 4 } else { 1 }
}

/// What an instruction reads over the constant bus.
struct Bus {
    room: u32,
    sgprs: [Value; 2],
    literal: Option<u64>,
}

impl Bus {
    fn admits(&mut self, sgpr: Value) -> bool {
        if self.sgprs.contains(&sgpr) {
            return true;
        }
        let fits = self.room > 0;
        if fits {
            self.room -= 1;
            self.sgprs[self.room as usize] = sgpr;
        }
        fits
    }
}

impl Selector<'_> {
    /// A scalar instruction on 32-bit sources.
    pub(super) fn salu(&mut self, op: isa::Op, sources: &[Source]) -> Source {
        let operands = self.scalars(sources);
        Source::word(self.emit_value(native(Op::Native, op), SCALAR, &operands[..sources.len()]))
    }

    /// At most two operands for the scalar unit, of which only one is a literal.
    #[inline]
    pub(super) fn scalars(&mut self, sources: &[Source]) -> [Value; 2] {
        let first = self.scalar(sources[0]);
        let first = self.as_word(first).value();
        let Some(&second) = sources.get(1) else { return [first, Value::NONE] };
        let second = self.scalar(second);
        let second = self.as_word(second).value();
        let clash = self.is_literal(first) && self.is_literal(second);
        [if clash { self.sgpr_constant(first) } else { first }, second]
    }

    /// A scalar instruction with 64-bit sources or a 64-bit result.
    pub(super) fn salu_wide(&mut self, op: isa::Op, sources: &[Source]) -> Source {
        let mut operands = Grouped::default();
        for &source in sources {
            if source.halves() != 4 {
                operands.push(self.scalar(source));
            } else if let Some(inline) = self.inline64(source) {
                operands.push(inline);
            } else {
                self.push_sgprs(&mut operands, source);
            }
        }
        let words = op.info().dst[0].ty.bits() / 32;
        let low = self.emit_words(native(Op::Native, op), &operands, SCALAR, words as usize, operands.constraints());
        match words {
            2 => Source::pair(low, Value(low.0 + 1)),
            1 => Source::word(low),
            _ => Source::NONE,
        }
    }

    #[inline(never)]
    pub(super) fn valu(&mut self, op: isa::Op, sources: &[Source]) -> Source {
        match *sources {
            [a] => self.valu_of(op, [a]),
            [a, b] => self.valu_of(op, [a, b]),
            [a, b, c] => self.valu_of(op, [a, b, c]),
            _ => self.valu_as(native(Op::Native, op), op, sources),
        }
    }

    #[inline(always)]
    pub(super) fn valu_of<const N: usize>(&mut self, op: isa::Op, sources: [Source; N]) -> Source {
        let source = |slot: usize| sources.get(slot).copied().unwrap_or(Source::NONE);
        match Source::are_words(&sources) {
            true => self.valu_of_words::<N>(op, source(0), source(1), source(2)),
            false => self.plain_valu::<N>(op, source(0), source(1), source(2)),
        }
    }

    /// The commonest case: words without flags, of which so few are no VGPRs that it does not matter what they hold.
    #[inline(never)]
    fn valu_of_words<const N: usize>(&mut self, op: isa::Op, a: Source, b: Source, c: Source) -> Source {
        let (shape, operands) = (SHAPES[op as usize], [a.value(), b.value(), c.value()]);
        let load = |slot: usize| if slot < N { bus_load(self.out.ty(operands[slot])) } else { 0 };
        let (total, lacks_vgpr) = (load(0) + load(1) + load(2), load(0) & load(1) & load(2) != 0);
        if shape & (PLAIN | GIVES_MASK) != PLAIN || total > self.safe_bus_load || lacks_vgpr {
            return self.plain_valu::<N>(op, a, b, c);
        }
        let constraints = Constraints { flags: shape & ACCUMULATES, ..Constraints::default() };
        Source::word(self.emit_typed(native(Op::Native, op), &operands[..N], VECTOR, 1, constraints))
    }

    /// The next commonest: 32 bits throughout, and `N` sources that the instruction can read as they are.
    #[inline(never)]
    fn plain_valu<const N: usize>(&mut self, op: isa::Op, a: Source, b: Source, c: Source) -> Source {
        let (shape, sources) = (SHAPES[op as usize], &[a, b, c][..N]);
        let general = |selector: &mut Self| selector.valu_as(native(Op::Native, op), op, &[a, b, c][..N]);
        let (mut flags, mut sizes) = (0, 0);
        for source in sources {
            (flags, sizes) = (flags | source.flags(), sizes | source.halves() ^ 2);
        }
        let takes_mask = N == 3 && shape & TAKES_MASK != 0;
        if takes_mask {
            sizes = a.halves() ^ 2 | b.halves() ^ 2;
        }
        let mut modifiers = isa::Modifiers::NONE;
        if flags | sizes | !shape & PLAIN != 0 {
            if flags & !Source::SIGN | sizes | !shape & (PLAIN | FLOAT_SOURCES) != 0 {
                return general(self);
            }
            let gather = |flag| gather_flag([a, b, c], flag);
            modifiers = isa::Modifiers::new(gather(Source::NEG), gather(Source::ABS), false, 0);
        }
        let operands = &[a.value(), b.value(), c.value()][..N];
        let (mut on_bus, mut literals) = (0, 0);
        for (slot, &operand) in operands.iter().enumerate() {
            let ty = self.out.ty(operand);
            if ty.halves != 2 && !(slot == 2 && takes_mask) {
                return general(self);
            }
            on_bus += u32::from(ty.file == File::Scalar);
            if ty.file == File::None {
                let location = code::location(self.out.register(operand));
                literals += u32::from(location == Location::LITERAL);
                on_bus += u32::from(!(Location::ZERO..Location::LITERAL).contains(&location));
            }
        }
        if on_bus > self.device.constant_bus || literals > self.device.vop3_literal.into() {
            return general(self);
        }
        let gives_mask = N == 2 && shape & GIVES_MASK != 0;
        let ty = if gives_mask { self.mask } else { VECTOR };
        let flags = if gives_mask { Constraints::PREFERS_FAVOURED } else { shape & ACCUMULATES };
        let new = native(Op::Native, op).flagged(Modifiers(modifiers.0.into()));
        let result = self.emit_typed(new, operands, ty, 1, Constraints { flags, ..Constraints::default() });
        if gives_mask { Source::new(result, 0).with(Source::CLEAN) } else { Source::word(result) }
    }

    /// A multiply-add of 32-bit and widened sources, none of them deferred. In VGPRs they all fit as they are.
    #[inline(never)]
    pub(super) fn mixed(&mut self, sources @ [a, b, c]: [Source; 3]) -> Source {
        let (op, gather) = (isa::Op::v_fma_mix_f32, |flag| gather_flag(sources, flag));
        let fits = |source: Source| match self.out.ty(source.value()) {
            VECTOR => source.halves() == 2,
            ty => ty == VECTOR_HALF && source.has(Source::WIDENED),
        };
        if !(fits(a) && fits(b) && fits(c)) {
            return self.valu_as(native(Op::Native, op), op, &sources);
        }
        let modifiers = isa::Modifiers::new(gather(Source::NEG), gather(Source::ABS), false, 0);
        let mut new = native(Op::Native, op).flagged(Modifiers(modifiers.0.into()));
        new.opsel = Opsel(gather(Source::HIGH_HALF) | gather(Source::WIDENED) << 4);
        Source::word(self.emit_value(new, VECTOR, &[a.value(), b.value(), c.value()]))
    }

    pub(super) fn valu_with(&mut self, op: isa::Op, modifiers: isa::Modifiers, sources: &[Source]) -> Source {
        self.valu_as(native(Op::Native, op).flagged(Modifiers(modifiers.0.into())), op, sources)
    }

    /// A vector instruction. With `Op::MaskChange` it is a comparison that writes EXEC.
    #[inline(never)]
    pub(super) fn valu_as(&mut self, mut new: NewInst, op: isa::Op, given: &[Source]) -> Source {
        let info = op.info();
        let mut sources = [Source::NONE; 3];
        let sources = &mut sources[..given.len()];
        let mut narrow = info.dst[0].ty.is_half();
        for (slot, (source, &given)) in sources.iter_mut().zip(given).enumerate() {
            *source = if given.flags() == 0 { given } else { self.absorb_flags(info, slot, given) };
            narrow |= (source.halves() == 1) | source.has(Source::WIDENED) | (self.out.ty(source.value()).halves == 1);
        }
        let mut constraints = Constraints::default();
        if narrow {
            new.opsel = self.select_halves(op, sources, &mut constraints);
        }
        for (slot, source) in sources.iter().enumerate() {
            let (neg, abs) = (source.flags() & Source::NEG, u8::from(source.has(Source::ABS)));
            new.modifiers.0 |= u32::from(isa::Modifiers::new(neg << slot, abs << slot, false, 0).0);
        }
        let mut bus = Bus { room: self.device.constant_bus_of(op), sgprs: [Value::NONE; 2], literal: None };
        bus.room -= u32::from(info.src[2].ty == isa::Type::Mask);
        let mut operands = Grouped::default();
        for (slot, &source) in sources.iter().enumerate() {
            if source.halves() == 4 {
                self.push_wide(&mut operands, source.without(Source::SIGN), &mut bus);
            } else if self.is_vgpr(source.value()) && info.src[slot].file != isa::File::Scalar {
                operands.push(source.value());
            } else {
                let literal_fits =
                    self.device.vop3_literal && !info.mix || self.has_short_literal_form(new, op, sources);
                operands.push(self.over_bus(info, slot, source, literal_fits, &mut bus));
            }
        }
        constraints.joined_operands = operands.joined;
        if let Some(slot) = info.tied {
            constraints.tied = 1 << slot;
        } else if SHAPES[op as usize] & ACCUMULATES != 0 {
            constraints.flags |= Constraints::PREFERS_LAST_OPERAND;
        }
        self.emit_valu(new, info, &operands, constraints)
    }

    #[inline]
    fn emit_valu(&mut self, new: NewInst, info: &OpInfo, operands: &[Value], mut constraints: Constraints) -> Source {
        let (ty, halves) = match info.dst[0].ty {
            _ if new.opcode.op == Op::MaskChange => {
                // Before GFX10 it writes an ordinary mask as well.
                let mask =
                    if self.device.generation >= Generation::Gfx10 { self.exec } else { self.out.add_value(self.mask) };
                constraints.flags |= Constraints::PREFERS_FAVOURED;
                self.change_mask(new, operands, mask, constraints);
                return Source::NONE;
            }
            isa::Type::Mask => (self.mask, 0),
            isa::Type::F16 | isa::Type::I16 => (if self.device.separate_halves() { VECTOR_HALF } else { VECTOR }, 1),
            isa::Type::F64 | isa::Type::I64 => (VECTOR, 4),
            _ => (if info.dst[0].file == isa::File::Sgpr { SCALAR } else { VECTOR }, 2),
        };
        let mut source = Source::new(self.out.add_value(ty), halves);
        let second = if halves == 4 {
            constraints.flags |= Constraints::JOINED_RESULTS;
            source = Source::pair(source.value(), self.out.add_value(VECTOR));
            source.high()
        } else if info.dst_count == 2 {
            constraints.flags |= Constraints::PREFERS_FAVOURED;
            self.out.add_value(self.mask)
        } else {
            constraints.flags |= if halves == 0 { Constraints::PREFERS_FAVOURED } else { 0 };
            source = source.with(if halves == 0 { Source::CLEAN } else { 0 });
            Value::NONE
        };
        self.emit(new, operands, &[source.value(), second][..1 + usize::from(second.is_some())], constraints);
        source
    }

    /// Leaves on the source only those flags that the slot can express.
    fn absorb_flags(&mut self, info: &OpInfo, slot: usize, source: Source) -> Source {
        let mut source = self.forced(source);
        if source.has(Source::WIDENED) && !info.mix {
            source = self.converted(source);
        }
        let ty = info.src[slot].ty;
        let sign_fits = info.takes_input_modifiers(slot) && ty.bits() == u32::from(source.halves()) * 16;
        let half_fits = ty.is_half() || source.has(Source::WIDENED);
        if source.has(Source::SIGN) && !sign_fits || source.has(Source::HIGH_HALF) && !half_fits {
            return self.plain(source);
        }
        source
    }

    /// Decides which 16-bit operands and results can lie in a high half.
    fn select_halves(&mut self, op: isa::Op, sources: &mut [Source], constraints: &mut Constraints) -> Opsel {
        let (info, device) = (op.info(), self.device);
        let by_opsel = op.opsel_mask(device);
        let sdwa_reads =
            |source: &Source| self.is_vgpr(source.value()) || device.sdwa_scalar && !self.is_literal(source.value());
        let sdwa_writes = device.sdwa_scalar || info.format != Format::Vopc;
        let by_sdwa = by_opsel == 0 && op.has_sdwa(device) && sdwa_writes && sources.iter().all(sdwa_reads);
        let mut opsel = 0;
        for (slot, source) in sources.iter_mut().enumerate() {
            let is_half = info.src[slot].ty.is_half() || source.has(Source::WIDENED);
            // From GFX11 only a VGPR has halves.
            let selects =
                is_half && (by_sdwa || by_opsel >> slot & 1 != 0) && (!device.true16 || self.is_vgpr(source.value()));
            if source.has(Source::HIGH_HALF) && !selects {
                let kept = source.flags() & (Source::SIGN | Source::WIDENED);
                let shifted = self.plain(source.without(kept).sized(1));
                *source = shifted.with(kept).sized(source.halves());
            } else if !is_half && source.halves() == 1 {
                *source = self.as_word(source.value());
            }
            opsel |=
                u8::from(source.has(Source::HIGH_HALF)) << slot | u8::from(source.has(Source::WIDENED)) << (slot + 4);
            constraints.low_operands |= u8::from(!selects && self.out.ty(source.value()) == VECTOR_HALF) << slot;
        }
        if info.dst[0].ty.is_half() {
            if !op.keeps_other_half(device) {
                constraints.flags |= Constraints::WIDE_WRITE;
            } else if !by_sdwa && by_opsel & Opsel::RESULT == 0 {
                constraints.flags |= Constraints::LOW_RESULT;
            }
        }
        Opsel(opsel)
    }

    /// Whether a 32-bit encoding, which can always have a literal, holds the instruction if its mask gets VCC.
    fn has_short_literal_form(&self, new: NewInst, op: isa::Op, sources: &[Source]) -> bool {
        let info = op.info();
        let is_short = op.format(self.device).is_short_valu() || op == isa::Op::v_mad_f32;
        is_short
            && new.modifiers.target_bits() == 0
            && sources.iter().filter(|source| !self.is_vgpr(source.value())).count() == 1
            && (!self.is_vgpr(sources[0].value()) || info.swapped.is_some_and(|swapped| self.device.has(swapped)))
            && info.src[2].ty != isa::Type::Mask
    }

    /// A scalar or constant operand as it is if the bus has room for it, or else a copy.
    fn over_bus(&mut self, info: &OpInfo, slot: usize, source: Source, literal_fits: bool, bus: &mut Bus) -> Value {
        let mut value = source.value();
        match info.src[slot] {
            isa::Operand { ty: isa::Type::Mask, .. } => return value,
            isa::Operand { file: isa::File::Scalar, .. } => return self.sgpr_or_inline(source),
            isa::Operand { file, .. } if file == isa::File::Vgpr || info.tied == Some(slot as u8) => {
                return self.in_vgpr(value);
            }
            _ if !matches!(self.out.producer(value), Op::Const | Op::Undef) => {}
            // Before GFX8 a constant has no 16-bit form.
            isa::Operand { ty, .. } if ty.is_half() && !self.device.alu16 => value = self.sgpr_constant(value),
            _ if !self.is_literal(value) || bus.literal == self.out.constant(value) => return value,
            _ if bus.room == 0 => return self.in_vgpr(value),
            _ if literal_fits && bus.literal.is_none() => {
                bus.literal = self.out.constant(value);
                bus.room -= 1;
                return value;
            }
            _ => value = self.sgpr_constant(value),
        }
        if bus.admits(value) { value } else { self.in_vgpr(value) }
    }

    fn push_wide(&mut self, operands: &mut Grouped, source: Source, bus: &mut Bus) {
        if let Some(inline) = self.inline64(source) {
            operands.push(inline);
        } else if self.is_scalar(source) && bus.room > 0 {
            bus.room -= 1;
            self.push_sgprs(operands, source);
        } else {
            let words = self.words(source);
            self.push_vgprs(operands, &words);
        }
    }
}
