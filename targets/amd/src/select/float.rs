//! Float arithmetic and conversions.

use super::Selector;
use super::source::Source;
use crate::code::{self, native};
use crate::isa::{self, Form, Generation};
use kiln_engine::ir::{FpMode, Modifiers, Op, Operands, Opsel, Traits, Type, Uses};
use kiln_engine::{Inst, Value};
use kiln_passes::evaluate::from_f64;

/// The vector instructions for 16, 32 and 64 bits, and the scalar one for 32. `v_nop` stands where there is none.
#[rustfmt::skip]
#[inline]
fn instructions(op: Op) -> [isa::Op; 4] {
    use isa::Op::*;
    match op {
        Op::FAdd => [v_add_f16, v_add_f32, v_add_f64, s_add_f32],
        Op::FMul => [v_mul_f16, v_mul_f32, v_mul_f64, s_mul_f32],
        Op::FFma => [v_fma_f16, v_fma_f32, v_fma_f64, v_nop],
        Op::FMin => [v_min_f16, v_min_f32, v_min_f64, s_min_f32],
        Op::FMax => [v_max_f16, v_max_f32, v_max_f64, s_max_f32],
        Op::FFloor => [v_floor_f16, v_floor_f32, v_floor_f64, s_floor_f32],
        Op::FCeil => [v_ceil_f16, v_ceil_f32, v_ceil_f64, s_ceil_f32],
        Op::FTrunc => [v_trunc_f16, v_trunc_f32, v_trunc_f64, s_trunc_f32],
        Op::FRoundEven => [v_rndne_f16, v_rndne_f32, v_rndne_f64, s_rndne_f32],
        Op::FFract => [v_fract_f16, v_fract_f32, v_fract_f64, v_nop],
        Op::FRcp => [v_rcp_f16, v_rcp_f32, v_rcp_f64, v_nop],
        Op::FRsq => [v_rsq_f16, v_rsq_f32, v_rsq_f64, v_nop],
        Op::FSqrt => [v_sqrt_f16, v_sqrt_f32, v_nop, v_nop],
        Op::FExp2 => [v_exp_f16, v_exp_f32, v_nop, v_nop],
        Op::FLog2 => [v_log_f16, v_log_f32, v_nop, v_nop],
        Op::FSin => [v_sin_f16, v_sin_f32, v_nop, v_nop],
        Op::FCos => [v_cos_f16, v_cos_f32, v_nop, v_nop],
        Op::FLdexp => [v_ldexp_f16, v_ldexp_f32, v_ldexp_f64, v_nop],
        Op::FrexpMantissa => [v_frexp_mant_f16, v_frexp_mant_f32, v_frexp_mant_f64, v_nop],
        Op::FrexpExponent => [v_nop, v_frexp_exp_i32_f32, v_frexp_exp_i32_f64, v_nop],
        Op::FToI => [v_nop, v_cvt_i32_f32, v_cvt_i32_f64, s_cvt_i32_f32],
        Op::FToU => [v_nop, v_cvt_u32_f32, v_cvt_u32_f64, s_cvt_u32_f32],
        Op::IToF => [v_nop, v_cvt_f32_i32, v_cvt_f64_i32, s_cvt_f32_i32],
        Op::UToF => [v_nop, v_cvt_f32_u32, v_cvt_f64_u32, s_cvt_f32_u32],
        _ => [v_nop; 4],
    }
}

#[inline]
fn instruction(op: Op, halves: u8) -> isa::Op {
    instructions(op)[usize::from(halves / 2)]
}

const OUTPUT_SCALES: [f32; 3] = [2.0, 4.0, 0.5];

