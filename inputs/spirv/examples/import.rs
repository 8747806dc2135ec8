//! Imports SPIR-V files named `NAME.STAGE.spv` and validates their IR. `--print` also prints it.

use kiln_engine::pipeline::{Stage, StageSource};
use kiln_engine::{Shader, Workspace};
use std::error::Error;

fn import(path: &str, shader: &mut Shader, workspace: &mut Workspace) -> Result<(), Box<dyn Error>> {
    let stage = path.rsplit('.').nth(1).and_then(Stage::from_name).ok_or("the name holds no stage")?;
    let spirv = std::fs::read(path)?.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    shader.reset();
    kiln_spirv::import(&StageSource { stage, spirv, entry: None, specialization: Vec::new() }, shader, workspace)?;
    Ok(kiln_passes::validate::validate_structure(shader, &())?)
}

fn main() {
    let (options, paths): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word == "--print");
    let (mut shader, mut workspace, mut instructions) = (Shader::default(), Workspace::default(), 0);
    for path in &paths {
        match import(path, &mut shader, &mut workspace) {
            Ok(()) if !options.is_empty() => print!("{}", kiln_engine::ir::text::print(&shader, &())),
            Ok(()) => instructions += shader.order.len(),
            Err(error) => println!("{path}: {error}"),
        }
    }
    println!("{} files, {instructions} instructions", paths.len());
}
