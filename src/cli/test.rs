//! `kiln test`

use super::compiler_args::{self, CompilerArgs};
use super::input_args::SourceArgs;
use super::{Fatal, Outcome, console};
use shaderkiln::inputs::{Buffers, Job, Language, LoadOptions, Loader, Search};
use shaderkiln::piglit::{Runner, Stop};
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

const EXAMPLES: &str = "Examples:
  kiln test piglit/tests/spec/glsl-1.30 -t gfx1030";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// .shader_test files, and folders to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Run only this many of the tests, chosen by --seed
    #[arg(long, value_name = "N")]
    sample: Option<usize>,
    /// Which sample to take
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Shade every pixel of piglit's window, even where no probe could tell
    #[arg(long)]
    full_size: bool,
    /// Threads [default: all cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    compiler: CompilerArgs,
    #[command(flatten)]
    sources: SourceArgs,
}

pub fn run(args: &Args) -> Outcome {
    let compiler = args.compiler.compiler(|_| {})?;
    if compiler.options().targets.len() > 1 {
        return Err(Fatal::usage("`kiln test` takes one target"));
    }
    let loader = Loader::new(LoadOptions { sources: args.sources.options(false), ..LoadOptions::default() });
    let (mut passed, mut failed, mut skipped) = (0, 0, BTreeMap::<String, u64>::new());
    let is_test = |job: &Job| matches!(job.files(), [file] if file.language == Language::ShaderTest);
    let (mut tests, faults): (Vec<_>, Vec<_>) =
        Search::new(&args.paths).filter(|job| is_test(job) || job.is_notice()).partition(is_test);
    for fault in faults.iter().flat_map(|job| loader.load(job, &mut Buffers::default()).pipelines) {
        fault.pipeline.inspect_err(|error| console::complain(error)).ok();
        failed += 1;
    }
    if tests.is_empty() && failed == 0 {
        return Err(Fatal::Failed("found no .shader_test files".into()));
    }
    if let Some(count) = args.sample {
        tests.sort_by_cached_key(|job| xxhash_rust::xxh3::xxh3_64_with_seed(job.name().as_bytes(), args.seed));
        tests.truncate(count);
        tests.sort_by(|a, b| a.name().cmp(b.name()));
    }

    let pool = compiler_args::pool(compiler_args::threads(args.jobs).min(tests.len()))?;
    let runner = Runner { compiler: &compiler, loader: &loader, full_size: args.full_size };
    runner.run_all(pool.as_ref(), tests.iter().map(|job| job.files()[0].path.clone()), |result| match result {
        Ok(()) => passed += 1,
        Err(Stop::Skipped(feature)) => *skipped.entry(feature).or_default() += 1,
        Err(Stop::Failed(message)) => {
            console::complain(message);
            failed += 1;
        }
    });
    for (feature, count) in &skipped {
        console::print(format_args!("{count:6} skipped for want of {feature}"))?;
    }
    console::print(format_args!("{passed} passed, {failed} failed, {} skipped", skipped.values().sum::<u64>()))?;
    Ok(failed == 0)
}
