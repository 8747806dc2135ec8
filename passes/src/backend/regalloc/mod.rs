//! Register allocation on SSA form, in program order and in 16-bit units.
//!
//! Needs liveness, and a pressure that the spiller has brought under the machine's capacity. Gives every value a
//! `Register`, and stays within the registers that keep the occupancy of that pressure unless nothing else fits.
//!
//! Most instructions just take a free register. Where a group of operands or results has no room, live values move
//! aside in a `copy` and go on under a new name, whose `Origin` is the old one. A value that moves inside a branch or
//! loop moves back at its end, so all paths into a block agree and no new phis are needed.

mod check;
mod edges;
mod hints;
mod mask;
mod place;
mod registers;
mod shuffle;

pub use check::check_allocation;

use kiln_engine::ir::*;
use kiln_engine::machine::{Machine, Pressure, RegisterPlan};
use kiln_engine::store::{Code, ValueTable};
use kiln_engine::{Inst, Result, Shader, System, Value};
use registers::{Registers, Slot};
use std::ops::Range;

pub struct AllocateRegisters<M>(pub M);

impl<M: Machine> System for AllocateRegisters<M> {
    const NAME: &'static str = "allocate-registers";
    type Query<'a> =
        (&'a mut Code, &'a mut Constraints, &'a Kills, &'a LiveIn, &'a LiveOut, &'a mut Register, &'a mut Origin);
    type Scratch = AllocatorScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut AllocatorScratch, _: &mut Shader) -> Result<()> {
        shader.with_resource(|shader, plan: &mut RegisterPlan| {
            let is_scheduled = plan.budget != Pressure::default();
            let limit = if is_scheduled { plan.budget } else { self.0.headroom(shader, plan, plan.pressure) };
            let AllocatorScratch { registers, lists } = scratch;
            registers.reset(shader, plan.files, limit, plan.capacity);
            Allocator { shader, plan, registers, lists, renamed: false }.run()?;
            plan.used = registers.used();
            shader.phase = Phase::Allocated;
            Ok(())
        })
    }
}

#[derive(Default)]
pub struct AllocatorScratch {
    registers: Registers,
    lists: Lists,
}

#[derive(Default)]
struct Lists {
    /// The name under which each value now lives.
    current: ValueTable<Value>,
    /// The sources and results of the next `copy`.
    copy: [Vec<Value>; 2],
    edges: edges::EdgeScratch,
    shuffle: shuffle::ShuffleScratch,
    /// The new order. Edges look at the phis of later blocks, so the old one stays in place until the end.
    order: Vec<Inst>,
    spans: Vec<Span>,
}

struct Allocator<'a> {
    shader: &'a mut Shader,
    plan: &'a RegisterPlan,
    registers: &'a mut Registers,
    lists: &'a mut Lists,
    /// Whether any value has a new name yet.
    renamed: bool,
}

impl Allocator<'_> {
    fn run(&mut self) -> Result<()> {
        self.lists.current.collect(Value::NONE, (0..self.shader.count::<Value>() as u32).map(Value));
        self.shader
            .column_mut::<Origin>()
            .iter_mut()
            .enumerate()
            .for_each(|(own, origin)| origin.0 = Value(own as u32));
        self.lists.edges.reset();
        self.lists.order.clear();
        self.lists.spans.clear();
        for block in self.shader.blocks() {
            self.registers.block = block;
            let span = self.shader.span(block);
            let (mut written, mut rest) = (span.start, span.start + self.enter_block()..span.end);
            loop {
                let names = self.renamed.then_some(&self.lists.current);
                let stop = place_all(self.shader, self.plan, self.registers, names, rest.clone());
                self.lists.order.extend_from_slice(&self.shader.order[written..stop]);
                if stop == span.end {
                    break;
                }
                self.shuffle(self.shader.order[stop])?;
                (written, rest.start) = (stop, stop + 1);
            }
            self.leave_block()?;
            let start = self.lists.spans.last().map_or(0, |span| span.end);
            self.lists.spans.push(Span { start, end: self.lists.order.len() as u32 });
        }
        self.shader.column_mut::<Span>().copy_from_slice(&self.lists.spans);
        std::mem::swap(&mut self.shader.order, &mut self.lists.order);
        Ok(())
    }

    #[inline]
    fn place_of(&self, value: Value) -> Register {
        self.registers.slots[self.lists.current[value]].register
    }

    #[inline]
    fn halves(&self, value: Value) -> usize {
        self.shader.ty(value).halves.into()
    }

    /// A new name for `value`, in `register`.
    fn alias(&mut self, value: Value, ty: Type, register: Register) -> Value {
        let name = self.shader.add_value(ty);
        self.shader.set(name, register);
        self.shader.set(name, Origin(value));
        self.registers.slots.insert(name, Slot::new(register, ty.halves, self.registers.block));
        self.registers.note_use(ty.file, register, ty.halves.into());
        name
    }

    #[inline]
    fn copy_later(&mut self, source: Value, result: Value) {
        self.lists.copy[0].push(source);
        self.lists.copy[1].push(result);
    }

    /// Adds a `copy` of what `copy_later` got, unless that is nothing.
    fn push_copy(&mut self) {
        let [sources, results] = &mut self.lists.copy;
        if !sources.is_empty() {
            let copy = self.shader.add_inst(Op::Copy.into(), sources, results);
            self.shader.set(copy, Constraints::default());
            self.lists.order.push(copy);
            sources.clear();
            results.clear();
        }
    }
}

/// Gives the position of the first instruction that needs values moved, or the end.
#[inline(never)]
fn place_all(
    shader: &mut Shader,
    plan: &RegisterPlan,
    registers: &mut Registers,
    names: Option<&ValueTable<Value>>,
    positions: Range<usize>,
) -> usize {
    for position in positions.clone() {
        let inst = shader.order[position];
        if let Some(names) = names {
            shader.map_operands(inst, |operand| names[operand]);
        }
        if !registers.place(shader, plan, inst) {
            return position;
        }
    }
    positions.end
}
