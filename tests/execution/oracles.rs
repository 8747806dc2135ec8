//! Checks the generator against tools that we did not write: its model against a C compiler, its SPIR-V against `spirv-val`.

use crate::random::seeds;
use kiln_generator::{c_input, generate, to_c, to_spirv};
use rayon::prelude::*;
use std::fs::{self, File};
use std::process::Command;

/// Programs in one C file.
const BATCH: usize = 50;

fn output_of(command: &mut Command) -> Result<Vec<u8>, String> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
    if output.status.success() { Ok(output.stdout) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
}

#[test]
fn the_model_agrees_with_native_c() {
    seeds(100).collect::<Vec<_>>().par_chunks(BATCH).for_each(|seeds| {
        let (batch, folder): (Vec<_>, _) =
            (seeds.iter().map(|&seed| generate(seed)).collect(), tempfile::tempdir().unwrap());
        let [source, binary, input] = ["batch.c", "batch", "input"].map(|name| folder.path().join(name));
        let runs: Vec<_> = batch
            .iter()
            .map(|(program, _)| (program, &[32, 64][..1 + usize::from(program.uses_subgroups())]))
            .collect();
        fs::write(&source, to_c(&runs)).unwrap();
        let inputs: Vec<_> = runs.iter().map(|(program, sizes)| c_input(program).repeat(sizes.len())).collect();
        fs::write(&input, inputs.concat()).unwrap();
        let flags =
            ["-w", "-fno-strict-aliasing", "-fmax-type-align=1", "-ffp-contract=off", "--rtlib=libgcc", "-lm", "-o"];
        output_of(Command::new("clang-22").arg(&source).args(flags).arg(&binary)).unwrap();
        let output = output_of(Command::new(&binary).stdin(File::open(&input).unwrap())).unwrap();
        let mut rest = &output[..];
        for ((seed, (program, modelled)), (_, sizes)) in seeds.iter().zip(&batch).zip(&runs) {
            for (modelled, size) in modelled.iter().zip(*sizes) {
                let native = rest.split_off(..modelled.len()).unwrap();
                assert_eq!(program.difference(native, modelled), None, "seed {seed}, subgroups of {size}");
            }
        }
    });
}

#[test]
fn the_spirv_is_valid() {
    seeds(100).into_par_iter().for_each(|seed| {
        let (program, file) = (generate(seed).0, tempfile::NamedTempFile::new().unwrap());
        fs::write(&file, to_spirv(&program).into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>()).unwrap();
        let mut command = Command::new("spirv-val");
        command.args(["--target-env", "vulkan1.1"]).args(program.scalar_layout.then_some("--scalar-block-layout"));
        output_of(command.arg(file.path())).unwrap_or_else(|why| panic!("seed {seed}: {why}"));
    });
}
