//! Finds the [`Source`] of a value, and brings it into the register file or the form that a user needs.

use super::memo::Made;
use super::source::Source;
use super::{Grouped, Selector};
use crate::code::{self, SCALAR, VECTOR, native};
use crate::isa::{self, Location};
use kiln_engine::ir::{Constraints, File, Modifiers, Op, Operands, Type};
use kiln_engine::{Inst, Value};

impl Selector<'_> {
    #[inline]
    pub(super) fn set(&mut self, mid: Value, source: Source) {
        self.scratch.sources[mid] = source;
    }

    /// `Value::NONE` gives `Source::NONE`.
    #[inline(always)]
    pub(super) fn get(&mut self, mid: Value) -> Source {
        let source = self.scratch.sources[mid];
        if source != Source::UNSET { source } else { self.floating(mid) }
    }

    /// What the instruction's operands stand for. It has at most three.
    #[inline(always)]
    pub(super) fn operands(&mut self, inst: Inst) -> [Source; 3] {
        let [a, b, c] = self.mid.get::<Operands>(inst).0.padded();
        [self.get(a), self.get(b), self.get(c)]
    }

    #[inline(always)]
    pub(super) fn two_operands(&mut self, inst: Inst) -> [Source; 2] {
        let [a, b, _] = self.mid.get::<Operands>(inst).0.padded();
        [self.get(a), self.get(b)]
    }

    #[inline(never)]
    fn floating(&mut self, mid: Value) -> Source {
        let ty = self.mid.ty(mid);
        let source = match self.mid.constant(mid) {
            None => {
                let undefined = self.out.add_value(Type::B32);
                self.out.set(undefined, code::register(Location::ZERO));
                if ty == Type::B64 { Source::pair(undefined, undefined) } else { Source::new(undefined, ty.halves) }
            }
            Some(bit) if ty == Type::BOOL => Source::full_mask(self.mask_constant(bit != 0)),
            Some(bits) => self.constant_source(ty, bits),
        };
        self.set(mid, source);
        source
    }

    pub(super) fn constant_source(&mut self, ty: Type, bits: u64) -> Source {
        match ty {
            Type::B64 => Source::pair(self.constant(bits as u32), self.constant((bits >> 32) as u32)),
            _ => Source::new(code::add_constant(self.out, self.device, ty, bits), ty.halves),
        }
    }

    pub(super) fn constant(&mut self, bits: u32) -> Value {
        code::add_constant(self.out, self.device, Type::B32, bits.into())
    }

    pub(super) fn uint(&mut self, bits: u32) -> Source {
        Source::word(self.constant(bits))
    }

    pub(super) fn mask_constant(&mut self, all: bool) -> Value {
        let ty = self.mask.in_file(File::None);
        code::add_constant(self.out, self.device, ty, if all { ty.mask() } else { 0 })
    }

    /// The bits of a constant that has no flags.
    #[inline(always)]
    pub(super) fn constant_of(&self, source: Source) -> Option<u64> {
        if source.flags() & !(Source::FULL | Source::CLEAN) != 0 {
            return None;
        }
        let high = if source.high().is_some() { self.out.constant(source.high())? } else { 0 };
        Some(self.out.constant(source.value())? | high << 32)
    }

    pub(super) fn is_undefined(&self, source: Source) -> bool {
        !source.has(Source::DEFERRED) && self.out.producer(source.value()) == Op::Undef
    }

    #[inline]
    pub(super) fn is_vgpr(&self, value: Value) -> bool {
        self.out.ty(value).file == File::Vector
    }

    #[inline]
    pub(super) fn is_literal(&self, value: Value) -> bool {
        self.out.producer(value) == Op::Const && self.out.register(value) == code::register(Location::LITERAL)
    }

    /// Whether the scalar unit can read it. It is not deferred.
    #[inline(always)]
    pub(super) fn is_scalar(&self, source: Source) -> bool {
        !self.is_vgpr(source.value()) && (source.high().is_none() || !self.is_vgpr(source.high()))
    }

    /// Whether it is deferred, and nothing has emitted it since.
    #[inline(always)]
    pub(super) fn is_waiting(&self, source: Source) -> bool {
        source.has(Source::DEFERRED) && self.scratch.sources[source.value()].has(Source::DEFERRED)
    }

    /// The mid-level instruction of a source that is waiting.
    #[inline(always)]
    pub(super) fn deferred(&self, source: Source) -> Option<Inst> {
        self.is_waiting(source).then(|| self.mid.definition(source.value()))
    }

    /// Emits what was deferred.
    #[inline(always)]
    pub(super) fn forced(&mut self, source: Source) -> Source {
        if source.has(Source::DEFERRED) { self.force(source) } else { source }
    }

    #[inline(never)]
    fn force(&mut self, source: Source) -> Source {
        let mid = source.value();
        let Some(inst) = self.deferred(source) else { return self.scratch.sources[mid].signed_like(source) };
        let op = self.mid.op(inst);
        if source.halves() == 0 {
            // The comparison stays deferred, since other users may want it in SCC.
            let mask = self.remembered(Made::Forced, mid.0.into(), |selector| selector.boolean(inst, op).value());
            let is_full = self.out.has(self.out.definition(mask), Modifiers::GLUED);
            return Source::full_mask(mask).without(if is_full { 0 } else { Source::FULL }).signed_like(source);
        }
        let emitted = self.arithmetic(inst, op, mid);
        if source.high().0 == self.block.0 {
            self.set(mid, emitted);
        }
        emitted.signed_like(source)
    }

    /// The 32-bit float that a widened source stands for.
    pub(super) fn converted(&mut self, source: Source) -> Source {
        let half = source.without(Source::WIDENED | Source::SIGN).sized(1);
        let key = u64::from(source.value().0) << 8 | u64::from(half.flags() | Source::WIDENED);
        let value =
            self.remembered(Made::Plain, key, |selector| selector.valu(isa::Op::v_cvt_f32_f16, &[half]).value());
        Source::word(value).signed_like(source)
    }

    /// A source without flags, other than those of a lane mask.
    #[inline(always)]
    pub(super) fn plain(&mut self, source: Source) -> Source {
        if source.flags() & !(Source::FULL | Source::CLEAN) == 0 { source } else { self.apply_flags(source) }
    }

    #[inline(never)]
    fn apply_flags(&mut self, source: Source) -> Source {
        let mut source = self.forced(source);
        if source.has(Source::WIDENED) {
            source = self.converted(source);
        }
        if !source.has(Source::SIGN | Source::HIGH_HALF) {
            return source;
        }
        if source.halves() == 4 {
            let [low, high] = self.words(source.without(Source::SIGN));
            return Source::pair(low.value(), self.plain(high.signed_like(source)).value());
        }
        if source.halves() == 0 {
            let not = native(Op::Native, self.by_wave([isa::Op::s_not_b32, isa::Op::s_not_b64]));
            let mask = self.emit_value(not, self.mask, &[source.value()]);
            return if source.has(Source::FULL) { Source::full_mask(mask) } else { Source::new(mask, 0) };
        }
        let key = u64::from(source.value().0) << 8 | u64::from(source.flags()) | u64::from(source.halves()) << 40;
        let value = self.remembered(Made::Plain, key, |selector| {
            let mut word = selector.as_word(source.value());
            if source.has(Source::HIGH_HALF) {
                let sixteen = selector.uint(16);
                word = selector.word_op(Op::UShr, word, sixteen);
            }
            let sign = 1 << (u32::from(source.halves()) * 16 - 1);
            let (op, bits) = match source.flags() & Source::SIGN {
                0 => return word.value(),
                Source::NEG => (Op::Xor, sign),
                Source::ABS => (Op::And, !sign),
                _ => (Op::Or, sign),
            };
            let bits = selector.uint(bits);
            selector.word_op(op, word, bits).value()
        });
        Source::new(value, source.halves())
    }

    /// A value as the operand of a 32-bit operation. A 16-bit constant has another inline form there.
    #[inline]
    pub(super) fn as_word(&mut self, value: Value) -> Source {
        match self.out.ty(value) {
            Type::B16 => self.uint(self.out.constant(value).unwrap_or(0) as u32),
            _ => Source::word(value),
        }
    }

    /// The low and the high word of a 64-bit source.
    pub(super) fn words(&mut self, source: Source) -> [Source; 2] {
        let source = self.plain(source);
        if source.high().is_some() {
            return [Source::word(source.value()), Source::word(source.high())];
        }
        let ty = Type::B32.in_file(self.out.ty(source.value()).file);
        let words = [(); 2].map(|()| self.out.add_value(ty));
        let constraints = Constraints { tied: 1, flags: Constraints::JOINED_RESULTS, ..Constraints::default() };
        self.emit(Op::Regroup.into(), &[source.value()], &words, constraints);
        words.map(Source::word)
    }

    /// One value that holds `parts`, which are allocated in the file of `ty`.
    pub(super) fn joined(&mut self, ty: Type, parts: [Value; 2]) -> Value {
        let whole = self.out.add_value(ty);
        let constraints = Constraints { joined_operands: 0b10, tied: 1, ..Constraints::default() };
        self.emit(Op::Regroup.into(), &parts, &[whole], constraints);
        whole
    }

    /// A new register of type `ty` with the contents of a constant or of a scalar.
    pub(super) fn fresh(&mut self, ty: Type, value: Value) -> Value {
        if self.out.producer(value) == Op::Undef {
            return self.emit_value(Op::Regroup.into(), ty, &[]);
        }
        let (op, word) = (if ty == VECTOR { isa::Op::v_mov_b32 } else { isa::Op::s_mov_b32 }, self.as_word(value));
        self.emit_value(native(Op::Native, op), ty, &[word.value()])
    }

    /// A value of at most 32 bits in a VGPR.
    #[inline]
    pub(super) fn in_vgpr(&mut self, value: Value) -> Value {
        if self.is_vgpr(value) { value } else { self.copy_in_vgpr(value, 0) }
    }

    /// Copies for different `roles` are different registers.
    fn copy_in_vgpr(&mut self, value: Value, role: u64) -> Value {
        let (made, key) =
            self.out.constant(value).map_or((Made::Vgpr, value.0.into()), |bits| (Made::VgprConstant, bits));
        self.remembered(made, key | role << 32, |selector| selector.fresh(VECTOR, value))
    }

    /// A source of at most 32 bits in the low end of a whole VGPR.
    #[inline(always)]
    pub(super) fn vgpr(&mut self, source: Source) -> Value {
        if source.flags() == 0 && self.out.ty(source.value()) == VECTOR {
            source.value()
        } else {
            self.moved_to_vgpr(source)
        }
    }

    #[inline(never)]
    fn moved_to_vgpr(&mut self, source: Source) -> Value {
        let value = self.plain(source).value();
        if self.out.ty(value) == code::VECTOR_HALF {
            self.valu(isa::Op::v_mov_b32, &[source]).value()
        } else {
            self.in_vgpr(value)
        }
    }

    /// A uniform value of at most 32 bits as a scalar register or a constant.
    #[inline]
    pub(super) fn scalar(&mut self, source: Source) -> Value {
        let value = self.plain(source).value();
        if !self.is_vgpr(value) {
            return value;
        }
        let read = |selector: &mut Self| selector.valu(isa::Op::v_readfirstlane_b32, &[Source::word(value)]).value();
        self.remembered(Made::Sgpr, value.0.into(), read)
    }

    /// As `scalar`, but never a literal.
    pub(super) fn sgpr_or_inline(&mut self, source: Source) -> Value {
        let value = self.scalar(source);
        if self.is_literal(value) { self.sgpr_constant(value) } else { value }
    }

    /// As `scalar`, but always an allocated register.
    pub(super) fn sgpr(&mut self, source: Source) -> Value {
        let value = self.scalar(source);
        if self.out.ty(value).is_allocated() { value } else { self.fresh(SCALAR, value) }
    }

    pub(super) fn sgpr_constant(&mut self, constant: Value) -> Value {
        // An undefined value must not pass for zero later.
        let bits = self.out.constant(constant).unwrap_or(u64::MAX);
        self.remembered(Made::SgprConstant, bits, |selector| selector.fresh(SCALAR, constant))
    }

    /// Adds words as a group of VGPRs. Each needs a place of its own, so only like groups share copies.
    pub(super) fn push_vgprs(&mut self, operands: &mut Grouped, words: &[Source]) {
        for (index, &word) in words.iter().enumerate() {
            if word.flags() == 0 && self.out.ty(word.value()) == VECTOR {
                operands.push_joined(word.value(), index > 0);
                continue;
            }
            let plain = self.plain(word);
            let is_own = words.len() > 1 && !self.is_vgpr(plain.value());
            operands.push_joined(
                if is_own { self.copy_in_vgpr(plain.value(), 1 + index as u64) } else { self.vgpr(plain) },
                index > 0,
            );
        }
    }

    #[inline(always)]
    pub(super) fn is_whole_scalar(&self, source: Source) -> bool {
        source.high().is_none() && source.flags() == 0 && self.is_scalar(source)
    }

    /// Adds a uniform source of 64 bits or more as a scalar operand.
    pub(super) fn push_sgprs(&mut self, operands: &mut Grouped, source: Source) {
        if self.is_whole_scalar(source) {
            return operands.push(source.value());
        }
        for (index, word) in self.words(source).into_iter().enumerate() {
            operands.push_joined(self.sgpr(word), index > 0);
        }
    }

    /// The inline form of a 64-bit constant.
    pub(super) fn inline64(&mut self, source: Source) -> Option<Value> {
        let bits = self.constant_of(source)?;
        Location::inline64(bits, self.device.generation)?;
        Some(code::add_constant(self.out, self.device, Type::B64, bits))
    }
}
