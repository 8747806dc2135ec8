//! Gathers the files of one folder into the groups that are linked.

use super::names::Stages;
use crate::file_name::classify;
use crate::job::Files;
use crate::{Language, ShaderFile};
use kiln_engine::pipeline::Stage;
use std::ffi::OsString;
use std::path::Path;

/// An input file as a folder lists it. The order is that of the search.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Listed {
    pub(super) stem: Box<str>,
    language: Language,
    stage: Option<Stage>,
    file_name: OsString,
}

impl Listed {
    pub(super) fn new(file_name: OsString) -> Option<Listed> {
        let text = file_name.to_string_lossy();
        let (stem, language, stage) = classify(&text)?;
        Some(Listed { stem: stem.into(), language, stage, file_name })
    }

    pub(super) fn file(&self, folder: &Path) -> ShaderFile {
        let mut path = std::path::PathBuf::with_capacity(folder.as_os_str().len() + self.file_name.len() + 1);
        path.push(folder);
        path.push(&self.file_name);
        ShaderFile { path, language: self.language, stage: self.stage }
    }

    /// A file whose name gives no stage may hold any.
    fn stages(&self) -> Stages {
        self.stage.map_or(Stages::MAX, |stage| 1 << stage as u8)
    }

    pub(super) fn is_stageless_source(&self) -> bool {
        self.stage.is_none() && matches!(self.language, Language::Glsl | Language::Hlsl)
    }
}

#[derive(Default)]
pub(super) struct Group {
    pub(super) files: Files,
    pub(super) stages: Stages,
}

/// Groups the sorted files of one stem so that no group has a stage twice. Files of one language stay together, so
/// `sky.frag` is not linked with `sky.vert.spv` when `sky.frag.spv` is there too.
pub(super) fn group<'a>(folder: &Path, files: impl Iterator<Item = &'a Listed>) -> Vec<Group> {
    let mut families: Vec<Group> = Vec::with_capacity(1);
    for listed in files {
        let file = Group { files: [listed.file(folder)].into_iter().collect(), stages: listed.stages() };
        merge(&mut families, file, |family| family.files[0].language == listed.language);
    }
    if families.len() == 1 {
        return families;
    }
    let mut groups = Vec::new();
    for family in families {
        merge(&mut groups, family, |_| true);
    }
    groups
}

fn merge(groups: &mut Vec<Group>, new: Group, suits: impl Fn(&Group) -> bool) {
    match groups.iter_mut().find(|group| group.stages & new.stages == 0 && suits(group)) {
        Some(group) => {
            group.stages |= new.stages;
            group.files.extend(new.files);
        }
        None => groups.push(new),
    }
}
