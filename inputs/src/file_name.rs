//! What a file's name says about its language, its stage and the pipeline that it belongs to.

use kiln_engine::pipeline::Stage;
use std::path::{Path, PathBuf};

/// In order of precedence: of two files with one stem and stage, the earlier language keeps the plain name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Language {
    Spirv,
    Glsl,
    Hlsl,
    Wgsl,
    ShaderTest,
    Fossilize,
}

const EXTENSIONS: [(&str, Language); 6] = [
    ("spv", Language::Spirv),
    ("glsl", Language::Glsl),
    ("hlsl", Language::Hlsl),
    ("wgsl", Language::Wgsl),
    ("shader_test", Language::ShaderTest),
    ("foz", Language::Fossilize),
];

/// As in `blur.ps.hlsl`.
const SHORT_STAGES: [(&str, Stage); 7] = [
    ("vs", Stage::Vertex),
    ("hs", Stage::TessControl),
    ("ds", Stage::TessEval),
    ("gs", Stage::Geometry),
    ("ps", Stage::Fragment),
    ("fs", Stage::Fragment),
    ("cs", Stage::Compute),
];

const RAY_TRACING_STAGES: [&str; 6] = ["rgen", "rint", "rahit", "rchit", "rmiss", "rcall"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShaderFile {
    pub path: PathBuf,
    pub language: Language,
    /// The stage that the file's name gives.
    pub stage: Option<Stage>,
}

/// Splits a file's name into stem, language and stage. `None` if it is no input.
pub(crate) fn classify(name: &str) -> Option<(&str, Language, Option<Stage>)> {
    let (base, extension) = name.rsplit_once('.')?;
    let Some(language) = find(&EXTENSIONS, extension) else {
        return Some((base, Language::Glsl, Some(Stage::from_name(extension)?)));
    };
    let staged = base.rsplit_once('.').and_then(|(stem, suffix)| {
        let stage = match language {
            Language::Spirv | Language::Wgsl => Stage::from_name(suffix),
            Language::Glsl | Language::Hlsl => Stage::from_name(suffix).or_else(|| find(&SHORT_STAGES, suffix)),
            Language::ShaderTest | Language::Fossilize => None,
        };
        Some((stem, language, Some(stage?)))
    });
    // An archive keeps its extension in the names of its pipelines.
    staged.or(Some((if language == Language::Fossilize { name } else { base }, language, None)))
}

/// Whether a search would take a file of this name for a shader or an archive.
pub fn is_input_name(path: &Path) -> bool {
    path.file_name().is_some_and(|name| classify(&name.to_string_lossy()).is_some())
}

pub(crate) fn is_ray_tracing(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| RAY_TRACING_STAGES.iter().any(|stage| extension.eq_ignore_ascii_case(stage)))
}

/// Makes any text, such as an entry point's name, safe as part of a file's name. It is escaped as in a URL.
pub fn escape_name(text: &str) -> String {
    let mut name = String::with_capacity(text.len());
    for byte in text.bytes() {
        match byte.is_ascii_alphanumeric() || b"_-.".contains(&byte) {
            true => name.push(byte.into()),
            false => name += &format!("%{byte:02X}"),
        }
    }
    name
}

fn find<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|row| row.0.eq_ignore_ascii_case(name)).map(|row| row.1)
}
