//! The unit of work that a search yields.

use crate::fossilize::RecordedPipeline;
use crate::{Error, Language, ShaderFile, file_name};
use kiln_engine::pipeline::Pipeline;
use smallvec::SmallVec;
use std::path::{Path, PathBuf};

pub(crate) type Files = SmallVec<[ShaderFile; 2]>;

/// The files that share a stem, or one pipeline of an archive.
pub struct Job {
    pub(crate) name: String,
    pub(crate) source: Source,
}

pub(crate) enum Source {
    Files(Files),
    /// Files that are in memory, with the bytes of each.
    Contents(Files, Vec<Vec<u8>>),
    Recorded(RecordedPipeline),
    InMemory(Box<Pipeline>),
    Failure(Error),
    Warning(Error),
    /// A GLSL or HLSL file in a folder whose name gives no stage: as a rule, an include file.
    Stageless(ShaderFile),
}

impl Job {
    /// A job for a pipeline that is already in memory.
    pub fn from_pipeline(name: impl Into<String>, pipeline: Pipeline) -> Job {
        Job { name: name.into(), source: Source::InMemory(Box::new(pipeline)) }
    }

    /// A job for SPIR-V or source files that are in memory, whose stages are linked. Each has a name such as `sky.frag`
    /// or `sky.vert.spv`, which gives its language and stage as on disk, and its bytes. Included files come from disk.
    pub fn from_memory(
        name: impl Into<String>,
        files: impl IntoIterator<Item = (impl Into<PathBuf>, impl Into<Vec<u8>>)>,
    ) -> Job {
        let name = name.into();
        let file = |(path, bytes): (PathBuf, Vec<u8>)| match file_name::classify(&path.to_string_lossy()) {
            Some((_, language, stage)) if language != Language::Fossilize => {
                Ok((ShaderFile { path: path.clone(), language, stage }, bytes))
            }
            _ => {
                let known = ".spv, .shader_test, .glsl, .hlsl, .wgsl or a stage such as .frag";
                Err(Error::unsupported(format_args!("the name of a file in memory must end in {known}")).in_file(&path))
            }
        };
        let files = files.into_iter().map(|(path, bytes)| file((path.into(), bytes.into())));
        let source = match files.collect::<Result<SmallVec<[_; 2]>, Error>>() {
            Ok(files) if files.is_empty() => Source::Failure(Error::malformed("no files").in_file(name.as_ref())),
            Ok(mut pairs) => {
                // OpenGL's stages are linked in this order.
                pairs.sort_by_key(|(file, _)| file.stage);
                let (files, contents) = pairs.into_iter().unzip();
                Source::Contents(files, contents)
            }
            Err(error) => Source::Failure(error),
        };
        Job { name, source }
    }

    /// The path below the searched folder, without stage and extension. It is a relative path that stays below that
    /// folder, and no other job of the search yields the same name and stage.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The files that the job reads, less those that they include.
    pub fn paths(&self) -> SmallVec<[&Path; 2]> {
        match &self.source {
            Source::Files(files) | Source::Contents(files, _) => files.iter().map(|file| &*file.path).collect(),
            Source::Recorded(pipeline) => [pipeline.path()].into_iter().collect(),
            Source::Failure(error) | Source::Warning(error) => [&*error.path].into_iter().collect(),
            Source::Stageless(file) => [&*file.path].into_iter().collect(),
            Source::InMemory(_) => SmallVec::new(),
        }
    }

    /// The job's shader files; none for an archive.
    pub fn files(&self) -> &[ShaderFile] {
        match &self.source {
            Source::Files(files) | Source::Contents(files, _) => files,
            Source::Stageless(file) => std::slice::from_ref(file),
            _ => &[],
        }
    }

    /// Whether the job only carries a fault that the search met, such as an unreadable folder.
    pub fn is_notice(&self) -> bool {
        matches!(self.source, Source::Failure(_) | Source::Warning(_))
    }

    /// Whether the job is a GLSL or HLSL file that is passed over, because its name gives no stage.
    pub fn is_stageless(&self) -> bool {
        matches!(self.source, Source::Stageless(_))
    }

    /// This job's share of the time that it took to open its archive.
    pub fn preparation(&self) -> std::time::Duration {
        match &self.source {
            Source::Recorded(pipeline) => pipeline.preparation(),
            _ => Default::default(),
        }
    }

    /// Which of `parts` parts the job belongs to, counted from 0. It depends on the name alone.
    pub fn shard(&self, parts: std::num::NonZeroU32) -> u32 {
        (xxhash_rust::xxh3::xxh3_64(self.name.as_bytes()) % u64::from(parts.get())) as u32
    }
}
