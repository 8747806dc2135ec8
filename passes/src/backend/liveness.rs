//! Liveness and register pressure of machine code.
//!
//! Fills `LiveIn`, `LiveOut`, `EntryPressure`, `Kills`, and the plan's `pressure` and `is_unused`; removable
//! instructions whose results are dead go. Vector values follow the edges of one lane.
//! Scalar ones follow the wave, which runs both branches of a divergent `if`.
//!
//! One backward walk does it, with no fixed point: what is live at a loop's header is live throughout the loop, so each
//! outermost loop is walked once to find that and once more to apply it.

use super::demand::{is_constrained, peak};
use kiln_engine::ir::*;
use kiln_engine::machine::{Pressure, RegisterPlan};
use kiln_engine::store::{Code, ValueTable, ValueView};
use kiln_engine::{Block, Inst, Result, Shader, System, Value};

pub struct Liveness;

/// The components that liveness fills.
pub type LivenessResults<'a> = (&'a mut LiveIn, &'a mut LiveOut, &'a mut EntryPressure, &'a mut Kills);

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

#[inline]
pub(super) fn live_out(shader: &Shader, block: Block) -> &SparseSet {
    &shader.column::<LiveOut>()[block.index()].0
}

#[inline]
pub(super) fn is_member(set: &SparseSet, plan: &RegisterPlan, value: Value) -> bool {
    set.contains(plan.crossing_index[value.index()])
}

/// The phis to which the block gives operands, and which of their operands that is.
#[inline]
pub(super) fn phis_fed_by(shader: &Shader, block: Block) -> (&[Inst], usize) {
    match shader.get(block) {
        Edges { successors: [successor, Block::NONE], phi_slot, .. } if successor.is_some() => {
            (shader.phis(successor), phi_slot as usize)
        }
        _ => (&[], 0),
    }
}

/// A pressure that is not negative, in one word so that both files add at once. The vector file is the high half.
type Halves = u64;

#[inline(always)]
pub(super) fn size_of(ty: Type) -> Halves {
    u64::from(ty.halves).unbounded_shl(32 * ty.file as u32)
}

#[inline(always)]
pub(super) fn unpack(halves: Halves) -> Pressure {
    Pressure([halves as i32, (halves >> 32) as i32])
}

#[derive(Clone, Copy)]
struct State {
    size: Halves,
    /// All ones unless the value is live or takes no register.
    absent: i32,
    /// Its place in the plan's `crossing`, or zero.
    crossing: u32,
}

impl State {
    #[inline(always)]
    fn new(ty: Type) -> State {
        State { size: size_of(ty), absent: -i32::from(ty.is_allocated()), crossing: 0 }
    }

    /// Makes the value live, and gives all ones if it was not.
    #[inline(always)]
    fn revive(&mut self) -> u64 {
        i64::from(std::mem::take(&mut self.absent)) as u64
    }
}

#[derive(Default)]
pub struct LivenessScratch {
    states: ValueTable<State>,
    /// The live values that have a crossing index.
    live: SparseSet,
    /// The crossing values that are scalar, as bits.
    scalar: Vec<u64>,
    /// Room for the values that become live in one block.
    fresh: Vec<Value>,
    /// The headers of the loops around this block.
    headers: Vec<Block>,
    pressure: Halves,
    /// The positions of dead instructions, last first.
    dead: Vec<u32>,
    old_order: Vec<Inst>,
}

/// What the walk over a block carries from one instruction to the one before. Only the `FINAL` walk knows what the
/// back edges keep alive, and the entry block needs no `SETS`, since nothing is live into it.
struct Walk<'a, const FINAL: bool, const SETS: bool> {
    states: ValueView<'a, State>,
    live: &'a mut SparseSet,
    fresh: &'a mut [Value],
    fresh_count: usize,
    dead: &'a mut Vec<u32>,
    pressure: Halves,
    most_scalar: u32,
    /// In the high half.
    most_vector: Halves,
}

