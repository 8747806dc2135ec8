//! Runs every compute shader below some folders on made-up inputs, and compares its results with a reference.
//! `docs/testing.md` describes the method.

mod inputs;
mod kernel;
mod reference;
mod variants;

use clap::Parser;
use kernel::{Kernel, Trial};
use rayon::prelude::*;
use shaderkiln::inputs::{Buffers, Job, LoadOptions, Loader, Search};
use shaderkiln::pipeline::{PipelineState, Stage};
use shaderkiln::{Pipeline, Target};
use std::error::Error;
use std::io;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Sets of specialization constants to try on a kernel that does nothing well defined under its defaults.
const SPECIALISATIONS: u64 = 24;

#[derive(Parser)]
struct Args {
    /// Folders of `.spv` files, or single ones. Each gets a row of the summary
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    #[arg(short, long, default_value = "gfx1030")]
    target: String,
    /// A program whose `run` command takes the arguments of `kiln run` and uses a Vulkan driver
    #[arg(long, value_name = "PROGRAM")]
    reference: Option<PathBuf>,
    /// A driver is slow to compile a kernel of more words than this, so it gets only a sample of those
    #[arg(long, value_name = "N", default_value = "2000")]
    large: usize,
    /// The sample is drawn as if to give this many kernels of each path
    #[arg(long, value_name = "N", default_value = "32")]
    large_sample: NonZeroU32,
    /// The reference never gets a kernel of more words than this, which can take it minutes
    #[arg(long, value_name = "N", default_value = "7000")]
    too_large: usize,
    /// Take one kernel in N
    #[arg(long, value_name = "N", default_value = "1")]
    sample: NonZeroU32,
    /// Keep the kernels that differ, with their inputs and the arguments of `kiln run`
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    SameAsReference,
    SameAsUnoptimised,
    SameOnceDefined,
    NoUsableInputs,
    DoesNotCompile,
    Differs,
}

/// By `Verdict`.
const VERDICTS: [&str; 6] = [
    "same as the reference",
    "same as unoptimised code",
    "same once its undefined values are defined",
    "no usable inputs",
    "does not compile",
    "differs",
];

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let args = Args::parse();
    let target = Target::find(&args.target)?;
    let state = PipelineState { robust_buffer_access: true, ..PipelineState::default() };
    let loader = Loader::new(LoadOptions { state, ..LoadOptions::default() });
    let judge = |job: &Job, parts| {
        let pipeline = match loader.load(job, &mut Buffers::default()).pipelines.into_iter().next()?.pipeline {
            Ok(pipeline) if pipeline.stages[0].stage != Stage::Compute => return None,
            Ok(pipeline) => pipeline,
            Err(error) => return Some(Err(io::Error::other(error.to_string()))),
        };
        let words = pipeline.stages[0].spirv.len();
        let is_affordable = words <= args.large || words <= args.too_large && job.shard(parts) == 0;
        let reference = args.reference.as_deref().filter(|_| is_affordable);
        let keep = args.keep.as_ref().map(|keep| keep.join(job.name()));
        Some(Comparison { target, reference, keep }.run(&pipeline).map(|(verdict, detail)| {
            println!("{}: {}: {detail}", job.name(), VERDICTS[verdict as usize]);
            verdict
        }))
    };
    let (mut summary, mut totals) = (format!("| kernels | {} |\n", VERDICTS.join(" | ")), [0; VERDICTS.len()]);
    for path in &args.paths {
        let jobs: Vec<_> = Search::new(std::slice::from_ref(path)).filter(|job| job.shard(args.sample) == 0).collect();
        let parts = NonZeroU32::new((jobs.len() as u32).div_ceil(args.large_sample.get())).unwrap_or(NonZeroU32::MIN);
        let mut counts = [0; VERDICTS.len()];
        for verdict in jobs.par_iter().filter_map(|job| judge(job, parts)).collect::<io::Result<Vec<_>>>()? {
            counts[verdict as usize] += 1;
            totals[verdict as usize] += 1;
        }
        summary += &format!("| {} | {} |\n", path.display(), counts.map(|count| count.to_string()).join(" | "));
    }
    print!("{summary}");
    let compared: u32 = totals[..Verdict::NoUsableInputs as usize].iter().sum();
    Ok(ExitCode::from(u8::from(compared == 0 || totals[Verdict::Differs as usize] != 0)))
}

struct Comparison<'a> {
    target: Target,
    reference: Option<&'a Path>,
    keep: Option<PathBuf>,
}

impl Comparison<'_> {
    fn run(&self, original: &Pipeline) -> io::Result<(Verdict, String)> {
        let (mut outcome, module) = ((Verdict::NoUsableInputs, String::new()), &original.stages[0].spirv);
        // A kernel may be built for the narrowest subgroups alone.
        let sizes = self.target.properties().wave_sizes;
        for (number, sizes) in (0..=SPECIALISATIONS).map(|number| (number, sizes)).chain([(0, &sizes[..1])]) {
            let mut pipeline = original.clone();
            if number != 0 {
                pipeline.stages[0].spirv = variants::specialised(module, number).into();
                if pipeline == *original {
                    continue;
                }
            }
            let found =
                Kernel::compile(&pipeline, self.target, sizes).map(|kernel| (kernel.find_inputs(number), kernel));
            match found {
                Ok((Ok(trial), kernel)) => {
                    let (verdict, why) = self.judge(&kernel, &trial)?;
                    return Ok((verdict, format!("waves of {sizes:?}, constants {number}, seed {}{why}", trial.seed)));
                }
                Ok((Err(why), _)) if number == 0 => outcome.1 = why,
                Err(error) if number == 0 => return Ok((Verdict::DoesNotCompile, error.to_string())),
                _ => {}
            }
        }
        Ok(outcome)
    }

    fn judge(&self, kernel: &Kernel, trial: &Trial) -> io::Result<(Verdict, String)> {
        let ask = |module: &[u32]| {
            let program = self.reference.filter(|_| trial.is_portable);
            program.map_or(Ok(None), |program| reference::run(program, module, &trial.inputs))
        };
        let expected = ask(&kernel.module)?;
        let Some(why) = kernel.check(trial, expected.as_ref()) else {
            let verdict = if expected.is_some() { Verdict::SameAsReference } else { Verdict::SameAsUnoptimised };
            return Ok((verdict, String::new()));
        };
        if kernel.races_in_narrow_waves(trial) && kernel.check(trial, None).is_none() {
            return Ok((Verdict::SameAsUnoptimised, ", on which it races".into()));
        }
        // kiln may have happened to take an undefined value as the variant does, where the reference did not.
        if expected.is_some()
            && let Some(expected) = ask(&variants::defined(&kernel.module))?
            && kernel.check(trial, Some(&expected)).is_none()
        {
            return Ok((Verdict::SameOnceDefined, String::new()));
        }
        if let Some(keep) = &self.keep {
            reference::save(&kernel.module, &trial.inputs, keep)?;
        }
        let source = if expected.is_some() { "the reference" } else { "unoptimised code" };
        Ok((Verdict::Differs, format!(", against {source}, {why}")))
    }
}
