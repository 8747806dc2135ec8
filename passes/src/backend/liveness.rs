//! Liveness and register pressure of machine code.
//!
//! Fills `LiveIn`, `EntryPressure`, `Kills`, the plan's `pressure`, and whether each result is used at all (a count of
//! one or zero in `Uses`); removable instructions whose results are dead go. Vector values follow the edges of one lane.
//! Scalar ones follow the wave, which runs both branches of a divergent `if`.
//!
//! One backward walk does it, with no fixed point: what is live at a loop's header is live throughout the loop, so each
//! outermost loop is walked once to find that and once more to apply it.

use super::demand::{is_constrained, peak};
use fixedbitset::FixedBitSet;
use kiln_engine::ir::*;
use kiln_engine::machine::{Pressure, RegisterPlan};
use kiln_engine::store::Code;
use kiln_engine::{Block, Inst, Result, Shader, System, Value};

pub struct Liveness;

/// The components that liveness fills.
pub type LivenessResults<'a> = (&'a mut LiveIn, &'a mut EntryPressure, &'a mut Kills, &'a mut Uses);

impl System for Liveness {
    const NAME: &'static str = "liveness";
    type Query<'a> = (&'a mut Code, &'a Constraints, LivenessResults<'a>);
    type Scratch = LivenessScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut LivenessScratch, _: &mut Shader) -> Result<()> {
        shader.with_resource(|shader, plan| scratch.analyse(shader, plan));
        Ok(())
    }
}

const WORD: usize = usize::BITS as usize;

/// Calls `visit` with each index whose bit differs, and whether it is set in `new`. Missing words are zero.
#[inline]
pub(super) fn for_each_change(old: &[usize], new: &[usize], mut visit: impl FnMut(usize, bool)) {
    for index in 0..old.len().max(new.len()) {
        let word = new.get(index).copied().unwrap_or(0);
        let mut changed = word ^ old.get(index).copied().unwrap_or(0);
        while changed != 0 {
            let bit = changed.trailing_zeros() as usize;
            visit(index * WORD + bit, word >> bit & 1 != 0);
            changed &= changed - 1;
        }
    }
}

#[inline]
pub(super) fn live_in(shader: &Shader, block: Block) -> &[usize] {
    shader.column::<LiveIn>()[block.index()].0.as_slice()
}

/// A pressure that is not negative, in one word so that both files add at once.
#[derive(Clone, Copy, Default)]
struct Halves(u64);

impl Halves {
    #[inline]
    fn of(ty: Type) -> Halves {
        Halves(u64::from(ty.halves).unbounded_shl(32 * ty.file as u32))
    }

    #[inline]
    fn unpack(self) -> Pressure {
        Pressure([self.0 as i32, (self.0 >> 32) as i32])
    }
}

#[derive(Clone, Copy)]
struct State {
    size: Halves,
    /// Its place in the plan's `crossing`, or zero.
    crossing: u32,
    /// Always set for a value that takes no register, so that it is never killed.
    is_live: bool,
}

#[derive(Default)]
pub struct LivenessScratch {
    /// By value.
    states: Vec<State>,
    /// The live values that have a crossing index.
    live: Vec<usize>,
    next: Vec<usize>,
    /// The crossing values that are scalar.
    scalar: Vec<usize>,
    /// The values that became live in this block.
    fresh: Vec<Value>,
    /// The headers of the loops around this block.
    headers: Vec<Block>,
    pressure: Halves,
    found_dead: bool,
    old_order: Vec<Inst>,
}

