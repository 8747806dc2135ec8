//! Compiles a stream of jobs on one thread or on a rayon pool, and reports on each in the stream's order.
//!
//! Memory depends on the threads, not on the number of jobs. A job that fails, even by a panic, costs no other.
//!
//! ```
//! # #[cfg(feature = "wgsl")] {
//! use shaderkiln::batch::{Batch, Cancelled, FailureKind};
//! use shaderkiln::inputs::{Job, LoadOptions, Loader};
//! use shaderkiln::{Compiler, Options};
//! use std::ops::ControlFlow;
//!
//! let (compiler, loader) = (Compiler::new(Options::default()), Loader::new(LoadOptions::default()));
//! let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build()?;
//! let batch = Batch { pool: Some(&pool), ..Batch::new(&compiler, &loader) };
//! let job = |size| {
//!     let source = format!("@compute @workgroup_size({size}) fn main() {{}}");
//!     Job::from_memory(format!("size{size}"), [("empty.wgsl", source)])
//! };
//!
//! let reports = batch.collect((0..20).map(job), |done| {
//!     println!("{done} of 20");
//!     ControlFlow::Continue(())
//! })?;
//! assert_eq!(reports[0].failures[0].kind(), FailureKind::Source);
//! assert_eq!(reports[8].shaders().next().unwrap().statistics.workgroup_size, [8, 1, 1]);
//!
//! // Progress can also cancel, as when another thread has set a flag.
//! let endless = (1..64).cycle().map(job);
//! let ended = batch.collect(endless, |done| if done < 5 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) });
//! assert_eq!(ended.err(), Some(Cancelled));
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod atomic_file;
mod destinations;
pub(crate) mod ordered;
mod outcome;
mod output;
mod reuse;

pub use atomic_file::AtomicFile;
pub(crate) use destinations::check_destinations;
pub use outcome::{Cancelled, Collected, Failure, FailureKind, JobReport, PipelineReport};
pub(crate) use output::without_outputs;
pub use output::{Emit, OutputFolder, below};

use crate::{Compiled, CompiledShader, Compiler, Pipeline};
use kiln_inputs::{Buffers, Job, Loaded, Loader, NamedPipeline};
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use reuse::{Reuse, Slot};
use smallvec::SmallVec;
use std::any::Any;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

/// How many jobs a thread takes at once, for [`Compiler::compile_all`].
const CHUNK_JOBS: usize = 32;
/// Once a thread holds this much SPIR-V, it compiles that before it loads more.
const HELD_WORDS: usize = 1 << 20;

