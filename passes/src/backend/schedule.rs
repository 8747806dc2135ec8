//! Scheduling of each block, before allocation.
//!
//! Needs liveness, and keeps `Kills` right. One forward walk gives each instruction the earliest cycle at which its
//! operands are there and a register is free, and the block is then read out by cycle. Arithmetic also needs a free issue
//! slot, so it only fills the gaps behind slow results. Loads, and what they depend on, need none and so go first.
//!
//! The registers are tokens, as many as cost no occupancy. A result takes one, and a dead value gives one back from the
//! cycle of its last use on. So the new order stays within them without a pressure profile or a dependence graph.
//! Where a block defines no more than is free, none are counted.

use super::liveness::body_of;
use kiln_engine::ir::*;
use kiln_engine::machine::{Machine, Pressure, RegisterPlan, Storage, Timing};
use kiln_engine::store::{Code, ValueTable, ValueView};
use kiln_engine::{Inst, Result, Shader, System, Value};
use std::ops::Range;

/// A longer stretch is cut, which leaves the tables room for the latency and the issue cycles of its last instruction.
const MOST_CYCLES: u32 = CYCLES as u32 - LONGEST;
const LONGEST: u32 = 1024;
const CYCLES: usize = 1 << 13;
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

/// The free registers of one file, as the cycles from which they are free, roughly oldest first.
///
/// All that earlier blocks left in the ring lies in the past, so a block only says how many tokens it starts with.
struct Tokens {
    ring: [u32; Register::COUNT],
    first: usize,
    end: usize,
}

impl Tokens {
    /// Takes a register for a result that could start at `cycle`, and gives the cycle from which it is free.
    #[inline(always)]
    fn take(&mut self, cycle: u32) -> u32 {
        if self.first == self.end {
            return cycle;
        }
        // The newest will do if it is free in time, and leaves the oldest to a later load.
        let is_late = self.ring[(self.end - 1) % Register::COUNT] > cycle;
        let oldest = self.ring[self.first % Register::COUNT];
        self.first += usize::from(is_late);
        self.end -= usize::from(!is_late);
        cycle.max(oldest * u32::from(is_late))
    }

    #[inline(always)]
    fn give_back(&mut self, cycle: u32) {
        self.ring[self.end % Register::COUNT] = cycle;
        self.end += 1;
    }
}

#[derive(Clone, Copy)]
struct Placed {
    inst: Inst,
    /// Its cycle in the stretch.
    offset: u32,
}

#[derive(Default)]
pub struct Scheduler {
    values: ValueTable<State>,
    tables: Tables,
}

struct Tables {
    /// Cycles count on from shader to shader. The stretch starts at `start`, and nothing is placed after `end`.
    start: u32,
    end: u32,
    /// The instructions of the stretch, in their old order.
    placed: Vec<Placed>,
    /// A token is two to this power of 16-bit units: a whole register, unless the shader has halves.
    token_shift: u8,
    /// By `File`: whether the block defines more than is free. Otherwise no result waits for a token.
    is_scarce: [bool; 3],
    /// By `Storage`.
    last_read: [u32; 4],
    last_write: [u32; 4],
    /// Values whose last use in the old order has passed another, with the positions of those two.
    moved_kills: Vec<(Value, usize, usize)>,
    tokens: [Tokens; 2],
    /// By cycle of the stretch: whether its issue slot is taken, whether it has instructions that need none, and how
    /// many instructions it has.
    busy: [u64; CYCLES / 64],
    slotless: [u64; CYCLES / 64],
    counts: [u32; CYCLES],
    /// Where each cycle's instructions go in the new order.
    starts: [u32; CYCLES],
}

impl Default for Tables {
    fn default() -> Tables {
        Tables {
            start: 0,
            end: 0,
            placed: Vec::new(),
            token_shift: 0,
            is_scarce: [false; 3],
            last_read: [0; 4],
            last_write: [0; 4],
            moved_kills: Vec::new(),
            tokens: [const { Tokens { ring: [0; _], first: 0, end: 0 } }; 2],
            busy: [0; _],
            slotless: [0; _],
            counts: [0; _],
            starts: [0; _],
        }
    }
}

/// Instructions that are placed together: those up to a boundary.
struct Stretch<'a> {
    values: ValueView<'a, State>,
    tables: &'a mut Tables,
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

