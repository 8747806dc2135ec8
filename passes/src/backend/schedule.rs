//! Scheduling of each block, before allocation.
//!
//! Needs liveness, and keeps `Kills` right. One forward walk gives each instruction the earliest cycle at which its
//! operands are there and a register is free, and the block is then read out by cycle. Arithmetic also needs a free issue
//! slot, so it only fills the gaps behind slow results. Loads, and what they depend on, need none and so go first.
//!
//! The registers are tokens, as many as cost no occupancy. A result takes one, and a dead value gives one back from the
//! cycle of its last use on. So the new order stays within them without a pressure profile or a dependence graph.

use kiln_engine::ir::*;
use kiln_engine::machine::{Machine, Pressure, RegisterPlan, Storage, Timing};
use kiln_engine::store::{Code, ValueTable};
use kiln_engine::{Inst, Result, Shader, System, Value};

use std::ops::Range;

/// A longer stretch is cut, which leaves the tables room for the latency and the issue cycles of its last instruction.
const MOST_CYCLES: usize = CYCLES - 1024;
const CYCLES: usize = 1 << 13;
/// The allocator needs a few registers to spare if it is to line up groups without copies.
const SPARE: Pressure = Pressure([16, 2]);

pub struct ScheduleInstructions<M>(pub M);

impl<M: Machine> System for ScheduleInstructions<M> {
    const NAME: &'static str = "schedule";
    const OPTIONAL: bool = true;
    type Query<'a> = (&'a Code, &'a EntryPressure, &'a Uses, &'a mut Kills);
    type Scratch = Scheduler;

