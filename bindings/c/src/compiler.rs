//! Compilers, and the calls that compile.

use crate::boundary::{Fault, KilnBuffer, KilnStatus, array, call, free, handle, object, text, texts};
use crate::results::KilnResults;
use shaderkiln::batch::{Batch, thread_pool};
use shaderkiln::inputs::{Job, LoadOptions, Loader, Search, SourceOptions};
use shaderkiln::{Compiler, Level, Options, Target};
use std::ffi::{c_char, c_void};
use std::ops::ControlFlow;

/// All zeros give the defaults.
#[repr(C)]
pub struct KilnOptions {
    /// Names as `kiln targets` lists them. With none, `gfx1030`.
    pub targets: *const *const c_char,
    pub target_count: usize,
    /// Each is `NAME` or `NAME=VALUE`.
    pub defines: *const *const c_char,
    pub define_count: usize,
    pub include_folders: *const *const c_char,
    pub include_folder_count: usize,
    /// The function that HLSL starts in, or the one entry point to take from SPIR-V and WGSL. May be NULL.
    pub entry: *const c_char,
    /// The path of the `kiln` command. With it glslang and naga run in other processes, so that a source which crashes
    /// or hangs them is an ordinary failure. May be NULL.
    pub front_end_program: *const c_char,
    /// 32 or 64 where the chip has both, or 0 to let kiln choose.
    pub wave_size: u32,
    /// 0 takes one for each core. With 1, all work is done on the calling thread.
    pub threads: u32,
    /// Compiles identical pipelines of a batch each time.
    pub no_reuse: bool,
    /// As `-O`: 2 or 3, which searches for faster code. 0 is 2.
    pub level: u8,
}

/// SPIR-V or source text in memory.
#[repr(C)]
pub struct KilnFile {
    /// It gives the language and the stage, as in `sky.frag`, `sky.vert.spv` or `blur.wgsl`.
    pub name: *const c_char,
    pub data: *const c_void,
    pub size: usize,
}

/// Files whose stages are linked.
#[repr(C)]
pub struct KilnJob {
    pub name: *const c_char,
    pub files: *const KilnFile,
    pub file_count: usize,
}

/// Gets the number of finished jobs after each, on any thread but on one at a time. Returning false cancels the rest.
/// It must not throw, and must not compile.
pub type KilnProgress = Option<unsafe extern "C" fn(user_data: *mut c_void, done: usize) -> bool>;

/// Several threads may compile with one at once.
pub struct KilnCompiler {
    compiler: Compiler,
    loader: Loader,
    pool: Option<rayon::ThreadPool>,
    reuse: bool,
}

struct Callback(KilnProgress, *mut c_void);

// SAFETY: the header says that the callback runs on any thread.
unsafe impl Send for Callback {}

impl Callback {
    fn report(&self, done: usize) -> ControlFlow<()> {
        // SAFETY: the caller of the library gave the function together with its data.
        let goes_on = self.0.is_none_or(|function| unsafe { function(self.1, done) });
        if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}

impl KilnCompiler {
    unsafe fn new(given: &KilnOptions) -> Result<KilnCompiler, Fault> {
        // SAFETY, for this function: the header's rules for pointers.
        let list = |first, count, what| unsafe { texts(first, count, what) };
        let optional =
            |string: *const c_char, what| (!string.is_null()).then(|| unsafe { text(string, what) }).transpose();
        let mut options = Options::default();
        if given.target_count > 0 {
            let found = list(given.targets, given.target_count, "a target")?.into_iter().map(Target::find);
            options.targets = found.collect::<Result<_, _>>().map_err(|error| Fault::argument(error.message()))?;
        }
        options.wave_size = match given.wave_size {
            0 => None,
            size @ (32 | 64) => Some(size as u8),
            _ => return Err(Fault::argument("wave_size is 0, 32 or 64")),
        };
        if given.level != 0 {
            options.level = Level::find(given.level.into()).map_err(|error| Fault::argument(error.message()))?;
        }
        let define = |text: &str| {
            text.split_once('=').map_or((text.into(), "1".into()), |(name, value)| (name.into(), value.into()))
        };
        let folders = list(given.include_folders, given.include_folder_count, "an include folder")?;
        let helper = optional(given.front_end_program, "front_end_program")?;
        let sources = SourceOptions {
            defines: list(given.defines, given.define_count, "a define")?.into_iter().map(define).collect(),
            include_folders: folders.into_iter().map(Into::into).collect(),
            helper: helper.map(|program| (program.into(), vec!["front-end".into()])),
            ..SourceOptions::default()
        };
        let entry = optional(given.entry, "entry")?.map(String::from);
        let pool = (given.threads != 1).then(|| thread_pool(given.threads as usize)).transpose();
        Ok(KilnCompiler {
            compiler: Compiler::new(options),
            loader: Loader::new(LoadOptions { entry, sources, ..LoadOptions::default() }),
            pool: pool.map_err(|error| Fault(KilnStatus::Io, format!("cannot start threads: {error}")))?,
            reuse: !given.no_reuse,
        })
    }

