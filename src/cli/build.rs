//! `kiln build`

use super::console::{self, complain, count};
use super::{Fatal, Outcome, compiler_args, host, input_args};
use ahash::AHashSet;
use shaderkiln::batch::Failure;
use shaderkiln::build::{Builder, Built, Failed, Manifest, Stamp};
use shaderkiln::inputs::SourceOptions;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const EXAMPLES: &str = "Examples:
  kiln build
  kiln build assets/shaders.toml --watch

A manifest:
  targets = [\"gfx1030\", \"agx-g13\"]
  pack = \"build/shaders.kpack\"

  [[shader]]
  sources = [\"lit.vert\", \"lit.frag\"]
  permutations = { SHADOWS = [false, true], LIGHTS = [1, 4, 16] }";

/// The shortest pause between two looks at the files.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A TOML file of sources, targets and permutations
    #[arg(default_value = "kiln.toml")]
    manifest: PathBuf,
    /// Build again whenever the manifest, a source or an included file changes
    #[arg(short, long)]
    watch: bool,
    /// Threads; the output does not depend on them [default: all cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Use no earlier result, and no disk cache of SPIR-V
    #[arg(long, conflicts_with = "watch")]
    no_cache: bool,
    /// Print neither progress nor the summary
    #[arg(short, long)]
    quiet: bool,
}

pub fn run(args: &Args) -> Outcome {
    let pool = compiler_args::pool(compiler_args::threads(args.jobs))?;
    let cache = input_args::default_cache().filter(|_| !args.no_cache);
    let sources = SourceOptions { cache, helper: host::front_end_command(), ..SourceOptions::default() };
    let program = host::HOST.get().and_then(|host| Stamp::of(&host.binary));
    let builder =
        Builder { pool: pool.as_ref(), sources: Some(&sources), program, afresh: args.no_cache, progress: None };
    if !args.watch {
        return build(args, builder).map(|(_, built)| built.failures.is_empty());
    }
    args.manifest.metadata().map_err(|error| Fatal::usage(format_args!("{}: {error}", args.manifest.display())))?;
    let (text, mut last_fault) = (|| std::fs::read(&args.manifest).ok(), None);
    loop {
        let before = text();
        match build(args, builder) {
            Ok((manifest, mut built)) => {
                last_fault = None;
                wait_until(|| text() != before || built.watch.has_changed(&manifest));
            }
            // The cure may lie in any file, so it tries again, and says what is wrong once.
            Err(Fatal::Usage(fault)) => {
                if last_fault.as_ref() != Some(&fault) {
                    complain(format_args!("error: {}", last_fault.insert(fault)));
                }
                std::thread::sleep(5 * PAUSE);
            }
            Err(fatal) => return Err(fatal),
        }
    }
}

/// Spends at most a twentieth of the time on looking.
fn wait_until(mut has_changed: impl FnMut() -> bool) {
    loop {
        let start = Instant::now();
        if has_changed() {
            // An editor may still be writing.
            return std::thread::sleep(PAUSE);
        }
        std::thread::sleep(PAUSE.max(20 * start.elapsed()));
    }
}

fn build(args: &Args, builder: Builder<'_>) -> Result<(Manifest, Built), Fatal> {
    let start = Instant::now();
    let manifest = Manifest::read(&args.manifest).map_err(|error| Fatal::usage(error.message()))?;
    let bar = console::progress_bar();
    let show = |done: usize, all: usize| {
        if !args.quiet && start.elapsed() > console::PROGRESS_DELAY {
            bar.set_length(all as u64);
            bar.set_position(done as u64);
        }
    };
    let built = Builder { progress: Some(&show), ..builder }.build(&manifest);
    bar.finish_and_clear();
    let built =
        built.map_err(|error| Fatal::usage(format_args!("{}: {}", args.manifest.display(), error.message())))?;

    // The manifest's paths are absolute.
    let here = std::env::current_dir().ok().filter(|folder| folder.parent().is_some()).map(|folder| folder.join(""));
    let say = |message: String| {
        complain(here.iter().fold(message, |message, here| message.replace(&*here.to_string_lossy(), "")))
    };
    built.warnings.iter().for_each(|warning| say(format!("warning: {warning}")));
    built.failures.iter().for_each(|failed| say(describe(failed, &manifest)));
    if !args.quiet {
        // Each stage of a variant can fail for a cause of its own.
        let failed = AHashSet::from_iter(built.failures.iter().flat_map(|failed| &failed.variants)).len();
        console::print(format_args!(
            "built {} in {:.3} s: {} changed, {} compiled{}",
            count(built.variants as u64, "variant"),
            start.elapsed().as_secs_f64(),
            built.changed,
            built.compiled,
            if failed > 0 { format!("; {failed} failed") } else { String::new() },
        ))?;
    }
    Ok((manifest, built))
}

fn describe(Failed { failure, variants }: &Failed, manifest: &Manifest) -> String {
    let place = match &variants[..] {
        [] => return failure.to_string(),
        [only] => only.clone(),
        [first, others @ ..] => format!("{first} and {} more", others.len()),
    };
    match failure {
        Failure::Input(error) if error.kind == shaderkiln::inputs::ErrorKind::Io => error.to_string(),
        Failure::Input(error) => format!("{error}\n  in {place}"),
        _ => {
            let advice = console::reproduction(failure, || "build this manifest again".into());
            format!("{place}: {}{advice}", console::cause(failure, &manifest.targets))
        }
    }
}
