//! The options of the commands that compile a whole batch, and the run itself.

use super::Fatal;
use super::compiler_args::{self, CompilerArgs};
use super::console::Console;
use super::input_args::InputArgs;
use shaderkiln::Compiler;
use shaderkiln::batch::{Batch, JobReport, OutputFolder};
use shaderkiln::inputs::Loader;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::Path;

#[derive(clap::Args)]
pub struct BatchArgs {
    /// Threads; the output does not depend on them [default: all cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Compile every input afresh: no disk cache, and no reuse between identical inputs
    #[arg(long)]
    no_cache: bool,
    /// Print neither progress nor the summary
    #[arg(short, long)]
    pub quiet: bool,
    #[command(flatten)]
    pub compiler: CompilerArgs,
    #[command(flatten)]
    pub inputs: InputArgs,
}

pub struct Finished {
    pub summary: String,
    pub all_compiled: bool,
}

impl BatchArgs {
    pub fn loader(&self) -> Result<Loader, Fatal> {
        self.inputs.loader(!self.no_cache)
    }

    /// Reports failed inputs as they come. An error from `record` ends the batch.
    pub fn run(
        &self,
        compiler: &Compiler,
        loader: &Loader,
        output: Option<(&Path, &OutputFolder)>,
        mut record: impl FnMut(&JobReport) -> Result<(), Fatal> + Send,
    ) -> Result<Finished, Fatal> {
        let (root, output) = output.unzip();
        let new_jobs = || self.inputs.jobs(root);
        let mut console = Console::new(&compiler.options().targets);
        if !self.quiet {
            console = console.with_progress(&new_jobs);
        }
        // Looking ahead spares a lone shader the cost of starting threads.
        let mut jobs = new_jobs();
        let first: Vec<_> = jobs.by_ref().take(2).collect();
        let pool = compiler_args::pool(if first.len() < 2 { 1 } else { compiler_args::threads(self.jobs) })?;
        let mut recorded = Ok(());
        let batch = Batch { compiler, loader, pool: pool.as_ref(), output, reuse: !self.no_cache };
        let _ = batch.run(first.into_iter().chain(jobs), |report| {
            console.add(&report);
            recorded = record(&report);
            if recorded.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });

        let summary = console.finish();
        recorded?;
        self.inputs.check_found(console.totals.pipelines, console.totals.stageless)?;
        Ok(Finished { summary, all_compiled: console.totals.failed == 0 })
    }
}