impl LivenessScratch {
    pub(super) fn analyse(&mut self, shader: &mut Shader, plan: &mut RegisterPlan) {
        self.states.clear();
        let state = |&ty: &Type| State { size: Halves::of(ty), crossing: 0, is_live: !ty.is_allocated() };
        self.states.extend(shader.column::<Type>().iter().map(state));
        for words in [&mut self.live, &mut self.scalar] {
            words.clear();
            words.push(0);
        }
        self.headers.clear();
        self.pressure = Halves::default();
        self.found_dead = false;
        plan.crossing.clear();
        plan.crossing.push(Value::NONE);
        plan.crossing_index.clear();
        plan.crossing_index.resize(shader.count::<Value>(), 0);
        plan.pressure = Pressure::default();

        for block in shader.blocks().rev() {
            let marker = shader.op(shader.terminator(block));
            if marker == Op::EndLoop {
                let header = shader.get::<Construct>(block).opener.next();
                if self.headers.is_empty() {
                    for inner in (header.0..=block.0).rev().map(Block) {
                        self.walk::<false>(shader, plan, inner);
                    }
                } else if let Some(outer) = self.headers.last() {
                    let (before, after) = shader.column_mut::<LiveIn>().split_at_mut(header.index());
                    after[0].0.union_with(&before[outer.index()].0);
                }
                self.headers.push(header);
            }
            self.walk::<true>(shader, plan, block);
            self.headers.pop_if(|header| *header == block);
        }
        if self.found_dead {
            shader.rewrite_order(&mut self.old_order, |shader, _, insts| {
                shader.order.extend(insts.iter().filter(|inst| inst.is_some()));
            });
        }
    }

    /// Makes the live set that of the block's end.
    fn enter_from_successors(&mut self, shader: &Shader, plan: &RegisterPlan, block: Block, back_edge: bool) {
        let marker = shader.terminator(block);
        let edges = shader.get::<Edges>(block);
        self.next.clear();
        self.next.resize(self.live.len(), 0);
        for successor in edges.successors {
            if successor.is_some() && (successor > block || back_edge) {
                self.next.iter_mut().zip(live_in(shader, successor)).for_each(|(word, live)| *word |= live);
            }
        }
        if shader.has(marker, Modifiers::DIVERGENT) && matches!(shader.op(marker), Op::If | Op::Else) {
            let following = live_in(shader, block.next()).iter().chain(std::iter::repeat(&0));
            for ((word, scalar), following) in self.next.iter_mut().zip(&self.scalar).zip(following) {
                *word = *word & !scalar | following & scalar;
            }
        }
        for_each_change(&self.live, &self.next, |index, is_live| {
            let state = &mut self.states[plan.crossing[index].index()];
            state.is_live = is_live;
            self.pressure.0 = if is_live { self.pressure.0 + state.size.0 } else { self.pressure.0 - state.size.0 };
        });
        std::mem::swap(&mut self.live, &mut self.next);
        if edges.successors[1].is_none() && edges.successors[0].is_some() {
            // Phis are never removed, so no hole precedes the first other instruction.
            let successor = shader.insts(edges.successors[0]).iter();
            for &phi in successor.take_while(|&&inst| inst.is_some() && shader.op(inst) == Op::Phi) {
                let value = shader.operand(phi, edges.phi_slot as usize);
                let state = &mut self.states[value.index()];
                if !std::mem::replace(&mut state.is_live, true) {
                    self.pressure.0 += state.size.0;
                    self.fresh.push(value);
                }
            }
        }
    }

    /// Walks one block backwards. Only the `FINAL` walk knows what the back edges keep alive.
    fn walk<const FINAL: bool>(&mut self, shader: &mut Shader, plan: &mut RegisterPlan, block: Block) {
        self.fresh.clear();
        self.enter_from_successors(shader, plan, block, FINAL);
        let (states, live, fresh) = (self.states.as_mut_slice(), self.live.as_mut_slice(), &mut self.fresh);
        // Nothing is live into the entry.
        let keeps_fresh = block.0 != 0;
        let mut pressure = self.pressure;
        let mut most = pressure.unpack();
        let mut entry = None;
        let mut feeds_next = false;
        for position in shader.span(block).rev() {
            let inst = shader.order[position];
            let mut live_results = Halves::default();
            let mut results = Halves::default();
            let mut define = |shader: &mut Shader, value: Value| {
                let state = &mut states[value.index()];
                let used = std::mem::replace(&mut state.is_live, state.size.0 == 0);
                if state.crossing != 0 {
                    live[state.crossing as usize / WORD] &= !(1 << (state.crossing as usize % WORD));
                }
                results.0 += state.size.0;
                live_results.0 += if used { state.size.0 } else { 0 };
                shader.get_mut::<Uses>(value).count = used.into();
            };
            match *shader.results(inst) {
                [value] => define(shader, value),
                ref all => (0..all.len()).for_each(|index| define(shader, shader.results(inst)[index])),
            }
            let op = shader.op(inst);
            if op == Op::Phi {
                // A dead phi still takes a register for a moment.
                let at_entry = *entry.get_or_insert(pressure);
                most = most.max(Halves(at_entry.0 + results.0 - live_results.0).unpack());
                pressure.0 -= live_results.0;
                continue;
            }
            if live_results.0 == 0 && op.is(Traits::REMOVABLE) && !feeds_next {
                if FINAL {
                    shader.order[position] = Inst::NONE;
                    self.found_dead = true;
                }
                continue;
            }
            feeds_next = shader.has(inst, Modifiers::GLUED);
            let (mut kill_bits, mut kills) = (0, Halves::default());
            for (index, &value) in shader.operands(inst).iter().enumerate() {
                let state = &mut states[value.index()];
                if !std::mem::replace(&mut state.is_live, true) {
                    kill_bits |= 1 << index;
                    kills.0 += state.size.0;
                    if keeps_fresh {
                        fresh.push(value);
                    }
                }
            }
            let after = Halves(pressure.0 - live_results.0 + results.0);
            pressure.0 = pressure.0 - live_results.0 + kills.0;
            if FINAL {
                shader.set(inst, Kills(kill_bits));
                most = most.max(after.unpack());
                if is_constrained(shader.get(inst)) {
                    most = most.max(pressure.unpack() + peak(shader, inst, results.unpack(), kills.unpack()));
                }
            }
        }
        self.pressure = pressure;
        if FINAL {
            let entry = entry.unwrap_or(pressure).unpack();
            plan.pressure = plan.pressure.max(most).max(entry);
            shader.set(block, EntryPressure(entry));
        }
        self.record_live_in(shader, plan, block);
    }

