//! Counts a loop's iterations by running the arithmetic that its breaks depend on.

use crate::dead_code::break_blocks;
use crate::evaluate::{evaluate, sign_extend};
use kiln_engine::ir::*;
use kiln_engine::{Block, Shader, Value};
use smallvec::SmallVec;
use std::cmp::Ordering;

const MAX_NODES: usize = 32;
/// A limit that is known to be no more than this can end a loop that is worth unrolling.
const MAX_BOUND: i64 = 1024;
/// Only a loop's first breaks and its last are tried.
const MAX_BREAKS: usize = 4;

/// No lane passes the break that ends `last_break` after `count` whole iterations.
#[derive(Clone, Copy)]
pub(super) struct Trips {
    pub count: u32,
    pub last_break: Block,
    /// Whether no lane can leave earlier.
    pub is_exact: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    /// Not followed further. Where its bits are unknown, it is at most these as unsigned and as signed.
    Leaf(u64, i64),
    Counter {
        next: usize,
    },
    Apply(Op, [usize; 3]),
}

const UNBOUNDED: Kind = Kind::Leaf(u64::MAX, i64::MAX);
/// The node of all that is not known.
const UNKNOWN: usize = 0;

#[derive(Clone, Copy)]
pub(super) struct Node {
    value: Value,
    kind: Kind,
    bits: Option<u64>,
    /// Of a counter, in the coming iteration.
    next_bits: Option<u64>,
    /// Whether it changes with a counter that is known.
    varies: bool,
}

/// During a rebuild: the new shader, and the copies of what lies before the loop.
type Rebuilt<'a> = Option<(&'a Shader, &'a [Value])>;

/// The part of a loop on which one value depends. Operands come before their users.
pub(super) struct Slice<'a> {
    source: &'a Shader,
    /// The block of each instruction.
    homes: &'a [Block],
    header: Block,
    rebuilt: Rebuilt<'a>,
    nodes: &'a mut Vec<Node>,
    /// A bit for each node that varies, and for each of those that is a counter.
    varying: u64,
    counters: u64,
    /// The openers of the outer loops whose counters were taken at their first values.
    pub guessed: SmallVec<[Block; 4]>,
}

impl<'a> Slice<'a> {
    pub(super) fn new(
        source: &'a Shader,
        homes: &'a [Block],
        opener: Block,
        rebuilt: Rebuilt<'a>,
        nodes: &'a mut Vec<Node>,
    ) -> Self {
        Slice {
            source,
            homes,
            header: opener.next(),
            rebuilt,
            nodes,
            varying: 0,
            counters: 0,
            guessed: SmallVec::new(),
        }
    }

    /// The fewest trips that any break allows, if that is at most `limit`.
    pub(super) fn trips(&mut self, mut limit: u32) -> Option<Trips> {
        let (source, mut best, mut guessed, mut is_exact) = (self.source, None, SmallVec::new(), true);
        let mut breaks = break_blocks(source, self.header.previous());
        let first: SmallVec<[Block; MAX_BREAKS]> = breaks.by_ref().take(MAX_BREAKS).collect();
        for last_break in first.into_iter().chain(breaks.last()) {
            let root = self.cut(source.operand(source.terminator(last_break), 0));
            let last = if self.nodes[root].varies { limit } else { 0 };
            if let Some(count) = (0..=last).find(|_| {
                let leaves = self.step(root);
                is_exact &= leaves.is_some();
                leaves == Some(1)
            }) {
                (best, guessed) = (Some((count, last_break)), std::mem::take(&mut self.guessed));
                let Some(fewer) = count.checked_sub(1) else { break };
                limit = fewer;
            }
        }
        self.guessed = guessed;
        best.map(|(count, last_break)| Trips { count, last_break, is_exact })
    }

    /// If unrolling makes the value a constant: whether that takes this loop, besides those that are `guessed`.
    pub(super) fn becomes_constant(&mut self, value: Value) -> Option<bool> {
        let root = self.cut(value);
        self.step(root).and(self.step(root)).map(|_| self.nodes[root].varies)
    }

    fn cut(&mut self, value: Value) -> usize {
        self.guessed.clear();
        self.nodes.clear();
        (self.varying, self.counters) = (0, 0);
        self.nodes.push(Node { value: Value::NONE, kind: UNBOUNDED, bits: None, next_bits: None, varies: false });
        let root = self.add(value, 0);
        let mut index = 0;
        while let Some(&node) = self.nodes.get(index) {
            if matches!(node.kind, Kind::Counter { .. }) && node.bits.is_some() {
                let next = self.add(self.source.operand(self.source.definition(node.value), 1), 0);
                self.nodes[index].kind = Kind::Counter { next };
            }
            index += 1;
        }
        root
    }

