//! Builds what a [`Manifest`] lists: expands the variants, compiles identical ones once, and redoes only what changed.
//!
//! Two files in `.kiln` beside the manifest make that possible. The state says which files each variant read and which
//! pipelines it gave, and the store is a pack with the shaders of each distinct pipeline. A variant whose files are
//! unchanged skips the front end, and a pipeline that is in the store skips the compiler.

mod files;
mod manifest;
mod outputs;
mod results;
mod state;
mod watch;

pub use files::Stamp;
pub use manifest::Manifest;
pub use watch::Watch;

use crate::batch::{AtomicFile, Failure, guard, ordered};
use crate::pack::{Pack, PackWriter, variant_name};
use crate::{Compiler, Error, Options, Pipeline, Result};
use ahash::AHashSet;
use files::{Dependency, Hashes};
use kiln_inputs::{Buffers, Job, Loader, SourceOptions};
use manifest::{Choice, Group, MOST_VARIANTS};
use outputs::Outputs;
use rayon::ThreadPool;
use results::{Assembled, Results};
use state::{State, Variant};
use std::hash::Hash;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

/// How to build. The default works on the calling thread.
#[derive(Clone, Copy, Default)]
pub struct Builder<'a> {
    pub pool: Option<&'a ThreadPool>,
    /// Gives the front ends' cache and helper process. The manifest sets the rest.
    pub sources: Option<&'a SourceOptions>,
    /// Of the program that holds kiln. With another, or with another version of kiln, everything is made again.
    pub program: Option<Stamp>,
    /// Uses no earlier result.
    pub afresh: bool,
    /// Gets the number of variants that have been made, and of those that need to be.
    pub progress: Option<&'a (dyn Fn(usize, usize) + Sync)>,
}

#[derive(Debug)]
pub struct Built {
    pub variants: usize,
    /// How many variants were read again, because they are new, changed or failed before.
    pub changed: usize,
    /// How many pipelines were compiled. Identical ones count once.
    pub compiled: usize,
    pub failures: Vec<Failed>,
    pub warnings: Vec<kiln_inputs::Error>,
    pub watch: Watch,
}

/// One cause, and the variants that the outputs lack because of it.
#[derive(Debug)]
pub struct Failed {
    pub failure: Failure,
    pub variants: Vec<String>,
}

/// A variant that the manifest asks for.
struct Wanted<'a> {
    group: &'a Group,
    job: &'a Job,
    choice: Choice<'a>,
    /// Covers the job's files as they were when the build began.
    sources: u128,
    key: u128,
}

/// What a thread made of one variant.
#[derive(Default)]
struct Made {
    includes: Vec<Dependency>,
    pipelines: Vec<(String, Result<u128, Failure>)>,
    /// The pipelines that this variant was the first to give.
    compiled: Vec<(u128, Result<PackWriter, Failure>)>,
}

fn hash(value: impl Hash) -> u128 {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    value.hash(&mut hasher);
    hasher.digest128()
}

fn hash_sources(job: &Job, hashes: &mut Hashes) -> u128 {
    hash(Vec::from_iter(job.paths().into_iter().map(|path| (path, hashes.of(path)))))
}

fn stored_name(key: u128) -> String {
    format!("{key:032x}")
}

impl Wanted<'_> {
    fn name(&self, pipeline: &str) -> String {
        variant_name(&[&self.group.prefix, pipeline].concat(), self.choice.iter().copied())
    }
}