/// Places instructions up to the first boundary, and gives the position after it.
#[inline(never)]
fn place_stretch(
    values: ValueView<'_, State>,
    tables: &mut Tables,
    shader: &Shader,
    timing_of: impl Fn(Opcode) -> Timing + Copy,
    positions: Range<usize>,
) -> usize {
    tables.placed.clear();
    tables.end += 1;
    tables.start = tables.end;
    (tables.last_read, tables.last_write) = Default::default();
    let (order, mut position, mut values) = (&shader.order[..positions.end], positions.start, values);
    let mut stretch = Stretch { values: values.reborrow(), tables };
    let latest = stretch.tables.start + MOST_CYCLES;
    while let Some(&inst) = order.get(position)
        && stretch.tables.end < latest
    {
        let (at, opcode) = ((inst, position), shader.get::<Opcode>(inst));
        let (kind, timing) = (kind_of(opcode.op), timing_of(opcode));
        position += 1;
        if order.get(position).is_some_and(|&next| shader.has(next, Modifiers::GLUED)) {
            let (count, is_boundary) = stretch.reborrow().place_glued(shader, timing_of, &order[at.1..], at.1);
            position += count - 1;
            if is_boundary {
                break;
            }
        } else if kind == Kind::Free
            && let Some((operands, result)) = shader.short_form(inst)
        {
            let urgent = stretch.values[result].facts.urgent;
            stretch.place(shader, at, (Kind::Free, timing, urgent), &operands, &[result]);
        } else if kind == Kind::Write
            && let Some(operands) = shader.get_ref::<Operands>(inst).0.short()
            && shader.get_ref::<Results>(inst).0.is_empty()
        {
            stretch.reborrow().place_store(shader, at, timing, operands);
        } else {
            // A bare marker stays last, and takes no time.
            let lengths = shader.get_ref::<Operands>(inst).0.len() + shader.get_ref::<Results>(inst).0.len();
            if kind != Kind::Boundary || lengths + usize::from(timing.issue) != 0 {
                stretch.reborrow().place_any(shader, at, kind, timing);
            }
            if kind == Kind::Boundary {
                break;
            }
        }
    }
    position
}

#[inline(always)]
fn is_urgent(shader: &Shader, values: &ValueView<'_, State>, inst: Inst) -> bool {
    let feeds_load = match shader.only_result(inst) {
        Some(result) => values[result].facts.urgent,
        None => shader.results(inst).first().is_some_and(|&result| values[result].facts.urgent),
    };
    feeds_load | kind_of(shader.op(inst)).is_load()
}

