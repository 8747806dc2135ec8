//! llvm-mc assembles each listing to exactly the compiler's bytes.
//!
//! `KILN_CORPUS=FOLDER` checks every shader there that is supported, on the comma-separated `KILN_TARGETS`.

use crate::{load, pipelines, validating};
use rayon::prelude::*;
use shaderkiln::amd::isa::{Device, Generation};
use shaderkiln::engine::error::ErrorKind;
use shaderkiln::pipeline::{Specialization, SpecializationValue, Stage};
use shaderkiln::{CompiledShader, Compiler, Options, Pipeline, Target};
use std::process::Command;

/// For a corpus. The tests' own shaders are checked on every chip.
const CORPUS_TARGETS: &str = "gfx600,gfx701,gfx803,gfx900,gfx1010,gfx1030,gfx1100,gfx1201";
/// Starting the assembler costs more than a listing does.
const PIPELINES_PER_CALL: usize = 100;

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn assert_assembles(device: &Device, wave_size: u32, shaders: &[&(&str, CompiledShader)]) {
    let folder = tempfile::tempdir().unwrap();
    let own_labels = |(index, (_, shader)): (usize, &&(&str, CompiledShader))| {
        shader.assembly().unwrap().replace(".L", &format!(".L{index}_")).replace("main:", "")
    };
    std::fs::write(folder.path().join("all.s"), shaders.iter().enumerate().map(own_labels).collect::<String>())
        .unwrap();
    let halves = if device.generation >= Generation::Gfx11 { ",+real-true16" } else { "" };
    let features = [format!("-mcpu={}", device.llvm_name), format!("-mattr=+wavefrontsize{wave_size}{halves}")];
    let in_folder = |tool: &str, arguments: &str| {
        let mut command = Command::new(tool);
        command.current_dir(folder.path()).args(arguments.split(' '));
        command
    };
    run(in_folder("llvm-mc-22", "-triple=amdgcn-amd-amdpal -filetype=obj all.s -o all.o").args(features));
    run(&mut in_folder("llvm-objcopy-22", "-O binary -j .text all.o all.bin"));
    let assembled = std::fs::read(folder.path().join("all.bin")).unwrap();
    let rest = shaders.iter().fold(assembled.as_slice(), |rest, (name, shader)| {
        rest.strip_prefix(shader.code()).unwrap_or_else(|| panic!("{name}.{} differs on {device}", shader.stage_name()))
    });
    assert!(rest.is_empty());
}

/// Returns the number of shaders.
fn check(target: &str, wave_size: Option<u8>, pipelines: &[(String, Pipeline)], may_skip: bool) -> usize {
    let compiler = Compiler::new(Options { targets: vec![Target::find(target).unwrap()], wave_size, ..validating() });
    let (mut shaders, target_draws) = (Vec::new(), Device::find(target).unwrap().graphics);
    for (name, pipeline) in pipelines {
        match compiler.compile(pipeline).remove(0) {
            Ok(compiled) => shaders.extend(compiled.into_iter().map(|shader| (name.as_str(), shader))),
            Err(_) if !target_draws && pipeline.stages[0].stage != Stage::Compute => {}
            Err(error) => assert!(may_skip && error.kind() != ErrorKind::Internal, "{name} on {target}: {error}"),
        }
    }
    for wave_size in [32, 64] {
        let of_size: Vec<_> = shaders.iter().filter(|(_, shader)| shader.statistics.wave_size == wave_size).collect();
        if !of_size.is_empty() {
            assert_assembles(Device::find(target).unwrap(), wave_size, &of_size);
        }
    }
    shaders.len()
}

#[test]
fn listings_assemble_to_the_same_bytes() {
    let corpus = std::env::var_os("KILN_CORPUS");
    let pipelines = corpus.as_ref().map_or_else(pipelines, |folder| load(vec![folder.into()]).collect());
    let every_chip = || Vec::from_iter(Device::all().iter().map(|device| device.name)).join(",");
    let usual = |_| if corpus.is_some() { CORPUS_TARGETS.into() } else { every_chip() };
    for target in std::env::var("KILN_TARGETS").unwrap_or_else(usual).split(',') {
        let chunks = pipelines.par_chunks(PIPELINES_PER_CALL);
        let checked: usize = chunks.map(|chunk| check(target, None, chunk, corpus.is_some())).sum();
        println!("{target}: {checked} shaders agree");
        assert!(checked > 0);
    }
}

#[test]
fn matrix_products_assemble_to_the_same_bytes() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/execution/matrices/product.spv");
    let (name, pipeline) = load(vec![path.into()]).next().unwrap();
    let of_kind = |kind| {
        let mut pipeline = pipeline.clone();
        pipeline.stages[0].specialization.push(Specialization { id: 0, value: SpecializationValue::Bits(kind) });
        (format!("{name} {kind}"), pipeline)
    };
    let kinds: Vec<_> = (0..8).map(of_kind).collect();
    for (target, wave_size) in [("gfx1100", 32), ("gfx1100", 64), ("gfx1201", 32), ("gfx1201", 64)] {
        assert_eq!(check(target, Some(wave_size), &kinds, false), kinds.len());
    }
}

#[test]
fn listings_of_every_stage_assemble() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/execution/stages");
    let load = |names: &[&str]| {
        load(names.iter().map(|name| folder.join(format!("{name}.spv"))).collect()).collect::<Vec<_>>()
    };
    let patches = load(&["cell.vert", "cell.tesc", "cell.tese", "cell.geom"]);
    let meshes = load(&["meshlet.task", "meshlet.mesh", "meshlet.frag", "rows.mesh"]);
    for target in ["gfx600", "gfx701", "gfx803", "gfx900", "gfx1010", "gfx1012", "gfx1030", "gfx1100", "gfx1201"] {
        let device = Device::find(target).unwrap();
        assert_eq!(check(target, None, &patches, false), if device.merged_stages { 2 } else { 4 });
        assert_eq!(check(target, None, &meshes, !device.mesh_shaders), if device.mesh_shaders { 4 } else { 0 });
    }
}