    fn run(&self, jobs: impl Iterator<Item = Job> + Send, callback: Callback) -> Result<*mut KilnResults, Fault> {
        let is_batch = jobs.size_hint().1 != Some(1);
        let pool = self.pool.as_ref().filter(|_| is_batch);
        let batch = Batch { pool, reuse: self.reuse, ..Batch::new(&self.compiler, &self.loader) };
        let collected = batch.collect_with_warnings(jobs, move |done| callback.report(done));
        let collected = collected.map_err(|cancelled| Fault(KilnStatus::Cancelled, cancelled.to_string()))?;
        Ok(handle(KilnResults::new(collected, &self.compiler.options().targets)))
    }
}

/// `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kiln_compiler_new(
    options: *const KilnOptions,
    compiler: *mut *mut KilnCompiler,
    message: *mut KilnBuffer,
) -> KilnStatus {
    // SAFETY: the header's rules for pointers; zeros are valid options.
    unsafe {
        call(compiler, message, || KilnCompiler::new(options.as_ref().unwrap_or(&std::mem::zeroed())).map(handle))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kiln_compiler_free(compiler: *mut KilnCompiler) {
    // SAFETY: the header's rules for pointers.
    unsafe { free(compiler) }
}

/// Compiles jobs from memory. One job alone runs on the calling thread. A job that fails costs no other and leaves the
/// status `KILN_STATUS_OK`: see `kiln_results_failures`. `progress` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kiln_compile(
    compiler: *const KilnCompiler,
    jobs: *const KilnJob,
    job_count: usize,
    progress: KilnProgress,
    user_data: *mut c_void,
    results: *mut *mut KilnResults,
    message: *mut KilnBuffer,
) -> KilnStatus {
    // SAFETY: the header's rules for pointers.
    unsafe {
        let file = |file: &KilnFile| {
            Ok((text(file.name, "a file's name")?, array(file.data.cast::<u8>(), file.size, "a file's data")?))
        };
        let job = |job: &KilnJob| {
            let files = array(job.files, job.file_count, "a job's files")?.iter().map(file);
            Ok((text(job.name, "a job's name")?, files.collect::<Result<Vec<_>, Fault>>()?))
        };
        call(results, message, || {
            let jobs = array(jobs, job_count, "jobs")?.iter().map(job).collect::<Result<Vec<_>, Fault>>()?;
            let jobs = jobs.into_iter().map(|(name, files)| Job::from_memory(name, files));
            object(compiler, "the compiler")?.run(jobs, Callback(progress, user_data))
        })
    }
}

/// As `kiln_compile`, for files, folders and archives as `kiln compile` takes them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kiln_compile_paths(
    compiler: *const KilnCompiler,
    paths: *const *const c_char,
    path_count: usize,
    progress: KilnProgress,
    user_data: *mut c_void,
    results: *mut *mut KilnResults,
    message: *mut KilnBuffer,
) -> KilnStatus {
    // SAFETY: the header's rules for pointers.
    unsafe {
        call(results, message, || {
            let jobs = Search::new(texts(paths, path_count, "a path")?);
            object(compiler, "the compiler")?.run(jobs, Callback(progress, user_data))
        })
    }
}