    fn run(&self, shader: &mut Shader, scheduler: &mut Scheduler, _: &mut Shader) -> Result<()> {
        let limit = shader.with_resource(|shader, plan: &mut RegisterPlan| {
            plan.budget = self.0.headroom(shader, plan, plan.pressure);
            for _ in 0..shader.info.tuning.occupancy_steps {
                plan.budget = self.0.headroom(shader, plan, plan.budget + Pressure([0, 2]));
            }
            // With no more registers to fall back on, the allocator needs all the slack that the spiller left.
            let most = self.0.capacity(shader, plan) - super::spill::slack(shader);
            (plan.budget - SPARE).min(most).max(plan.pressure)
        });
        let states = shader.column::<Type>().iter().map(|&ty| State { ty, ..State::default() });
        scheduler.values.collect(State::default(), states);
        scheduler.end = 0;
        for block in shader.blocks() {
            let span = shader.span(block);
            if span.len() > 2 {
                let start = span.start + shader.phis(block).len();
                scheduler.block(shader, &self.0, start..span.end, limit - shader.get::<EntryPressure>(block).0);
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
    ty: Type,
    /// A load needs it.
    urgent: bool,
}

/// A cycle and an index into `Scheduler::placed`, in one word that orders like the new code.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Use(u64);

impl Use {
    fn new(cycle: u32, index: u32) -> Use {
        Use(u64::from(cycle) << 32 | u64::from(index))
    }

    fn cycle(self) -> u32 {
        (self.0 >> 32) as u32
    }

    fn index(self) -> usize {
        self.0 as u32 as usize
    }
}

/// The free registers of one file, as amounts with the cycle from which they are free, roughly oldest first.
#[derive(Default)]
struct Tokens {
    list: Vec<(u32, i32)>,
    /// How many at the front are used up.
    spent: usize,
}

impl Tokens {
    /// Takes registers for a result that could start at `cycle`, and returns the cycle from which they are free.
    #[inline(always)]
    fn take(&mut self, mut halves: i32, mut cycle: u32) -> u32 {
        while halves > 0 && self.spent < self.list.len() {
            // The newest will do if it is free in time, and leaves the oldest to a later load.
            let last = self.list.len() - 1;
            let is_newest = self.list[last].0 <= cycle;
            let (free, amount) = &mut self.list[if is_newest { last } else { self.spent }];
            cycle = cycle.max(*free);
            (*amount, halves) = (*amount - halves, halves - *amount);
            let is_used_up = *amount <= 0;
            self.spent += usize::from(is_used_up & !is_newest);
            self.list.truncate(last + usize::from(!(is_used_up & is_newest)));
        }
        cycle
    }
}

#[derive(Clone, Copy)]
struct Placed {
    inst: Inst,
    /// The one before it in its cycle.
    previous: u32,
}

const NO_INDEX: u32 = u32::MAX;

pub struct Scheduler {
    values: ValueTable<State>,
    tokens: [Tokens; 2],
    /// Cycles count on through the whole shader. The stretch being placed starts at `start`, and nothing is after `end`.
    start: u32,
    end: u32,
    /// By `Storage`.
    last_read: [u32; 4],
    last_write: [u32; 4],
    /// The instructions of the stretch, in their old order.
    placed: Vec<Placed>,
    /// By cycle of the stretch: its last instruction, whether it has any, and whether its issue slot is taken.
    last_placed: [u32; CYCLES],
    filled: [u64; CYCLES / 64],
    busy: [u64; CYCLES / 64],
    /// Values whose last use in the old order has passed another, with those two.
    moved_kills: Vec<(Value, Inst, Inst)>,
}

impl Default for Scheduler {
    fn default() -> Scheduler {
        Scheduler {
            values: ValueTable::default(),
            tokens: Default::default(),
            start: 0,
            end: 0,
            last_read: [0; 4],
            last_write: [0; 4],
            placed: Vec::new(),
            last_placed: [NO_INDEX; _],
            filled: [0; _],
            busy: [0; _],
            moved_kills: Vec::new(),
        }
    }
}

/// How an instruction is ordered other than by its operands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Free,
    /// Reads memory that nothing writes.
    Fetch,
    Read,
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
            Op::Load | Op::ImageLoad | Op::Reload => Kind::Read,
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

fn is_load(op: Op) -> bool {
    matches!(kind_of(op), Kind::Fetch | Kind::Read) && op != Op::Reload
}

impl Scheduler {
    #[inline(never)]
    fn block(&mut self, shader: &mut Shader, machine: &impl Machine, positions: Range<usize>, free: Pressure) {
        self.mark_urgent(shader, positions.clone());
        for (tokens, amount) in self.tokens.iter_mut().zip(free.0) {
            tokens.list.clear();
            tokens.list.push((0, amount));
            tokens.spent = 0;
        }
        let mut first = positions.start;
        while first < positions.end {
            self.placed.clear();
            self.end += 1;
            self.start = self.end;
            (self.last_read, self.last_write) = Default::default();
            self.place_stretch(shader, machine, first..positions.end);
            for (value, from, to) in self.moved_kills.drain(..) {
                move_kill(shader, value, from, to);
            }
            self.read_out(&mut shader.order[first..first + self.placed.len()]);
            first += self.placed.len();
        }
    }

    /// Places instructions up to the first boundary.
    #[inline(never)]
    fn place_stretch(&mut self, shader: &Shader, machine: &impl Machine, positions: Range<usize>) {
        let mut rest = &shader.order[positions];
        while let [inst, following @ ..] = rest
            && ((self.end - self.start) as usize) < MOST_CYCLES
        {
            let is_glued = |inst: &Inst| shader.has(*inst, Modifiers::GLUED);
            if following.first().is_some_and(is_glued) {
                let glued;
                (glued, rest) = rest.split_at(1 + following.iter().take_while(|inst| is_glued(inst)).count());
                if self.place_glued(shader, machine, glued) {
                    return;
                }
                continue;
            }
            rest = following;
            let opcode = shader.get::<Opcode>(*inst);
            let (kind, timing) = (kind_of(opcode.op), machine.timing(opcode));
            match shader.short_form(*inst) {
                Some((operands, result)) if kind == Kind::Free => {
                    self.place(shader, *inst, (Kind::Free, timing), &operands, &[result])
                }
                _ => {
                    self.place_any(shader, *inst, (kind, timing));
                    if kind == Kind::Boundary {
                        return;
                    }
                }
            }
        }
    }

    /// Passes urgency from each load back to the instructions that compute its operands.
    fn mark_urgent(&mut self, shader: &Shader, positions: Range<usize>) {
        for &inst in shader.order[positions].iter().rev().skip_while(|&&inst| !is_load(shader.op(inst))) {
            if self.is_urgent(shader, inst) {
                shader.operands(inst).iter().for_each(|&operand| self.values[operand].urgent = true);
            }
        }
    }

    #[inline(always)]
    fn is_urgent(&self, shader: &Shader, inst: Inst) -> bool {
        is_load(shader.op(inst)) || shader.results(inst).first().is_some_and(|&result| self.values[result].urgent)
    }

    #[inline(never)]
    fn place_any(&mut self, shader: &Shader, inst: Inst, how: (Kind, Timing)) {
        self.place(shader, inst, how, shader.operands(inst), shader.results(inst));
    }

    #[inline(always)]
    fn place(
        &mut self,
        shader: &Shader,
        inst: Inst,
        (kind, timing): (Kind, Timing),
        operands: &[Value],
        results: &[Value],
    ) {
        let urgent = if kind == Kind::Free && results.len() == 1 {
            self.values[results[0]].urgent
        } else {
            self.is_urgent(shader, inst)
        };
        let mut cycle = self.operands_ready(operands, self.start);
        if kind != Kind::Free {
            cycle = self.after_memory(kind, timing.storage, cycle);
        }
        // Most results simply take over the register of an operand that dies.
        let Kills(mut kills) = shader.get(inst);
        if let (&[result], 1..) = (results, kills)
            && let dead = &self.values[operands[kills.ilog2() as usize]]
            && (dead.ty == self.values[result].ty) & (dead.last_use.cycle() <= cycle)
        {
            kills ^= 1 << kills.ilog2();
        } else {
            cycle = self.take_registers(results, cycle);
        }
        if !urgent {
            cycle = self.take_issue_slots(cycle, timing.issue);
        }
        if kind != Kind::Free {
            self.note_memory(kind, timing.storage, cycle);
        }
        self.commit(inst, cycle, operands, kills);
        self.define(shader, results, cycle, timing);
    }

    /// Places instructions that must follow each other in one cycle, and tells whether one is a boundary.
    #[inline(never)]
    fn place_glued(&mut self, shader: &Shader, machine: &impl Machine, insts: &[Inst]) -> bool {
        let describe = |inst: Inst| (kind_of(shader.op(inst)), machine.timing(shader.get(inst)));
        let urgent = self.is_urgent(shader, insts[0]);
        let mut cycle = self.start;
        for &inst in insts {
            let (kind, timing) = describe(inst);
            cycle = self.after_memory(kind, timing.storage, self.operands_ready(shader.operands(inst), cycle));
            cycle = self.take_registers(shader.results(inst), cycle);
        }
        if !urgent {
            cycle = self.take_issue_slots(cycle, insts.len().min(16) as u8);
        }
        insts.iter().fold(false, |is_boundary, &inst| {
            let (kind, timing) = describe(inst);
            self.note_memory(kind, timing.storage, cycle);
            self.commit(inst, cycle, shader.operands(inst), shader.get::<Kills>(inst).0);
            self.define(shader, shader.results(inst), cycle, timing);
            is_boundary || kind == Kind::Boundary
        })
    }

    #[inline(always)]
    fn operands_ready(&self, operands: &[Value], cycle: u32) -> u32 {
        operands.iter().fold(cycle, |cycle, &operand| cycle.max(self.values[operand].ready))
    }

    fn after_memory(&self, kind: Kind, storage: Storage, cycle: u32) -> u32 {
        let (read, write) = (self.last_read[storage as usize], self.last_write[storage as usize]);
        cycle.max(match kind {
            Kind::Free | Kind::Fetch => 0,
            Kind::Read => write,
            Kind::Write => read.max(write),
            Kind::Fence => self.last_read.into_iter().chain(self.last_write).fold(0, u32::max),
            Kind::Boundary => self.end,
        })
    }

    fn note_memory(&mut self, kind: Kind, storage: Storage, cycle: u32) {
        match kind {
            Kind::Read => self.last_read[storage as usize] = self.last_read[storage as usize].max(cycle),
            Kind::Write => self.last_write[storage as usize] = cycle,
            Kind::Fence => self.last_write = [cycle; 4],
            _ => {}
        }
    }

    #[inline(always)]
    fn take_registers(&mut self, results: &[Value], mut cycle: u32) -> u32 {
        for &result in results {
            let ty = self.values[result].ty;
            if let Some(tokens) = self.tokens.get_mut(ty.file as usize) {
                cycle = tokens.take(ty.halves.into(), cycle);
            }
        }
        cycle
    }

    /// Occupies the first free cycle from `cycle` on, and those after it.
    #[inline(always)]
    fn take_issue_slots(&mut self, cycle: u32, issue: u8) -> u32 {
        if issue == 0 {
            return cycle;
        }
        let offset = (cycle - self.start) as usize % CYCLES;
        let mut word = offset / 64;
        let mut free = !self.busy[word] & u64::MAX << (offset % 64);
        while free == 0 {
            word += 1;
            free = !self.busy[word];
        }
        let bit = free.trailing_zeros();
        self.busy[word] |= ((1 << (issue % 64)) - 1) << bit;
        self.start + word as u32 * 64 + bit
    }

    /// Adds the instruction to its cycle, and frees the registers of the operands in `kills`.
    #[inline(always)]
    fn commit(&mut self, inst: Inst, cycle: u32, operands: &[Value], mut kills: u32) {
        let (offset, index) = ((cycle - self.start) as usize, self.placed.len() as u32);
        let previous = std::mem::replace(&mut self.last_placed[offset], index);
        self.filled[offset / 64] |= 1 << (offset % 64);
        self.placed.push(Placed { inst, previous });
        self.end = self.end.max(cycle);
        let this_use = Use::new(cycle, index);
        for &operand in operands {
            let last_use = &mut self.values[operand].last_use;
            *last_use = this_use.max(*last_use);
        }
        while kills != 0 {
            let value = operands[kills.trailing_zeros() as usize];
            let State { ty, last_use, .. } = self.values[value];
            self.give_back(ty, last_use.cycle());
            if last_use != this_use {
                self.moved_kills.push((value, inst, self.placed[last_use.index()].inst));
            }
            kills &= kills - 1;
        }
    }

    #[inline(always)]
    fn define(&mut self, shader: &Shader, results: &[Value], cycle: u32, timing: Timing) {
        for &result in results {
            self.values[result].ready = cycle + u32::from(timing.latency);
            if shader.use_count(result) == 0 {
                self.give_back(self.values[result].ty, cycle);
            }
        }
    }

    #[inline(always)]
    fn give_back(&mut self, ty: Type, cycle: u32) {
        if let Some(tokens) = self.tokens.get_mut(ty.file as usize) {
            tokens.list.push((cycle, ty.halves.into()));
        }
    }

    /// Writes the stretch from its last cycle back, and leaves the tables empty.
    fn read_out(&mut self, order: &mut [Inst]) {
        let mut slots = order.iter_mut().rev();
        for word in (0..=(self.end - self.start) as usize % CYCLES / 64).rev() {
            let mut cycles = std::mem::take(&mut self.filled[word]);
            self.busy[word] = 0;
            while let Some(bit) = cycles.checked_ilog2() {
                let mut index = std::mem::replace(&mut self.last_placed[word * 64 + bit as usize], NO_INDEX);
                while let Some(placed) = self.placed.get(index as usize) {
                    *slots.next().expect("each instruction was placed once") = placed.inst;
                    index = placed.previous;
                }
                cycles ^= 1 << bit;
            }
        }
    }
}

fn move_kill(shader: &mut Shader, value: Value, from: Inst, to: Inst) {
    for inst in [from, to] {
        let index = shader.operands(inst).iter().position(|&operand| operand == value).expect("both use it");
        shader.get_mut::<Kills>(inst).0 ^= 1 << index;
    }
}
