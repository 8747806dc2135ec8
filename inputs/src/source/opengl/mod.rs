//! OpenGL's GLSL, from 1.10 and ES 1.00 on, as Vulkan SPIR-V.
//!
//! Each shader is preprocessed under its own version, rewritten token by token as Vulkan's GLSL, and compiled by glslang
//! with no locations or bindings but the user's. [`link`] then gives those to the SPIR-V by name, as OpenGL does.

mod allowance;
mod link;
mod preprocess;
pub mod reflection;
mod rewrite;
mod token;

pub(crate) use link::link;
pub use preprocess::offers_extension;

use super::Context;
use super::glslang::{Dialect, Request};
use super::include::Includes;
use crate::load::Translation;
use crate::{Error, ErrorKind, Language, Module, ShaderFile};
use allowance::Allowance;
use kiln_engine::pipeline::{Pipeline, PipelineState, Stage, StageSource};
use reflection::Reflection;
use rewrite::{Form, Rewriter};

/// Goes in front of a name that GLSL 4.60 would not let a shader declare.
const PREFIX: &str = "kiln_";
/// Goes in front of a uniform's name to name the variable that holds its initialiser.
const INITIALIZER_PREFIX: &str = "kiln_init_";

/// Follows the name of a built-in varying that is an input, in the stages that also have it as an output.
const INPUT_SUFFIX: &str = "In";

/// How glslang refuses a function with the signature of a built-in one.
const REPLACES_BUILT_IN: &str = "must have the same parameter precision";

/// One shader object of a stage.
pub(super) struct Unit<'a> {
    pub(super) text: &'a str,
    pub(super) first_line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Version {
    pub(super) number: u32,
    pub(super) is_es: bool,
}

impl Version {
    pub(super) const OLDEST: Version = Version { number: 110, is_es: false };

    /// The desktop version with about the same built-in functions.
    fn as_desktop(self) -> u32 {
        match self.number {
            number if !self.is_es => number,
            ..300 => 110,
            300 => 330,
            _ => 450,
        }
    }
}

/// A linked OpenGL program.
#[derive(Clone, Debug)]
pub struct Program {
    /// In pipeline order.
    pub modules: Vec<(Stage, Module)>,
    pub reflection: Reflection,
}

impl Program {
    /// The pipeline of the graphics stages, or of the compute stage. `None` if the program has no such stage.
    pub fn pipeline(&self, is_compute: bool, state: PipelineState) -> Option<Pipeline> {
        let wanted = self.modules.iter().filter(|(stage, _)| (*stage == Stage::Compute) == is_compute);
        let source = |(stage, module): &(Stage, Module)| StageSource {
            stage: *stage,
            spirv: module.words().clone(),
            entry: None,
            specialization: Vec::new(),
        };
        Some(Pipeline { stages: wanted.map(source).collect(), state }).filter(|pipeline| !pipeline.stages.is_empty())
    }
}

/// The module is not valid before it is linked. `version` is that of units that name none.
pub(super) fn compile_stage(
    stage: Stage,
    units: &[Unit<'_>],
    version: Version,
    context: &mut Context<'_>,
) -> Result<Module, Error> {
    let (arena, sources) = (bumpalo::Bump::new(), &context.options.sources);
    let mut includes = Includes::new(context.path, &sources.include_folders);
    let mut allowance = Allowance::default();
    let units = units
        .iter()
        .map(|unit| preprocess::run(unit, version, &sources.defines, &mut includes, &mut allowance, &arena));
    let units = units.collect::<Result<Vec<_>, _>>();
    context.dependencies.append(&mut includes.dependencies);
    let rewriter = Rewriter::new(stage, units?, &mut allowance, &arena)?;
    let mut attempt = |form| {
        context.run_glslang(&Request {
            dialect: Dialect::Rewritten,
            stage: stage as usize,
            units: rewriter.texts(form),
            defines: String::new(),
            files: includes.files.iter().map(Into::into).collect(),
            include_folders: Vec::new(),
            line_info: sources.line_info,
        })
    };
    let mut result = attempt(rewriter.cheapest_form());
    if rewriter.cheapest_form() != Form::Newest && result.as_ref().is_err_and(|error| error.kind == ErrorKind::Source) {
        result = attempt(Form::Newest);
    }
    if result.as_ref().is_err_and(|error| error.message.contains(REPLACES_BUILT_IN)) {
        result = attempt(Form::OwnFunctions);
    }
    result.map_err(|error| Error { message: original_names(&error.message), ..error })
}

/// Links the GLSL files of one pipeline if any is OpenGL's. `stage` is that of a file whose name gives none.
pub(crate) fn link_files(files: &mut [(&ShaderFile, Result<Translation, Error>)], stage: Option<Stage>) {
    if !files.iter().any(|(_, result)| result.as_ref().is_ok_and(|translation| translation.is_unlinked)) {
        return;
    }
    let glsl = files
        .iter_mut()
        .filter(|(file, _)| file.language == Language::Glsl)
        .filter_map(|(file, result)| Some(((file.stage.or(stage)?, result.as_ref().ok()?.modules[0].clone()), result)));
    let (modules, mut results): (Vec<_>, Vec<_>) = glsl.unzip();
    match link(&modules, &[]) {
        Ok(program) => results.into_iter().zip(program.modules).for_each(|(result, new)| *result = Ok(new.1.into())),
        Err(error) => {
            // One message is enough, but none of the modules is of use.
            results.iter_mut().flat_map(|result| result.iter_mut()).for_each(|translation| translation.modules.clear());
            *results[0] = Err(error);
        }
    }
}

/// Takes [`PREFIX`] off each name in a text.
fn original_names(text: &str) -> String {
    let parts = text.split_inclusive(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    parts.map(|part| part.strip_prefix(PREFIX).unwrap_or(part)).collect()
}
