//! GLSL and HLSL that glslang takes as they are.

use super::glslang::{Dialect, Request};
use super::include::directives;
use super::{Context, opengl};
use crate::load::Translation;
use crate::{Error, ErrorKind, Module};
use kiln_engine::pipeline::Stage;

/// Takes the text for Vulkan's GLSL if its version allows, and for OpenGL's otherwise or if that fails.
pub(super) fn compile_glsl(text: &str, stage: Stage, context: &mut Context<'_>) -> Result<Translation, Error> {
    let as_vulkan = match allows_vulkan(text).then(|| compile(Dialect::Vulkan, text, stage, context)) {
        Some(Ok(module)) => return Ok(module.into()),
        Some(Err(error)) if error.kind != ErrorKind::Source => return Err(error),
        Some(Err(error)) => Some(error),
        None => None,
    };
    let unit = opengl::Unit { text, first_line: 1 };
    match (opengl::compile_stage(stage, &[unit], opengl::Version::OLDEST, context), as_vulkan) {
        (Ok(module), _) => Ok(Translation { is_unlinked: true, ..module.into() }),
        (Err(as_opengl), Some(as_vulkan)) if !is_about_opengl(&as_vulkan, &as_opengl) => Err(as_vulkan),
        (Err(as_opengl), _) => Err(as_opengl),
    }
}

fn allows_vulkan(text: &str) -> bool {
    directives(text, "version").any(|rest| {
        let mut words = rest.split_whitespace();
        let number = words.next().and_then(|word| word.parse::<u32>().ok()).unwrap_or(0);
        match words.next() {
            Some("es") => number >= 310,
            Some("compatibility") => false,
            _ => number >= 140,
        }
    })
}

/// When both readings fail, the one that got further knows the user's real mistake.
fn is_about_opengl(as_vulkan: &Error, as_opengl: &Error) -> bool {
    const COMPLAINTS: [&str; 3] = ["when using GLSL for Vulkan", "SPIR-V requires location", "layout(binding=X)"];
    let line = |error: &Error| error.line.as_ref().map_or(u32::MAX, |line| line.0);
    COMPLAINTS.iter().any(|complaint| as_vulkan.message.contains(complaint))
        || (as_vulkan.path == as_opengl.path && line(as_opengl) > line(as_vulkan))
}

pub(super) fn compile_hlsl(text: &str, stage: Stage, context: &mut Context<'_>) -> Result<Module, Error> {
    let entry = context.options.entry.clone().unwrap_or("main".into());
    compile(Dialect::Hlsl { entry }, text, stage, context).map_err(|mut error| {
        if error.kind == ErrorKind::Source && error.line.is_some() {
            error.message += " (glslang knows only part of HLSL; for the rest, give --hlsl-compiler dxc or slangc)";
        }
        error
    })
}

fn compile(dialect: Dialect, text: &str, stage: Stage, context: &mut Context<'_>) -> Result<Module, Error> {
    let sources = &context.options.sources;
    let request = Request {
        dialect,
        stage: stage as usize,
        units: vec![format!("{text}\n")],
        defines: sources.defines.iter().map(|(name, value)| format!("#define {name} {value}\n")).collect(),
        files: vec![context.path.into()],
        include_folders: sources.include_folders.iter().map(Into::into).collect(),
        line_info: sources.line_info,
    };
    context.run_glslang(&request).map_err(|mut error| {
        // glslang counts lines as the directive tells it to, so the file's line of that number is another.
        if let Some((_, shown)) = error.line.as_mut().filter(|_| directives(text, "line").next().is_some()) {
            shown.clear();
        }
        error
    })
}
