//! Compiles a stream of jobs on one thread or on a rayon pool, and reports on each in the stream's order.
//!
//! Memory depends on the threads, not on the number of jobs. A job that fails, even by a panic, costs no other.
//!
//! ```no_run
//! use shaderkiln::batch::Batch;
//! use shaderkiln::inputs::{LoadOptions, Loader, Search};
//! use shaderkiln::{Compiler, Options};
//! use std::ops::ControlFlow;
//!
//! let (compiler, loader) = (Compiler::new(Options::default()), Loader::new(LoadOptions::default()));
//! Batch::new(&compiler, &loader).run(Search::new(["shaders"]), |report| {
//!     for pipeline in &report.pipelines {
//!         println!("{}: {} shaders", pipeline.name, pipeline.shaders().count());
//!     }
//!     ControlFlow::Continue(())
//! });
//! ```

mod atomic_file;
pub(crate) mod ordered;
mod outcome;
mod output;
mod reuse;

pub use atomic_file::AtomicFile;
pub use outcome::{Failure, JobReport, PipelineReport};
pub use output::{Emit, OutputFolder, below};

use crate::Compiler;
use kiln_inputs::{Buffers, Job, Loader, NamedPipeline};
use rayon::ThreadPool;
use reuse::Reuse;
use std::any::Any;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub compiler: &'a Compiler,
    pub loader: &'a Loader,
    /// Where the work is done. Without a pool, it is all done on the calling thread.
    pub pool: Option<&'a ThreadPool>,
    pub output: Option<&'a OutputFolder>,
    /// Whether a pipeline that equals a recent one takes that one's result.
    pub reuse: bool,
}

impl<'a> Batch<'a> {
    pub fn new(compiler: &'a Compiler, loader: &'a Loader) -> Batch<'a> {
        Batch { compiler, loader, pool: None, output: None, reuse: true }
    }

    /// Calls `on_report` for each job in turn, on any of the threads. Once it breaks, no further job is started.
    pub fn run(
        &self,
        jobs: impl Iterator<Item = Job> + Send,
        on_report: impl FnMut(JobReport) -> ControlFlow<()> + Send,
    ) -> ControlFlow<()> {
        let reuse = self.reuse.then(Reuse::default);
        ordered::map(self.pool, jobs, |job, buffers| self.process(job, buffers, reuse.as_ref()), on_report)
    }

    fn process(&self, job: Job, buffers: &mut Buffers, reuse: Option<&Reuse>) -> JobReport {
        let start = Instant::now();
        let mut loaded = match guard(|| self.loader.load(&job, buffers)) {
            Ok(loaded) => loaded,
            Err(failure) => {
                *buffers = Buffers::default();
                let pipelines = [PipelineReport::failed(job.name().into(), failure)].into_iter().collect();
                return JobReport { job, loaded: Default::default(), load_time: start.elapsed(), pipelines };
            }
        };
        let load_time = start.elapsed() + job.preparation();
        let share = load_time / loaded.pipelines.len().max(1) as u32;
        let pipelines = loaded.pipelines.drain(..).map(|found| {
            let mut report = self.compile(found, reuse);
            report.time += share;
            report
        });
        let pipelines = pipelines.collect();
        JobReport { job, loaded, load_time, pipelines }
    }

    fn compile(&self, NamedPipeline { name, pipeline }: NamedPipeline, reuse: Option<&Reuse>) -> PipelineReport {
        let pipeline = match pipeline {
            Ok(pipeline) => pipeline,
            Err(error) => return PipelineReport::failed(name, Failure::Input(error)),
        };
        let start = Instant::now();
        let compile = || Arc::new(self.compiler.compile(&pipeline));
        let result = guard(|| reuse.map_or_else(|| (compile(), false), |reuse| reuse.get(&pipeline, compile)));
        let mut report = match result {
            Ok((results, reused)) => PipelineReport::compiled(name, results, reused),
            Err(failure) => PipelineReport::failed(name, failure),
        };
        report.time = start.elapsed();
        if let Some(output) = self.output {
            match guard(|| output.write(&pipeline, &mut report)) {
                Ok(Ok(())) => {}
                Ok(Err(failure)) | Err(failure) => report.failures.push(failure),
            }
        }
        report
    }
}

pub(crate) fn guard<T>(work: impl FnOnce() -> T) -> Result<T, Failure> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| Failure::Panic(panic_message(&*payload).into()))
}

/// The text of a caught panic.
pub fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let text = payload.downcast_ref::<&str>().copied();
    text.or(payload.downcast_ref::<String>().map(String::as_str)).unwrap_or("unknown cause")
}
