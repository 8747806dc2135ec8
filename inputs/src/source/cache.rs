//! SPIR-V on disk, a file for each source: a checksum, the included files with their hashes, and the modules.
//!
//! The file's name covers the source, the options and the front ends' code. An entry that is damaged, or whose
//! included files have changed, counts as absent.
//!
//! Keys spread evenly over the subfolders, so each is held to its share of the size, and no run lists the whole cache.

use crate::load::Translation;
use crate::read::FileBuffer;
use crate::{LoadOptions, Module, ShaderFile};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::hash::Hash;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64_with_seed, xxh3_128};

const SUBFOLDERS: u64 = 256;
/// A subfolder is trimmed about this many times while its share is written.
const TRIMS: u64 = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Dependency {
    pub(super) path: OsString,
    /// `None` where there was no file, so that one that appears earlier in the search is noticed.
    pub(super) hash: Option<u128>,
}

#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    /// The source's folder, if it includes files: the same text elsewhere would include others.
    folder: Option<OsString>,
    dependencies: Vec<Dependency>,
    is_unlinked: bool,
    #[serde(borrow)]
    modules: Vec<&'a [u8]>,
}

pub(super) struct Cache<'a> {
    path: PathBuf,
    key: u128,
    /// The bytes that its subfolder may hold.
    share: u64,
    source_folder: &'a Path,
}

impl<'a> Cache<'a> {
    pub(super) fn new(folder: &Path, file: &'a ShaderFile, source: &[u8], options: &LoadOptions) -> Cache<'a> {
        let mut hasher = Xxh3Default::new();
        (env!("KILN_FRONT_END_FINGERPRINT"), xxh3_128(source), file.language, file.stage.or(options.stage))
            .hash(&mut hasher);
        (&options.entry, &options.sources.defines, &options.sources.include_folders).hash(&mut hasher);
        options.sources.line_info.then_some(&file.path).hash(&mut hasher);
        if file.language == crate::Language::Wgsl {
            options.specialization.hash(&mut hasher);
        }
        let source_folder = file.path.parent().unwrap_or(Path::new(""));
        // Copies of one source in several folders would otherwise take turns to replace one entry.
        if memchr::memmem::find(source, b"#include").is_some() {
            source_folder.hash(&mut hasher);
        }
        let key = hasher.digest128();
        let share = options.sources.cache_bytes.unwrap_or(crate::limits::CACHE_BYTES) / SUBFOLDERS;
        Cache { path: folder.join(format!("{:02x}/{key:032x}", key as u64 % SUBFOLDERS)), key, share, source_folder }
    }

    pub(super) fn read(&self, buffer: &mut FileBuffer) -> Option<(Translation, Vec<Dependency>)> {
        let (checksum, body) = buffer.read(&self.path).ok()?.split_first_chunk()?;
        let entry: Entry<'_> = postcard::from_bytes(Some(body).filter(|_| *checksum == self.checksum(body))?).ok()?;
        let modules = entry.modules.iter().map(|bytes| Module::from_bytes(bytes).ok()).collect::<Option<_>>()?;
        let Entry { folder, dependencies, is_unlinked, .. } = entry;
        let is_current = folder.is_none_or(|folder| folder == self.source_folder.as_os_str())
            && dependencies.iter().all(|file| {
                let path = Path::new(&file.path);
                file.hash == path.is_file().then(|| buffer.read(path).map_or(0, xxh3_128))
            });
        is_current.then_some((Translation { modules, is_unlinked }, dependencies))
    }

    pub(super) fn write(&self, translation: &Translation, dependencies: &[Dependency]) -> io::Result<()> {
        let entry = Entry {
            folder: (!dependencies.is_empty()).then(|| self.source_folder.into()),
            dependencies: dependencies.into(),
            is_unlinked: translation.is_unlinked,
            modules: translation.modules.iter().map(|module| bytemuck::cast_slice(module.words())).collect(),
        };
        let body = postcard::to_stdvec(&entry).map_err(io::Error::other)?;
        let folder = self.path.parent().unwrap_or(&self.path);
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
        file.write_all(&[&self.checksum(&body)[..], &body].concat())?;
        file.persist(&self.path)?;
        let is_due = (self.key >> 64) as u64 % (self.share / TRIMS).max(1) < body.len() as u64;
        if is_due { self.trim(folder) } else { Ok(()) }
    }

    /// Removes the entries that were used longest ago, and never a file that is not one.
    fn trim(&self, folder: &Path) -> io::Result<()> {
        let is_key = |name: &[u8]| name.len() == 32 && name.iter().all(u8::is_ascii_hexdigit);
        let describe = |entry: io::Result<std::fs::DirEntry>| {
            let entry = entry.ok().filter(|entry| is_key(entry.file_name().as_encoded_bytes()))?;
            let metadata = entry.metadata().ok()?;
            Some((metadata.accessed().ok().max(metadata.modified().ok()), metadata.len(), entry.path()))
        };
        let mut entries: Vec<_> = std::fs::read_dir(folder)?.filter_map(describe).collect();
        entries.sort_unstable();
        let mut total = 0;
        for (_, bytes, path) in entries.into_iter().rev() {
            total += bytes;
            if total > self.share {
                // Another run may have removed it.
                let _ = std::fs::remove_file(path);
            }
        }
        Ok(())
    }

    fn checksum(&self, body: &[u8]) -> [u8; 8] {
        xxh3_64_with_seed(body, self.key as u64).to_le_bytes()
    }
}
