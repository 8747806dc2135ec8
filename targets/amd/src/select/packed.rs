//! Packed 16-bit arithmetic, from GFX9.
//!
//! The search starts at each `pack` of two halves and goes up through pairs of like operations, for as long as their
//! operands are at hand in one register each. Those operations are deferred, and the `pack` emits each pair as one.

use super::Selector;
use super::source::Source;
use crate::isa;
use kiln_engine::Value;
use kiln_engine::ir::{Modifiers, Op, Operands, Opsel, Type};

/// The longest chain of pairs. All of it waits for its `pack`, which keeps its inputs alive.
const DEPTH: u32 = 6;

/// What the low and the high lane take.
type Pair = [Value; 2];

#[derive(Default)]
pub(super) struct Pairing {
    /// By mid-level value: it waits for its partner. Empty until the shader turns out to have 16-bit arithmetic.
    is_paired: Vec<bool>,
}

impl Pairing {
    pub(super) fn reset(&mut self) {
        self.is_paired.clear();
    }
}

fn instruction(op: Op) -> Option<isa::Op> {
    Some(match op {
        Op::FAdd => isa::Op::v_pk_add_f16,
        Op::FMul => isa::Op::v_pk_mul_f16,
        Op::FFma => isa::Op::v_pk_fma_f16,
        Op::FMin => isa::Op::v_pk_min_f16,
        Op::FMax => isa::Op::v_pk_max_f16,
        _ => return None,
    })
}

impl Selector<'_> {
    /// Whether a 16-bit result is one of a pair.
    pub(super) fn is_paired(&mut self, value: Value) -> bool {
        let mid = self.mid;
        if self.scratch.pairing.is_paired.is_empty() {
            self.scratch.pairing.is_paired.resize(mid.count::<Value>(), false);
            let packs = mid.order.iter().filter(|&&inst| mid.op(inst) == Op::Pack && self.device.packed_math);
            for &pack in packs {
                let pair = [mid.operand(pack, 0), mid.operand(pack, 1)];
                if mid.ty(pair[0]) == Type::B16 && self.can_compute(pair, DEPTH) {
                    self.mark(pair);
                }
            }
        }
        self.scratch.pairing.is_paired[value.index()]
    }

    /// The pair without its negations, and those as a bit for each lane.
    fn unsigned(&self, mut pair: Pair) -> (Pair, [bool; 2]) {
        let negated = pair.map(|value| self.mid.producer(value) == Op::FNeg);
        for lane in (0..2).filter(|&lane| negated[lane]) {
            pair[lane] = self.mid.operand(self.mid.definition(pair[lane]), 0);
        }
        (pair, negated)
    }

    /// The operands of two like operations, slot by slot.
    fn operand_pairs(&self, pair: Pair) -> impl Iterator<Item = Pair> + use<> {
        let [low, high] = pair.map(|value| self.mid.get::<Operands>(self.mid.definition(value)).0.padded());
        low.into_iter().zip(high).map(Pair::from).filter(|pair| pair[0].is_some())
    }

    /// The value whose register holds this half.
    fn holder(&self, half: Value) -> Value {
        match self.mid.producer(half) {
            Op::Low | Op::High => self.mid.operand(self.mid.definition(half), 0),
            _ => half,
        }
    }

    fn is_at_hand(&self, [low, high]: Pair) -> bool {
        self.holder(low) == self.holder(high) || [low, high].iter().all(|&half| self.mid.constant(half).is_some())
    }

    fn can_compute(&self, pair: Pair, depth: u32) -> bool {
        let (mid, op) = (self.mid, self.mid.producer(pair[0]));
        let is_available = |operands: Pair| {
            let (operands, _) = self.unsigned(operands);
            self.is_at_hand(operands) || self.can_compute(operands, depth - 1)
        };
        depth > 0
            && instruction(op).is_some()
            && mid.producer(pair[1]) == op
            && pair.iter().all(|&value| mid.use_count(value) == 1)
            && self.operand_pairs(pair).all(is_available)
    }

    fn mark(&mut self, pair: Pair) {
        pair.iter().for_each(|value| self.scratch.pairing.is_paired[value.index()] = true);
        for operands in self.operand_pairs(pair) {
            let (operands, _) = self.unsigned(operands);
            if !self.is_at_hand(operands) {
                self.mark(operands);
            }
        }
    }

    /// Whether both wait in this block for each other.
    fn are_waiting(&self, pair: Pair) -> bool {
        let waits = |value: Value| {
            let source = self.scratch.sources[value];
            source.has(Source::DEFERRED)
                && source.high().0 == self.block.0
                && self.scratch.pairing.is_paired[value.index()]
        };
        !self.scratch.pairing.is_paired.is_empty() && waits(pair[0]) && waits(pair[1])
    }

    /// The word that holds the results of both operations, if they were paired.
    pub(super) fn packed(&mut self, pair: Pair) -> Option<Source> {
        if !self.are_waiting(pair) || !self.can_compute(pair, DEPTH) {
            return None;
        }
        let mut op = instruction(self.mid.producer(pair[0]))?;
        let mut slots: smallvec::SmallVec<[_; 3]> = self.operand_pairs(pair).map(|pair| self.unsigned(pair)).collect();
        let contracts =
            |pair: Pair| pair.iter().all(|&value| !self.mid.has(self.mid.definition(value), Modifiers::EXACT));
        let is_product = |&(pair, _): &(Pair, _)| {
            !self.is_at_hand(pair) && self.mid.producer(pair[0]) == Op::FMul && contracts(pair)
        };
        if let Some(slot) = slots.iter().position(is_product).filter(|_| op == isa::Op::v_pk_add_f16 && contracts(pair))
        {
            let (product, negated) = slots.remove(slot);
            slots.insert_many(0, self.operand_pairs(product).map(|pair| self.unsigned(pair)));
            slots[0].1 = [0, 1].map(|lane| slots[0].1[lane] != negated[lane]);
            op = isa::Op::v_pk_fma_f16;
        }
        let (mut sources, mut opsel, mut signs) = ([Source::NONE; 3], 0, [0; 2]);
        for (slot, &(operands, negated)) in slots.iter().enumerate() {
            let (word, [low, high]) = self.packed_operand(operands);
            sources[slot] = Source::word(word);
            opsel |= (u8::from(low) | u8::from(high) << 4) << slot;
            signs = [0, 1].map(|lane| signs[lane] | u8::from(negated[lane]) << slot);
        }
        let result = self.valu_with(op, isa::Modifiers::new(signs[0], signs[1], false, 0), &sources[..slots.len()]);
        self.out.set(self.out.definition(result.value()), Opsel(opsel));
        Some(result)
    }

    /// A register with both halves, and whether each lane takes its high one.
    fn packed_operand(&mut self, pair: Pair) -> (Value, [bool; 2]) {
        if let [Some(low), Some(high)] = pair.map(|half| self.mid.constant(half)) {
            let half = self.get(pair[0]).value();
            if low == high && !self.is_literal(half) {
                return (half, [false; 2]);
            }
            let both = self.constant((high << 16 | low) as u32);
            return (self.sgpr_constant(both), [false, true]);
        }
        if self.is_at_hand(pair) {
            let whole = self.get(self.holder(pair[0]));
            let register = self.plain(whole).value();
            let register = if self.is_literal(register) { self.sgpr_constant(register) } else { register };
            return (register, pair.map(|half| self.mid.producer(half) == Op::High));
        }
        let word = self.packed(pair).unwrap_or_else(|| {
            let [low, high] = pair.map(|half| self.get(half));
            self.pack_halves(low, high)
        });
        (word.value(), [false, true])
    }
}