impl Builder<'_> {
    /// A variant that fails is left out of the outputs, and costs no other. The error is a fault of the manifest's.
    pub fn build(&self, manifest: &Manifest) -> Result<Built> {
        let (mut hashes, mut sources, mut warnings) = (Hashes::default(), Vec::new(), Vec::new());
        let jobs = find_jobs(manifest, &mut sources, &mut warnings)?;
        let wanted = expand(manifest, &jobs, &mut hashes)?;

        let [state_path, store_path] = ["state", "store"].map(|extension| own_file(manifest, extension));
        let mut earlier = State::read(&state_path);
        if !earlier.outputs.contains_key(&store_path) {
            // The state was copied from another folder, whose outputs are not this build's to delete.
            earlier.outputs.clear();
            earlier.complete = None;
        }
        let targets: Vec<_> = manifest.targets.iter().map(|target| target.name()).collect();
        let compiler = hash((env!("CARGO_PKG_VERSION"), self.program, targets, manifest.wave_size, manifest.level));
        let is_usable = earlier.compiler == compiler && !self.afresh;
        let keys: Vec<_> = wanted.iter().map(|variant| variant.key).collect();
        let whole = hash((keys, &manifest.pack, &manifest.stats, &manifest.output, format!("{:?}", manifest.emit)));
        let is_unchanged: Vec<_> = earlier.includes.iter().map(|(path, hash)| hashes.of(path) == *hash).collect();
        let finish = |includes: Vec<Dependency>, changed, compiled, failures| {
            let watch = Watch::new(hashes.into_dependencies().chain(includes), sources);
            Ok(Built { variants: wanted.len(), changed, compiled, failures, warnings, watch })
        };
        if is_usable
            && earlier.complete == Some(whole)
            && !is_unchanged.contains(&false)
            && earlier.outputs.iter().all(|(path, written)| written.is_intact(path))
        {
            return finish(Vec::new(), 0, 0, Vec::new());
        }

        let store = is_usable.then(|| Pack::open(&store_path).ok()).flatten();
        let is_stored = |key| store.as_ref().is_some_and(|store| store.pipeline(&stored_name(key)).next().is_some());
        let (mut results, mut stale) = (Results::default(), Vec::new());
        for variant in &wanted {
            let is_current = |kept: &Variant| {
                kept.includes.iter().all(|&number| is_unchanged.get(number as usize) == Some(&true))
                    && kept.pipelines.iter().all(|&(_, key)| is_stored(key))
            };
            let Some(mut kept) = earlier.variants.remove(&variant.key).filter(|kept| is_usable && is_current(kept))
            else {
                stale.push(variant);
                continue;
            };
            kept.includes
                .iter_mut()
                .for_each(|number| *number = results.includes.number(&earlier.includes[*number as usize]));
            results.variants.push((variant.key, kept));
        }
        self.make_all(manifest, &stale, &|pipeline| hash((compiler, pipeline)), &is_stored, &mut results);

        let compiled = results.compiled;
        let Assembled { store, pack, mut state, mut failures } = results.assemble(store)?;
        // A source that was edited meanwhile may have been read with other contents than its key covers.
        let (mut now, mut is_settled) = (Hashes::default(), true);
        for variant in stale.iter().filter(|variant| hash_sources(variant.job, &mut now) != variant.sources) {
            state.variants.remove(&variant.key);
            is_settled = false;
        }
        let mut outputs = Outputs { earlier: earlier.outputs, written: Default::default(), errors: Vec::new() };
        outputs.write(&store_path, &store);
        outputs.write(&store_path.with_file_name(".gitignore"), b"*\n");
        // The builds of other manifests share it.
        outputs.written.remove(&store_path.with_file_name(".gitignore"));
        drop(store);
        outputs.write_all(manifest, pack, &jobs);
        let Outputs { written, mut errors, .. } = outputs;
        (state.compiler, state.outputs) = (compiler, written);
        state.complete = (is_settled && failures.is_empty() && errors.is_empty()).then_some(whole);
        let saved = state.to_bytes().and_then(|bytes| AtomicFile::save(&state_path, &bytes));
        errors.extend(saved.err().map(|error| (state_path, error)));
        let unwritten = |(path, error)| Failed { failure: Failure::Output { path, error }, variants: Vec::new() };
        failures.extend(errors.into_iter().map(unwritten));
        finish(state.includes, stale.len(), compiled, failures)
    }

    fn make_all(
        &self,
        manifest: &Manifest,
        stale: &[&Wanted<'_>],
        key_of: &(dyn Fn(&Pipeline) -> u128 + Sync),
        is_stored: &(dyn Fn(u128) -> bool + Sync),
        results: &mut Results,
    ) {
        let &Manifest { wave_size, level, .. } = manifest;
        let options = Options { targets: manifest.targets.clone(), wave_size, level, ..Options::default() };
        let (compiler, host) = (Compiler::new(options), self.sources.cloned().unwrap_or_default());
        let claimed = Mutex::new(AHashSet::new());
        let make = |variant: &Wanted<'_>, buffers: &mut Buffers| {
            let loaded = Loader::new(variant.group.load_options(&variant.choice, &host)).load(variant.job, buffers);
            let mut made = Made { includes: loaded.dependencies, ..Made::default() };
            // The stages beside one that failed have been linked without it, and would get the wrong code.
            let failed = loaded.pipelines.iter().filter(|found| found.pipeline.is_err());
            let failed: AHashSet<_> = failed.map(|found| found.name.clone()).collect();
            for found in loaded.pipelines {
                if found.pipeline.is_ok() && failed.contains(&found.name) {
                    continue;
                }
                let key = found.pipeline.map_err(Failure::Input).map(|pipeline| {
                    let key = key_of(&pipeline);
                    if !is_stored(key) && claimed.lock().unwrap_or_else(PoisonError::into_inner).insert(key) {
                        made.compiled.push((key, guard(|| compile(&compiler, key, &pipeline)).flatten()));
                    }
                    key
                });
                made.pipelines.push((variant.name(&found.name), key));
            }
            made
        };
        let work = |variant: &&Wanted<'_>, buffers: &mut Buffers| {
            let made = guard(|| make(variant, buffers)).unwrap_or_else(|failure| {
                *buffers = Buffers::default();
                Made { pipelines: vec![(variant.name(variant.job.name()), Err(failure))], ..Made::default() }
            });
            (variant.key, made)
        };
        let mut done = 0;
        let _ = ordered::map(self.pool.filter(|_| stale.len() > 1), stale.iter(), work, |(key, made)| {
            results.add(key, made);
            done += 1;
            self.progress.inspect(|report| report(done, stale.len()));
            ControlFlow::Continue(())
        });
    }
}

