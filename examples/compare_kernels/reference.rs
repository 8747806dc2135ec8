//! Runs a kernel with another program, which takes the arguments of `kiln run`.

use crate::inputs::{Contents, Inputs};
use std::path::Path;
use std::process::Command;
use std::{fs, io};

/// Writes a kernel and its inputs to a folder. Returns the arguments of the run, which name the files as seen from there.
pub fn save(module: &[u32], inputs: &Inputs, folder: &Path) -> io::Result<Vec<String>> {
    fs::create_dir_all(folder)?;
    fs::write(folder.join("kernel.comp.spv"), module.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())?;
    let mut arguments = "run kernel.comp.spv --groups 1,1,1 --out .".to_string();
    for ((set, binding), bytes) in &inputs.buffers {
        fs::write(folder.join(format!("{set}-{binding}.in")), bytes)?;
        arguments += &format!(" --buffer {set}:{binding}={set}-{binding}.in");
    }
    if !inputs.push.is_empty() {
        fs::write(folder.join("push.in"), &inputs.push)?;
        arguments += " --push push.in";
    }
    fs::write(folder.join("arguments"), &arguments)?;
    Ok(arguments.split(' ').map(Into::into).collect())
}

/// `None` if the program cannot run the kernel.
pub fn run(program: &Path, module: &[u32], inputs: &Inputs) -> io::Result<Option<Contents>> {
    let folder = tempfile::tempdir()?;
    let arguments = save(module, inputs, folder.path())?;
    // A bare name is looked up on PATH.
    let program = if program.components().count() > 1 { std::path::absolute(program)? } else { program.into() };
    if !Command::new(program).args(arguments).current_dir(&folder).output()?.status.success() {
        return Ok(None);
    }
    let read = |&(set, binding): &(u32, u32)| {
        Some(((set, binding), fs::read(folder.path().join(format!("{set}-{binding}.bin"))).ok()?))
    };
    Ok(inputs.buffers.keys().map(read).collect())
}
