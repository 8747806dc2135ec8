//! Finds the inputs in files and folders, one folder at a time.

mod group;
mod names;

use crate::file_name::is_ray_tracing;
use crate::fossilize::Archive;
use crate::job::{Job, Source};
use crate::module::NO_RAY_TRACING;
use crate::{Error, Language};
use group::{Group, Listed};
use names::Names;
use std::collections::{HashMap, HashSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

/// The jobs below some paths: a folder's files in the order of their stems, then its folders.
///
/// Hidden entries are passed over. A link to a folder is followed, unless it leads back into a folder that is being
/// searched or to where another link has led. Memory grows with the largest folder, not with the whole tree.
pub struct Search {
    /// What is left to open, last first.
    pending: Vec<Pending>,
    listing: Listing,
    ready: VecDeque<Job>,
    archive: Option<Box<dyn Iterator<Item = Job> + Send>>,
    names: Names,
    /// Names in different folders can be the same, so they must be remembered.
    keeps_names: bool,
    takes_stageless: bool,
    /// The real paths of the current folder and of those that led to it.
    trail: Vec<PathBuf>,
    /// The real paths of the folders that are excluded, or that a link has led to.
    closed: HashSet<PathBuf>,
}

enum Pending {
    Folder(Folder),
    /// Files of one folder that were named one by one.
    Files(Listing),
    Failure(Error),
}

struct Folder {
    path: PathBuf,
    /// What names start with: empty, or ending in a slash.
    prefix: String,
    depth: usize,
    is_link: bool,
}

#[derive(Default)]
struct Listing {
    folder: PathBuf,
    prefix: String,
    files: Vec<Listed>,
    next: usize,
    named_by_user: bool,
}

impl Search {
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Search {
        let mut pending = Vec::new();
        let mut seen = HashSet::new();
        // The index in `pending` of each folder's listing, by its real path and by each way that it was written.
        let (mut listings, mut spellings) = (HashMap::new(), HashMap::new());
        for path in paths.into_iter().map(Into::into).filter(|path: &PathBuf| seen.insert(path.clone())) {
            match inspect(&path) {
                Err(error) => pending.push(Pending::Failure(error.in_file(&path))),
                Ok(None) => {
                    pending.push(Pending::Folder(Folder { path, prefix: String::new(), depth: 0, is_link: false }));
                }
                Ok(Some(listed)) => {
                    let folder = path.parent().unwrap_or(Path::new("")).to_owned();
                    let index = *spellings.entry(folder.clone()).or_insert_with(|| {
                        let real = fs::canonicalize(Path::new(".").join(&folder)).unwrap_or_else(|_| folder.clone());
                        *listings.entry(real).or_insert_with(|| {
                            pending.push(Pending::Files(Listing { folder, named_by_user: true, ..Listing::default() }));
                            pending.len() - 1
                        })
                    });
                    if let Pending::Files(listing) = &mut pending[index] {
                        listing.files.push(listed);
                    }
                }
            }
        }
        pending.reverse();
        Search {
            keeps_names: pending.len() > 1,
            pending,
            listing: Listing::default(),
            ready: VecDeque::new(),
            archive: None,
            names: Names::default(),
            takes_stageless: false,
            trail: Vec::new(),
            closed: HashSet::new(),
        }
    }

    /// Does not descend into `folder`, which must exist. Use it for the folder that outputs go to.
    pub fn excluding(mut self, folder: &Path) -> Search {
        self.closed.extend(fs::canonicalize(folder));
        self
    }

    /// Takes the `.glsl` and `.hlsl` files in folders for shaders even when their names give no stage.
    pub fn with_stageless_sources(mut self, wanted: bool) -> Search {
        self.takes_stageless = wanted;
        self
    }

    fn open(&mut self, folder: &Folder) -> Result<(), Error> {
        self.trail.truncate(folder.depth);
        let real = match (self.trail.last(), folder.path.file_name()) {
            (Some(parent), Some(name)) if !folder.is_link => parent.join(name),
            _ => fs::canonicalize(&folder.path)?,
        };
        let is_closed = if folder.is_link { !self.closed.insert(real.clone()) } else { self.closed.contains(&real) };
        if folder.depth > 0 && (is_closed || self.trail.contains(&real)) {
            return Ok(());
        }
        self.trail.push(real);

        let (mut files, mut folders, mut refused) = (Vec::new(), Vec::new(), Vec::new());
        for entry in fs::read_dir(&folder.path)? {
            let entry = entry?;
            let (name, mut kind) = (entry.file_name(), entry.file_type()?);
            if name.as_encoded_bytes().starts_with(b".") {
                continue;
            }
            let is_link = kind.is_symlink();
            if is_link && let Ok(target) = fs::metadata(entry.path()) {
                kind = target.file_type();
            }
            if kind.is_dir() {
                folders.push((name, is_link));
            } else if is_ray_tracing(Path::new(&name)) {
                refused.push(name);
            } else if kind.is_file() || kind.is_symlink() {
                // A broken link is reported when it is read.
                files.extend(Listed::new(name));
            }
        }
        refused.sort_unstable();
        for name in refused {
            let warning = Error::unsupported(NO_RAY_TRACING).in_file(&folder.path.join(name));
            self.ready.push_back(Job { name: folder.prefix.clone(), source: Source::Warning(warning) });
        }
        folders.sort_unstable();
        for (name, is_link) in folders.into_iter().rev() {
            self.keeps_names |= name.to_str().is_none();
            let prefix = format!("{}{}/", folder.prefix, name.to_string_lossy());
            let path = folder.path.join(name);
            self.pending.push(Pending::Folder(Folder { path, prefix, depth: folder.depth + 1, is_link }));
        }
        self.start(Listing { folder: folder.path.clone(), prefix: folder.prefix.clone(), files, ..Listing::default() });
        Ok(())
    }

    fn start(&mut self, mut listing: Listing) {
        if !self.keeps_names {
            self.names.clear();
        }
        listing.files.sort_unstable();
        listing.files.dedup();
        self.listing = listing;
    }

    /// Queues the jobs of the listing's next stem.
    fn take_stem(&mut self) {
        let Listing { folder, prefix, files, next, named_by_user } = &mut self.listing;
        let stem = &files[*next].stem;
        let count = files[*next..].iter().take_while(|file| file.stem == *stem).count();
        let files = &files[*next..][..count];
        *next += count;

        let name = || [prefix.as_str(), stem].concat();
        let is_shader = |file: &&Listed| *named_by_user || self.takes_stageless || !file.is_stageless_source();
        for file in files.iter().filter(|file| !is_shader(file)) {
            self.ready.push_back(Job { name: name(), source: Source::Stageless(file.file(folder)) });
        }
        for Group { files, stages } in group::group(folder, files.iter().filter(is_shader)) {
            let mut name = name();
            if let Some(free) = self.names.claim(&name, stages) {
                let warning = Error::malformed(format_args!("another input is called {name}, so this one is {free}"));
                name = free;
                self.ready
                    .push_back(Job { name: name.clone(), source: Source::Warning(warning.in_file(&files[0].path)) });
            }
            self.ready.push_back(Job { name, source: Source::Files(files) });
        }
    }
}

/// What a path that the user named is: a folder (`None`) or an input file.
fn inspect(path: &Path) -> Result<Option<Listed>, Error> {
    let kind = fs::metadata(path)?.file_type();
    if kind.is_dir() {
        return Ok(None);
    }
    if !kind.is_file() {
        return Err(Error::unsupported("not a regular file"));
    }
    if is_ray_tracing(path) {
        return Err(Error::unsupported(NO_RAY_TRACING));
    }
    let known = ".spv, .foz, .shader_test, .glsl, .hlsl, .wgsl or a stage such as .frag";
    let listed = path.file_name().and_then(|name| Listed::new(name.into()));
    listed.map(Some).ok_or_else(|| Error::unsupported(format_args!("unknown kind of file; expected {known}")))
}

impl Iterator for Search {
    type Item = Job;

    fn next(&mut self) -> Option<Job> {
        loop {
            if let Some(job) = self.archive.as_mut().and_then(Iterator::next) {
                return Some(job);
            }
            self.archive = None;
            if let Some(job) = self.ready.pop_front() {
                match job.files() {
                    [file] if file.language == Language::Fossilize => match Archive::open(&file.path) {
                        Ok(archive) => self.archive = Some(Box::new(archive.into_jobs(job.name))),
                        Err(error) => return Some(Job { source: Source::Failure(error.in_file(&file.path)), ..job }),
                    },
                    _ => return Some(job),
                }
            } else if self.listing.next < self.listing.files.len() {
                self.take_stem();
            } else {
                let (name, error) = match self.pending.pop()? {
                    Pending::Files(listing) => {
                        self.start(listing);
                        continue;
                    }
                    Pending::Folder(folder) => match self.open(&folder) {
                        Ok(()) => continue,
                        Err(error) => (folder.prefix, error.in_file(&folder.path)),
                    },
                    Pending::Failure(error) => (String::new(), error),
                };
                return Some(Job { name, source: Source::Failure(error) });
            }
        }
    }
}
