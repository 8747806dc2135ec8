//! Scheduling of each block, before allocation.
//!
//! Needs liveness, and keeps `Kills` right. One forward walk gives each instruction the earliest cycle at which its
//! operands are there and a register is free, and the block is then read out by cycle. Arithmetic also needs a free issue
//! slot, so it only fills the gaps behind slow results. Loads, and what they depend on, need none and so go first.
//!
//! The registers are tokens, as many as cost no occupancy. A result takes one, and a dead value gives one back from the
//! cycle of its last use on. So the new order stays within them without a pressure profile or a dependence graph.
//! Where a block defines no more than is free, none are counted.

mod place;
mod tables;

use super::liveness::body_of;
use kiln_engine::ir::*;
use kiln_engine::machine::{Machine, Pressure, RegisterPlan, Timing};
use kiln_engine::store::{Code, ValueTable, ValueView};
use kiln_engine::{Inst, Result, Shader, System, Value};
use place::place_stretch;
use std::ops::Range;
use tables::{LONGEST, Tables};

/// The allocator needs a few registers to spare if it is to line up groups without copies.
const SPARE: Pressure = Pressure([16, 2]);

pub struct ScheduleInstructions<M>(pub M);

impl<M: Machine> System for ScheduleInstructions<M> {
    const NAME: &'static str = "schedule";
    const OPTIONAL: bool = true;
    type Query<'a> = (&'a Code, &'a Outline, &'a EntryPressure, &'a mut Kills);
    type Scratch = Scheduler;

    fn run(&self, shader: &mut Shader, scheduler: &mut Scheduler, _: &mut Shader) -> Result<()> {
        let limit = shader.with_resource(|shader, plan: &mut RegisterPlan| {
            plan.budget = self.0.headroom(shader, plan, plan.pressure);
            for _ in 0..shader.info.tuning.occupancy_steps {
                plan.budget = self.0.headroom(shader, plan, plan.budget + Pressure([0, 2]));
            }
            // With no more registers to fall back on, the allocator needs all the slack that the spiller left.
            let most = plan.capacity - super::spill::slack(shader);
            scheduler.start_shader(shader, plan);
            (plan.budget - SPARE).min(most).max(plan.pressure)
        });
        for block in shader.blocks() {
            let body = body_of(shader, block);
            if body.len() > 2 {
                scheduler.tables.start_block(limit - shader.get::<EntryPressure>(block).0, shader.get(block));
                scheduler.block(shader, self.0.timings(), body);
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Default)]
struct State {
    last_use: Use,
    /// The cycle at which the value is there.
    ready: u32,
    facts: Facts,
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
struct Facts {
    ty: Type,
    /// A load needs it.
    urgent: bool,
    is_unused: bool,
}

/// The type as one number. Those that take registers are the lowest.
#[inline(always)]
fn class(ty: Type) -> u16 {
    u16::from_le_bytes([ty.halves, ty.file as u8])
}

/// A cycle and a position in the old order, in one word that orders like the new code.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Use(u64);

impl Use {
    #[inline(always)]
    fn new(cycle: u32, position: usize) -> Use {
        Use(u64::from(cycle) << 32 | position as u64)
    }

    #[inline(always)]
    fn cycle(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    fn position(self) -> usize {
        self.0 as u32 as usize
    }
}

#[derive(Default)]
pub struct Scheduler {
    values: ValueTable<State>,
    tables: Tables,
}

/// How an instruction is ordered other than by its operands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Free,
    /// Reads memory that nothing writes.
    Fetch,
    Read,
    /// A read that is in no hurry.
    Reload,
    Write,
    Fence,
    /// Nothing crosses it.
    Boundary,
}

static KINDS: [Kind; 256] = {
    let (mut kinds, mut index) = ([Kind::Boundary; 256], 0);
    while index < Op::ALL.len() {
        kinds[index] = match Op::ALL[index] {
            Op::Native | Op::NativeVarying | Op::NativeCrossLane | Op::Regroup | Op::Copy | Op::Reduce => Kind::Free,
            Op::LoadInvariant | Op::ImageSample | Op::ImageRead => Kind::Fetch,
            Op::Load | Op::ImageLoad => Kind::Read,
            Op::Reload => Kind::Reload,
            Op::Store | Op::Atomic | Op::ImageStore | Op::ImageAtomic | Op::NativeEffect | Op::Spill => Kind::Write,
            Op::Barrier => Kind::Fence,
            _ => Kind::Boundary,
        };
        index += 1;
    }
    kinds
};

#[inline(always)]
fn kind_of(op: Op) -> Kind {
    KINDS[op as usize]
}

impl Kind {
    #[inline(always)]
    fn is_load(self) -> bool {
        matches!(self, Kind::Fetch | Kind::Read)
    }
}

impl Scheduler {
    fn start_shader(&mut self, shader: &Shader, plan: &RegisterPlan) {
        if self.tables.end > 1 << 24 {
            *self = Scheduler::default();
        }
        // Past every latency, so that all the cycles that earlier shaders left lie behind.
        self.tables.end += LONGEST;
        let types = shader.column::<Type>();
        for (state, &ty) in self.values.reuse(shader, State::default()).iter_mut().zip(types) {
            state.facts = Facts { ty, urgent: false, is_unused: false };
        }
        plan.unused.iter().for_each(|&value| self.values[value].facts.is_unused = true);
        let sizes =
            types.iter().fold(0, |sizes, &ty| sizes | if class(ty) < class(Type::BOOL) { class(ty) } else { 0 });
        self.tables.token_shift = !sizes as u8 & 1;
    }

    fn block(&mut self, shader: &mut Shader, timing_of: impl Fn(Opcode) -> Timing + Copy, positions: Range<usize>) {
        self.mark_urgent(shader, positions.clone());
        let mut first = positions.start;
        while first < positions.end {
            let next = place_stretch(self.values.view(), &mut self.tables, shader, timing_of, first..positions.end);
            while let Some((value, from, to)) = self.tables.moved_kills.pop() {
                move_kill(shader, value, shader.order[from], shader.order[to]);
            }
            self.tables.read_out(&mut shader.order[first..next]);
            first = next;
        }
    }

    /// Passes urgency from each load back to the instructions that compute its operands.
    #[inline(never)]
    fn mark_urgent(&mut self, shader: &Shader, positions: Range<usize>) {
        let (mut values, insts) = (self.values.view(), &shader.order[positions]);
        let count = insts.iter().rposition(|&inst| kind_of(shader.op(inst)).is_load()).map_or(0, |last| last + 1);
        for &inst in insts[..count].iter().rev() {
            if is_urgent(shader, &values, inst) {
                shader.for_padded_operands(inst, |operand| values[operand].facts.urgent = true);
            }
        }
    }
}

#[inline(always)]
fn is_urgent(shader: &Shader, values: &ValueView<'_, State>, inst: Inst) -> bool {
    kind_of(shader.op(inst)).is_load()
        || (shader.only_result(inst).or_else(|| shader.results(inst).first().copied()))
            .is_some_and(|result| values[result].facts.urgent)
}

fn move_kill(shader: &mut Shader, value: Value, from: Inst, to: Inst) {
    for inst in [from, to] {
        let index = shader.operands(inst).iter().position(|&operand| operand == value).expect("both use it");
        shader.get_mut::<Kills>(inst).0 ^= 1 << index;
    }
}
