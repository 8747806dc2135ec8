//! Writes compiled shaders as `FOLDER/TARGET/NAME.STAGE.EXTENSION`.

use super::{AtomicFile, Failure, PipelineReport};
use crate::{CompiledShader, Target};
use kiln_engine::pipeline::Pipeline;
use kiln_inputs::Search;
use std::io;
use std::path::{Component, Path, PathBuf};

/// A kind of output file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Emit {
    /// The code and what a loader needs to know (.elf, or .agx for Apple)
    Elf,
    /// The raw code (.bin)
    Bin,
    /// Assembly text (.s)
    Asm,
    /// kiln's IR after optimisation (.kir)
    Ir,
    /// The SPIR-V that was compiled (.spv)
    Spirv,
}

pub struct OutputFolder {
    root: PathBuf,
    targets: Vec<Target>,
    kinds: Vec<Emit>,
}

impl OutputFolder {
    /// Creates the folder. [`Emit::Ir`] needs a compiler that keeps its IR.
    pub fn create(root: impl Into<PathBuf>, targets: &[Target], kinds: &[Emit]) -> io::Result<OutputFolder> {
        let (root, mut kinds) = (root.into(), kinds.to_vec());
        std::fs::create_dir_all(&root)?;
        kinds.sort();
        kinds.dedup();
        Ok(OutputFolder { root, targets: targets.into(), kinds })
    }

    /// SPIR-V is written even if it did not compile, since that is when it is wanted most.
    pub(super) fn write(&self, pipeline: &Pipeline, report: &mut PipelineReport) -> Result<(), Failure> {
        let PipelineReport { name, outputs, results, .. } = report;
        let mut put = |target: &Target, stage: &str, extension: &str, bytes: &[u8]| {
            let file = format!("{name}.{stage}.{extension}");
            let path = self.root.join(target.name()).join(&file);
            let result = below(&file).and_then(|()| AtomicFile::put(path.clone(), bytes));
            result.map_err(|error| Failure::Output { path: path.clone(), error }).map(|()| outputs.push(path))
        };
        for shader in results.iter().flat_map(|results| results.iter().flatten().flatten()) {
            let mut put = |extension, bytes: &[u8]| put(&shader.target, shader.stage_name(), extension, bytes);
            for kind in &self.kinds {
                match kind {
                    Emit::Elf => put(if shader.target == crate::Target::Agx { "agx" } else { "elf" }, &shader.elf())?,
                    Emit::Bin => put("bin", shader.code())?,
                    Emit::Asm => put("s", shader.assembly().map_err(Failure::Listing)?.as_bytes())?,
                    Emit::Ir => put("kir", ir(shader).as_bytes())?,
                    Emit::Spirv => {}
                }
            }
        }
        for source in pipeline.stages.iter().filter(|_| self.kinds.contains(&Emit::Spirv)) {
            let bytes: Vec<u8> = source.spirv.iter().flat_map(|word| word.to_le_bytes()).collect();
            self.targets.iter().try_for_each(|target| put(target, source.stage.name(), "spv", &bytes))?;
        }
        Ok(())
    }
}

/// Keeps a search out of an output folder. That may be the very folder that is searched, so each target's is named too.
pub(crate) fn without_outputs(search: Search, root: &Path) -> Search {
    let folders = Target::all().map(|target| root.join(target.name())).filter(|folder| folder.is_dir());
    folders.fold(search.excluding(root), |search, folder| search.excluding(&folder))
}

pub(super) fn ir(shader: &CompiledShader) -> &str {
    shader.ir.as_deref().unwrap_or("")
}

/// Checks that a path stays below the folder that it is joined to.
pub fn below(path: &str) -> io::Result<()> {
    if Path::new(path).components().all(|component| matches!(component, Component::Normal(_))) {
        return Ok(());
    }
    Err(io::Error::new(io::ErrorKind::InvalidInput, "the name leads outside the output folder"))
}