impl LivenessScratch {
    pub(super) fn analyse(&mut self, shader: &mut Shader, plan: &mut RegisterPlan) {
        let values = shader.count::<Value>();
        self.states.collect(State::new(Type::BOOL), shader.column::<Type>().iter().map(|&ty| State::new(ty)));
        self.live.clear();
        self.scalar.clear();
        self.scalar.push(0);
        self.headers.clear();
        self.dead.clear();
        self.pressure = 0;
        plan.crossing.clear();
        plan.crossing.push(Value::NONE);
        plan.crossing_index.clear();
        if shader.count::<Block>() > 1 {
            plan.crossing_index.resize(values, 0);
            self.fresh.resize(self.fresh.len().max(values + 1), Value::NONE);
        }
        plan.is_unused.clear();
        plan.is_unused.resize(values, false);
        (plan.pressure, plan.budget) = Default::default();

        for block in shader.blocks().skip(1).rev() {
            if shader.op(shader.terminator(block)) == Op::EndLoop {
                let header = shader.get::<Construct>(block).opener.next();
                if let Some(outer) = self.headers.last() {
                    let (before, after) = shader.column_mut::<LiveIn>().split_at_mut(header.index());
                    after[0].0.add_masked(&before[outer.index()].0, |_| u64::MAX);
                } else {
                    let dead = self.dead.len();
                    for inner in (header.0..block.0 + 1).rev().map(Block) {
                        self.walk::<false, true>(shader, plan, inner);
                    }
                    self.dead.truncate(dead);
                }
                self.headers.push(header);
            }
            self.walk::<true, true>(shader, plan, block);
            self.headers.pop_if(|header| *header == block);
        }
        self.walk::<true, false>(shader, plan, Block(0));
        if !self.dead.is_empty() {
            self.dead.iter().for_each(|&position| shader.order[position as usize] = Inst::NONE);
            shader.rewrite_order(&mut self.old_order, |shader, _, insts| {
                shader.order.extend(insts.iter().filter(|inst| inst.is_some()));
            });
        }
    }

    /// Makes the live set that of the block's end. Gives the number of fresh values, which only feed phis.
    #[inline(never)]
    fn enter_from_successors(
        &mut self,
        shader: &mut Shader,
        plan: &RegisterPlan,
        block: Block,
        back_edge: bool,
    ) -> usize {
        let mut out = std::mem::take(&mut shader.get_mut::<LiveOut>(block).0);
        out.clear();
        // Scalars follow the wave into the next block.
        let marker = shader.terminator(block);
        let splits = shader.has(marker, Modifiers::DIVERGENT) & matches!(shader.op(marker), Op::If | Op::Else);
        let by_wave = |word: usize| self.scalar[word] * u64::from(splits);
        for successor in shader.get::<Edges>(block).successors {
            if successor.is_some() && (successor > block || back_edge) {
                out.add_masked(live_in(shader, successor), |word| !by_wave(word));
            }
        }
        if splits {
            out.add_masked(live_in(shader, block.next()), by_wave);
        }
        let (mut states, mut pressure) = (self.states.view(), self.pressure);
        self.live.for_each_outside(&out, |index| {
            let state = &mut states[plan.crossing[index]];
            state.absent = -1;
            pressure -= state.size;
        });
        out.for_each_outside(&self.live, |index| {
            let state = &mut states[plan.crossing[index]];
            pressure += state.revive() & state.size;
        });
        self.live.copy_from(&out);
        shader.set(block, LiveOut(out));
        let ((phis, slot), mut fresh_count) = (phis_fed_by(shader, block), 0);
        for &phi in phis {
            let value = shader.operand(phi, slot);
            let size = states[value].revive() & states[value].size;
            pressure += size;
            self.fresh[fresh_count] = value;
            fresh_count += usize::from(size != 0);
        }
        self.pressure = pressure;
        fresh_count
    }

    /// Walks one block backwards.
    #[inline(never)]
    fn walk<const FINAL: bool, const SETS: bool>(
        &mut self,
        shader: &mut Shader,
        plan: &mut RegisterPlan,
        block: Block,
    ) {
        let fresh_count = self.enter_from_successors(shader, plan, block, FINAL);
        let mut walk = Walk::<FINAL, SETS> {
            states: self.states.view(),
            live: &mut self.live,
            fresh: &mut self.fresh,
            fresh_count,
            pressure: self.pressure,
            most_scalar: 0,
            most_vector: 0,
            dead: &mut self.dead,
        };
        let span = shader.span(block);
        let body = span.start + shader.phis(block).len()..span.end;
        for position in body.clone().rev() {
            let inst = shader.order[position];
            match shader.short_form(inst) {
                Some((operands, result)) => walk.step_short(shader, plan, position, operands, result),
                None => walk.step_any(shader, plan, position),
            }
        }
        let entry = walk.pressure;
        walk.reach(entry);
        for &phi in &shader.order[span.start..body.start] {
            let (size, unused) = walk.define(plan, shader.result(phi));
            // A dead phi still takes a register for a moment.
            walk.reach(entry + unused);
            walk.pressure -= size - unused;
        }
        if FINAL {
            plan.pressure = plan.pressure.max(Pressure([walk.most_scalar as i32, (walk.most_vector >> 32) as i32]));
            shader.set(block, EntryPressure(unpack(entry)));
        }
        let fresh_count = walk.fresh_count;
        self.pressure = walk.pressure;
        if SETS {
            self.record_fresh(shader, plan, fresh_count);
        } else {
            self.live.clear();
        }
        shader.get_mut::<LiveIn>(block).0.copy_from(&self.live);
    }

