//! Spilling: brings register pressure under the machine's capacity. Most shaders skip it.
//!
//! Needs liveness, and leaves it up to date. Where the pressure is too high, the values whose next use is furthest and
//! whose uses are cheapest are chosen (`choose`). Each is stored once, after its definition, and loaded again in every
//! block that uses it, where the loaded copy stays for as long as there is room (`rewrite`). So no edge needs repair, and
//! only the phis that are themselves spilled need care. Constants are made again instead of stored.

mod choose;
mod rewrite;
mod uses;

use super::liveness::{LivenessResults, LivenessScratch};
use choose::{Choice, Resident};
use kiln_engine::ir::{Constraints, File, Op};
use kiln_engine::machine::{Machine, Pressure, RegisterPlan};
use kiln_engine::store::Code;
use kiln_engine::{Result, Shader, System, Value};
use rewrite::RewriteScratch;
use uses::UseTable;

/// What the allocator may need beyond the pressure to line up groups when a file is full.
pub(super) fn slack(shader: &Shader) -> Pressure {
    Pressure(if shader.info.tuning.keeps_room { [48, 48] } else { [8, 10] })
}

pub struct Spill<M> {
    pub machine: M,
    /// A lower limit than the machine's, for tests.
    pub forced_limit: Option<Pressure>,
}

#[derive(Default)]
pub struct SpillScratch {
    liveness: LivenessScratch,
    uses: UseTable,
    choice: Choice,
    resident: Resident,
    rewrite: RewriteScratch,
}

impl<M: Machine> System for Spill<M> {
    const NAME: &'static str = "spill";
    const BRIEF: bool = true;
    type Query<'a> = (&'a mut Code, &'a mut Constraints, LivenessResults<'a>);
    type Scratch = SpillScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut SpillScratch, _: &mut Shader) -> Result<()> {
        shader.with_resource(|shader, plan: &mut RegisterPlan| {
            (plan.spill_space, plan.spilled) = Default::default();
            plan.capacity = self.machine.capacity(shader, plan);
            // Scalars go first, since their slots may take vector registers.
            for file in File::ALLOCATED {
                let capacity = plan.capacity[file] - slack(shader)[file];
                let limit = self.forced_limit.map_or(capacity, |forced| forced[file].min(capacity));
                if plan.pressure[file] > limit.max(0) {
                    scratch.spill(shader, plan, file, limit);
                    plan.capacity = self.machine.capacity(shader, plan);
                }
            }
        });
        Ok(())
    }
}

impl SpillScratch {
    #[cold]
    fn spill(&mut self, shader: &mut Shader, plan: &mut RegisterPlan, file: File, limit: i32) {
        self.uses.collect(shader);
        self.choice.reset(shader, plan, file, limit);
        self.resident.choose(shader, plan, &self.uses, &mut self.choice);
        self.rewrite.run(shader, plan, &self.uses, &self.choice);
        self.liveness.analyse(shader, plan);
    }
}

/// Whether the value's instruction can simply run again.
fn is_recomputable(shader: &Shader, value: Value) -> bool {
    let inst = shader.definition(value);
    matches!(shader.producer(value), Op::Native | Op::Regroup | Op::LoadInvariant)
        && shader.results(inst).len() == 1
        && shader.get::<Constraints>(inst) == Constraints::default()
        && !shader.has(inst, kiln_engine::ir::Modifiers::GLUED)
        && shader.operands(inst).iter().all(|&operand| shader.producer(operand) == Op::Const)
}
