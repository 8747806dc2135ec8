//! Scheduling of each block, before allocation.
//!
//! Needs liveness, and keeps `Kills` right. One forward walk gives each instruction the earliest cycle at which its
//! operands are there and a register is free, and the block is then read out by cycle. Arithmetic also needs a free issue
//! slot, so it only fills the gaps behind slow results. Loads, and what they depend on, need none and so go first.
//!
//! The registers are tokens, as many as cost no occupancy. A result takes one, and a dead value gives one back from the
//! cycle of its last use on. So the new order stays within them without a pressure profile or a dependence graph.

use kiln_engine::ir::*;
use kiln_engine::machine::{Machine, Pressure, RegisterPlan, Storage};
use kiln_engine::store::Code;
use kiln_engine::{Inst, Result, Shader, System, Value};
use std::collections::VecDeque;
use std::ops::Range;

/// How many instructions arithmetic may pass, and how many a load may.
const REACH: [usize; 2] = [48, 256];
/// A longer stretch is cut, which bounds the tables.
const MOST_CYCLES: usize = 1 << 14;
/// Room for the latency and the issue cycles of the last instruction.
const CYCLES: usize = MOST_CYCLES + 1024;
/// The allocator needs a few registers to spare if it is to line up groups without copies.
const SPARE: Pressure = Pressure([16, 4]);

pub struct ScheduleInstructions<M>(pub M);

impl<M: Machine> System for ScheduleInstructions<M> {
    const NAME: &'static str = "schedule";
    const OPTIONAL: bool = true;
    type Query<'a> = (&'a Code, &'a EntryPressure, &'a Uses, &'a mut Kills);
    type Scratch = Scheduler;

