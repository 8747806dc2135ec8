//! `kiln bench`

use super::compiler_args::{self, CompilerArgs};
use super::console::{self, Console};
use super::input_args::InputArgs;
use super::{Fatal, Outcome};
use serde::Serialize;
use shaderkiln::batch::{Batch, JobReport};
use shaderkiln::inputs::Loader;
use std::fmt;
use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::ControlFlow;
use std::time::Instant;

const EXAMPLES: &str = "Examples:
  kiln bench shaders
  kiln bench game.foz --slowest 20 --repeat 1";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The most threads to measure with [default: all cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Runs with each number of threads; the fastest counts
    #[arg(long, value_name = "N", default_value = "3")]
    repeat: NonZeroU32,
    /// How many of the slowest pipelines to list
    #[arg(long, value_name = "N", default_value_t = 5)]
    slowest: usize,
    /// Take SPIR-V from the disk cache; by default the source front ends run every time
    #[arg(long)]
    cache: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compiler: CompilerArgs,
    #[command(flatten)]
    inputs: InputArgs,
}

#[derive(Default, Serialize)]
struct Measurements {
    pipelines: u64,
    failed: u64,
    shaders: u64,
    instructions: u64,
    /// The parts of one run on one thread.
    steps: Vec<Timed>,
    slowest: Vec<Timed>,
    scaling: Vec<Scaling>,
    peak_memory_bytes: Option<u64>,
}

#[derive(Serialize)]
struct Timed {
    name: String,
    seconds: f64,
}

#[derive(Serialize)]
struct Scaling {
    threads: usize,
    seconds: f64,
}

pub fn run(args: &Args) -> Outcome {
    let loader = args.inputs.loader(args.cache)?;
    let mut measurements = profile(args, &loader)?;
    let (compiler, most) = (args.compiler.compiler(|_| {})?, compiler_args::threads(args.jobs));
    for threads in (0..usize::BITS).map(|power| 1 << power).take_while(|&threads| threads < most).chain([most]) {
        let pool = compiler_args::pool(threads)?;
        let batch = Batch { pool: pool.as_ref(), reuse: false, ..Batch::new(&compiler, &loader) };
        let times = (0..args.repeat.get()).map(|_| time(&batch, args, |_| {}));
        measurements.scaling.push(Scaling { threads, seconds: times.fold(f64::INFINITY, f64::min) });
    }
    measurements.peak_memory_bytes = peak_memory();
    if args.json {
        console::print(serde_json::json!(measurements))?;
    } else {
        console::print(&measurements)?;
    }
    Ok(measurements.failed == 0)
}

fn time(batch: &Batch<'_>, args: &Args, mut observe: impl FnMut(JobReport) + Send) -> f64 {
    let start = Instant::now();
    let _ = batch.run(args.inputs.jobs(None), |report| {
        observe(report);
        ControlFlow::Continue(())
    });
    start.elapsed().as_secs_f64()
}

/// One run with a clock on every pass. It also reports the failures and warms the system's file cache.
fn profile(args: &Args, loader: &Loader) -> Result<Measurements, Fatal> {
    let compiler = args.compiler.compiler(|options| options.time_passes = true)?;
    let mut console = Console::new(&compiler.options().targets);
    let (mut loading, mut front_end, mut slowest) = (0.0, 0.0, Vec::<Timed>::new());
    let whole = time(&Batch { reuse: false, ..Batch::new(&compiler, loader) }, args, |report| {
        console.add(&report);
        loading += report.load_time.as_secs_f64();
        front_end += report.loaded.front_end_time.as_secs_f64();
        for pipeline in report.pipelines {
            let seconds = pipeline.time.as_secs_f64();
            slowest.insert(
                slowest.partition_point(|other| other.seconds > seconds),
                Timed { name: pipeline.name, seconds },
            );
            slowest.truncate(args.slowest);
        }
    });
    let console::Totals { pipelines, failed, shaders, instructions, stageless, .. } = console.totals;
    args.inputs.check_found(pipelines, stageless)?;

    let step = |name: &str, seconds| Timed { name: name.into(), seconds };
    let mut steps = vec![step("read files", loading - front_end), step("source front ends", front_end)];
    steps.extend(compiler.timings().iter().map(|(name, time)| step(name, time.as_secs_f64())));
    steps.push(step("other", (whole - steps.iter().map(|step| step.seconds).sum::<f64>()).max(0.0)));
    Ok(Measurements { pipelines, failed, shaders, instructions, steps, slowest, ..Measurements::default() })
}

/// The most that was ever resident, where the system says.
fn peak_memory() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<u64>().ok()? * 1024)
}

impl fmt::Display for Measurements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Measurements { pipelines, failed, shaders, instructions, .. } = *self;
        let (found, made) = (console::count(pipelines, "pipeline"), console::count(shaders, "shader"));
        writeln!(f, "{found} ({failed} failed), {made}, {}", console::count(instructions, "instruction"))?;
        let per_instruction = |seconds: f64| seconds * 1e9 / instructions.max(1) as f64;

        writeln!(f, "\nthreads    seconds   shaders/s   ns/instruction   speed-up")?;
        for &Scaling { threads, seconds } in &self.scaling {
            let (rate, gain) = (shaders as f64 / seconds, self.scaling[0].seconds / seconds);
            writeln!(f, "{threads:7}{seconds:11.4}{rate:12.0}{:17.1}{gain:11.2}", per_instruction(seconds))?;
        }

        writeln!(f, "\n{:26}{:>10}{:>8}{:>17}", "step", "ms", "share", "ns/instruction")?;
        let whole: f64 = self.steps.iter().map(|step| step.seconds).sum();
        for Timed { name, seconds } in self.steps.iter().filter(|step| step.seconds > 0.0) {
            let share = seconds / whole * 100.0;
            writeln!(f, "{name:26}{:10.2}{share:7.1}%{:17.1}", seconds * 1e3, per_instruction(*seconds))?;
        }

        if !self.slowest.is_empty() {
            writeln!(f, "\n        ms  slowest pipelines")?;
        }
        self.slowest.iter().try_for_each(|Timed { name, seconds }| writeln!(f, "{:10.2}  {name}", seconds * 1e3))?;
        match self.peak_memory_bytes {
            Some(bytes) => write!(f, "\npeak memory: {:.1} MB", bytes as f64 / 1e6),
            None => write!(f, "\npeak memory: unknown on this system"),
        }
    }
}
