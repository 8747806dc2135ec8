//! The front ends that turn source text into SPIR-V, and their cache.

mod cache;
#[cfg(feature = "glslang")]
mod external;
#[cfg(feature = "glslang")]
mod glslang;
pub(crate) mod helper;
#[cfg(feature = "glslang")]
mod include;
#[cfg(feature = "glslang")]
pub(crate) mod opengl;
#[cfg(feature = "glslang")]
pub(crate) mod shader_test;
mod text;
#[cfg(feature = "glslang")]
mod vulkan;
#[cfg(feature = "wgsl")]
mod wgsl;

use crate::load::Translation;
use crate::text_file::decode;
use crate::{Buffers, Error, Language, LoadOptions, Loaded, ShaderFile};
use cache::{Cache, Dependency};
use std::path::{Path, PathBuf};

/// What a front end works with, for one file.
pub(crate) struct Context<'a> {
    path: &'a Path,
    options: &'a LoadOptions,
    /// The other files that were read, or that were looked for in vain.
    dependencies: Vec<Dependency>,
    helper: &'a mut Option<helper::Helper>,
}

impl<'a> Context<'a> {
    #[cfg(feature = "glslang")]
    pub(crate) fn new(path: &'a Path, options: &'a LoadOptions, buffers: &'a mut Buffers) -> Context<'a> {
        Context { path, options, dependencies: Vec::new(), helper: &mut buffers.helper }
    }
}

/// Compiles a source file, or finds it in the cache. Notes in `loaded` the files that it includes.
pub(crate) fn translate(
    file: &ShaderFile,
    contents: Option<&[u8]>,
    options: &LoadOptions,
    buffers: &mut Buffers,
    loaded: &mut Loaded,
) -> Result<Translation, Error> {
    let bytes = contents.map_or_else(|| buffers.file.read(&file.path), Ok)?;
    // What another program reads, and which version it is, cannot be known.
    let is_external = file.language == Language::Hlsl && options.sources.hlsl_compiler.is_some();
    if is_external && contents.is_some() {
        return Err(Error::unsupported("another HLSL compiler takes only files on disk"));
    }
    let folder = options.sources.cache.as_deref().filter(|_| !is_external);
    let cache = folder.map(|folder| Cache::new(folder, file, bytes, options));
    let (result, dependencies) = match cache.as_ref().and_then(|cache| cache.read(&mut buffers.cache)) {
        Some((translation, dependencies)) => (Ok(translation), dependencies),
        None => {
            let mut context =
                Context { path: &file.path, options, dependencies: Vec::new(), helper: &mut buffers.helper };
            let result = decode(bytes).and_then(|text| compile(file, &text, &mut context));
            if let (Some(cache), Ok(translation)) = (cache, &result) {
                // A cache that cannot be written costs time, but no result.
                let _ = cache.write(translation, &context.dependencies);
            }
            (result, context.dependencies)
        }
    };
    for (path, hash) in dependencies.into_iter().map(|file| (PathBuf::from(file.path), file.hash)) {
        if hash.is_some() && !loaded.includes.contains(&path) {
            loaded.includes.push(path.clone());
        }
        loaded.dependencies.push((path, hash));
    }
    result.map_err(|mut error| {
        if let (Some((line, shown)), Some(bytes)) = (&mut error.line, contents.filter(|_| error.path == file.path)) {
            *shown = text::shown_line(&decode(bytes).unwrap_or_default(), *line);
        }
        error
    })
}

fn compile(file: &ShaderFile, text: &str, context: &mut Context<'_>) -> Result<Translation, Error> {
    match file.language {
        #[cfg(feature = "glslang")]
        Language::Glsl | Language::Hlsl => {
            let missing =
                || Error::unsupported("the name gives no stage; name it as in blur.frag.hlsl, or give --stage");
            let stage = file.stage.or(context.options.stage).ok_or_else(missing)?;
            match (file.language, &context.options.sources.hlsl_compiler) {
                (Language::Glsl, _) => vulkan::compile_glsl(text, stage, context),
                (_, None) => vulkan::compile_hlsl(text, stage, context).map(Translation::from),
                (_, Some(program)) => external::compile(program, text, stage, context).map(Translation::from),
            }
        }
        #[cfg(feature = "glslang")]
        Language::ShaderTest => {
            let program = shader_test::ShaderTest::parse(context.path, text)?.link(context)?;
            Ok(Translation { modules: program.modules.into_iter().map(|pair| pair.1).collect(), is_unlinked: false })
        }
        #[cfg(feature = "wgsl")]
        Language::Wgsl => wgsl::compile(text, context).map(Translation::from),
        language => Err(Error::no_front_end(language)),
    }
}
