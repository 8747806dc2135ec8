//! Inserts the stores and loads of the chosen values.

use super::choose::Choice;
use super::is_recomputable;
use super::uses::UseTable;
use crate::backend::liveness::{live_in, phis_fed_by};
use crate::lowering::Values;
use kiln_engine::ir::*;
use kiln_engine::machine::RegisterPlan;
use kiln_engine::store::NewInst;
use kiln_engine::{Block, Inst, Shader, Value};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

#[derive(Default)]
pub(super) struct RewriteScratch {
    /// By spilled value: its offset, and the name under which it is in a register, if it is.
    slots: Vec<u32>,
    names: Vec<Value>,
    /// The spilled values that are in a register, by their next use in this block.
    loaded: VecDeque<(u32, Value)>,
    /// Those that the instruction at hand reads or writes.
    touched: Vec<Value>,
    order: Vec<Inst>,
    spans: Vec<Span>,
}

struct Rewriter<'a> {
    shader: &'a mut Shader,
    choice: &'a Choice,
    uses: &'a UseTable,
    scratch: &'a mut RewriteScratch,
    /// The end of the slots in use.
    space: u32,
    /// The size of all that is `loaded`.
    loaded_halves: i32,
    /// Inserted instructions take this, so that they stay inside a glued run.
    glue: Modifiers,
}

impl RewriteScratch {
    pub fn run(&mut self, shader: &mut Shader, plan: &mut RegisterPlan, uses: &UseTable, choice: &Choice) {
        let space = self.assign_slots(shader, plan, uses, choice);
        self.names.clear();
        self.names.resize(shader.count::<Value>(), Value::NONE);
        self.loaded.clear();
        self.touched.clear();
        self.order.clear();
        self.spans.clear();
        let mut out = Rewriter { shader, choice, uses, scratch: self, space, loaded_halves: 0, glue: Modifiers::NONE };
        let mut resident = 0;
        for block in out.shader.blocks() {
            let (old, new) = (live_in(out.shader, Block(block.0.saturating_sub(1))), live_in(out.shader, block));
            old.for_each_outside(new, |index| resident -= choice.resident_size(plan.crossing[index]));
            new.for_each_outside(old, |index| resident += choice.resident_size(plan.crossing[index]));
            out.block(block, choice.limit - resident);
        }
        plan.spill_space[choice.file] = out.space as i32;
        std::mem::swap(&mut shader.order, &mut self.order);
        shader.column_mut::<Span>().copy_from_slice(&self.spans);
    }

    /// Gives each stored value an offset, reusing those of values that are dead. Returns the end of the slots.
    fn assign_slots(&mut self, shader: &Shader, plan: &mut RegisterPlan, uses: &UseTable, choice: &Choice) -> u32 {
        let stored = &mut self.touched;
        stored.clear();
        stored.extend(choice.spilled.iter().filter(|&&value| !is_recomputable(shader, value)));
        stored.sort_unstable_by_key(|&value| (uses.extent[value.index()].start, value));
        self.slots.resize(shader.count::<Value>(), 0);
        // By size: offsets, and the position from which each is free.
        let mut reusable: [BinaryHeap<Reverse<(u32, u32)>>; 33] = std::array::from_fn(|_| BinaryHeap::new());
        let mut space = 0;
        for &value in &*stored {
            let (extent, halves) = (&uses.extent[value.index()], slot_halves(shader.ty(value)));
            let heap = &mut reusable[halves as usize];
            let offset = match heap.peek() {
                Some(&Reverse((end, offset))) if end <= extent.start => heap.pop().map_or(offset, |_| offset),
                _ => take_slot(&mut space, halves),
            };
            heap.push(Reverse((extent.end, offset)));
            self.slots[value.index()] = offset;
            plan.spilled[choice.file] += halves as i32;
        }
        space
    }
}

fn slot_halves(ty: Type) -> u32 {
    u32::from(ty.halves).next_multiple_of(2)
}

fn take_slot(space: &mut u32, halves: u32) -> u32 {
    *space += halves;
    *space - halves
}

