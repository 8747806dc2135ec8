//! Writes what a manifest asks for, and removes what an earlier build wrote and this one does not.

use super::Manifest;
use super::files::Written;
use crate::batch::{Emit, below};
use crate::compare::{Key, Metric, Record, Table};
use crate::pack::{Pack, PackedShader};
use kiln_inputs::Job;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

pub(super) struct Outputs {
    pub earlier: BTreeMap<PathBuf, Written>,
    pub written: BTreeMap<PathBuf, Written>,
    pub errors: Vec<(PathBuf, io::Error)>,
}

impl Outputs {
    pub fn write(&mut self, path: &Path, bytes: &[u8]) {
        let earlier = self.written.get(path).copied().or_else(|| self.earlier.remove(path));
        match Written::write(path, bytes, earlier) {
            Ok(written) => _ = self.written.insert(path.into(), written),
            Err(error) => self.errors.push((path.into(), error)),
        }
    }

    pub fn write_all(&mut self, manifest: &Manifest, bytes: Vec<u8>, jobs: &[Vec<Job>]) {
        if let Some(path) = &manifest.pack {
            self.write(path, &bytes);
        }
        let pack = Pack::from_bytes(bytes).expect("it was just written");
        if let Some(path) = &manifest.stats {
            let record = |shader: PackedShader<'_>| {
                let key = Key { name: shader.name.into(), stage: shader.stage.into(), target: shader.target.into() };
                Record::from_statistics(key, &shader.statistics().unwrap_or_default())
            };
            let table = Table { records: pack.iter().map(record).collect() };
            self.write(path, &table.to_csv(&Vec::from_iter(Metric::all())));
        }
        if let Some(folder) = &manifest.output {
            pack.iter().for_each(|shader| self.write_loose(folder, &manifest.emit, shader));
        }
        if !self.earlier.is_empty() {
            // An earlier output may have become a source.
            let sources = jobs.iter().flatten().flat_map(Job::paths);
            let sources: BTreeSet<_> = sources.filter_map(|path| path.canonicalize().ok()).collect();
            self.earlier.retain(|path, _| !path.canonicalize().is_ok_and(|real| sources.contains(&real)));
        }
        // A file that someone has changed since is theirs.
        for (path, _) in std::mem::take(&mut self.earlier).into_iter().filter(|(path, written)| written.is_intact(path))
        {
            self.errors.extend(std::fs::remove_file(&path).err().map(|error| (path, error)));
        }
    }

    fn write_loose(&mut self, folder: &Path, kinds: &[Emit], shader: PackedShader<'_>) {
        let PackedShader { name, stage, target, .. } = shader;
        let mut put = |stage: &str, extension: &str, bytes: &[u8]| {
            let file = format!("{target}/{name}.{stage}.{extension}");
            match below(&file) {
                Ok(()) => self.write(&folder.join(file), bytes),
                Err(error) => self.errors.push((folder.join(file), error)),
            }
        };
        for kind in kinds {
            match kind {
                Emit::Elf => put(stage, if shader.elf.starts_with(b"\x7fELF") { "elf" } else { "agx" }, shader.elf),
                Emit::Bin => put(stage, "bin", shader.code),
                Emit::Spirv => {
                    let modules = stage.rsplit('+').zip([shader.spirv, shader.merged_spirv]);
                    modules.for_each(|(stage, module)| put(stage, "spv", module));
                }
                Emit::Asm | Emit::Ir => {}
            }
        }
    }
}
