//! The compiler. It works without the GIL.

use crate::shader::{Pipeline, Shader};
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::PyDict;
use shaderkiln::batch::{Batch, Collected, PipelineReport, thread_pool};
use shaderkiln::inputs::{Job, LoadOptions, Loader, Search};
use shaderkiln::{Level, Options, Target};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// How often a batch reports progress and looks for Ctrl-C.
const TICK: Duration = Duration::from_millis(50);

#[derive(FromPyObject)]
enum Contents {
    #[pyo3(annotation = "bytes")]
    Bytes(PyBackedBytes),
    #[pyo3(annotation = "str")]
    Text(PyBackedStr),
}

/// Borrowed from Python, and copied only when a thread takes the job.
struct Files(Vec<(PyBackedStr, Contents)>);

impl Files {
    fn new(files: &Bound<'_, PyDict>) -> PyResult<Files> {
        files
            .iter()
            .map(|(name, contents)| Ok((name.extract()?, contents.extract()?)))
            .collect::<PyResult<_>>()
            .map(Files)
    }

    fn job(&self, name: &str) -> Job {
        let files = self.0.iter().map(|(name, contents)| match contents {
            Contents::Bytes(bytes) => (&**name, &**bytes),
            Contents::Text(text) => (&**name, text.as_bytes()),
        });
        Job::from_memory(name, files)
    }
}

/// Compiles shaders. Several threads may use one at once.
#[pyclass(frozen, module = "shaderkiln")]
pub struct Compiler {
    compiler: shaderkiln::Compiler,
    targets: Arc<[Target]>,
    /// Starting a process for the front ends would cost one shader more than it takes, so only batches do.
    loader: Loader,
    batch_loader: Loader,
    threads: usize,
    /// With the id of the process that started it.
    pool: OnceLock<(u32, Result<rayon::ThreadPool, rayon::ThreadPoolBuildError>)>,
    reuse: bool,
}

#[pymethods]
impl Compiler {
    #[new]
    #[pyo3(signature = (targets=None, *, wave=None, level=2, defines=None, include=None, entry=None, threads=None, reuse=true))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]
    fn new(
        py: Python<'_>,
        targets: Option<Vec<String>>,
        wave: Option<u32>,
        level: u32,
        defines: Option<Bound<'_, PyDict>>,
        include: Option<Vec<PathBuf>>,
        entry: Option<String>,
        threads: Option<usize>,
        reuse: bool,
    ) -> PyResult<Compiler> {
        if wave.is_some_and(|size| size != 32 && size != 64) {
            return Err(PyValueError::new_err("wave is 32 or 64"));
        }
        let wrong = |error: shaderkiln::Error| PyValueError::new_err(error.message().to_owned());
        let (wave_size, level) = (wave.map(|size| size as u8), Level::find(level).map_err(wrong)?);
        let mut options = Options { wave_size, level, ..Options::default() };
        if let Some(names) = targets.filter(|names| !names.is_empty()) {
            let found: Result<_, _> = names.iter().map(|name| Target::find(name)).collect();
            options.targets = found.map_err(wrong)?;
        }
        let mut load = LoadOptions { entry, ..LoadOptions::default() };
        load.sources.include_folders = include.unwrap_or_default();
        for (name, value) in defines.into_iter().flatten() {
            // As in a manifest.
            let value = value.extract::<bool>().map_or_else(|_| Some(value.to_string()), |set| set.then(|| "1".into()));
            load.sources.defines.extend(Some(name.extract()?).zip(value));
        }
        let (loader, (program, mut arguments)) = (Loader::new(load.clone()), crate::command(py)?);
        arguments.push("front-end".into());
        load.sources.helper = Some((program, arguments));
        Ok(Compiler {
            targets: options.targets.as_slice().into(),
            compiler: shaderkiln::Compiler::new(options),
            loader,
            batch_loader: Loader::new(load),
            threads: threads.unwrap_or(0),
            pool: OnceLock::new(),
            reuse,
        })
    }