/// A pool whose threads have as much stack as a main thread, so that what compiles there compiles on any of them.
/// Zero threads means one for each core.
pub fn thread_pool(threads: usize) -> Result<ThreadPool, ThreadPoolBuildError> {
    ThreadPoolBuilder::new().num_threads(threads).stack_size(8 << 20).build()
}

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

    /// Compiles one job on the calling thread. It gives the shaders of all targets, or the first failure.
    pub fn compile_one(&self, job: Job) -> Result<Vec<CompiledShader>, Failure> {
        let mut shaders = Vec::new();
        for report in self.process(vec![job], &mut Buffers::default(), None).remove(0).pipelines {
            if let Some(failure) = report.failures.into_iter().next() {
                return Err(failure);
            }
            shaders.extend(report.results.into_iter().flat_map(Arc::unwrap_or_clone).flatten().flatten());
        }
        Ok(shaders)
    }

    /// Keeps every pipeline's report, in order. `progress` gets the number of finished jobs after each, and may cancel.
    pub fn collect(
        &self,
        jobs: impl Iterator<Item = Job> + Send,
        progress: impl FnMut(usize) -> ControlFlow<()> + Send,
    ) -> Result<Vec<PipelineReport>, Cancelled> {
        self.collect_with_warnings(jobs, progress).map(|collected| collected.pipelines)
    }

    /// As [`Batch::collect`], and also keeps what a search has passed over.
    pub fn collect_with_warnings(
        &self,
        jobs: impl Iterator<Item = Job> + Send,
        mut progress: impl FnMut(usize) -> ControlFlow<()> + Send,
    ) -> Result<Collected, Cancelled> {
        let (mut collected, mut done) = (Collected::default(), 0);
        let flow = self.run(jobs, |report| {
            collected.pipelines.extend(report.pipelines);
            collected.warnings.extend(report.loaded.warning.map(|warning| warning.to_string()));
            done += 1;
            progress(done)
        });
        flow.continue_value().map(|()| collected).ok_or(Cancelled)
    }

    /// Calls `on_report` for each job in turn, on any of the threads. Once it breaks, no thread takes further jobs.
    pub fn run(
        &self,
        jobs: impl Iterator<Item = Job> + Send,
        mut on_report: impl FnMut(JobReport) -> ControlFlow<()> + Send,
    ) -> ControlFlow<()> {
        let reuse = self.reuse.then(Reuse::default);
        let threads = self.pool.map_or(0, ThreadPool::current_num_threads);
        let (mut jobs, mut taken) = (jobs.fuse(), 0usize);
        let chunks = std::iter::from_fn(move || {
            // The first chunks are short, so that a small batch still spreads over all threads.
            let length = taken.checked_div(4 * threads).map_or(CHUNK_JOBS, |share| share.clamp(1, CHUNK_JOBS));
            taken += length;
            Some(Vec::from_iter(jobs.by_ref().take(length))).filter(|chunk| !chunk.is_empty())
        });
        let work = |chunk, buffers: &mut Buffers| self.process(chunk, buffers, reuse.as_ref());
        ordered::map(self.pool, chunks, work, |reports| reports.into_iter().try_for_each(&mut on_report))
    }

    fn process(&self, jobs: Vec<Job>, buffers: &mut Buffers, reuse: Option<&Reuse>) -> Vec<JobReport> {
        let (mut reports, mut done, mut words) = (Vec::with_capacity(jobs.len()), 0, 0);
        for job in jobs {
            if words > HELD_WORDS {
                self.finish(&mut reports[done..], reuse);
                (done, words) = (reports.len(), 0);
            }
            let report = self.load(job, buffers);
            let pipelines = report.loaded.pipelines.iter().flat_map(|found| &found.pipeline);
            words += pipelines.flat_map(|pipeline| &pipeline.stages).map(|source| source.spirv.len()).sum::<usize>();
            reports.push(report);
        }
        self.finish(&mut reports[done..], reuse);
        reports
    }

    /// Compiles and writes what the jobs have loaded.
    fn finish(&self, reports: &mut [JobReport], reuse: Option<&Reuse>) {
        let found = reports.iter().flat_map(|report| &report.loaded.pipelines);
        let pipelines: Vec<_> = found.filter_map(|found| found.pipeline.as_ref().ok()).collect();
        let mut compiled = self.compile(&pipelines, reuse).into_iter();
        for JobReport { loaded, load_time, pipelines, .. } in reports {
            let share = *load_time / loaded.pipelines.len().max(1) as u32;
            for NamedPipeline { name, pipeline } in loaded.pipelines.drain(..) {
                let report = match pipeline {
                    Ok(pipeline) => {
                        self.write(&pipeline, PipelineReport { name, ..compiled.next().expect("one for each") })
                    }
                    Err(error) => PipelineReport::failed(name, Failure::Input(error)),
                };
                pipelines.push(PipelineReport { time: report.time + share, ..report });
            }
        }
    }

    fn load(&self, job: Job, buffers: &mut Buffers) -> JobReport {
        let (start, mut pipelines) = (Instant::now(), SmallVec::new());
        let loaded = guard(|| self.loader.load(&job, buffers)).unwrap_or_else(|failure| {
            *buffers = Buffers::default();
            pipelines.push(PipelineReport::failed(job.name().into(), failure));
            Loaded::default()
        });
        JobReport { load_time: start.elapsed() + job.preparation(), job, loaded, pipelines }
    }

    /// A report without a name for each pipeline.
    fn compile(&self, pipelines: &[&Pipeline], reuse: Option<&Reuse>) -> Vec<PipelineReport> {
        let Some(reuse) = reuse else { return self.compile_afresh(pipelines) };
        let claims: Vec<_> = pipelines.iter().map(|&pipeline| (pipeline, reuse.claim(pipeline))).collect();
        let new = || claims.iter().filter(|(_, (_, is_new))| *is_new);
        let fresh = self.compile_afresh(&Vec::from_iter(new().map(|&(pipeline, _)| pipeline)));
        new().zip(&fresh).for_each(|((_, (slot, _)), report)| reuse.fill(slot, report.results.as_ref()));
        let mut fresh = fresh.into_iter();
        let report = |(pipeline, (slot, is_new)): (_, (Slot, bool))| match slot.wait() {
            _ if is_new => fresh.next().expect("one for each"),
            Some(results) => PipelineReport { reused: true, ..PipelineReport::compiled(results.clone()) },
            None => self.compile_afresh(&[pipeline]).remove(0),
        };
        claims.into_iter().map(report).collect()
    }

    fn compile_afresh(&self, pipelines: &[&Pipeline]) -> Vec<PipelineReport> {
        let report =
            |Compiled { targets, time }| PipelineReport { time, ..PipelineReport::compiled(Arc::new(targets)) };
        match guard(|| self.compiler.compile_all(pipelines)) {
            Ok(all) => all.into_iter().map(report).collect(),
            Err(failure) if pipelines.len() == 1 => vec![PipelineReport::failed(String::new(), failure)],
            // Only the pipeline that panicked is to fail.
            Err(_) => pipelines.chunks(1).flat_map(|alone| self.compile_afresh(alone)).collect(),
        }
    }

    fn write(&self, pipeline: &Pipeline, mut report: PipelineReport) -> PipelineReport {
        if let Some(Ok(Err(failure)) | Err(failure)) =
            self.output.map(|output| guard(|| output.write(pipeline, &mut report)))
        {
            report.failures.push(failure);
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