    fn run(&self, shader: &mut Shader, scheduler: &mut Scheduler, _: &mut Shader) -> Result<()> {
        let limit = shader.with_resource(|shader, plan: &mut RegisterPlan| {
            (self.0.headroom(shader, plan, plan.pressure) - SPARE).max(plan.pressure)
        });
        scheduler.values.clear();
        scheduler.values.extend(shader.column::<Type>().iter().map(|&ty| State { ty, ..State::default() }));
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
    /// The cycle at which the value is there.
    ready: u32,
    /// Its latest use so far.
    last_cycle: u32,
    last_user: Inst,
    ty: Type,
    /// A load needs it.
    urgent: bool,
}

/// The free registers of one file, as amounts with the cycle from which they are free, roughly oldest first.
#[derive(Default)]
struct Tokens(VecDeque<(u32, i32)>);

impl Tokens {
    /// Takes registers for a result that could start at `cycle`, and returns the cycle from which they are free.
    #[inline]
    fn take(&mut self, mut halves: i32, mut cycle: u32) -> u32 {
        while halves > 0 {
            // The newest will do if it is free in time, and leaves the oldest to a later load.
            let newest = self.0.back().is_some_and(|&(free, _)| free <= cycle);
            let Some((free, amount)) = (if newest { self.0.back_mut() } else { self.0.front_mut() }) else { break };
            cycle = cycle.max(*free);
            (*amount, halves) = (*amount - halves, halves - *amount);
            if *amount <= 0 {
                if newest {
                    self.0.pop_back()
                } else {
                    self.0.pop_front()
                };
            }
        }
        cycle
    }
}

pub struct Scheduler {
    values: Vec<State>,
    tokens: [Tokens; 2],
    /// Cycles count on through the whole shader. The stretch being placed starts at `start`, and nothing is after `end`.
    start: u32,
    end: u32,
    /// By `Storage`.
    last_read: [u32; 4],
    last_write: [u32; 4],
    /// For each instruction of the stretch: itself, its cycle, and the next one in that cycle.
    placed: Vec<(Inst, u32, u32)>,
    /// By cycle of the stretch: its first and last instruction, whether it has any, and whether its issue slot is taken.
    lists: Box<[(u32, u32)]>,
    filled: Box<[u64; CYCLES / 64]>,
    busy: Box<[u64; CYCLES / 64]>,
    /// By position in the block.
    urgent: Vec<bool>,
}

impl Default for Scheduler {
    fn default() -> Scheduler {
        Scheduler {
            values: Vec::new(),
            tokens: Default::default(),
            start: 0,
            end: 0,
            last_read: [0; 4],
            last_write: [0; 4],
            placed: Vec::new(),
            lists: vec![(0, 0); CYCLES].into(),
            filled: Box::new([0; CYCLES / 64]),
            busy: Box::new([0; CYCLES / 64]),
            urgent: Vec::new(),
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

impl Scheduler {
    fn block(&mut self, shader: &mut Shader, machine: &impl Machine, positions: Range<usize>, free: Pressure) {
        self.mark_urgent(shader, positions.clone());
        for (tokens, amount) in self.tokens.iter_mut().zip(free.0) {
            tokens.0.clear();
            tokens.0.push_back((0, amount));
        }
        let mut first = positions.start;
        self.begin_stretch();
        let mut position = first;
        while position < positions.end {
            let glued = shader.order[position + 1..positions.end].iter();
            let end = position + 1 + glued.take_while(|&&inst| shader.has(inst, Modifiers::GLUED)).count();
            let urgent = self.urgent[position - positions.start];
            let is_boundary = match end - position {
                1 => self.place(shader, machine, shader.order[position], urgent),
                _ => self.place_glued(shader, machine, position..end, urgent),
            };
            position = end;
            if is_boundary || position == positions.end || (self.end - self.start) as usize >= MOST_CYCLES {
                self.read_out(&mut shader.order[first..position]);
                first = position;
                self.begin_stretch();
            }
        }
    }

    fn begin_stretch(&mut self) {
        self.placed.clear();
        self.end += 1;
        self.start = self.end;
        (self.last_read, self.last_write) = Default::default();
    }

    /// Passes urgency from each load back to the instructions that compute its operands.
    fn mark_urgent(&mut self, shader: &Shader, positions: Range<usize>) {
        self.urgent.clear();
        self.urgent.resize(positions.len(), false);
        let insts = &shader.order[positions];
        let is_load = |inst: Inst| {
            matches!(KINDS[shader.op(inst) as usize], Kind::Fetch | Kind::Read) && shader.op(inst) != Op::Reload
        };
        let Some(last) = insts.iter().rposition(|&inst| is_load(inst)) else { return };
        for (&inst, urgent) in insts[..=last].iter().zip(&mut self.urgent).rev() {
            if is_load(inst) || shader.results(inst).first().is_some_and(|result| self.values[result.index()].urgent) {
                *urgent = true;
                shader.operands(inst).iter().for_each(|operand| self.values[operand.index()].urgent = true);
            }
        }
    }

    /// The first cycle that is not too far back.
    #[inline]
    fn floor(&self, urgent: bool) -> u32 {
        let passed = self.placed.len().checked_sub(REACH[usize::from(urgent)]);
        passed.map_or(self.start, |index| self.placed[index].1)
    }

    /// Places one instruction, and tells whether it is a boundary.
    #[inline]
    fn place(&mut self, shader: &mut Shader, machine: &impl Machine, inst: Inst, urgent: bool) -> bool {
        let opcode = shader.get::<Opcode>(inst);
        let (kind, timing) = (KINDS[opcode.op as usize], machine.timing(opcode));
        let (operands, Kills(kills)) = (shader.operands(inst), shader.get(inst));
        let mut cycle = self.floor(urgent);
        for operand in operands {
            cycle = cycle.max(self.values[operand.index()].ready);
        }
        if kind != Kind::Free {
            cycle = self.after_memory(kind, timing.storage, cycle);
        }
        // Most results simply take over the register of an operand that dies.
        let mut inherited = 0;
        if let (&[result], 1..) = (shader.results(inst), kills) {
            let dead = self.values[operands[kills.ilog2() as usize].index()];
            if dead.ty == self.values[result.index()].ty && dead.last_cycle <= cycle {
                inherited = 1 << kills.ilog2();
            }
        }
        if inherited == 0 {
            cycle = self.take_registers(shader, inst, cycle);
        }
        if !urgent {
            cycle = self.take_issue_slots(cycle, timing.issue);
        }
        if kind != Kind::Free {
            self.note_memory(kind, timing.storage, cycle);
        }
        self.commit(shader, inst, cycle, cycle + u32::from(timing.latency), inherited);
        kind == Kind::Boundary
    }

    /// Places instructions that must follow each other in one cycle.
    fn place_glued(
        &mut self,
        shader: &mut Shader,
        machine: &impl Machine,
        positions: Range<usize>,
        urgent: bool,
    ) -> bool {
        let describe =
            |shader: &Shader, inst: Inst| (KINDS[shader.op(inst) as usize], machine.timing(shader.get(inst)));
        let mut cycle = self.floor(urgent);
        for &inst in &shader.order[positions.clone()] {
            let (kind, timing) = describe(shader, inst);
            cycle = shader
                .operands(inst)
                .iter()
                .fold(cycle, |cycle, operand| cycle.max(self.values[operand.index()].ready));
            cycle = self.after_memory(kind, timing.storage, cycle);
            cycle = self.take_registers(shader, inst, cycle);
        }
        if !urgent {
            cycle = self.take_issue_slots(cycle, positions.len().min(16) as u8);
        }
        positions.fold(false, |is_boundary, position| {
            let inst = shader.order[position];
            let (kind, timing) = describe(shader, inst);
            self.note_memory(kind, timing.storage, cycle);
            self.commit(shader, inst, cycle, cycle + u32::from(timing.latency), 0);
            is_boundary || kind == Kind::Boundary
        })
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

    #[inline]
    fn take_registers(&mut self, shader: &Shader, inst: Inst, mut cycle: u32) -> u32 {
        for result in shader.results(inst) {
            let ty = self.values[result.index()].ty;
            if let Some(tokens) = self.tokens.get_mut(ty.file as usize) {
                cycle = tokens.take(ty.halves.into(), cycle);
            }
        }
        cycle
    }

    /// Occupies the first free cycle from `cycle` on, and those after it.
    #[inline]
    fn take_issue_slots(&mut self, cycle: u32, issue: u8) -> u32 {
        if issue == 0 {
            return cycle;
        }
        let offset = (cycle - self.start) as usize;
        let mut word = offset / 64;
        let mut free = !self.busy[word] & u64::MAX << (offset % 64);
        while free == 0 {
            word += 1;
            free = !self.busy[word];
        }
        let bit = free.trailing_zeros();
        self.busy[word] |= ((1 << issue.min(63)) - 1) << bit;
        self.start + word as u32 * 64 + bit
    }

    /// Adds the instruction to its cycle. The kill bits in `inherited` passed their registers on.
    #[inline(always)]
    fn commit(&mut self, shader: &mut Shader, inst: Inst, cycle: u32, ready: u32, inherited: u32) {
        let (offset, index) = ((cycle - self.start) as usize, self.placed.len() as u32);
        self.placed.push((inst, cycle, u32::MAX));
        let list = &mut self.lists[offset];
        if self.filled[offset / 64] >> (offset % 64) & 1 == 0 {
            *list = (index, index);
        } else {
            self.placed[std::mem::replace(&mut list.1, index) as usize].2 = index;
        }
        self.filled[offset / 64] |= 1 << (offset % 64);
        self.end = self.end.max(cycle);

        for operand in shader.operands(inst) {
            let state = &mut self.values[operand.index()];
            state.last_user = if cycle >= state.last_cycle { inst } else { state.last_user };
            state.last_cycle = state.last_cycle.max(cycle);
        }
        let mut freed = shader.get::<Kills>(inst).0 & !inherited;
        while freed != 0 {
            let value = shader.operand(inst, freed.trailing_zeros() as usize);
            let state = self.values[value.index()];
            self.give_back(state.ty, state.last_cycle);
            if state.last_user != inst {
                move_kill(shader, value, inst, state.last_user);
            }
            freed &= freed - 1;
        }
        for &result in shader.results(inst) {
            let state = &mut self.values[result.index()];
            state.ready = ready;
            if shader.use_count(result) == 0 {
                let ty = state.ty;
                self.give_back(ty, cycle);
            }
        }
    }

    #[inline]
    fn give_back(&mut self, ty: Type, cycle: u32) {
        if let Some(tokens) = self.tokens.get_mut(ty.file as usize) {
            tokens.0.push_back((cycle, ty.halves.into()));
        }
    }

    fn read_out(&mut self, order: &mut [Inst]) {
        let mut slots = order.iter_mut();
        for word in 0..=(self.end - self.start) as usize / 64 {
            let mut cycles = std::mem::take(&mut self.filled[word]);
            self.busy[word] = 0;
            while cycles != 0 {
                let mut index = self.lists[word * 64 + cycles.trailing_zeros() as usize].0;
                while let Some(&(inst, _, next)) = self.placed.get(index as usize) {
                    *slots.next().expect("each instruction was placed once") = inst;
                    index = next;
                }
                cycles &= cycles - 1;
            }
        }
    }
}

/// The value's last use in the old order has passed another, which is now the last.
fn move_kill(shader: &mut Shader, value: Value, from: Inst, to: Inst) {
    for inst in [from, to] {
        let index = shader.operands(inst).iter().position(|&operand| operand == value).expect("both use it");
        shader.get_mut::<Kills>(inst).0 ^= 1 << index;
    }
}
