//! Runs every compute shader below a folder on made-up inputs, and compares its results with a reference.
//! `docs/testing.md` describes the method.

mod inputs;

use clap::Parser;
use inputs::{Contents, Interface};
use rayon::prelude::*;
use shaderkiln::emulator::{self, Resources};
use shaderkiln::inputs::{Buffers, Job, LoadOptions, Loader, Search};
use shaderkiln::pipeline::{PipelineState, Stage};
use shaderkiln::{CompiledShader, Compiler, Options, Pipeline, Target};
use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{fs, io};

/// Sets of inputs to try for each kernel.
const ATTEMPTS: u64 = 24;
/// Made-up sizes can make a kernel race or index out of range unseen, so it gets this many chances to match.
const COMPARISONS: usize = 4;
/// Inputs that make a kernel change this many words are preferred.
const ENOUGH_WORDS: usize = 32;

#[derive(Parser)]
struct Args {
    /// A folder of `.spv` files, or one of them
    path: PathBuf,
    #[arg(short, long, default_value = "gfx1030")]
    target: String,
    /// A program whose `run` command takes the arguments of `kiln run` and uses a Vulkan driver
    #[arg(long, value_name = "PROGRAM")]
    reference: Option<PathBuf>,
    /// Take one kernel in N
    #[arg(long, value_name = "N", default_value = "1")]
    sample: NonZeroU32,
    /// Keep the inputs of the kernels that differ
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    SameAsReference,
    SameAsUnoptimised,
    NoUsableInputs,
    NeedsImages,
    DoesNotCompile,
    Differs,
}

struct Inputs {
    buffers: Contents,
    push: Vec<u8>,
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let args = Args::parse();
    let target = Target::find(&args.target)?;
    let state = PipelineState { robust_buffer_access: true, ..PipelineState::default() };
    let loader = Loader::new(LoadOptions { state, ..LoadOptions::default() });
    let jobs: Vec<_> =
        Search::new(std::slice::from_ref(&args.path)).filter(|job| job.shard(args.sample) == 0).collect();
    let judge = |job: &Job| {
        let pipelines = loader.load(job, &mut Buffers::default()).pipelines;
        let pipeline =
            pipelines.into_iter().next()?.pipeline.ok().filter(|found| found.stages[0].stage == Stage::Compute)?;
        let (verdict, detail, hash) = match Kernel::compile(&pipeline, target) {
            Ok(kernel) => {
                let (verdict, detail) = kernel.compare(job, &args).expect("temporary files can be written");
                (verdict, detail, kernel.optimised[0].statistics.hash)
            }
            Err(error) => (Verdict::DoesNotCompile, error.to_string(), job.shard(NonZeroU32::MAX).into()),
        };
        println!("{}: {verdict:?} {detail}", job.name());
        Some((verdict, hash))
    };
    let mut distinct = BTreeMap::<Verdict, BTreeSet<u64>>::new();
    for (verdict, hash) in jobs.par_iter().filter_map(judge).collect::<Vec<_>>() {
        distinct.entry(verdict).or_default().insert(hash);
    }
    distinct.iter().for_each(|(verdict, hashes)| println!("{:6} distinct kernels: {verdict:?}", hashes.len()));
    Ok(ExitCode::from(u8::from(distinct.is_empty() || distinct.contains_key(&Verdict::Differs))))
}

struct Kernel {
    interface: Interface,
    /// Without the optional passes, in each wave size.
    plain: Vec<CompiledShader>,
    /// Each wave size with and without forced spills.
    optimised: Vec<CompiledShader>,
}

impl Kernel {
    fn compile(pipeline: &Pipeline, target: Target) -> shaderkiln::Result<Kernel> {
        let (mut plain, mut optimised) = (Vec::new(), Vec::new());
        for size in target.properties().wave_sizes.iter().rev().map(|&size| size as u8) {
            let options = Options { targets: vec![target], wave_size: Some(size), ..Options::default() };
            let skip = Compiler::new(options.clone()).optional_systems().into_iter().map(Into::into).collect();
            let compile = |options| Compiler::new(options).compile(pipeline).remove(0);
            plain.extend(compile(Options { skip, ..options.clone() })?);
            optimised.extend(compile(options.clone())?);
            optimised.extend(compile(Options { force_spills: true, ..options })?);
        }
        Ok(Kernel { interface: Interface::of(&pipeline.stages[0].spirv), plain, optimised })
    }

    /// Inputs on which the unoptimised code shows no race, with the number of words that it changes.
    fn make_inputs(&self, seed: u64) -> Result<(Inputs, usize), String> {
        let (shader, mut rng) = (&self.plain[0], fastrand::Rng::with_seed(seed));
        let push = self.interface.push_constants(shader.push_constant_bytes(), &mut rng);
        let inputs = Inputs { buffers: self.interface.buffers(&shader.bindings(), &mut rng), push };
        let result = run(shader, &inputs, false)?;
        match pairs(&inputs.buffers, &result).count() {
            0 => Err("it writes nothing".into()),
            changed if run(shader, &inputs, true).as_ref() == Ok(&result) => Ok((inputs, changed)),
            _ => Err("its result depends on the order of its lanes or on junk".into()),
        }
    }