    /// Adds those of the block's fresh values that it does not define to the live set.
    #[inline(never)]
    fn record_fresh(&mut self, shader: &Shader, plan: &mut RegisterPlan, count: usize) {
        let (mut states, fresh, mut kept) = (self.states.view(), &mut self.fresh[..count], 0);
        for index in 0..count {
            let value = fresh[index];
            fresh[kept] = value;
            kept += usize::from(states[value].absent == 0);
        }
        for &value in &fresh[..kept] {
            let index = &mut states[value].crossing;
            if *index == 0 {
                *index = plan.crossing.len() as u32;
                plan.crossing_index[value.index()] = *index;
                plan.crossing.push(value);
                if index.is_multiple_of(64) {
                    self.scalar.push(0);
                }
                self.scalar[*index as usize / 64] |= u64::from(shader.ty(value).file == File::Scalar) << (*index % 64);
            }
            self.live.insert(*index);
        }
    }
}

impl<const FINAL: bool, const SETS: bool> Walk<'_, FINAL, SETS> {
    /// Does what `step_any` would, without its loops, where the one result is used.
    #[inline(always)]
    fn step_short(
        &mut self,
        shader: &mut Shader,
        plan: &mut RegisterPlan,
        position: usize,
        operands: [Value; 3],
        result: Value,
    ) {
        let (inst, State { size, absent, .. }) = (shader.order[position], self.states[result]);
        if absent != 0 || size == 0 {
            return self.step_any(shader, plan, position);
        }
        self.define(plan, result);
        let kills = self.read(&operands);
        self.account(shader, inst, (size, 0), kills);
    }

    #[inline(never)]
    fn step_any(&mut self, shader: &mut Shader, plan: &mut RegisterPlan, position: usize) {
        let (inst, mut sizes, mut unused) = (shader.order[position], 0, 0);
        for &result in shader.results(inst) {
            let (size, if_unused) = self.define(plan, result);
            (sizes, unused) = (sizes + size, unused + if_unused);
        }
        if sizes == unused && shader.op(inst).is(Traits::REMOVABLE) && !self.feeds_next(shader, position) {
            return self.dead.push(position as u32);
        }
        let kills = self.read(shader.operands(inst));
        self.account(shader, inst, (sizes, unused), kills);
    }

    /// Whether the next instruction that stays is glued to this one.
    fn feeds_next(&self, shader: &Shader, position: usize) -> bool {
        // What is dead and directly follows was not needed by its own successor.
        self.dead.last() != Some(&(position as u32 + 1)) && shader.has(shader.order[position + 1], Modifiers::GLUED)
    }

    /// Takes the size of the results and of those among them that are unused, and the operands that die.
    #[inline(always)]
    fn account(
        &mut self,
        shader: &mut Shader,
        inst: Inst,
        (sizes, unused): (Halves, Halves),
        (bits, kills): (Kills, Halves),
    ) {
        let after = self.pressure + unused;
        self.pressure = after + kills - sizes;
        if FINAL {
            self.reach(after);
            let is_constrained = is_constrained(shader.get(inst));
            shader.set(inst, bits);
            if is_constrained {
                let Pressure([scalar, vector]) =
                    unpack(self.pressure) + peak(shader, inst, unpack(sizes), unpack(kills));
                self.reach((vector as u64) << 32 | scalar as u64);
            }
        }
    }

    #[inline(always)]
    fn reach(&mut self, pressure: Halves) {
        self.most_scalar = self.most_scalar.max(pressure as u32);
        self.most_vector = self.most_vector.max(pressure);
    }

    /// Ends the value's life. Gives its size, and that again if it was not live.
    #[inline(always)]
    fn define(&mut self, plan: &mut RegisterPlan, value: Value) -> (Halves, Halves) {
        let State { size, absent, crossing } = self.states[value];
        self.states[value].absent = -i32::from(size != 0);
        if FINAL && absent != 0 {
            plan.is_unused[value.index()] = true;
        }
        if SETS {
            self.live.remove(crossing);
        }
        (size, size & i64::from(absent) as u64)
    }

    /// Makes the operands live. Gives those that were not, and their size.
    #[inline(always)]
    fn read(&mut self, operands: &[Value]) -> (Kills, Halves) {
        let (mut bits, mut kills, mut count) = (0, 0, self.fresh_count);
        let (mut states, fresh) = (self.states.reborrow(), &mut *self.fresh);
        for (index, &value) in operands.iter().enumerate() {
            let state = &mut states[value];
            let dies = state.revive();
            bits |= dies as u32 & 1 << index;
            kills += dies & state.size;
            if SETS {
                fresh[count] = value;
                count = count.wrapping_sub(dies as usize);
            }
        }
        self.fresh_count = count;
        (Kills(bits), kills)
    }
}
