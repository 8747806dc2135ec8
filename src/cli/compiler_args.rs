//! The options that shape the compiler and its threads.

use super::Fatal;
use clap::builder::TypedValueParser;
use rayon::ThreadPool;
use shaderkiln::{Compiler, Level, Options, Target};
use std::num::NonZeroUsize;

#[derive(clap::Args)]
#[command(next_help_heading = "Compiler")]
pub struct CompilerArgs {
    /// LLVM's name or a chip's name; see `kiln targets`. May be repeated, except in run, opt and test
    #[arg(short, long, value_name = "T", default_value = "gfx1030", value_delimiter = ',', value_parser = target)]
    target: Vec<Target>,
    /// Wave size, where the chip has both [default: 32 for workgroups of at most 32, otherwise 64]
    #[arg(long, value_parser = clap::builder::PossibleValuesParser::new(["32", "64"]).try_map(|size| size.parse::<u8>()))]
    wave: Option<u8>,
    /// Optimisation level: 3 tries several ways to compile each shader, and keeps the fastest code
    #[arg(short = 'O', value_name = "LEVEL", default_value = "2", value_parser = level)]
    level: Level,
    /// Run every validator after every pass
    #[arg(long)]
    validate: bool,
    /// Leave out an optional pass. May be repeated
    #[arg(long, value_name = "PASS", value_delimiter = ',')]
    skip: Vec<String>,
    /// Spill registers even where they would fit, to test the spiller
    #[arg(long)]
    force_spills: bool,
}

impl CompilerArgs {
    /// `adjust` sets what the command needs besides.
    pub fn compiler(&self, adjust: impl FnOnce(&mut Options)) -> Result<Compiler, Fatal> {
        let mut options = self.options();
        adjust(&mut options);
        let compiler = Compiler::new(options);
        let optional = compiler.optional_systems();
        match self.skip.iter().find(|name| !optional.contains(name.as_str())) {
            Some(name) => Err(Fatal::usage(format_args!(
                "cannot skip `{name}`; the optional passes are {}",
                Vec::from_iter(optional).join(", ")
            ))),
            None => Ok(compiler),
        }
    }

    fn options(&self) -> Options {
        let mut targets = Vec::new();
        for target in &self.target {
            if !targets.contains(target) {
                targets.push(*target);
            }
        }
        Options {
            targets,
            wave_size: self.wave,
            level: self.level,
            validate: self.validate,
            skip: self.skip.clone(),
            force_spills: self.force_spills,
            ..Options::default()
        }
    }
}

fn target(name: &str) -> Result<Target, String> {
    Target::find(name).map_err(|error| error.message().into())
}

fn level(text: &str) -> Result<Level, String> {
    Level::find(text.parse().unwrap_or(0)).map_err(|error| error.message().into())
}

/// What `-j` asked for, or else the number of cores.
pub fn threads(asked: Option<NonZeroUsize>) -> usize {
    asked.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
}

/// One thread needs no pool.
pub fn pool(threads: usize) -> Result<Option<ThreadPool>, Fatal> {
    let pool = (threads > 1).then(|| shaderkiln::batch::thread_pool(threads));
    pool.transpose().map_err(|error| Fatal::Failed(format!("cannot start {threads} threads: {error}")))
}