impl Stretch<'_> {
    /// A copy for the rarer cases, so that the usual one keeps the fields in registers.
    #[inline(always)]
    fn reborrow(&mut self) -> Stretch<'_> {
        Stretch { values: self.values.reborrow(), tables: self.tables }
    }

    #[inline(never)]
    fn place_store(mut self, shader: &Shader, at: (Inst, usize), timing: Timing, operands: [Value; 3]) {
        self.reborrow().place(shader, at, (Kind::Write, timing, false), &operands, &[]);
    }

    #[inline(never)]
    fn place_any(mut self, shader: &Shader, at @ (inst, _): (Inst, usize), kind: Kind, timing: Timing) {
        let (mut stretch, results) = (self.reborrow(), shader.results(inst));
        let feeds_load = results.first().is_some_and(|&result| stretch.values[result].facts.urgent);
        let how = (kind, timing, feeds_load | kind.is_load());
        match shader.get_ref::<Operands>(inst).0.short() {
            Some(operands) => stretch.place(shader, at, how, &operands, results),
            None => stretch.place(shader, at, how, shader.operands(inst), results),
        }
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
        let mut cycle = self.operands_ready(operands, self.tables.start);
        cycle = self.tables.after_memory(kind, timing.storage, cycle);
        // Most results simply take over the register of an operand that dies.
        let Kills(mut kills) = shader.get(inst);
        let last_killed = (kills | 1).ilog2();
        if let (&[result], Some(&dead)) = (results, operands.get(last_killed as usize))
            && let (dead, result) = (&self.values[dead], &self.values[result])
            && (kills != 0) & (class(dead.facts.ty) == class(result.facts.ty)) & (dead.last_use.cycle() <= cycle)
        {
            kills ^= 1 << last_killed;
        } else {
            cycle = self.take_registers(results, cycle);
        }
        cycle = self.tables.enter_cycle(cycle, if urgent { 0 } else { timing.issue });
        self.tables.note_memory(kind, timing.storage, cycle);
        self.commit(at, cycle, operands, kills);
        self.define(results, cycle, timing);
    }

    /// Places the first instructions, which must follow each other, in one cycle. Gives their number, and whether one
    /// is a boundary.
    #[inline(never)]
    fn place_glued(
        mut self,
        shader: &Shader,
        timing_of: impl Fn(Opcode) -> Timing + Copy,
        insts: &[Inst],
        position: usize,
    ) -> (usize, bool) {
        let insts = &insts[..1 + insts[1..].iter().take_while(|&&inst| shader.has(inst, Modifiers::GLUED)).count()];
        let (mut cycle, mut is_boundary) = (self.tables.start, false);
        for &inst in insts {
            let (kind, timing) = (kind_of(shader.op(inst)), timing_of(shader.get(inst)));
            cycle = self.tables.after_memory(kind, timing.storage, self.operands_ready(shader.operands(inst), cycle));
            cycle = self.take_registers(shader.results(inst), cycle);
        }
        let issue = if is_urgent(shader, &self.values, insts[0]) { 0 } else { insts.len().min(16) as u8 };
        cycle = self.tables.enter_cycle(cycle, issue);
        for (&inst, position) in insts.iter().zip(position..) {
            let (kind, timing) = (kind_of(shader.op(inst)), timing_of(shader.get(inst)));
            self.tables.note_memory(kind, timing.storage, cycle);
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
    fn take_registers(&mut self, results: &[Value], mut cycle: u32) -> u32 {
        for &result in results {
            self.tables.for_each_token(self.values[result].facts.ty, |tokens| cycle = tokens.take(cycle));
        }
        cycle
    }

    /// Adds the instruction to its cycle, and frees the registers of the operands in `kills`.
    #[inline(always)]
    fn commit(&mut self, (inst, position): (Inst, usize), cycle: u32, operands: &[Value], mut kills: u32) {
        let this_use = Use::new(cycle, position);
        for &operand in operands {
            let last_use = &mut self.values[operand].last_use.0;
            *last_use = std::hint::select_unpredictable(this_use.0 > *last_use, this_use.0, *last_use);
        }
        let (offset, tables) = (cycle - self.tables.start, &mut *self.tables);
        tables.counts[offset as usize] += 1;
        tables.end = tables.end.max(cycle);
        tables.placed.push(Placed { inst, offset });
        while kills != 0 {
            let value = operands[kills.trailing_zeros() as usize];
            let State { facts: Facts { ty, .. }, last_use, .. } = self.values[value];
            tables.for_each_token(ty, |tokens| tokens.give_back(last_use.cycle()));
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
            if state.facts.is_unused {
                self.tables.for_each_token(state.facts.ty, |tokens| tokens.give_back(cycle));
            }
        }
    }
}

impl Tables {
    #[inline]
    fn start_block(&mut self, free: Pressure, Outline { defined, .. }: Outline) {
        for file in File::ALLOCATED {
            let tokens = &mut self.tokens[file as usize];
            (tokens.first, tokens.end) = (0, (free[file].max(0) >> self.token_shift) as usize);
            self.is_scarce[file as usize] = defined[file] > free[file];
        }
    }

    /// Calls `step` once for each token that a value of this type takes.
    #[inline(always)]
    fn for_each_token(&mut self, ty: Type, mut step: impl FnMut(&mut Tokens)) {
        if !self.is_scarce[ty.file as usize] {
            return;
        }
        let (tokens, mut left) = (&mut self.tokens[ty.file as usize % 2], ty.halves >> self.token_shift);
        step(tokens);
        while left > 1 {
            step(tokens);
            left -= 1;
        }
    }

    #[inline(always)]
    fn after_memory(&self, kind: Kind, storage: Storage, cycle: u32) -> u32 {
        let (read, write) = (self.last_read[storage as usize], self.last_write[storage as usize]);
        cycle.max(match kind {
            Kind::Free | Kind::Fetch => 0,
            Kind::Read | Kind::Reload => write,
            Kind::Write => read.max(write),
            Kind::Fence => self.last_read.iter().chain(&self.last_write).copied().fold(0, u32::max),
            Kind::Boundary => self.end,
        })
    }

    #[inline(always)]
    fn note_memory(&mut self, kind: Kind, storage: Storage, cycle: u32) {
        match kind {
            Kind::Read | Kind::Reload => self.last_read[storage as usize] = cycle.max(self.last_read[storage as usize]),
            Kind::Write => self.last_write[storage as usize] = cycle,
            Kind::Fence => self.last_write = [cycle; 4],
            _ => {}
        }
    }

    /// Gives the first cycle from `cycle` on whose issue slot is free, and occupies `issue` slots from there.
    #[inline(always)]
    fn enter_cycle(&mut self, cycle: u32, issue: u8) -> u32 {
        let offset = (cycle - self.start) as usize % CYCLES;
        let mut word = offset / 64;
        if issue == 0 {
            self.slotless[word] |= 1 << (offset % 64);
            return cycle;
        }
        let mut free = !self.busy[word] & u64::MAX << (offset % 64);
        while free == 0 {
            word += 1;
            free = !self.busy[word];
        }
        let first = free & free.wrapping_neg();
        self.busy[word] |= (first << (issue % 64)).wrapping_sub(first);
        self.start + word as u32 * 64 + free.trailing_zeros()
    }

    /// A counting sort by cycle, which leaves the tables empty.
    #[inline(never)]
    fn read_out(&mut self, order: &mut [Inst]) {
        let mut before = 0;
        for word in 0..(self.end - self.start) as usize % CYCLES / 64 + 1 {
            let mut cycles = std::mem::take(&mut self.busy[word]) | std::mem::take(&mut self.slotless[word]);
            while cycles != 0 {
                let offset = (word * 64 + cycles.trailing_zeros() as usize) % CYCLES;
                self.starts[offset] = before;
                before += std::mem::take(&mut self.counts[offset]);
                cycles &= cycles - 1;
            }
        }
        for placed in &self.placed {
            let place = &mut self.starts[placed.offset as usize % CYCLES];
            order[*place as usize] = placed.inst;
            *place += 1;
        }
    }
}

fn move_kill(shader: &mut Shader, value: Value, from: Inst, to: Inst) {
    for inst in [from, to] {
        let index = shader.operands(inst).iter().position(|&operand| operand == value).expect("both use it");
        shader.get_mut::<Kills>(inst).0 ^= 1 << index;
    }
}
