//! Turns a job into pipelines: reads its files, picks their entry points, and links the stages that belong together.

use crate::fossilize::RecordBuffers;
use crate::job::{Job, Source};
use crate::read::FileBuffer;
use crate::{EntryPoint, Error, Language, Module, ShaderFile, SourceOptions, escape_name};
use kiln_engine::pipeline::{Pipeline, PipelineState, Specialization, Stage, StageSource};
use smallvec::SmallVec;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// How loose shaders are read. Pipelines from archives keep what was recorded.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// The stage of files whose names give none.
    pub stage: Option<Stage>,
    /// The function that HLSL starts in, and the only entry point that is taken from SPIR-V and WGSL.
    pub entry: Option<String>,
    pub specialization: Vec<Specialization>,
    pub state: PipelineState,
    pub sources: SourceOptions,
}

pub struct Loader {
    options: LoadOptions,
}

/// Memory that one thread reuses from job to job.
#[derive(Default)]
pub struct Buffers {
    pub(crate) file: FileBuffer,
    records: RecordBuffers,
    #[cfg(feature = "sources")]
    pub(crate) cache: FileBuffer,
    #[cfg(feature = "sources")]
    pub(crate) helper: Option<crate::source::helper::Helper>,
}

/// The SPIR-V of one file.
pub(crate) struct Translation {
    pub(crate) modules: SmallVec<[Module; 2]>,
    /// It is OpenGL's GLSL, whose variables have no places yet.
    #[cfg_attr(not(feature = "sources"), expect(dead_code))]
    pub(crate) is_unlinked: bool,
}

impl From<Module> for Translation {
    fn from(module: Module) -> Translation {
        Translation { modules: smallvec::smallvec![module], is_unlinked: false }
    }
}

#[derive(Debug, Default)]
pub struct Loaded {
    pub pipelines: SmallVec<[NamedPipeline; 1]>,
    pub warning: Option<Error>,
    /// The job was a source file that was passed over, because its name gives no stage.
    pub is_stageless: bool,
    /// The files that the sources included.
    pub includes: Vec<PathBuf>,
    /// Each path that an `#include` tried, with the 128-bit XXH3 of what was read there, if there was a file.
    pub dependencies: Vec<(PathBuf, Option<u128>)>,
    /// The time spent turning source text into SPIR-V.
    pub front_end_time: Duration,
}

#[derive(Debug)]
pub struct NamedPipeline {
    /// The job's name, and `:ENTRY` where a file has several entry points for the stage.
    pub name: String,
    pub pipeline: Result<Pipeline, Error>,
}

impl Loader {
    pub fn new(options: LoadOptions) -> Loader {
        Loader { options }
    }

    pub fn load(&self, job: &Job, buffers: &mut Buffers) -> Loaded {
        let mut loaded = Loaded::default();
        match &job.source {
            Source::Files(files) => self.load_files(&job.name, files, &[], buffers, &mut loaded),
            Source::Contents(files, contents) => self.load_files(&job.name, files, contents, buffers, &mut loaded),
            Source::Recorded(recorded) => {
                if let Some(pipeline) = recorded.load(&mut buffers.records).transpose() {
                    loaded.add(&job.name, pipeline);
                }
            }
            Source::InMemory(pipeline) => loaded.add(&job.name, Ok((**pipeline).clone())),
            Source::Failure(error) => loaded.add(&job.name, Err(error.clone())),
            Source::Warning(warning) => loaded.warning = Some(warning.clone()),
            Source::Stageless(_) => loaded.is_stageless = true,
        }
        loaded
    }

    /// Compiles a `.shader_test` file's program afresh, for a caller that needs its reflection.
    #[cfg(feature = "glslang")]
    pub fn link_shader_test(&self, test: &crate::ShaderTest, buffers: &mut Buffers) -> Result<crate::Program, Error> {
        test.link(&mut crate::source::Context::new(&test.path, &self.options, buffers))
            .map_err(|e| e.in_file(&test.path))
    }

    /// `contents` is empty for files on disk.
    fn load_files(
        &self,
        name: &str,
        files: &[ShaderFile],
        contents: &[Vec<u8>],
        buffers: &mut Buffers,
        loaded: &mut Loaded,
    ) {
        let read = |(index, file): (usize, _)| {
            (file, self.read(file, contents.get(index).map(Vec::as_slice), buffers, loaded))
        };
        let mut results: SmallVec<[_; 2]> = files.iter().enumerate().map(read).collect();
        #[cfg(feature = "glslang")]
        crate::source::opengl::link_files(&mut results, self.options.stage);
        let mut linked = Vec::with_capacity(files.len());
        for (file, result) in results.drain(..) {
            // The other languages' front ends have chosen already.
            let chooses = matches!(file.language, Language::Spirv | Language::Wgsl);
            let wanted = Wanted {
                stage: file.stage.or(self.options.stage).filter(|_| chooses),
                entry: self.options.entry.as_deref().filter(|_| chooses),
            };
            let add = |module| self.add_entries(name, &module, wanted, &mut linked, loaded);
            if let Err(error) = result.and_then(|translation| translation.modules.into_iter().try_for_each(add)) {
                loaded.add(name, Err(error.in_file(&file.path)));
            }
        }
        self.link(name, linked, loaded);
    }