fn own_file(manifest: &Manifest, extension: &str) -> PathBuf {
    let path = manifest.path.with_file_name(".kiln").join(manifest.path.file_name().unwrap_or_default());
    path.with_added_extension(extension)
}

/// By group.
fn find_jobs(
    manifest: &Manifest,
    sources: &mut Vec<PathBuf>,
    warnings: &mut Vec<kiln_inputs::Error>,
) -> Result<Vec<Vec<Job>>> {
    let (loader, mut buffers, mut all) = (Loader::new(Default::default()), Buffers::default(), Vec::new());
    for (group, number) in manifest.groups.iter().zip(1..) {
        let mut jobs: Vec<_> = manifest.search(group).inspect(|job| watch::note_sources(sources, job)).collect();
        jobs.retain(|job| {
            let warning = job.is_notice().then(|| loader.load(job, &mut buffers).warning).flatten();
            warning.map(|warning| warnings.push(warning)).is_none() && !job.is_stageless()
        });
        if jobs.is_empty() {
            return Err(Error::invalid(format_args!("[[shader]] number {number}: its sources hold no shaders")));
        }
        all.push(jobs);
    }
    Ok(all)
}

fn expand<'a>(manifest: &'a Manifest, jobs: &'a [Vec<Job>], hashes: &mut Hashes) -> Result<Vec<Wanted<'a>>> {
    let mut wanted = Vec::new();
    for (group, jobs) in manifest.groups.iter().zip(jobs) {
        group.state_file.as_deref().map(|path| hashes.of(path));
        let options = group.key();
        for job in jobs {
            let sources = hash_sources(job, hashes);
            let common = hash((options, &group.prefix, job.name(), sources));
            // A source that cannot be found fails once, not in each variant.
            for choice in group.choices().take(if job.is_notice() { 1 } else { usize::MAX }) {
                wanted.push(Wanted { group, job, sources, key: hash((common, &choice)), choice });
            }
            if wanted.len() > MOST_VARIANTS {
                return Err(Error::limit(format_args!("more than {MOST_VARIANTS} variants")));
            }
        }
    }
    Ok(wanted)
}

/// A pipeline is stored only if it compiles for every target.
fn compile(compiler: &Compiler, key: u128, pipeline: &Pipeline) -> Result<PackWriter, Failure> {
    let (mut writer, name) = (PackWriter::default(), stored_name(key));
    for (target, shaders) in compiler.compile(pipeline).into_iter().enumerate() {
        let added =
            shaders.and_then(|all| all.iter().try_for_each(|shader| writer.add_compiled(&name, pipeline, shader)));
        added.map_err(|error| Failure::Compile { targets: vec![target], error })?;
    }
    Ok(writer)
}
