//! Scheduling of each block, before allocation.
//!
//! Needs liveness, and keeps `Kills` right. One forward walk gives each instruction the earliest cycle at which its
//! operands are there and a register is free, and the block is then read out by cycle. Arithmetic also needs a free issue
//! slot, so it only fills the gaps behind slow results. Loads, and what they depend on, need none and so go first.
//!
//! The registers are tokens, as many as cost no occupancy. A result takes one, and a dead value gives one back from the
//! cycle of its last use on. So the new order stays within them without a pressure profile or a dependence graph.

use super::liveness::{size_of, unpack};
use kiln_engine::ir::*;
use kiln_engine::machine::{Machine, Pressure, RegisterPlan, Storage, Timing};
use kiln_engine::store::{Code, ValueTable, ValueView};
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
    type Query<'a> = (&'a Code, &'a EntryPressure, &'a mut Kills);
    type Scratch = Scheduler;

    fn run(&self, shader: &mut Shader, scheduler: &mut Scheduler, _: &mut Shader) -> Result<()> {
        let limit = shader.with_resource(|shader, plan: &mut RegisterPlan| {
            plan.budget = self.0.headroom(shader, plan, plan.pressure);
            for _ in 0..shader.info.tuning.occupancy_steps {
                plan.budget = self.0.headroom(shader, plan, plan.budget + Pressure([0, 2]));
            }
            // With no more registers to fall back on, the allocator needs all the slack that the spiller left.
            let most = plan.capacity - super::spill::slack(shader);
            let facts = shader.column::<Type>().iter().zip(&plan.is_unused);
            let states = facts.map(|(&ty, &is_unused)| State { ty, is_unused, ..State::default() });
            scheduler.values.collect(State::default(), states);
            (plan.budget - SPARE).min(most).max(plan.pressure)
        });
        scheduler.end = 0;
        for block in shader.blocks() {
            let span = shader.span(block);
            if span.len() > 2 {
                let start = span.start + shader.phis(block).len();
                scheduler.block(
                    shader,
                    self.0.timings(),
                    start..span.end,
                    limit - shader.get::<EntryPressure>(block).0,
                );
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
    is_unused: bool,
}

impl State {
    /// The type as one number.
    #[inline(always)]
    fn class(&self) -> u16 {
        u16::from_le_bytes([self.ty.halves, self.ty.file as u8])
    }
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
        while halves > 0
            && let Some(unspent @ &mut [.., (newest, _)]) = self.list.get_mut(self.spent..)
        {
            // The newest will do if it is free in time, and leaves the oldest to a later load.
            let is_newest = newest <= cycle;
            let (free, amount) = &mut unspent[if is_newest { unspent.len() - 1 } else { 0 }];
            cycle = cycle.max(*free);
            (*amount, halves) = (*amount - halves, halves - *amount);
            match (halves >= 0, is_newest) {
                (false, _) => {}
                (true, true) => _ = self.list.pop(),
                (true, false) => self.spent += 1,
            }
        }
        cycle
    }

    #[inline(always)]
    fn give_back(files: &mut [Tokens; 2], ty: Type, cycle: u32) {
        if let Some(tokens) = files.get_mut(ty.file as usize) {
            tokens.list.push((cycle, ty.halves.into()));
        }
    }
}

#[derive(Clone, Copy)]
struct Placed {
    inst: Inst,
    /// Its cycle in the stretch, and how many come before it there.
    offset: u32,
    rank: u32,
}

#[derive(Default)]
pub struct Scheduler {
    values: ValueTable<State>,
    /// Cycles count on through the whole shader, and nothing placed so far is after this one.
    end: u32,
    /// The instructions of the stretch, in their old order.
    placed: Vec<Placed>,
    tables: Tables,
}

struct Tables {
    tokens: [Tokens; 2],
    /// By `Storage`.
    last_read: [u32; 4],
    last_write: [u32; 4],
    /// Values whose last use in the old order has passed another, with the positions of those two.
    moved_kills: Vec<(Value, usize, usize)>,
    /// By cycle of the stretch: whether it has instructions, whether its issue slot is taken, and how many it has.
    filled: [u64; CYCLES / 64],
    busy: [u64; CYCLES / 64],
    counts: [u32; CYCLES],
}

impl Default for Tables {
    fn default() -> Tables {
        Tables {
            tokens: Default::default(),
            last_read: [0; 4],
            last_write: [0; 4],
            moved_kills: Vec::new(),
            filled: [0; _],
            busy: [0; _],
            counts: [0; _],
        }
    }
}

/// Instructions that are placed together: those up to a boundary.
struct Stretch<'a> {
    values: ValueView<'a, State>,
    placed: &'a mut Vec<Placed>,
    tables: &'a mut Tables,
    start: u32,
    end: u32,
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

#[inline(always)]
fn is_load(op: Op) -> bool {
    matches!(kind_of(op), Kind::Fetch | Kind::Read) & (op != Op::Reload)
}

impl Scheduler {
    fn block(
        &mut self,
        shader: &mut Shader,
        timing_of: impl Fn(Opcode) -> Timing + Copy,
        positions: Range<usize>,
        free: Pressure,
    ) {
        self.mark_urgent(shader, positions.clone());
        for (tokens, amount) in self.tables.tokens.iter_mut().zip(free.0) {
            tokens.list.clear();
            tokens.list.push((0, amount));
            tokens.spent = 0;
        }
        let mut first = positions.start;
        while first < positions.end {
            let start = self.end + 1;
            let next = self.place_stretch(shader, timing_of, first..positions.end);
            while let Some((value, from, to)) = self.tables.moved_kills.pop() {
                move_kill(shader, value, shader.order[from], shader.order[to]);
            }
            self.read_out(&mut shader.order[first..next], (self.end - start) as usize);
            first = next;
        }
    }

    /// Passes urgency from each load back to the instructions that compute its operands.
    #[inline(never)]
    fn mark_urgent(&mut self, shader: &Shader, positions: Range<usize>) {
        let (mut values, insts) = (self.values.view(), &shader.order[positions]);
        let count = insts.iter().rposition(|&inst| is_load(shader.op(inst))).map_or(0, |last| last + 1);
        for &inst in insts[..count].iter().rev() {
            if let Some(([a, b, c], result)) = shader.short_form(inst) {
                let urgent = is_load(shader.op(inst)) | values[result].urgent;
                values[a].urgent |= urgent;
                values[b].urgent |= urgent;
                values[c].urgent |= urgent;
            } else if is_urgent(shader, &values, inst) {
                shader.operands(inst).iter().for_each(|&operand| values[operand].urgent = true);
            }
        }
    }

    /// Places instructions up to the first boundary, and gives the position after it.
    #[inline(never)]
    fn place_stretch(
        &mut self,
        shader: &Shader,
        timing_of: impl Fn(Opcode) -> Timing + Copy,
        positions: Range<usize>,
    ) -> usize {
        self.placed.clear();
        (self.tables.last_read, self.tables.last_write) = Default::default();
        let (start, order, mut position) = (self.end + 1, &shader.order[..positions.end], positions.start);
        let mut stretch = Stretch {
            values: self.values.view(),
            placed: &mut self.placed,
            tables: &mut self.tables,
            start,
            end: start,
        };
        while let Some(&inst) = order.get(position)
            && ((stretch.end - start) as usize) < MOST_CYCLES
        {
            let opcode = shader.get::<Opcode>(inst);
            let is_alone = order.get(position + 1).is_none_or(|&next| !shader.has(next, Modifiers::GLUED));
            if is_alone
                && kind_of(opcode.op) == Kind::Free
                && let Some((operands, result)) = shader.short_form(inst)
            {
                let urgent = stretch.values[result].urgent;
                stretch.place(shader, (inst, position), (Kind::Free, timing_of(opcode), urgent), &operands, &[result]);
                position += 1;
                continue;
            }
            let mut rest = stretch.reborrow();
            let (count, is_boundary) = match is_alone {
                true => (1, rest.place_any(shader, (inst, position), timing_of(opcode))),
                false => rest.place_glued(shader, timing_of, &order[position..], position),
            };
            stretch.end = rest.end;
            position += count;
            if is_boundary {
                break;
            }
        }
        self.end = stretch.end;
        position
    }

    /// A counting sort by cycle, which leaves the tables empty.
    #[inline(never)]
    fn read_out(&mut self, order: &mut [Inst], last_offset: usize) {
        let (Tables { filled, busy, counts, .. }, mut before) = (&mut self.tables, 0);
        for word in 0..last_offset % CYCLES / 64 + 1 {
            let mut cycles = std::mem::take(&mut filled[word]);
            busy[word] = 0;
            while cycles != 0 {
                let count = &mut counts[(word * 64 + cycles.trailing_zeros() as usize) % CYCLES];
                before += std::mem::replace(count, before);
                cycles &= cycles - 1;
            }
        }
        for placed in &self.placed {
            order[(counts[placed.offset as usize % CYCLES] + placed.rank) as usize] = placed.inst;
        }
        self.placed.iter().for_each(|placed| counts[placed.offset as usize % CYCLES] = 0);
    }
}

#[inline(always)]
fn is_urgent(shader: &Shader, values: &ValueView<'_, State>, inst: Inst) -> bool {
    is_load(shader.op(inst)) || shader.results(inst).first().is_some_and(|&result| values[result].urgent)
}

impl Stretch<'_> {
    /// A copy for the rarer cases, so that the usual one keeps the fields in registers.
    #[inline(always)]
    fn reborrow(&mut self) -> Stretch<'_> {
        Stretch { values: self.values.reborrow(), placed: self.placed, tables: self.tables, ..*self }
    }

    /// Tells whether the instruction is a boundary.
    #[inline(never)]
    fn place_any(&mut self, shader: &Shader, at @ (inst, _): (Inst, usize), timing: Timing) -> bool {
        let (kind, operands, results) = (kind_of(shader.op(inst)), shader.operands(inst), shader.results(inst));
        // A bare marker stays last, and takes no time.
        if kind != Kind::Boundary || operands.len() + results.len() + usize::from(timing.issue) != 0 {
            self.place(shader, at, (kind, timing, is_urgent(shader, &self.values, inst)), operands, results);
        }
        kind == Kind::Boundary
    }

    #[inline(always)]
    fn place(
        &mut self,
        shader: &Shader,
        at @ (inst, _): (Inst, usize),
        (kind, timing, urgent): (Kind, Timing, bool),
        operands: &[Value],
        results: &[Value],
    ) {
        let mut cycle = self.operands_ready(operands, self.start);
        if kind != Kind::Free {
            cycle = self.after_memory(kind, timing.storage, cycle);
        }
        // Most results simply take over the register of an operand that dies.
        let Kills(mut kills) = shader.get(inst);
        let last_killed = (kills | 1).ilog2();
        if let (&[result], Some(&dead)) = (results, operands.get(last_killed as usize))
            && let (dead, result) = (&self.values[dead], &self.values[result])
            && u32::from(kills == 0)
                | u32::from(dead.class() ^ result.class())
                | dead.last_use.cycle().saturating_sub(cycle)
                == 0
        {
            kills ^= 1 << last_killed;
        } else {
            cycle = self.take_registers(results, cycle);
        }
        if !urgent & (timing.issue != 0) {
            cycle = self.take_issue_slots(cycle, timing.issue);
        }
        if kind != Kind::Free {
            self.note_memory(kind, timing.storage, cycle);
        }
        self.commit(at, cycle, operands, kills);
        self.define(results, cycle, timing);
    }

    /// Places the first instructions, which must follow each other, in one cycle. Gives their number, and whether one
    /// is a boundary.
    #[inline(never)]
    fn place_glued(
        &mut self,
        shader: &Shader,
        timing_of: impl Fn(Opcode) -> Timing + Copy,
        insts: &[Inst],
        position: usize,
    ) -> (usize, bool) {
        let insts = &insts[..1 + insts[1..].iter().take_while(|&&inst| shader.has(inst, Modifiers::GLUED)).count()];
        let (mut cycle, mut is_boundary) = (self.start, false);
        for &inst in insts {
            let (kind, timing) = (kind_of(shader.op(inst)), timing_of(shader.get(inst)));
            cycle = self.after_memory(kind, timing.storage, self.operands_ready(shader.operands(inst), cycle));
            cycle = self.take_registers(shader.results(inst), cycle);
        }
        if !is_urgent(shader, &self.values, insts[0]) {
            cycle = self.take_issue_slots(cycle, insts.len().min(16) as u8);
        }
        for (&inst, position) in insts.iter().zip(position..) {
            let (kind, timing) = (kind_of(shader.op(inst)), timing_of(shader.get(inst)));
            self.note_memory(kind, timing.storage, cycle);
            self.commit((inst, position), cycle, shader.operands(inst), shader.get::<Kills>(inst).0);
            self.define(shader.results(inst), cycle, timing);
            is_boundary |= kind == Kind::Boundary;
        }
        (insts.len(), is_boundary)
    }

    #[inline(always)]
    fn operands_ready(&self, operands: &[Value], mut cycle: u32) -> u32 {
        for &operand in operands {
            cycle = cycle.max(self.values[operand].ready);
        }
        cycle
    }

    #[inline(always)]
    fn after_memory(&self, kind: Kind, storage: Storage, cycle: u32) -> u32 {
        let Tables { last_read, last_write, .. } = &*self.tables;
        if kind == Kind::Fence {
            return last_read.iter().chain(last_write).copied().fold(cycle, u32::max);
        }
        let (read, write) = (last_read[storage as usize], last_write[storage as usize]);
        // By `Kind`.
        cycle.max([0, 0, write, read.max(write), 0, self.end][kind as usize])
    }

    #[inline(always)]
    fn note_memory(&mut self, kind: Kind, storage: Storage, cycle: u32) {
        let Tables { last_read, last_write, .. } = self.tables;
        let (read, write) = (&mut last_read[storage as usize], &mut last_write[storage as usize]);
        *read = (*read).max(cycle * u32::from(kind == Kind::Read));
        *write = (*write).max(cycle * u32::from(kind == Kind::Write));
        if kind == Kind::Fence {
            *last_write = [cycle; 4];
        }
    }

    #[inline(always)]
    fn take_registers(&mut self, results: &[Value], cycle: u32) -> u32 {
        if let &[result] = results {
            let ty = self.values[result].ty;
            return self
                .tables
                .tokens
                .get_mut(ty.file as usize)
                .map_or(cycle, |file| file.take(ty.halves.into(), cycle));
        }
        let Pressure([scalar, vector]) = unpack(results.iter().map(|&result| size_of(self.values[result].ty)).sum());
        let [scalar_tokens, vector_tokens] = &mut self.tables.tokens;
        scalar_tokens.take(scalar, vector_tokens.take(vector, cycle))
    }

    /// Occupies the first free cycle from `cycle` on, and those after it.
    #[inline(always)]
    fn take_issue_slots(&mut self, cycle: u32, issue: u8) -> u32 {
        let (offset, busy) = ((cycle - self.start) as usize % CYCLES, &mut self.tables.busy);
        let mut word = offset / 64;
        let mut free = !busy[word] & u64::MAX << (offset % 64);
        while free == 0 {
            word += 1;
            free = !busy[word];
        }
        let bit = free.trailing_zeros();
        busy[word] |= ((1 << (issue % 64)) - 1) << bit;
        self.start + word as u32 * 64 + bit
    }

    /// Adds the instruction to its cycle, and frees the registers of the operands in `kills`.
    #[inline(always)]
    fn commit(&mut self, (inst, position): (Inst, usize), cycle: u32, operands: &[Value], mut kills: u32) {
        let (offset, tables) = (cycle - self.start, &mut *self.tables);
        let count = &mut tables.counts[offset as usize];
        self.placed.push(Placed { inst, offset, rank: *count });
        *count += 1;
        tables.filled[offset as usize / 64] |= 1 << (offset % 64);
        self.end = self.end.max(cycle);
        let this_use = Use::new(cycle, position);
        for &operand in operands {
            let last_use = &mut self.values[operand].last_use.0;
            *last_use = std::hint::select_unpredictable(this_use.0 > *last_use, this_use.0, *last_use);
        }
        while kills != 0 {
            let value = operands[kills.trailing_zeros() as usize];
            let State { ty, last_use, .. } = self.values[value];
            Tokens::give_back(&mut tables.tokens, ty, last_use.cycle());
            if last_use != this_use {
                tables.moved_kills.push((value, position, last_use.position()));
            }
            kills &= kills - 1;
        }
    }

    #[inline(always)]
    fn define(&mut self, results: &[Value], cycle: u32, timing: Timing) {
        for &result in results {
            let state = &mut self.values[result];
            state.ready = cycle + u32::from(timing.latency);
            if state.is_unused {
                Tokens::give_back(&mut self.tables.tokens, state.ty, cycle);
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
