//! `-O3`: compiles a shader with several tunings, and keeps the code that the cycle model likes best.
//!
//! It starts from what `-O2` gives and tries one change at a time, each on top of those that helped.

use super::group::copy_of;
use super::{CompiledShader, Statistics, Stretch, Target, in_stage};
use kiln_engine::ir::{Op, Tuning};
use kiln_engine::{Result, Shader, Workspace};
use kiln_passes::unroll::Unroll;

/// What a shader must have for a change to make any difference.
#[derive(Clone, Copy)]
enum Needs {
    Loop,
    Branch,
    /// Loads through the vector memory unit, in the best code so far.
    Loads(u32),
    /// The change before this one helped.
    Success,
}

type Change = (Needs, fn(&mut Tuning));

const CHANGES: &[Change] = &[
    (Needs::Loop, |tuning| tuning.unroll_factor = 4),
    (Needs::Branch, |tuning| tuning.flatten_cost = 64),
    (Needs::Success, |tuning| tuning.flatten_cost = 200),
    (Needs::Branch, |tuning| tuning.rematerialises = true),
    (Needs::Loop, |tuning| tuning.hoisted_registers = [48, 16]),
    (Needs::Loads(0), |tuning| tuning.occupancy_steps = 1),
    (Needs::Loads(3), |tuning| tuning.occupancy_steps = 2),
    (Needs::Loads(3), |tuning| tuning.occupancy_steps = 4),
    (Needs::Success, |tuning| tuning.occupancy_steps = 7),
    (Needs::Loads(0), |tuning| tuning.wait_slack = 0),
];

impl Statistics {
    /// What `-O3` lowers: the time of one wave, times the time that a full SIMD takes for as much work.
    ///
    /// The first counts where few waves run and the second where many do. Of equal costs the shorter code wins.
    pub fn cost(&self) -> (u64, u32) {
        (u64::from(self.latency.max(1)) * u64::from(self.inv_throughput), self.instructions)
    }
}

/// The model knows nothing of the instruction cache, so longer code must gain a quarter of what it grows.
fn is_worth_taking(new: &Statistics, old: &Statistics) -> bool {
    let weighted = |cost: u64, size: u32| u128::from(cost) * u128::from(size);
    let size = new.instructions.max(old.instructions);
    new.cost() < old.cost()
        && weighted(new.cost().0, size + 3 * old.instructions) <= weighted(old.cost().0, 4 * old.instructions)
}

pub(super) fn search(
    linked: &mut Shader,
    back_end: &Stretch,
    target: Target,
    workspace: &mut Workspace,
) -> Result<CompiledShader> {
    let has = |op| linked.blocks().any(|block| linked.op(linked.terminator(block)) == op);
    let (has_loop, has_branch, stage) = (has(Op::Loop), has(Op::If), linked.info.stage);
    let mut compile = |tuning: Tuning| {
        let mut shader = copy_of(linked, workspace);
        let unrolls = std::mem::replace(&mut shader.info.tuning, tuning).unroll_factor != tuning.unroll_factor;
        let unrolled = if unrolls { back_end.run.run(&Unroll, &mut shader, workspace) } else { Ok(()) };
        let status = unrolled.and_then(|()| back_end.schedule.run(&mut shader, workspace, &back_end.run));
        let compiled = status.map(|()| CompiledShader::take(&mut shader, target));
        workspace.recycle(shader);
        compiled.map_err(|error| in_stage(error, stage))
    };
    let mut tuning = Tuning::default();
    let (mut best, mut helped) = (compile(tuning)?, false);
    for &(needs, change) in CHANGES {
        let is_promising = match needs {
            Needs::Loop => has_loop,
            Needs::Branch => has_branch,
            Needs::Loads(count) => best.statistics.vmem > count,
            Needs::Success => helped,
        };
        helped = false;
        let mut changed = tuning;
        change(&mut changed);
        match is_promising.then(|| compile(changed)) {
            Some(Ok(other)) if is_worth_taking(&other.statistics, &best.statistics) => {
                (tuning, best, helped) = (changed, other, true)
            }
            // A tuning may pass a limit of the chip, but it must not reveal a fault unseen.
            Some(Err(error)) if error.kind() == kiln_engine::error::ErrorKind::Internal => return Err(error),
            _ => {}
        }
    }
    Ok(best)
}
