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
use kiln_engine::store::{Code, ValueTable, ValueView};
use kiln_engine::{Inst, Result, Shader, System, Value};
use registers::{Registers, Slot};
use std::ops::Range;

pub struct AllocateRegisters<M>(pub M);

impl<M: Machine> System for AllocateRegisters<M> {
    const NAME: &'static str = "allocate-registers";
    type Query<'a> = (
        &'a mut Code,
        &'a mut Constraints,
        &'a Kills,
        (&'a Outline, &'a LiveIn, &'a LiveOut),
        &'a mut Register,
        &'a mut Origin,
    );
    type Scratch = AllocatorScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut AllocatorScratch, _: &mut Shader) -> Result<()> {
        shader.with_resource(|shader, plan: &mut RegisterPlan| {
            let is_scheduled = plan.budget != Pressure::default();
            let limit = if is_scheduled { plan.budget } else { self.0.headroom(shader, plan, plan.pressure) };
            let AllocatorScratch { registers, lists } = scratch;
            registers.reset(shader, plan, limit);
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
    /// Whether any value has lived on under a new name yet.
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
            let mut placed = self.enter_block();
            let mut first = span.start + self.place_before_flip()?;
            // A preamble may come before `start`.
            if block.0 == 0
                && let Some(start) = self.shader.insts(block).iter().position(|&inst| self.shader.op(inst) == Op::Start)
            {
                if start != 0 {
                    self.place_preamble(0..start)?;
                }
                self.registers.start(self.shader.results(self.shader.order[start]));
                (first, placed) = (start, 1);
            }
            self.place(first..span.end, placed)?;
            self.leave_block()?;
            let start = self.lists.spans.last().map_or(0, |span| span.end);
            self.lists.spans.push(Span { start, end: self.lists.order.len() as u32 });
        }
        self.shader.column_mut::<Span>().copy_from_slice(&self.lists.spans);
        let slots = self.registers.slots.entries(self.shader);
        self.shader.column_mut::<Register>().iter_mut().zip(slots).for_each(|(register, slot)| *register = slot.home);
        std::mem::swap(&mut self.shader.order, &mut self.lists.order);
        Ok(())
    }

    #[inline(never)]
    fn place_preamble(&mut self, positions: Range<usize>) -> Result<()> {
        self.place(positions, 0)
    }

    /// Adds a range of the old order to the new one. Its first `placed` instructions have their registers.
    #[inline(always)]
    fn place(&mut self, Range { start, end }: Range<usize>, placed: usize) -> Result<()> {
        let (mut written, mut next) = (start, start + placed);
        loop {
            let stop = next + self.registers.place_all(self.shader, &self.shader.order[next..end]);
            if self.renamed {
                use_names(self.shader, self.lists.current.view(), next..stop);
            }
            self.lists.order.extend_from_slice(&self.shader.order[written..stop]);
            if stop == end {
                return Ok(());
            }
            self.shuffle(self.shader.order[stop])?;
            (written, next) = (stop, stop + 1);
        }
    }

    #[inline]
    fn place_of(&self, value: Value) -> Register {
        self.registers.slots[value].register
    }

    /// The register that goes with a name.
    #[inline]
    fn home(&self, name: Value) -> Register {
        self.registers.slots[name].home
    }

    #[inline]
    fn halves(&self, value: Value) -> usize {
        self.shader.ty(value).halves.into()
    }

    /// A new name for `value`, in `register`.
    fn alias(&mut self, value: Value, ty: Type, register: Register) -> Value {
        let name = self.shader.add_value(ty);
        self.shader.set(name, Origin(value));
        self.registers.slots.insert(name, Slot::new(ty, register));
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

#[inline(never)]
fn use_names(shader: &mut Shader, names: ValueView<'_, Value>, positions: Range<usize>) {
    for position in positions {
        shader.map_operands(shader.order[position], |operand| names[operand]);
    }
}