    fn record_live_in(&mut self, shader: &mut Shader, plan: &mut RegisterPlan, block: Block) {
        for &value in &self.fresh {
            let State { crossing: index, is_live: true, .. } = &mut self.states[value.index()] else { continue };
            if *index == 0 {
                *index = plan.crossing.len() as u32;
                plan.crossing_index[value.index()] = *index;
                plan.crossing.push(value);
                self.live.resize(plan.crossing.len().div_ceil(WORD), 0);
                self.scalar.resize(self.live.len(), 0);
            }
            let (word, bit) = (*index as usize / WORD, *index as usize % WORD);
            self.live[word] |= 1 << bit;
            self.scalar[word] |= usize::from(shader.ty(value).file == File::Scalar) << bit;
        }
        let set = &mut shader.get_mut::<LiveIn>(block).0;
        let bits = self.live.len() * WORD;
        // A set that a much larger shader left behind would slow every comparison.
        if set.len() > 4 * bits.max(256) {
            *set = FixedBitSet::new();
        }
        set.grow(bits);
        let (used, rest) = set.as_mut_slice().split_at_mut(self.live.len());
        used.copy_from_slice(&self.live);
        rest.fill(0);
    }
}

/// The set of crossing values that a forward walk holds live, kept in step with `LiveIn` at block boundaries.
#[derive(Default)]
pub(super) struct ForwardSet {
    words: Vec<usize>,
}

impl ForwardSet {
    pub(super) fn reset(&mut self, plan: &RegisterPlan) {
        self.words.clear();
        self.words.resize(plan.crossing.len().div_ceil(WORD), 0);
    }

    #[inline]
    pub(super) fn set(&mut self, plan: &RegisterPlan, value: Value, is_live: bool) {
        let bit = plan.crossing_index[value.index()] as usize;
        if bit == 0 {
            return;
        }
        let word = &mut self.words[bit / WORD];
        *word = *word & !(1 << (bit % WORD)) | usize::from(is_live) << (bit % WORD);
    }

    /// Becomes the block's live-in set, and lists the values that left and those that came.
    pub(super) fn enter(&mut self, shader: &Shader, plan: &RegisterPlan, block: Block, changes: &mut [Vec<Value>; 2]) {
        changes.iter_mut().for_each(Vec::clear);
        let new = live_in(shader, block);
        for_each_change(&self.words, new, |index, is_live| changes[usize::from(is_live)].push(plan.crossing[index]));
        let shared = new.len().min(self.words.len());
        self.words[..shared].copy_from_slice(&new[..shared]);
        self.words[shared..].fill(0);
    }
}

pub(super) fn is_live_in(shader: &Shader, plan: &RegisterPlan, block: Block, value: Value) -> bool {
    shader.column::<LiveIn>()[block.index()].0.contains(plan.crossing_index[value.index()] as usize)
}
