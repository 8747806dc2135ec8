//! Checks that the IR follows its rules. An error prints the instruction that breaks one.

mod mid;
mod structure;
#[cfg(test)]
mod tests;

use kiln_engine::ir::text::{Dialect, print_inst};
use kiln_engine::ir::{Constraints, Origin, Phase, Register};
use kiln_engine::store::Code;
use kiln_engine::{Error, Inst, Result, Shader, System};

/// [`validate_structure`] as a system, with the dialect in which errors print.
pub struct Validate<D = ()>(pub D);

/// What [`validate_structure`] reads.
pub type ValidateQuery<'a> = (&'a Code, &'a Constraints, &'a Register, &'a Origin);

impl<D: Dialect> System for Validate<D> {
    const NAME: &'static str = "validate";
    type Query<'a> = ValidateQuery<'a>;
    type Scratch = ();

    fn run(&self, shader: &mut Shader, _: &mut (), _: &mut Shader) -> Result<()> {
        validate_structure(shader, &self.0)
    }
}

/// Checks blocks, edges, SSA form and phis in every structured phase, and types in `Phase::Mid`.
pub fn validate_structure(shader: &Shader, dialect: &dyn Dialect) -> Result<()> {
    if shader.phase == Phase::Linear {
        return Ok(());
    }
    structure::check_spans(shader).map_err(Error::internal)?;
    let mut checked = structure::check(shader);
    if shader.phase == Phase::Mid {
        checked = checked.and_then(|()| mid::check(shader));
    }
    checked.map_err(|Fault { inst, rule }| violation(shader, dialect, inst, rule))
}

/// The error for an instruction that breaks a rule.
pub fn violation(shader: &Shader, dialect: &dyn Dialect, inst: Inst, rule: impl std::fmt::Display) -> Error {
    let block = shader.blocks().find(|&block| shader.insts(block).contains(&inst)).unwrap_or_default();
    Error::internal(format_args!("{rule}: `{}` in {block:?}", print_inst(shader, dialect, inst)))
}

struct Fault {
    inst: Inst,
    rule: &'static str,
}

fn require(holds: bool, inst: Inst, rule: &'static str) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault { inst, rule }) }
}