    /// Links and compiles files from memory on the calling thread, or raises CompileError.
    fn compile(&self, py: Python<'_>, files: &Bound<'_, PyDict>) -> PyResult<Vec<Shader>> {
        let files = Files::new(files)?;
        let name = files.0.first().and_then(|(name, _)| Path::new(&**name).file_prefix()?.to_str()).unwrap_or("shader");
        let batch = Batch { reuse: false, ..Batch::new(&self.compiler, &self.loader) };
        let reports = py.detach(|| batch.collect([files.job(name)].into_iter(), |_| ControlFlow::Continue(())));
        let mut shaders = Vec::new();
        for pipeline in self.wrap(reports.unwrap_or_default()) {
            if let Some(error) = pipeline.errors(py)?.into_iter().next() {
                return Err(PyErr::from_value(error));
            }
            shaders.extend(pipeline.shaders());
        }
        Ok(shaders)
    }

    /// Compiles named jobs from memory on all threads. One that fails costs no other.
    #[pyo3(signature = (jobs, *, progress=None))]
    fn compile_batch(&self, jobs: &Bound<'_, PyDict>, progress: Option<Py<PyAny>>) -> PyResult<Vec<Pipeline>> {
        let job =
            |(name, files): (Bound<'_, PyAny>, Bound<'_, PyAny>)| Ok((name.extract()?, Files::new(files.cast()?)?));
        let all: Vec<(PyBackedStr, Files)> = jobs.iter().map(job).collect::<PyResult<_>>()?;
        self.run(jobs.py(), all.iter().map(|(name, files)| files.job(name)), progress)
    }

    /// As compile_batch, for files, folders and archives as `kiln compile` takes them.
    #[pyo3(signature = (paths, *, progress=None))]
    fn compile_paths(
        &self,
        py: Python<'_>,
        paths: Vec<PathBuf>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Vec<Pipeline>> {
        self.run(py, Search::new(paths), progress)
    }
}

impl Compiler {
    fn wrap(&self, reports: Vec<PipelineReport>) -> Vec<Pipeline> {
        reports.into_iter().map(|report| Pipeline { report: Arc::new(report), targets: self.targets.clone() }).collect()
    }

    /// The calling thread only waits, so that it alone runs Python code and no worker ever needs the GIL.
    fn run(
        &self,
        py: Python<'_>,
        jobs: impl Iterator<Item = Job> + Send,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Vec<Pipeline>> {
        let (owner, kept) = self.pool.get_or_init(|| (std::process::id(), thread_pool(self.threads)));
        // A forked process has none of its parent's threads, and would wait for them for ever.
        let fresh = (*owner != std::process::id()).then(|| thread_pool(self.threads));
        let pool = fresh.as_ref().unwrap_or(kept).as_ref();
        let pool = Some(pool.map_err(|error| PyOSError::new_err(format!("cannot start threads: {error}")))?);
        let batch = Batch { pool, reuse: self.reuse, ..Batch::new(&self.compiler, &self.batch_loader) };
        let (done, is_cancelled) = (AtomicUsize::new(0), AtomicBool::new(false));
        let note = |count| {
            done.store(count, Ordering::Relaxed);
            if is_cancelled.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let tick = |py: Python<'_>| {
            py.check_signals()?;
            progress.iter().try_for_each(|report| report.call1(py, (done.load(Ordering::Relaxed),)).map(drop))
        };
        let collected = py.detach(|| {
            std::thread::scope(|scope| {
                let (sender, finished) = mpsc::channel();
                scope.spawn(move || _ = sender.send(batch.collect_with_warnings(jobs, note)));
                loop {
                    match finished.recv_timeout(TICK) {
                        Ok(collected) => return PyResult::Ok(collected.unwrap_or_default()),
                        Err(RecvTimeoutError::Timeout) => {
                            Python::attach(tick).inspect_err(|_| is_cancelled.store(true, Ordering::Relaxed))?
                        }
                        // The scope hands on the thread's panic.
                        Err(RecvTimeoutError::Disconnected) => return Ok(Collected::default()),
                    }
                }
            })
        })?;
        for warning in &collected.warnings {
            py.import("warnings")?.call_method1("warn", (warning,))?;
        }
        tick(py).map(|()| self.wrap(collected.pipelines))
    }
}