    fn read(
        &self,
        file: &ShaderFile,
        contents: Option<&[u8]>,
        buffers: &mut Buffers,
        loaded: &mut Loaded,
    ) -> Result<Translation, Error> {
        if file.language == Language::Spirv {
            let bytes = contents.map_or_else(|| buffers.file.read(&file.path), Ok);
            return bytes.and_then(Module::from_bytes).map(Translation::from);
        }
        let start = Instant::now();
        #[cfg(feature = "sources")]
        let result = crate::source::translate(file, contents, &self.options, buffers, loaded);
        #[cfg(not(feature = "sources"))]
        let result = Err(Error::no_front_end(file.language));
        loaded.front_end_time += start.elapsed();
        result
    }

    /// Adds a stage to `linked` for each wanted entry point. If that leaves a choice, each is a pipeline of its own.
    fn add_entries(
        &self,
        name: &str,
        module: &Module,
        wanted: Wanted<'_>,
        linked: &mut Vec<StageSource>,
        loaded: &mut Loaded,
    ) -> Result<(), Error> {
        let entries = module.entry_points()?;
        let mut counts = [0usize; Stage::ALL.len()];
        let mut sources = SmallVec::<[StageSource; 2]>::new();
        for entry in &entries {
            let found = match entry.stage() {
                Err(error) if entries.len() == 1 || wanted == Wanted::default() => Err(error)?,
                Ok(found) if wanted.stage.is_none_or(|stage| stage == found) => found,
                _ => continue,
            };
            counts[found as usize] += 1;
            let entry = (entries.len() > 1 || wanted.entry.is_some()).then(|| entry.name());
            if wanted.entry.is_none() || entry.as_deref() == wanted.entry {
                let (spirv, specialization) = (module.words().clone(), self.options.specialization.clone());
                sources.push(StageSource { stage: found, spirv, entry, specialization });
            }
        }
        if sources.is_empty() {
            return Err(wanted.not_among(&entries));
        }
        sources.sort_by(|a, b| (a.stage, &a.entry).cmp(&(b.stage, &b.entry)));
        sources.dedup_by(|a, b| (a.stage, &a.entry) == (b.stage, &b.entry));
        let has_choice = |source: &StageSource| counts[source.stage as usize] > 1;
        let can_link = !sources.iter().any(|source| source.stage != Stage::Compute && has_choice(source));
        for source in sources {
            match &source.entry {
                Some(entry) if has_choice(&source) => {
                    loaded.add(&format!("{name}:{}", escape_name(entry)), self.pipeline(vec![source]))
                }
                _ if can_link => linked.push(source),
                _ => loaded.add(name, self.pipeline(vec![source])),
            }
        }
        Ok(())
    }

    /// The fragment shader follows the vertex shader's chain of stages, or else the mesh shader's.
    fn link(&self, name: &str, mut stages: Vec<StageSource>, loaded: &mut Loaded) {
        stages.sort_by_key(|source| source.stage);
        if let Some([twice, _]) = stages.array_windows().find(|[a, b]| a.stage == b.stage) {
            let error = Error::malformed(format_args!("two files have a {} shader", twice.stage.name()));
            return loaded.add(name, Err(error.in_file(name.as_ref())));
        }
        let has = |stage| stages.iter().any(|source| source.stage == stage);
        let first = [Stage::Vertex, Stage::Mesh].into_iter().find(|&stage| has(stage)).unwrap_or(Stage::Fragment);
        let chain = |stage| match stage {
            Stage::Vertex | Stage::TessControl | Stage::TessEval | Stage::Geometry => Stage::Vertex,
            Stage::Task | Stage::Mesh => Stage::Mesh,
            Stage::Fragment => first,
            Stage::Compute => Stage::Compute,
        };
        while let Some(wanted) = stages.first().map(|source| chain(source.stage)) {
            let others = stages.extract_if(.., |source| chain(source.stage) != wanted).collect();
            loaded.add(name, self.pipeline(std::mem::replace(&mut stages, others)));
        }
    }

    fn pipeline(&self, stages: Vec<StageSource>) -> Result<Pipeline, Error> {
        Ok(Pipeline { stages, state: self.options.state.clone() })
    }
}

/// Which of a module's entry points to take.
#[derive(Clone, Copy, Default, PartialEq)]
struct Wanted<'a> {
    stage: Option<Stage>,
    entry: Option<&'a str>,
}

impl Wanted<'_> {
    fn not_among(self, entries: &[EntryPoint<'_>]) -> Error {
        let stage = self.stage.map_or(String::new(), |stage| format!("{} ", stage.name()));
        let called = self.entry.map_or(String::new(), |entry| format!(" called `{entry}`"));
        let describe = |entry: &EntryPoint<'_>| {
            format!("`{}` ({})", entry.name().escape_debug(), entry.stage().map_or("unsupported", Stage::name))
        };
        let present = entries.iter().take(8).map(describe).collect::<Vec<_>>().join(", ");
        Error::malformed(format_args!("no {stage}entry point{called}; the file has {present}"))
    }
}

impl Loaded {
    fn add(&mut self, name: &str, pipeline: Result<Pipeline, Error>) {
        self.pipelines.push(NamedPipeline { name: name.into(), pipeline });
    }
}
