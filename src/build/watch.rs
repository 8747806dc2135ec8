//! Notices when a build is out of date. It asks the file system each time, so it works on any mount and with any editor.

use super::Manifest;
use super::files::{Dependency, Stamp, hash_file};
use std::path::{Path, PathBuf};

/// The inputs of one build, as that build saw them.
#[derive(Debug)]
pub struct Watch {
    /// With the stamp under which the contents were last found unchanged.
    files: Vec<(Dependency, Option<Stamp>)>,
    /// What the searches found.
    sources: Vec<PathBuf>,
}

impl Watch {
    pub(super) fn new(files: impl Iterator<Item = Dependency>, sources: Vec<PathBuf>) -> Watch {
        Watch { files: files.map(|file| (file, None)).collect(), sources }
    }

    /// Whether a source or included file has other contents, or one has come or gone. The manifest itself is not watched.
    pub fn has_changed(&mut self, manifest: &Manifest) -> bool {
        let differs = |((path, hash), checked): &mut (Dependency, Option<Stamp>)| {
            let stamp = Stamp::of(path);
            (stamp.is_none() || std::mem::replace(checked, stamp) != stamp) && hash_file(path) != *hash
        };
        if self.files.iter_mut().any(differs) {
            return true;
        }
        let mut sources = Vec::new();
        manifest
            .groups
            .iter()
            .flat_map(|group| manifest.search(group))
            .for_each(|job| note_sources(&mut sources, &job));
        sources != self.sources
    }
}

pub(super) fn note_sources(sources: &mut Vec<PathBuf>, job: &kiln_inputs::Job) {
    // The jobs of an archive all name it.
    if job.paths().last().copied() != sources.last().map(PathBuf::as_path) {
        sources.extend(job.paths().into_iter().map(Path::to_owned));
    }
}
