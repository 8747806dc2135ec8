//! What both test binaries use.

pub mod assembler;
pub mod interpreter;
pub mod mutation;
pub mod random_programs;

use kiln_engine::pipeline::{Stage, StageSource};
use kiln_engine::{Result, Shader, Workspace};

pub fn source(stage: Stage, words: &[u32]) -> StageSource {
    StageSource { stage, spirv: words.into(), entry: None, specialization: Vec::new() }
}

/// Imports a module. Whatever imports must be valid IR.
pub fn import(source: &StageSource) -> Result<Shader> {
    let mut shader = Shader::default();
    Workspace::with(|workspace| kiln_spirv::import(source, &mut shader, workspace))?;
    kiln_passes::validate::validate_structure(&shader, &()).unwrap();
    Ok(shader)
}
