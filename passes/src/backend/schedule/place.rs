//! The forward walk that gives each instruction its cycle.

use super::tables::{MOST_CYCLES, Tables};
use super::{Facts, Kind, State, Use, class, is_urgent, kind_of};
use kiln_engine::ir::{Kills, Modifiers, Opcode, Operands, Results};
use kiln_engine::machine::Timing;
use kiln_engine::store::ValueView;
use kiln_engine::{Inst, Shader, Value};
use std::hint::cold_path;
use std::ops::Range;

/// Instructions that are placed together: those up to a boundary.
struct Stretch<'a> {
    values: ValueView<'a, State>,
    tables: &'a mut Tables,
}

/// Places instructions up to the first boundary, and gives the position after it.
#[inline(never)]
pub(super) fn place_stretch(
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
            cold_path();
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
            cold_path();
            stretch.reborrow().place_store(shader, at, timing, operands);
        } else {
            cold_path();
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
        let tables = &mut *self.tables;
        tables.add(inst, cycle);
        while kills != 0 {
            let value = operands[kills.trailing_zeros() as usize];
            let State { facts: Facts { ty, .. }, last_use, .. } = self.values[value];
            tables.for_each_token(ty, |tokens| tokens.give_back(last_use.cycle()));
            if last_use != this_use {
                cold_path();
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
                cold_path();
                self.tables.for_each_token(state.facts.ty, |tokens| tokens.give_back(cycle));
            }
        }
    }
}
