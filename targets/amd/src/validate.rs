//! Every check that applies to an AMD shader in its current phase.

use crate::Amd;
use crate::abi::Abi;
use crate::emit::check_encodings;
use crate::summary::{Summaries, Summary};
use kiln_engine::ir::{Phase, Uses};
use kiln_engine::machine::RegisterPlan;
use kiln_engine::{Error, Inst, Result, Shader, System};
use kiln_passes::backend::check_allocation;
use kiln_passes::validate::{ValidateQuery, validate_structure, violation};

pub struct Validate(pub Amd);

impl System for Validate {
    const NAME: &'static str = "validate";
    type Query<'a> = (ValidateQuery<'a>, &'a Uses);
    type Scratch = ();

    fn run(&self, shader: &mut Shader, _: &mut (), _: &mut Shader) -> Result<()> {
        validate_structure(shader, &self.0)?;
        if shader.phase == Phase::Linear
            && let Some(inst) = stale_summary(shader)
        {
            return Err(violation(shader, &self.0, inst, "its summary is out of date"));
        }
        let checked = match shader.phase {
            Phase::Mid | Phase::Selected => Ok(()),
            Phase::Allocated => shader.with_resource(|shader, plan: &mut RegisterPlan| check_allocation(shader, plan)),
            Phase::Linear => shader.with_resource(|shader, abi: &mut Abi| {
                if !abi.program.code.is_empty() {
                    kiln_amd_check::check(&abi.program).map_err(Error::internal)?;
                }
                Ok(check_encodings(shader, self.0.device, abi.program.wave_size))
            })?,
        };
        checked.map_err(|(inst, rule)| violation(shader, &self.0, inst, rule))
    }
}

fn stale_summary(shader: &mut Shader) -> Option<Inst> {
    Summaries::with(shader, |shader, summaries| {
        shader
            .order
            .iter()
            .copied()
            .find(|&inst| summaries.rows().get(inst.index()) != Some(&Summary::of(shader, inst)))
    })
}