    fn add(&mut self, value: Value, depth: u32) -> usize {
        if let Some(known) = self.nodes.iter().position(|node| node.value == value) {
            return known;
        }
        if depth > 6 || self.nodes.len() >= MAX_NODES - 8 {
            return UNKNOWN;
        }
        let (source, Definition { inst, op }) = (self.source, self.source.get(value));
        let home = if inst.is_some() { self.homes[inst.index()] } else { Block(0) };
        let before_home = || source.op(source.terminator(home.previous()));
        let (kind, bits) = match self.rebuilt {
            Some((rebuilt, copies)) if home < self.header && copies[value.index()].is_some() => {
                leaf(rebuilt, copies[value.index()])
            }
            _ if op == Op::Phi && before_home() == Op::Loop => {
                let first = self.add(source.operand(inst, 0), depth + 1);
                self.guessed.extend((home < self.header && self.nodes[first].bits.is_some()).then(|| home.previous()));
                match home.cmp(&self.header) {
                    Ordering::Less => (UNBOUNDED, self.nodes[first].bits),
                    Ordering::Equal => (Kind::Counter { next: UNKNOWN }, self.nodes[first].bits),
                    Ordering::Greater => return UNKNOWN,
                }
            }
            _ if op == Op::Phi && before_home() == Op::EndIf => {
                let marker = source.terminator(source.get::<Construct>(home.previous()).opener);
                let operands = [source.operand(marker, 0), source.operand(inst, 0), source.operand(inst, 1)];
                self.apply(Op::Select, value, operands, depth)
            }
            _ if op.is(Traits::ARITHMETIC) => {
                match self.apply(op, value, source.get::<Operands>(inst).0.padded(), depth) {
                    (_, None) if home < self.header => leaf(source, value),
                    applied => applied,
                }
            }
            _ => leaf(source, value),
        };
        let varies = match kind {
            Kind::Leaf(..) => false,
            Kind::Counter { .. } => bits.is_some(),
            Kind::Apply(op, operands) => {
                let [a, b, c] = operands.map(|index| &self.nodes[index]);
                let is_bounded = matches!(b.kind, Kind::Leaf(_, ..=MAX_BOUND)) && (Op::ILt..=Op::UGe).contains(&op);
                let is_usable = |node: &Node| node.varies || node.bits.is_some();
                let needs_all = bits.is_none() && !is_bounded && !matches!(op, Op::And | Op::Or | Op::Select);
                let count = op.info().operands.unwrap_or(0).into();
                (a.varies || b.varies || c.varies) && (!needs_all || [a, b, c].into_iter().take(count).all(is_usable))
            }
        };
        self.varying |= u64::from(varies) << self.nodes.len();
        self.counters |= u64::from(varies && matches!(kind, Kind::Counter { .. })) << self.nodes.len();
        self.nodes.push(Node { value, kind, bits, next_bits: None, varies });
        self.nodes.len() - 1
    }

    fn apply(&mut self, op: Op, value: Value, operands: [Value; 3], depth: u32) -> (Kind, Option<u64>) {
        let operands = operands.map(|operand| if operand.is_some() { self.add(operand, depth + 1) } else { UNKNOWN });
        (Kind::Apply(op, operands), self.compute(op, value, operands))
    }

    fn compute(&self, op: Op, value: Value, operands: [usize; 3]) -> Option<u64> {
        let (a, b, c) = (&self.nodes[operands[0]], &self.nodes[operands[1]], &self.nodes[operands[2]]);
        let ty = self.source.ty(value);
        match (op, a.bits, b.bits, b.kind) {
            (Op::Select, Some(truth), ..) => [c.bits, b.bits][truth as usize & 1],
            (Op::Or, ..) if [a.bits, b.bits].contains(&Some(ty.mask())) => Some(ty.mask()),
            (Op::And, ..) if [a.bits, b.bits].contains(&Some(0)) => Some(0),
            (Op::UGe | Op::ULt, Some(bits), None, Kind::Leaf(max, _)) if bits >= max => Some((op == Op::UGe).into()),
            (Op::IGe | Op::ILt, Some(bits), None, Kind::Leaf(_, max)) => {
                (sign_extend(bits, self.source.ty(a.value).bits()) >= max).then_some((op == Op::IGe).into())
            }
            _ => {
                let count = op.info().operands.unwrap_or(0);
                let bits = [a.bits?, if count > 1 { b.bits? } else { 0 }, if count > 2 { c.bits? } else { 0 }];
                Some(evaluate(op, ty, self.source.ty(a.value), bits, self.source.info.fp_mode))
            }
        }
    }

    /// Gives the root's bits in this iteration, and moves on to the next.
    fn step(&mut self, root: usize) -> Option<u64> {
        let result = self.nodes[root].bits;
        // All counters move at once, since one may feed another.
        for index in members(self.counters) {
            if let Kind::Counter { next } = self.nodes[index].kind {
                self.nodes[index].next_bits = self.nodes[next].bits;
            }
        }
        for index in members(self.varying) {
            let node = &self.nodes[index];
            self.nodes[index].bits = match node.kind {
                Kind::Apply(op, operands) => self.compute(op, node.value, operands),
                _ => node.next_bits,
            };
        }
        result
    }
}

fn members(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let member = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        member
    })
}

fn leaf(shader: &Shader, value: Value) -> (Kind, Option<u64>) {
    let max = if shader.ty(value) == Type::B32 { shader.get::<Bounds>(value).max.into() } else { u64::MAX };
    let limit =
        (shader.producer(value) == Op::IMin).then(|| shader.constant(shader.operand(shader.definition(value), 1)));
    let signed = limit.flatten().map(|bits| sign_extend(bits, shader.ty(value).bits()));
    (Kind::Leaf(max, signed.unwrap_or(max.min(i64::MAX as u64) as i64)), shader.constant(value))
}
