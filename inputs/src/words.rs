//! Walks over a SPIR-V module for what the importer does not keep, such as entry points, names and source text.

use kiln_engine::pipeline::Stage;
use spirv::{ExecutionModel, Op};

pub(crate) const HEADER_WORDS: usize = 5;

/// Each instruction's opcode and all its words, up to the first that is cut short. An unknown opcode is `Nop`.
pub fn instructions(module: &[u32]) -> impl Iterator<Item = (Op, &[u32])> {
    let mut rest = module.get(HEADER_WORDS..).unwrap_or_default();
    std::iter::from_fn(move || {
        let instruction = rest.split_off(..*rest.first()? as usize >> 16)?;
        Some((Op::from_u32(instruction.first()? & 0xffff).unwrap_or(Op::Nop), instruction))
    })
}

/// As [`instructions`], without the first word of each.
pub fn operations(module: &[u32]) -> impl Iterator<Item = (Op, &[u32])> {
    instructions(module).map(|(op, instruction)| (op, &instruction[1..]))
}

/// The literal string that `words` start with.
pub fn string(words: &[u32]) -> String {
    let bytes = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0);
    String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
}

/// `None` for an execution model that kiln does not compile.
pub fn stage(model: u32) -> Option<Stage> {
    Some(match ExecutionModel::from_u32(model)? {
        ExecutionModel::Vertex => Stage::Vertex,
        ExecutionModel::TessellationControl => Stage::TessControl,
        ExecutionModel::TessellationEvaluation => Stage::TessEval,
        ExecutionModel::Geometry => Stage::Geometry,
        ExecutionModel::TaskEXT => Stage::Task,
        ExecutionModel::MeshEXT => Stage::Mesh,
        ExecutionModel::Fragment => Stage::Fragment,
        ExecutionModel::GLCompute => Stage::Compute,
        _ => return None,
    })
}
