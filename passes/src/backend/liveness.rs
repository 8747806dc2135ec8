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
use std::ops::Range;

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

#[derive(Default)]
pub struct LivenessScratch {
    /// What each value would add to the pressure: its size, or nothing while it is live.
    absent: ValueTable<Halves>,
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
    absent: ValueView<'a, Halves>,
    live: &'a mut SparseSet,
    fresh: &'a mut [Value],
    fresh_count: usize,
    pressure: Halves,
    most_scalar: u32,
    /// In the high half.
    most_vector: Halves,
}

impl LivenessScratch {
    pub(super) fn analyse(&mut self, shader: &mut Shader, plan: &mut RegisterPlan) {
        let values = shader.count::<Value>();
        self.absent.collect(0, shader.column::<Type>().iter().map(|&ty| size_of(ty)));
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
                    for inner in (header.0..block.0 + 1).rev().map(Block) {
                        self.walk::<false, true>(shader, plan, inner);
                    }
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
        let (mut absent, mut pressure) = (self.absent.view(), self.pressure);
        self.live.for_each_outside(&out, |index| {
            let value = plan.crossing[index];
            absent[value] = size_of(shader.ty(value));
            pressure -= absent[value];
        });
        out.for_each_outside(&self.live, |index| pressure += std::mem::take(&mut absent[plan.crossing[index]]));
        self.live.copy_from(&out);
        shader.set(block, LiveOut(out));
        let ((phis, slot), mut fresh_count) = (phis_fed_by(shader, block), 0);
        for &phi in phis {
            let value = shader.operand(phi, slot);
            let size = std::mem::take(&mut absent[value]);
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
            absent: self.absent.view(),
            live: &mut self.live,
            fresh: &mut self.fresh,
            fresh_count,
            pressure: self.pressure,
            most_scalar: 0,
            most_vector: 0,
        };
        let span = shader.span(block);
        let body = span.start + shader.phis(block).len()..span.end;
        walk.body(shader, plan, body.clone(), &mut self.dead);
        let entry = walk.pressure;
        walk.reach(entry);
        for &phi in &shader.order[span.start..body.start] {
            let (size, unused) = walk.define(shader, plan, shader.result(phi));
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
        let (absent, fresh, mut kept) = (self.absent.view(), &mut self.fresh[..count], 0);
        for index in 0..count {
            let value = fresh[index];
            fresh[kept] = value;
            kept += usize::from(absent[value] == 0);
        }
        for &value in &fresh[..kept] {
            let index = &mut plan.crossing_index[value.index()];
            if *index == 0 {
                *index = plan.crossing.len() as u32;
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
    #[inline(always)]
    fn body(&mut self, shader: &mut Shader, plan: &mut RegisterPlan, positions: Range<usize>, dead: &mut Vec<u32>) {
        let mut next = shader.order[positions.end - 1];
        for position in positions.rev() {
            let inst = shader.order[position];
            let (Operands(operands), Results(results)) = (shader.get(inst), shader.get(inst));
            let (mut sizes, mut unused) = (0, 0);
            match results.short() {
                Some([result]) if result.is_some() => (sizes, unused) = self.define(shader, plan, result),
                _ => {
                    for &result in shader.results(inst) {
                        let (size, if_unused) = self.define(shader, plan, result);
                        (sizes, unused) = (sizes + size, unused + if_unused);
                    }
                }
            }
            if sizes == unused && shader.op(inst).is(Traits::REMOVABLE) && !shader.has(next, Modifiers::GLUED) {
                if FINAL {
                    dead.push(position as u32);
                }
                continue;
            }
            next = inst;
            self.reach(self.pressure + unused);
            let (kill_bits, kills) = match operands.short() {
                Some(operands) => self.read(&operands),
                None => self.read(shader.operands(inst)),
            };
            self.pressure = self.pressure + unused + kills - sizes;
            if FINAL {
                shader.set(inst, kill_bits);
                if is_constrained(shader.get(inst)) {
                    let Pressure([scalar, vector]) =
                        unpack(self.pressure) + peak(shader, inst, unpack(sizes), unpack(kills));
                    self.reach((vector as u64) << 32 | scalar as u64);
                }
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
    fn define(&mut self, shader: &Shader, plan: &mut RegisterPlan, value: Value) -> (Halves, Halves) {
        let size = size_of(shader.ty(value));
        let unused = std::mem::replace(&mut self.absent[value], size);
        if FINAL && unused != 0 {
            plan.is_unused[value.index()] = true;
        }
        if SETS {
            self.live.remove(plan.crossing_index[value.index()]);
        }
        (size, unused)
    }

    /// Makes the operands live. Gives those that were not, and their size.
    #[inline(always)]
    fn read(&mut self, operands: &[Value]) -> (Kills, Halves) {
        let (mut kill_bits, mut kills) = (0, 0);
        for (index, &value) in operands.iter().enumerate() {
            let size = std::mem::take(&mut self.absent[value]);
            kill_bits |= u32::from(size != 0) << index;
            kills += size;
            if SETS {
                self.fresh[self.fresh_count] = value;
                self.fresh_count += usize::from(size != 0);
            }
        }
        (Kills(kill_bits), kills)
    }
}
