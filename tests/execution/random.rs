//! Random programs, and the shrunk ones in `faults/` that once went wrong.

use crate::setting::{Setting, run, targets, variable};
use kiln_generator::{Program, evaluate, generate_with, listing, shrink, to_spirv};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use shaderkiln::Statistics;
use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;

/// Of the failures that look alike, this many are shrunk.
const SHRUNK_OF_A_KIND: usize = 2;

/// A failing program, with the options that it needs.
#[derive(Serialize, Deserialize)]
struct Fault {
    about: String,
    target: String,
    robust: bool,
    #[serde(default)]
    searches: bool,
    skip: Vec<String>,
    program: Program,
}

pub fn seeds(default_count: u64) -> Range<u64> {
    let first = variable("KILN_SEED").unwrap_or(0);
    first..first + variable("KILN_PROGRAMS").unwrap_or(default_count)
}

fn check(program: &Program, spirv: &[u32], expected: &[u8], setting: &Setting) -> Result<Statistics, String> {
    let (shader, buffers) = (setting.compile(spirv)?, program.buffers().0);
    let found = run(&shader, program.groups as u32, &buffers[..3], &buffers[3])?;
    program.difference(expected, &found).map_or(Ok(shader.statistics), |why| Err(format!("wrong result: {why}")))
}

fn failure(program: &Program, setting: &Setting) -> Option<String> {
    let expected = evaluate(program, setting.wave_size.into()).ok()?;
    check(program, &to_spirv(program), &expected, setting).err()
}

/// What stays the same in a message while its program shrinks.
fn kind(message: &str) -> String {
    let parts = if message.starts_with("compiling") { 4 } else { 1 };
    message.split(':').take(parts).flat_map(str::chars).filter(|letter| letter.is_alphabetic()).take(80).collect()
}

/// One setting is validated, which takes longer than all the rest. Robustness, the level and the skipped passes vary as well.
fn settings(seed: u64) -> Vec<Setting> {
    let (mut rng, mut settings) = (fastrand::Rng::with_seed(!seed), Vec::new());
    for mut group in targets().into_iter().map(Setting::all) {
        let validated = rng.usize(..group.len());
        for (index, setting) in group.iter_mut().enumerate() {
            setting.validate = variable("KILN_VALIDATE").unwrap_or(index == validated);
            setting.robust = rng.bool();
            setting.searches = !setting.validate && seed % 8 == 3;
            if rng.u8(..3) == 0 {
                setting.skip = setting
                    .compiler()
                    .optional_systems()
                    .into_iter()
                    .filter(|_| rng.u8(..3) == 0)
                    .map(Into::into)
                    .collect();
            }
        }
        settings.extend(group);
    }
    settings
}

/// Shrinks a failure and writes it out in every form that helps to understand it.
fn save(seed: u64, program: &Program, setting: &Setting, message: &str) -> String {
    let fails = |program: &Program| failure(program, setting).is_some_and(|other| kind(&other) == kind(message));
    let program = shrink(program.clone(), fails);
    let about = format!("{setting}: {}", failure(&program, setting).unwrap_or_default());
    let (stem, spirv) = (Path::new(env!("CARGO_TARGET_TMPDIR")).join(seed.to_string()), to_spirv(&program));
    let write = |extension, bytes: &[u8]| fs::write(stem.with_extension(extension), bytes).unwrap();
    write("c", listing(&program).as_bytes());
    write("spv", &spirv.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());
    write("log", setting.log(&spirv).as_bytes());
    let summary = format!("\n  shrunk to {}.{{json,c,spv,log}}: {about}", stem.display());
    let Setting { target, robust, searches, skip, .. } = setting.clone();
    write(
        "json",
        &serde_json::to_vec(&Fault { about, target: target.name(), robust, searches, skip, program }).unwrap(),
    );
    summary
}

#[test]
fn random_programs_give_the_models_results() {
    let (seeds, shrinks) = (seeds(300), variable("KILN_SHRINK").unwrap_or(SHRUNK_OF_A_KIND));
    let (failures, totals) = (Mutex::new(BTreeMap::<String, usize>::new()), Mutex::new([0u64; 6]));
    seeds.clone().into_par_iter().for_each(|seed| {
        // AGX lacks the extras, so beside other targets it takes every fourth seed.
        let is_agx = |target: &shaderkiln::Target| *target == shaderkiln::Target::Agx;
        let extras = if seed % 4 == 0 { !targets().iter().any(is_agx) } else { !targets().iter().all(is_agx) };
        let (program, expected) = generate_with(seed, extras);
        let spirv = to_spirv(&program);
        for setting in settings(seed).into_iter().filter(|setting| !(extras && is_agx(&setting.target))) {
            let message = match check(&program, &spirv, &expected[usize::from(setting.wave_size == 64)], &setting) {
                Ok(Statistics { instructions, spilled_vgprs, spilled_sgprs, .. }) => {
                    let (mut totals, spills) = (totals.lock().unwrap(), if setting.force_spills { 2 } else { 4 });
                    totals[0] += 1;
                    totals[1] += u64::from(instructions);
                    totals[spills] += u64::from(spilled_vgprs != 0);
                    totals[spills + 1] += u64::from(spilled_sgprs != 0);
                    continue;
                }
                Err(message) => message,
            };
            let alike = *failures.lock().unwrap().entry(kind(&message)).and_modify(|count| *count += 1).or_insert(1);
            let shrunk = if alike <= shrinks { save(seed, &program, &setting, &message) } else { String::new() };
            println!("seed {seed} ({setting}): {message}{shrunk}");
            break;
        }
    });
    let [runs, instructions, forced_vgprs, forced_sgprs, vgprs, sgprs] = totals.into_inner().unwrap();
    println!("seeds {seeds:?}: {runs} right runs of {instructions} instructions");
    println!(
        "VGPRs and SGPRs spilled in {forced_vgprs} and {forced_sgprs} forced runs, and {vgprs} and {sgprs} others"
    );
    assert_eq!(failures.into_inner().unwrap().values().sum::<usize>(), 0, "programs failed");
}

#[test]
fn past_faults_stay_fixed() {
    let mut failures = Vec::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/execution/faults")).unwrap() {
        let path = entry.unwrap().path();
        let Fault { target, robust, searches, skip, program, .. } =
            serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        for setting in Setting::all(shaderkiln::Target::find(&target).unwrap()) {
            let setting = Setting { robust, searches, skip: skip.clone(), ..setting };
            // A shrunk program may be well defined for only one size of subgroup.
            failures.extend(failure(&program, &setting).map(|why| format!("{} ({setting}): {why}", path.display())));
        }
        assert!([32, 64].iter().any(|&size| evaluate(&program, size).is_ok()), "{} is undefined", path.display());
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