    fn compare(&self, job: &Job, args: &Args) -> io::Result<(Verdict, String)> {
        if !self.plain[0].bindings().iter().all(|binding| binding.is_buffer) {
            return Ok((Verdict::NeedsImages, String::new()));
        }
        let (mut usable, mut outcome) = (Vec::new(), (Verdict::NoUsableInputs, String::new()));
        for seed in 0..ATTEMPTS {
            match self.make_inputs(seed) {
                Ok(found) => usable.push(found),
                Err(why) => outcome.1 = why,
            }
            if usable.iter().filter(|(_, changed)| *changed >= ENOUGH_WORDS).count() == COMPARISONS {
                break;
            }
        }
        usable.sort_by_key(|(_, changed)| *changed < ENOUGH_WORDS);
        let program = args.reference.as_deref().filter(|_| !self.interface.uses_subgroups);
        for (earlier, (inputs, changed)) in usable.iter().take(COMPARISONS).enumerate() {
            let folder = tempfile::tempdir()?;
            let reference = program.map(|program| run_reference(program, job.paths()[0], inputs, folder.path()));
            let reference = reference.transpose()?.flatten();
            let Some(why) = self.check(inputs, reference.as_ref()) else {
                let verdict = if reference.is_some() { Verdict::SameAsReference } else { Verdict::SameAsUnoptimised };
                let note = if earlier == 0 { String::new() } else { format!("; on other inputs, {}", outcome.1) };
                return Ok((verdict, format!("on {changed} words{note}")));
            };
            args.keep.iter().try_for_each(|keep| inputs.save(&keep.join(job.name())))?;
            outcome = (Verdict::Differs, why);
        }
        Ok(outcome)
    }

    /// The first difference in any of the optimised shaders.
    fn check(&self, inputs: &Inputs, reference: Option<&Contents>) -> Option<String> {
        self.optimised.iter().enumerate().find_map(|(index, shader)| {
            // The inputs were chosen for the first wave size, and may not suit a kernel that depends on it.
            let expected = reference.cloned().or_else(|| run(&self.plain[index / 2], inputs, false).ok())?;
            let why = run(shader, inputs, false).map_or_else(Some, |found| self.difference(&expected, &found))?;
            let spills = if index % 2 == 1 { " with forced spills" } else { "" };
            Some(format!("in wave{}{spills}: {why}", shader.statistics.wave_size))
        })
    }

    /// Floats may be fused, reassociated and approximated, so they need only be close. Integers must be equal.
    fn difference(&self, expected: &Contents, found: &Contents) -> Option<String> {
        let is_close = |a: f32, b: f32, tolerance: f32| {
            // Without float controls, Vulkan lets a compiler assume that nothing overflows.
            !a.is_finite() && !b.is_finite() || (a - b).abs() <= tolerance * a.abs().max(1.0)
        };
        let half = |word: u32, shift: u32| half::f16::from_bits((word >> shift) as u16).to_f32();
        let has_halves = self.interface.floats.values().any(|widths| widths & 16 != 0);
        let mut wrong = pairs(expected, found).filter(|&(slot, _, a, b)| {
            let widths = self.interface.floats.get(&slot).copied().unwrap_or(0);
            let as_single = is_close(f32::from_bits(a), f32::from_bits(b), if has_halves { 0.02 } else { 0.001 });
            let as_halves = [0, 16].iter().all(|&shift| is_close(half(a, shift), half(b, shift), 0.02));
            !(widths & 32 != 0 && as_single || widths & 16 != 0 && as_halves)
        });
        let ((set, binding), index, wanted, got) = wrong.next()?;
        Some(format!("word {index} of {set}:{binding} is {got:08x}, not {wanted:08x}, and {} more", wrong.count()))
    }
}

/// The words that differ, with their slots and indices.
fn pairs<'a>(a: &'a Contents, b: &'a Contents) -> impl Iterator<Item = (inputs::Slot, usize, u32, u32)> + 'a {
    let words = |bytes: &'a [u8]| bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    a.iter().zip(b.values()).filter(|((_, a), b)| a != b).flat_map(move |((&slot, a), b)| {
        words(a).zip(words(b)).enumerate().filter(|(_, (a, b))| a != b).map(move |(at, (a, b))| (slot, at, a, b))
    })
}

fn run(shader: &CompiledShader, inputs: &Inputs, reversed: bool) -> Result<Contents, String> {
    let mut resources = Resources { push_constants: inputs.push.clone(), ..Resources::default() };
    let bind =
        |(&(set, binding), bytes): (_, &Vec<u8>)| ((set, binding), resources.bind_buffer(set, binding, bytes.clone()));
    let bound: Vec<_> = inputs.buffers.iter().map(bind).collect();
    let mut options = emulator::Options { instruction_limit: 300_000, reversed, ..emulator::Options::default() };
    shader.run([1; 3], &mut resources, &mut options).map_err(|error| error.to_string())?;
    Ok(bound.into_iter().map(|(slot, buffer)| (slot, resources.bytes(buffer).expect("it is bound").to_vec())).collect())
}

/// `None` if the program cannot run the kernel.
fn run_reference(program: &Path, kernel: &Path, inputs: &Inputs, folder: &Path) -> io::Result<Option<Contents>> {
    let mut command = Command::new(program);
    command.arg("run").arg(kernel).args(["--groups", "1,1,1", "--out"]).arg(folder);
    inputs.save(folder)?;
    for (set, binding) in inputs.buffers.keys() {
        command.arg("--buffer").arg(format!("{set}:{binding}={}/{set}-{binding}.in", folder.display()));
    }
    if !inputs.push.is_empty() {
        command.arg("--push").arg(folder.join("push.in"));
    }
    if !command.output()?.status.success() {
        return Ok(None);
    }
    let read = |&(set, binding): &(u32, u32)| {
        Some(((set, binding), fs::read(folder.join(format!("{set}-{binding}.bin"))).ok()?))
    };
    Ok(inputs.buffers.keys().map(read).collect())
}

impl Inputs {
    fn save(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        fs::write(folder.join("push.in"), &self.push)?;
        self.buffers
            .iter()
            .try_for_each(|((set, binding), bytes)| fs::write(folder.join(format!("{set}-{binding}.in")), bytes))
    }
}