impl Rewriter<'_> {
    /// `room` is what the resident values that are live into the block leave of the limit.
    fn block(&mut self, block: Block, mut room: i32) {
        let (span, start) = (self.shader.span(block), self.scratch.order.len() as u32);
        for position in span.clone() {
            let inst = self.shader.order[position];
            let used = self.shader.results(inst).iter().filter(|&&value| self.choice.is_used(value));
            let defined: i32 = used.map(|&value| self.choice.resident_size(value)).sum();
            if self.shader.op(inst) == Op::Phi {
                self.scratch.order.extend(Some(inst).filter(|&phi| !self.is_spilled(self.shader.result(phi))));
                room -= defined;
                continue;
            }
            let (demand, kills) = self.choice.demand(self.shader, inst);
            self.make_room(inst, position, room - demand);
            room += kills - defined;
            if position + 1 == span.end {
                self.feed_phis(block);
            }
            self.instruction(inst, self.shader.order.get(position + 1).copied());
            self.keep_touched(position..span.end);
        }
        self.scratch.spans.push(Span { start, end: self.scratch.order.len() as u32 });
    }

    #[inline]
    fn is_spilled(&self, value: Value) -> bool {
        value.index() < self.scratch.names.len() && self.choice.is_spilled(value)
    }

    fn push(&mut self, new: NewInst, operands: &[Value], results: &[Value]) {
        let inst = self.shader.add_inst(new.flagged(self.glue), operands, results);
        self.shader.set(inst, Constraints::default());
        self.scratch.order.push(inst);
    }

    fn store(&mut self, name: Value, slot: u32) {
        self.push(NewInst::from(Op::Spill).with(u64::from(slot)), &[name], &[]);
    }

    fn load_slot(&mut self, ty: Type, slot: u32) -> Value {
        let name = self.shader.add_value(ty);
        self.push(NewInst::from(Op::Reload).with(u64::from(slot)), &[], &[name]);
        name
    }

    /// A name under which the value is in a register.
    fn load(&mut self, value: Value) -> Value {
        if !self.is_spilled(value) {
            return value;
        }
        if self.scratch.names[value.index()].is_some() {
            return self.scratch.names[value.index()];
        }
        if !is_recomputable(self.shader, value) {
            return self.load_slot(self.shader.ty(value), self.scratch.slots[value.index()]);
        }
        let (inst, name) = (self.shader.definition(value), self.shader.add_value(self.shader.ty(value)));
        self.push(self.shader.describe(inst), &Values::from_slice(self.shader.operands(inst)), &[name]);
        name
    }

    /// Forgets loaded values, those needed last first, until the others take at most `room` beside the instruction's.
    #[inline]
    fn make_room(&mut self, inst: Inst, position: usize, room: i32) {
        let RewriteScratch { loaded, names, .. } = self.scratch;
        while let Some(&(next, value)) = loaded.front()
            && next as usize == position
        {
            loaded.pop_front();
            self.loaded_halves -= i32::from(self.shader.ty(value).halves);
            // Phis load their operands anew.
            if self.shader.op(inst).is(Traits::TERMINATOR) && !self.shader.operands(inst).contains(&value) {
                names[value.index()] = Value::NONE;
            }
        }
        while self.loaded_halves > room
            && let Some((_, value)) = loaded.pop_back()
        {
            self.loaded_halves -= i32::from(self.shader.ty(value).halves);
            names[value.index()] = Value::NONE;
        }
    }

    fn touch(&mut self, value: Value, name: Value) {
        self.scratch.names[value.index()] = name;
        self.scratch.touched.push(value);
    }

    /// Keeps the values of the first instruction in the `rest` of a block loaded, if a later one uses them.
    #[inline]
    fn keep_touched(&mut self, rest: Range<usize>) {
        let RewriteScratch { loaded, names, touched, .. } = self.scratch;
        for &value in &*touched {
            match self.uses.next_use(value, rest.start).filter(|&next| (next as usize) < rest.end) {
                Some(next) => {
                    loaded.insert(loaded.partition_point(|&(other, _)| other <= next), (next, value));
                    self.loaded_halves += i32::from(self.shader.ty(value).halves);
                }
                None => names[value.index()] = Value::NONE,
            }
        }
        touched.clear();
    }

    fn instruction(&mut self, inst: Inst, next: Option<Inst>) {
        self.glue = Modifiers::GLUED.when(self.shader.has(inst, Modifiers::GLUED));
        for index in 0..self.shader.operands(inst).len() {
            let value = self.shader.operand(inst, index);
            if self.is_spilled(value) {
                let name = self.load(value);
                self.scratch.touched.retain(|&other| other != value);
                self.touch(value, name);
                self.shader.operands_mut(inst)[index] = name;
            }
        }
        self.scratch.order.push(inst);
        self.glue = Modifiers::GLUED.when(next.is_some_and(|next| self.shader.has(next, Modifiers::GLUED)));
        for index in 0..self.shader.results(inst).len() {
            let value = self.shader.results(inst)[index];
            if self.is_spilled(value) {
                self.touch(value, value);
                if !is_recomputable(self.shader, value) {
                    self.store(value, self.scratch.slots[value.index()]);
                }
            }
        }
        self.glue = Modifiers::NONE;
    }

    /// Stores the operands of the successor's spilled phis, and loads the spilled operands of its others.
    fn feed_phis(&mut self, block: Block) {
        let (phis, phi_slot) = phis_fed_by(self.shader, block);
        if phis.is_empty() {
            return;
        }
        let (phis, operand) = (phis.to_vec(), |shader: &Shader, phi: Inst| shader.operand(phi, phi_slot));
        for value in self.shader.operands(self.shader.terminator(block)) {
            self.scratch.names[value.index()] = Value::NONE;
        }
        let mut sorted = phis.clone();
        sorted.sort_unstable();
        // A spilled phi that feeds another across a back edge is set aside before its slot is overwritten.
        let mut set_aside = vec![None; phis.len()];
        for (&phi, slot) in phis.iter().zip(&mut set_aside) {
            let value = operand(self.shader, phi);
            let from_header = sorted.binary_search(&self.shader.definition(value)).is_ok();
            if self.is_spilled(value) && from_header && value != self.shader.result(phi) {
                let (name, offset) = (self.load(value), take_slot(&mut self.space, slot_halves(self.shader.ty(value))));
                self.store(name, offset);
                *slot = Some(offset);
            }
        }
        for to_memory in [true, false] {
            for (&phi, &slot) in phis.iter().zip(&set_aside) {
                let (result, value) = (self.shader.result(phi), operand(self.shader, phi));
                if self.is_spilled(result) != to_memory || value == result || self.shader.producer(value) == Op::Undef {
                    continue;
                }
                let mut name = match slot {
                    Some(slot) => self.load_slot(self.shader.ty(value), slot),
                    None => self.load(value),
                };
                // The operand's file has no room for all that goes to phis of the other, so each moves over at once.
                if (to_memory || self.is_spilled(value)) && self.shader.ty(name) != self.shader.ty(result) {
                    let source = std::mem::replace(&mut name, self.shader.add_value(self.shader.ty(result)));
                    self.push(Op::Copy.into(), &[source], &[name]);
                }
                if to_memory {
                    self.store(name, self.scratch.slots[result.index()]);
                } else {
                    self.shader.operands_mut(phi)[phi_slot] = name;
                }
            }
        }
    }
}
