//! Liveness and register pressure of machine code.
//!
//! Fills `LiveIn`, `EntryPressure`, `Kills`, the plan's `pressure`, and whether each result is used at all (a count of
//! one or zero in `Uses`); removable instructions whose results are dead go. Vector values follow the edges of one lane.
//! Scalar ones follow the wave, which runs both branches of a divergent `if`.
//!
//! One backward walk does it, with no fixed point: what is live at a loop's header is live throughout the loop, so each
//! outermost loop is walked once to find that and once more to apply it.

use super::demand::{is_constrained, peak};
use kiln_engine::ir::*;
use kiln_engine::machine::{Pressure, RegisterPlan};
use kiln_engine::store::{Code, ValueTable};
use kiln_engine::{Block, Inst, Result, Shader, System, Value};
use std::ops::Range;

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

#[inline]
pub(super) fn live_in(shader: &Shader, block: Block) -> &SparseSet {
    &shader.column::<LiveIn>()[block.index()].0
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

/// What the walk over a block carries from one instruction to the one before.
struct Walk {
    pressure: Halves,
    most: Pressure,
    /// The instruction after this one is glued to it.
    feeds_next: bool,
}

#[derive(Default)]
pub struct LivenessScratch {
    states: ValueTable<State>,
    /// The live values that have a crossing index.
    live: SparseSet,
    next: SparseSet,
    /// The crossing values that are scalar, as bits.
    scalar: Vec<u64>,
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
        let state = |&ty: &Type| State { size: Halves::of(ty), crossing: 0, is_live: !ty.is_allocated() };
        self.states.collect(state(&Type::BOOL), shader.column::<Type>().iter().map(state));
        self.live.clear();
        self.scalar.clear();
        self.headers.clear();
        self.pressure = Halves::default();
        self.found_dead = false;
        plan.crossing.clear();
        plan.crossing.push(Value::NONE);
        plan.crossing_index.clear();
        plan.crossing_index.resize(shader.count::<Value>(), 0);
        (plan.pressure, plan.budget) = Default::default();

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
                    after[0].0.add_masked(&before[outer.index()].0, |_| u64::MAX);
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
        // Scalars follow the wave into the next block.
        let splits = shader.has(marker, Modifiers::DIVERGENT) && matches!(shader.op(marker), Op::If | Op::Else);
        let by_wave = |word: usize| if splits { self.scalar[word] } else { 0 };
        for successor in edges.successors {
            if successor.is_some() && (successor > block || back_edge) {
                self.next.add_masked(live_in(shader, successor), |word| !by_wave(word));
            }
        }
        if splits {
            self.next.add_masked(live_in(shader, block.next()), by_wave);
        }
        self.live.for_each_change(&self.next, |index, is_live| {
            let state = &mut self.states[plan.crossing[index]];
            state.is_live = is_live;
            self.pressure.0 = if is_live { self.pressure.0 + state.size.0 } else { self.pressure.0 - state.size.0 };
        });
        std::mem::swap(&mut self.live, &mut self.next);
        if edges.successors[1].is_none() && edges.successors[0].is_some() {
            // Phis are never removed, so no hole precedes the first other instruction.
            let successor = shader.insts(edges.successors[0]).iter();
            for &phi in successor.take_while(|&&inst| inst.is_some() && shader.op(inst) == Op::Phi) {
                let value = shader.operand(phi, edges.phi_slot as usize);
                let state = &mut self.states[value];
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
        let span = shader.span(block);
        let mut walk = Walk { pressure: self.pressure, most: self.pressure.unpack(), feeds_next: false };
        // Nothing is live into the entry.
        let phis = match block {
            Block(0) => self.walk_body::<FINAL, false>(shader, &mut walk, span.clone()),
            _ => self.walk_body::<FINAL, true>(shader, &mut walk, span.clone()),
        };
        let entry = walk.pressure;
        for position in phis.rev() {
            let phi = shader.order[position];
            let (all, live) = self.define(shader, shader.result(phi));
            // A dead phi still takes a register for a moment.
            walk.most = walk.most.max(Halves(entry.0 + all.0 - live.0).unpack());
            walk.pressure.0 -= live.0;
        }
        self.pressure = walk.pressure;
        if FINAL {
            plan.pressure = plan.pressure.max(walk.most).max(entry.unpack());
            shader.set(block, EntryPressure(entry.unpack()));
        }
        self.record_live_in(shader, plan, block);
    }

    /// Gives the positions of the phis, which it leaves to the caller.
    #[inline(never)]
    fn walk_body<const FINAL: bool, const LISTS_FRESH: bool>(
        &mut self,
        shader: &mut Shader,
        walk: &mut Walk,
        span: Range<usize>,
    ) -> Range<usize> {
        for position in span.clone().rev() {
            let inst = shader.order[position];
            if shader.op(inst) == Op::Phi {
                return span.start..position + 1;
            }
            let short = shader.short_form(inst);
            let (results, live_results) = match short {
                Some((_, result)) => self.define(shader, result),
                None => {
                    (0..shader.results(inst).len()).fold(Default::default(), |(all, live): (Halves, Halves), index| {
                        let (size, live_size) = self.define(shader, shader.results(inst)[index]);
                        (Halves(all.0 + size.0), Halves(live.0 + live_size.0))
                    })
                }
            };
            if live_results.0 == 0 && shader.op(inst).is(Traits::REMOVABLE) && !walk.feeds_next {
                if FINAL {
                    shader.order[position] = Inst::NONE;
                    self.found_dead = true;
                }
                continue;
            }
            walk.feeds_next = shader.has(inst, Modifiers::GLUED);
            let (kill_bits, kills) = match short {
                Some((operands, _)) => self.read::<LISTS_FRESH>(&operands),
                None => self.read::<LISTS_FRESH>(shader.operands(inst)),
            };
            let others = walk.pressure.0 - live_results.0;
            walk.pressure.0 = others + kills.0;
            if FINAL {
                shader.set(inst, kill_bits);
                walk.most = walk.most.max(Halves(others + results.0).unpack());
                if is_constrained(shader.get(inst)) {
                    walk.most =
                        walk.most.max(walk.pressure.unpack() + peak(shader, inst, results.unpack(), kills.unpack()));
                }
            }
        }
        0..0
    }

    /// Ends the value's life. Gives its size, and that again if it was live.
    #[inline(always)]
    fn define(&mut self, shader: &mut Shader, value: Value) -> (Halves, Halves) {
        let state = &mut self.states[value];
        let used = std::mem::replace(&mut state.is_live, state.size.0 == 0);
        if state.crossing != 0 {
            self.live.remove(state.crossing);
        }
        shader.get_mut::<Uses>(value).count = used.into();
        (state.size, Halves(state.size.0 * u64::from(used)))
    }

    /// Makes the operands live. Gives those that were not, and their size.
    #[inline(always)]
    fn read<const LISTS_FRESH: bool>(&mut self, operands: &[Value]) -> (Kills, Halves) {
        let (mut kill_bits, mut kills) = (0, 0);
        for (index, &value) in operands.iter().enumerate() {
            let state = &mut self.states[value];
            let dies = !std::mem::replace(&mut state.is_live, true);
            kill_bits |= u32::from(dies) << index;
            kills += state.size.0 * u64::from(dies);
            if LISTS_FRESH {
                self.fresh.push(value);
                self.fresh.truncate(self.fresh.len() - usize::from(!dies));
            }
        }
        (Kills(kill_bits), Halves(kills))
    }

    fn record_live_in(&mut self, shader: &mut Shader, plan: &mut RegisterPlan, block: Block) {
        for &value in &self.fresh {
            let State { crossing: index, is_live: true, .. } = &mut self.states[value] else { continue };
            if *index == 0 {
                *index = plan.crossing.len() as u32;
                plan.crossing_index[value.index()] = *index;
                plan.crossing.push(value);
                self.scalar.resize(plan.crossing.len().div_ceil(64), 0);
                self.scalar[*index as usize / 64] |= u64::from(shader.ty(value).file == File::Scalar) << (*index % 64);
            }
            self.live.insert(*index);
        }
        shader.get_mut::<LiveIn>(block).0.copy_from(&self.live);
    }
}

/// The set of crossing values that a forward walk holds live, kept in step with `LiveIn` at block boundaries.
#[derive(Default)]
pub(super) struct ForwardSet {
    members: SparseSet,
}

impl ForwardSet {
    pub(super) fn reset(&mut self) {
        self.members.clear();
    }

    #[inline]
    pub(super) fn set(&mut self, plan: &RegisterPlan, value: Value, is_live: bool) {
        match plan.crossing_index[value.index()] {
            0 => {}
            index if is_live => self.members.insert(index),
            index => self.members.remove(index),
        }
    }

    /// Becomes the block's live-in set, and lists the values that left and those that came.
    pub(super) fn enter(&mut self, shader: &Shader, plan: &RegisterPlan, block: Block, changes: &mut [Vec<Value>; 2]) {
        changes.iter_mut().for_each(Vec::clear);
        let new = live_in(shader, block);
        self.members.for_each_change(new, |index, is_live| changes[usize::from(is_live)].push(plan.crossing[index]));
        self.members.copy_from(new);
    }
}

pub(super) fn is_live_in(shader: &Shader, plan: &RegisterPlan, block: Block, value: Value) -> bool {
    live_in(shader, block).contains(plan.crossing_index[value.index()])
}
