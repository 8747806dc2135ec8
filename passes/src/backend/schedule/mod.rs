//! List scheduling of each block, before allocation.
//!
//! Needs liveness, and keeps `Kills` right. Loads and what they depend on go first, and
//! independent arithmetic fills the gaps behind slow results, for as long as the pressure stays within the registers
//! that cost no occupancy. Everything else keeps its order. Nothing moves further than a fixed window, so the time is
//! linear.

mod graph;
mod pick;

use graph::Graph;
use kiln_engine::ir::{Constraints, EntryPressure, Kills, Modifiers, Op, Uses};
use kiln_engine::machine::{Machine, Pressure, RegisterPlan};
use kiln_engine::store::Code;
use kiln_engine::{Result, Shader, System};
use pick::Picker;

pub struct ScheduleInstructions<M>(pub M);

#[derive(Default)]
pub struct ScheduleScratch {
    graph: Graph,
    picker: Picker,
}

impl<M: Machine> System for ScheduleInstructions<M> {
    const NAME: &'static str = "schedule";
    const OPTIONAL: bool = true;
    type Query<'a> = (&'a Code, &'a Constraints, &'a EntryPressure, &'a Uses, &'a mut Kills);
    type Scratch = ScheduleScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut ScheduleScratch, _: &mut Shader) -> Result<()> {
        shader.with_resource(|shader, plan: &mut RegisterPlan| {
            // The allocator needs a few registers to spare if it is to line up groups without copies.
            const SPARE: Pressure = Pressure([16, 4]);
            let limit = (self.0.headroom(shader, plan, plan.pressure) - SPARE).max(plan.pressure);
            scratch.graph.reset(shader);
            for block in shader.blocks() {
                let span = shader.span(block);
                if span.len() <= 2 {
                    continue;
                }
                let mut pressure = shader.get::<EntryPressure>(block).0;
                let mut start = span.start + shader.phis(block).len();
                while start < span.end {
                    let end = scratch.graph.build(shader, &self.0, start..span.end, &mut pressure);
                    scratch.picker.run(shader, &mut scratch.graph, limit);
                    start = end;
                }
            }
        });
        Ok(())
    }
}

/// Whether nothing may cross the instruction.
#[inline]
fn is_boundary(op: Op) -> bool {
    matches!(op, Op::MaskChange | Op::Start) || op.is(kiln_engine::ir::Traits::TERMINATOR)
}

#[inline]
fn is_glued(shader: &Shader, position: usize) -> bool {
    shader.has(shader.order[position], Modifiers::GLUED)
}