impl Selector<'_> {
    pub(super) fn fp_mode(&self) -> FpMode {
        self.mid.get(self.block)
    }

    #[inline(always)]
    fn is_exact(&self, inst: Inst) -> bool {
        self.mid.has(inst, Modifiers::EXACT)
    }

    pub(super) fn has_scalar_floats(&self) -> bool {
        self.device.generation >= Generation::Gfx11_5
    }

    /// Mixed precision flushes 16-bit denormals before GFX10, where it is not used.
    fn has_mix(&self) -> bool {
        self.device.generation >= Generation::Gfx10
    }

    pub(super) fn choose_multiply_add(&self) -> Option<isa::Op> {
        let prefers_mad = self.device.generation < Generation::Gfx10 && !self.fp_mode().keep_denormals_32;
        match prefers_mad && self.device.has(isa::Op::v_mad_f32) {
            true => Some(isa::Op::v_mad_f32),
            false => self.device.fast_fma32.then_some(isa::Op::v_fma_f32),
        }
    }

    /// The multiply-add that is as quick as an addition, if there is one.
    #[inline(always)]
    fn multiply_add(&self, halves: u8) -> Option<isa::Op> {
        if halves == 2 { self.quick_multiply_add } else { Some(instruction(Op::FFma, halves)) }
    }

    #[inline(always)]
    pub(super) fn defers_product(&self, inst: Inst, uses: Uses, halves: u8) -> bool {
        uses.user == Op::FAdd && !self.is_exact(inst) && self.multiply_add(halves).is_some()
    }

    #[inline(never)]
    pub(super) fn float_or_deferred(&mut self, inst: Inst, op: Op, result: Value) -> Source {
        match self.defers_float(inst, op, result) {
            true => Source::deferred(result, self.mid.ty(result), self.block),
            false => self.float(inst, op, result),
        }
    }

    #[inline(always)]
    fn defers_float(&mut self, inst: Inst, op: Op, result: Value) -> bool {
        let (halves, uses) = (self.mid.ty(result).halves, self.mid.get::<Uses>(result));
        match (op, uses.user) {
            _ if halves == 1 && self.is_paired(result) => true,
            (Op::FMul, _) => self.defers_product(inst, uses, halves),
            (Op::FMin | Op::FMax, Op::FMin | Op::FMax) => {
                let has_three = halves == 2 || halves == 1 && self.device.has(isa::Op::v_min3_f16);
                uses.count == 1 && has_three && !self.operands(inst).iter().any(|source| source.has(Source::DEFERRED))
            }
            _ => false,
        }
    }

    #[inline(always)]
    pub(super) fn float(&mut self, inst: Inst, op: Op, result: Value) -> Source {
        let ([a, b], [_, _, c]) = (self.two_operands(inst), self.mid.get::<Operands>(inst).0.padded());
        match op {
            Op::FFma => self.multiply_and_add(inst, a, b, c),
            Op::FMul if Source::are_words(&[a, b]) && self.out.producer(b.value()) != Op::Const => {
                self.sum_or_product(Op::FMul, a, b)
            }
            Op::FMul => self.multiply(inst, a, b),
            Op::FAdd if Source::are_words(&[a, b]) => self.sum_or_product(Op::FAdd, a, b),
            Op::FAdd => self.add(inst, a, b),
            _ => self.other_float(inst, op, result, a, b),
        }
    }

    #[inline(always)]
    fn multiply_and_add(&mut self, inst: Inst, a: Source, b: Source, addend: Value) -> Source {
        let c = self.get(addend);
        match self.multiply_add(c.halves()).filter(|_| !self.is_exact(inst)) {
            Some(quick) if Source::are_words(&[a, b, c]) => self.valu_of(quick, [a, b, c]),
            Some(quick) => self.fused(quick, a, b, c),
            None if self.mid.has(inst, Modifiers::SEPARABLE) => {
                let product = self.multiply(inst, a, b);
                self.add(inst, product, c)
            }
            None => self.fused(instruction(Op::FFma, c.halves()), a, b, c),
        }
    }

    #[inline(never)]
    fn other_float(&mut self, inst: Inst, op: Op, result: Value, a: Source, b: Source) -> Source {
        let ty = self.mid.ty(result);
        let special = match op {
            Op::FNeg => Some(a.negated()),
            Op::FAbs => Some(a.absolute()),
            Op::FSat => Some(self.saturate(inst, a)),
            Op::FMin | Op::FMax => self.min_max3(op, a, b),
            Op::FToF | Op::FToHalfEven | Op::FToHalfZero => Some(self.convert_float(op, result, a)),
            Op::FToI | Op::FToU
                if self.mid.is_uniform(result) && !self.mid.get::<Uses>(result).user.is(Traits::FLOAT) =>
            {
                // What follows is integer work, which the scalar unit can take over.
                let converted = self.simple_float(op, a.halves(), &[a]);
                converted.value().is_some().then(|| Source::word(self.scalar(converted)))
            }
            Op::UToF if ty == Type::B32 => self.byte_to_float(a),
            Op::FSin | Op::FCos if self.device.generation < Generation::Gfx9 => {
                // The old chips only take angles within 256 turns.
                let turn = self.valu(instruction(Op::FFract, ty.halves), &[a]);
                Some(self.valu(instruction(op, ty.halves), &[turn]))
            }
            Op::FLdexp if ty == Type::B16 => {
                let [least, most] = [-0x8000i32, 0x7fff].map(|bound| self.uint(bound as u32));
                let exponent = self.valu(isa::Op::v_med3_i32, &[b, least, most]);
                Some(self.valu(isa::Op::v_ldexp_f16, &[a, Source::new(exponent.value(), 1)]))
            }
            Op::FrexpExponent if a.halves() == 1 => {
                let wide = self.valu(isa::Op::v_cvt_f32_f16, &[a]);
                Some(self.valu(isa::Op::v_frexp_exp_i32_f32, &[wide]))
            }
            _ => None,
        };
        let made = special.unwrap_or_else(|| {
            let halves = if matches!(op, Op::IToF | Op::UToF) { ty.halves } else { a.halves() };
            self.simple_float(op, halves, &[a, b][..1 + usize::from(b.value().is_some())])
        });
        if self.bounds_miss_flush(ty.halves) && matches!(op, Op::FMin | Op::FMax) {
            return self.flushed(made, isa::Modifiers::default());
        }
        made
    }

    /// Before GFX9, minima and maxima pass denormals on in every mode.
    fn bounds_miss_flush(&self, halves: u8) -> bool {
        self.mid.info.must_flush & halves != 0 && self.device.generation < Generation::Gfx9
    }

    fn flushed(&mut self, source: Source, modifiers: isa::Modifiers) -> Source {
        let ty = Type::of_bits(u32::from(source.halves()) * 16);
        let one = self.constant_source(ty, from_f64(ty, 1.0, false));
        self.valu_with(instruction(Op::FMul, ty.halves), modifiers, &[one, source])
    }

    #[inline(never)]
    fn simple_float(&mut self, op: Op, halves: u8, sources: &[Source]) -> Source {
        let row = instructions(op);
        match row[usize::from(halves / 2)] {
            isa::Op::v_nop => Source::NONE,
            _ if halves == 2 && row[3] != isa::Op::v_nop && self.are_scalar_floats(sources) => {
                self.salu(row[3], sources)
            }
            vector => self.valu(vector, sources),
        }
    }

    /// The same as `simple_float`, with a short cut for 32 bits on the vector unit.
    #[inline(always)]
    fn sum_or_product(&mut self, op: Op, a: Source, b: Source) -> Source {
        match a.halves() == 2 && !self.are_scalar_floats(&[a, b]) {
            true => self.valu_of(instruction(op, 2), [a, b]),
            false => self.simple_float(op, a.halves(), &[a, b]),
        }
    }

    #[inline(always)]
    fn are_scalar_floats(&self, sources: &[Source]) -> bool {
        self.has_scalar_floats() && sources.iter().all(|&source| source.flags() == 0 && self.is_scalar(source))
    }

    /// The factors of a deferred product, with its sign.
    #[inline(always)]
    fn factors(&mut self, source: Source) -> Option<[Source; 2]> {
        let product = self.deferred(source).filter(|&inst| self.mid.op(inst) == Op::FMul && !self.is_exact(inst))?;
        let [a, b] = self.two_operands(product);
        let [a, b] = if source.has(Source::ABS) { [a.absolute(), b.absolute()] } else { [a, b] };
        Some([a, if source.has(Source::NEG) { b.negated() } else { b }])
    }

    #[inline(never)]
    fn add(&mut self, inst: Inst, mut a: Source, mut b: Source) -> Source {
        if (a.flags() | b.flags()) & Source::DEFERRED != 0 && !self.is_exact(inst) {
            // Of two products, the one that has other users is emitted, and so serves them all.
            let count = |source: Source| self.mid.use_count(source.value());
            if !self.is_waiting(a) || self.is_waiting(b) && count(b) <= count(a) {
                (a, b) = (b, a);
            }
            if let (Some([x, y]), Some(op)) = (self.factors(a), self.multiply_add(a.halves())) {
                return self.fused(op, x, y, b);
            }
        }
        let (a, b) = (self.forced(a), self.forced(b));
        if (a.flags() | b.flags()) & Source::WIDENED != 0 {
            let one = self.uint(1f32.to_bits());
            return self.fused(isa::Op::v_fma_f32, a, one, b);
        }
        let (a, b) = if a.has(Source::NEG) { (b, a) } else { (a, b) };
        match (b.halves(), b.has(Source::NEG)) {
            (2, true) if self.are_scalar_floats(&[a, b.negated()]) => self.salu(isa::Op::s_sub_f32, &[a, b.negated()]),
            (2, true) => self.valu_of(isa::Op::v_sub_f32, [a, b.negated()]),
            (1, true) => self.valu(isa::Op::v_sub_f16, &[a, b.negated()]),
            _ => self.sum_or_product(Op::FAdd, a, b),
        }
    }

    #[inline(never)]
    fn fused(&mut self, op: isa::Op, a: Source, b: Source, c: Source) -> Source {
        let [a, b] = self.sign_into_constant(a, b);
        let (a, b, c) = (self.forced(a), self.forced(b), self.forced(c));
        let mixes = (a.flags() | b.flags() | c.flags()) & Source::WIDENED != 0 && op == isa::Op::v_fma_f32;
        if mixes { self.mixed([a, b, c]) } else { self.valu_of(op, [a, b, c]) }
    }

    /// Factors with as few negations as possible, which would need a longer encoding.
    #[inline(always)]
    fn sign_into_constant(&mut self, a: Source, b: Source) -> [Source; 2] {
        if (a.flags() | b.flags()) & Source::NEG == 0 { [a, b] } else { self.move_signs(a, b) }
    }

    #[inline(never)]
    fn move_signs(&mut self, a: Source, b: Source) -> [Source; 2] {
        let negative = a.has(Source::NEG) != b.has(Source::NEG);
        let (a, b) = (a.without(Source::NEG), b.without(Source::NEG));
        match self.constant_of(b) {
            Some(bits) if negative => {
                let ty = Type::of_bits(u32::from(b.halves()) * 16);
                [a, self.constant_source(ty, bits ^ 1 << (ty.bits() - 1))]
            }
            _ => [if negative { a.negated() } else { a }, b],
        }
    }

    #[inline(never)]
    fn multiply(&mut self, inst: Inst, a: Source, b: Source) -> Source {
        let scale = self.constant_of(b).filter(|_| b.halves() == 2);
        if let Some(scale) = scale
            && let Some(omod) = OUTPUT_SCALES.iter().position(|known| u64::from(known.to_bits()) == scale)
            && !self.fp_mode().keep_denormals_32
            // An output scale loses the sign of a zero.
            && self.mid.info.preserve_specials == 0
            && !self.is_exact(inst)
            // Other users of a deferred product may read the factor itself.
            && !self.scratch.sources[self.mid.result(inst)].has(Source::DEFERRED)
            && let Some(producer) = self.adjustable(self.mid.operand(inst, 0), a)
            && code::machine_op(self.out.get(producer)).is_some_and(|op| op.info().takes_omod())
            // On GFX8 a high half needs SDWA, which has no output scale there.
            && (!self.device.sdwa || self.device.sdwa_scalar || self.out.get::<Opsel>(producer).0 == 0)
            && code::isa_modifiers(self.out.get(producer)).0 < isa::Modifiers::CLAMP.0
        {
            self.add_modifiers(producer, isa::Modifiers::new(0, 0, false, omod as u8 + 1));
            return a;
        }
        let [a, b] = self.sign_into_constant(a, b);
        let (a, b) = (self.forced(a), self.forced(b));
        if (a.flags() | b.flags()) & Source::WIDENED != 0 {
            let negative_zero = self.uint(0).negated();
            return self.valu(isa::Op::v_fma_mix_f32, &[a, b, negative_zero]);
        }
        self.sum_or_product(Op::FMul, a, b)
    }

    /// The vector instruction that gives `source` to no one else, and has room for output modifiers.
    fn adjustable(&self, mid: Value, source: Source) -> Option<Inst> {
        let producer = self.mid.producer(mid);
        let is_own =
            producer.is(Traits::FLOAT) && !matches!(producer, Op::FNeg | Op::FAbs) && self.mid.use_count(mid) == 1;
        let inst = (is_own && source.flags() == 0)
            .then(|| self.out.definition(source.value()))
            .filter(|inst| inst.is_some())?;
        let op = code::machine_op(self.out.get(inst))?;
        let has_literal = self.out.operands(inst).iter().any(|&operand| self.is_literal(operand));
        let has_room = code::form(self.out.get(inst)) == Form::Native && (self.device.vop3_literal || !has_literal);
        let is_same_size = op.info().dst[0].ty.bits() == u32::from(source.halves()) * 16;
        (has_room && is_same_size && op.info().dst[0].ty.is_float() && op.takes_clamp(self.device)).then_some(inst)
    }

    fn add_modifiers(&mut self, inst: Inst, modifiers: isa::Modifiers) {
        self.out.get_mut::<Modifiers>(inst).0 |= u32::from(modifiers.0);
    }

    fn saturate(&mut self, inst: Inst, source: Source) -> Source {
        if let Some(producer) = self.adjustable(self.mid.operand(inst, 0), source) {
            self.add_modifiers(producer, isa::Modifiers::CLAMP);
            return source;
        }
        let source = self.forced(source);
        if self.bounds_miss_flush(source.halves()) {
            return self.flushed(source, isa::Modifiers::CLAMP);
        }
        self.valu_with(instruction(Op::FMax, source.halves()), isa::Modifiers::CLAMP, &[source, source])
    }

    fn min_max3(&mut self, op: Op, a: Source, b: Source) -> Option<Source> {
        use isa::Op::*;
        let (inner, other) = if a.has(Source::DEFERRED) { (a, b) } else { (b, a) };
        let inst = self.deferred(inner.without(if inner.has(Source::ABS) { Source::DEFERRED } else { 0 }))?;
        if !matches!(self.mid.op(inst), Op::FMin | Op::FMax) {
            return None;
        }
        let [x, y, _] = self.operands(inst).map(|source| source.signed_like(inner));
        let size = usize::from(inner.halves() / 2);
        // -min(x, y) is max(-x, -y).
        if (self.mid.op(inst) == op) != inner.has(Source::NEG) {
            let three = if op == Op::FMin { [v_min3_f16, v_min3_f32] } else { [v_max3_f16, v_max3_f32] };
            return Some(self.valu(three[size], &[x, y, other]));
        }
        // Floats of one sign are ordered like their bits.
        let order = |source: Source| {
            let (bits, sign) = (self.constant_of(source)? as i64, 1 << (source.halves() * 16 - 1));
            Some(if bits & sign != 0 { sign - bits } else { bits })
        };
        // A NaN gives the median's lower bound, as a maximum and then a minimum do.
        let ignores_nans = self.mid.info.preserve_specials == 0 && !self.is_exact(inst);
        let is_clamp = |(first, second)| if op == Op::FMin { first <= second } else { second <= first && ignores_nans };
        let both = match op {
            _ if order(y).zip(order(other)).is_some_and(is_clamp) => [v_med3_f16, v_med3_f32],
            Op::FMin => [v_maxmin_f16, v_maxmin_f32],
            _ => [v_minmax_f16, v_minmax_f32],
        };
        self.device.has(both[size]).then(|| self.valu(both[size], &[x, y, other]))
    }

    fn convert_float(&mut self, op: Op, result: Value, source: Source) -> Source {
        use isa::Op::*;
        let uses = self.mid.get::<Uses>(result);
        match (source.halves(), self.mid.ty(result).halves) {
            (1, 2) if self.has_mix() && matches!(uses.user, Op::FAdd | Op::FMul | Op::FFma) => {
                let half = self.forced(source);
                if self.out.ty(half.value()).is_allocated() {
                    half.with(Source::WIDENED).sized(2)
                } else {
                    self.valu(v_cvt_f32_f16, &[half])
                }
            }
            (1, 2) => self.valu(v_cvt_f32_f16, &[source]),
            (2, 4) => self.valu(v_cvt_f64_f32, &[source]),
            (4, 2) => self.valu(v_cvt_f32_f64, &[source]),
            (2, 1) if op == Op::FToHalfZero && !self.fp_mode().toward_zero_16_64 => {
                let zero = self.uint(0);
                Source::new(self.valu(v_cvt_pkrtz_f16_f32, &[source, zero]).value(), 1)
            }
            (2, 1) if op == Op::FToHalfEven && self.fp_mode().toward_zero_16_64 => {
                self.valu_as(native(Op::Native, v_cvt_f16_f32).flagged(code::ROUND_TO_EVEN), v_cvt_f16_f32, &[source])
            }
            (2, 1) => self.valu(v_cvt_f16_f32, &[source]),
            _ => Source::NONE,
        }
    }

    /// Converts one byte of a word without extracting it first.
    fn byte_to_float(&mut self, source: Source) -> Option<Source> {
        use isa::Op::*;
        let extract = self.deferred(source).filter(|_| !source.has(Source::SIGN))?;
        let (word, byte) = self.byte_of(extract)?;
        let word = self.get(word);
        Some(
            self.valu([v_cvt_f32_ubyte0, v_cvt_f32_ubyte1, v_cvt_f32_ubyte2, v_cvt_f32_ubyte3][byte as usize], &[word]),
        )
    }
}
