//! Calls glslang's C interface.
//!
//! glslang builds its tables of built-in symbols once for each language version and process, but sets up its
//! preprocessor for each pass over a text. So a text is preprocessed apart only if it may include files.

#![allow(unsafe_code)]

use super::resources::RESOURCES;
use super::{Dialect, Reply, Request, lines};
use crate::source::include::{Includes, directives};
use crate::words::instructions;
use glslang_sys::*;
use std::ffi::{CStr, CString, c_char, c_void};
use std::path::PathBuf;
use std::ptr;
use std::sync::Once;

/// By `Stage`.
const STAGES: [glslang_stage_t; 8] = {
    use glslang_stage_t::*;
    [Vertex, TesselationControl, TesselationEvaluation, Geometry, Task, Mesh, Fragment, Compute]
};

const INCLUDE_EXTENSION: &str = "#extension GL_GOOGLE_include_directive : enable\n";

struct Shader(*mut glslang_shader_t);

struct Program(*mut glslang_program_t);

impl Drop for Shader {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `glslang_shader_create`, and any program that uses it was dropped before.
        unsafe { glslang_shader_delete(self.0) }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `glslang_program_create`.
        unsafe { glslang_program_delete(self.0) }
    }
}

/// The state of the include callbacks. It owns all that they hand to glslang.
struct Includer<'a> {
    includes: Includes<'a>,
    lent: Vec<(CString, String)>,
    /// glslang copies this as soon as a callback returns.
    result: Option<glsl_include_result_t>,
}

pub(super) fn compile(request: &Request) -> Reply {
    // glslang's tables belong to the process, and stay until it ends.
    static START: Once = Once::new();
    // SAFETY: the call has no preconditions.
    START.call_once(|| _ = unsafe { glslang_initialize_process() });

    let folders: Vec<PathBuf> = request.include_folders.iter().map(Into::into).collect();
    let mut includer =
        Includer { includes: Includes::new(request.files[0].as_ref(), &folders), lent: Vec::new(), result: None };
    let mut result = link(request, glslang_target_language_version_t::SPIRV1_6, &mut includer);
    // glslang misuses the instruction on a uniform array of `bool`. SPIR-V 1.3 does not have it.
    let copies = |words: &Vec<u32>| instructions(words).any(|(op, _)| op == spirv::Op::CopyLogical);
    if request.dialect == Dialect::Rewritten && result.as_ref().is_ok_and(copies) {
        result = link(request, glslang_target_language_version_t::SPIRV1_3, &mut includer);
    }
    let Includes { files, dependencies, .. } = includer.includes;
    Reply { result, included: files.into_iter().skip(1).map(Into::into).collect(), dependencies }
}

fn link(
    request: &Request,
    version: glslang_target_language_version_t,
    includer: &mut Includer<'_>,
) -> Result<Vec<u32>, String> {
    let (input, options) = settings(request, version);
    let (mut preamble, mut texts) = (c_string(&request.defines)?, Vec::new());
    for unit in &request.units {
        if request.dialect == Dialect::Rewritten || !unit.contains("include") {
            texts.push(c_string(unit)?);
            continue;
        }
        // The preamble leaves lines at the start of the output, which would shift the user's.
        let (extension, start) =
            if request.dialect == Dialect::Vulkan { (INCLUDE_EXTENSION, "") } else { ("", "#line 1\n") };
        let (text, defines) = (c_string(&[start, unit].concat())?, c_string(&[extension, &request.defines].concat())?);
        let mut text = preprocess(input, &text, &defines, includer)?;
        if let Some(version) = text.find("#version") {
            let lines = unit.lines().position(|line| directives(line, "version").next().is_some());
            text.replace_range(..version, &"\n".repeat(lines.unwrap_or(0)));
        }
        texts.push(c_string(&text)?);
        preamble = c_string(extension)?;
    }
    if request.line_info {
        for text in &mut texts {
            *text =
                c_string(&lines::quote_file_numbers(&text.to_string_lossy(), request.dialect == Dialect::Rewritten))?;
        }
        if input.language == glslang_source_t::GLSL {
            preamble = c_string(&[lines::NAMES_EXTENSION, &preamble.to_string_lossy()].concat())?;
        }
    }
    let entry = if let Dialect::Hlsl { entry } = &request.dialect { Some(c_string(entry)?) } else { None };

    let mut shaders = Vec::new();
    // SAFETY: every string outlives the shaders, and the shaders outlive the program, which is declared after them.
    // Logs and words are copied while their owner lives. All zeros are valid options, and `words` has the size that
    // glslang asks for.
    unsafe {
        let program = Program(glslang_program_create());
        for text in &texts {
            let input = glslang_input_t { code: text.as_ptr(), ..input };
            let shader = glslang_shader_create(&input);
            shaders.push(Shader(shader));
            glslang_shader_set_options(shader, options.0);
            glslang_shader_set_preamble(shader, preamble.as_ptr());
            if let Some(entry) = &entry {
                glslang_shader_set_entry_point(shader, entry.as_ptr());
            }
            glslang_shader_set_preprocessed_code(shader, text.as_ptr());
            if glslang_shader_parse(shader, &input) == 0 {
                return Err(owned(glslang_shader_get_info_log(shader)));
            }
            glslang_program_add_shader(program.0, shader);
        }
        let is_linked = glslang_program_link(program.0, input.messages.0) != 0
            && (entry.is_none() || glslang_program_map_io(program.0) != 0);
        let log = owned(glslang_program_get_info_log(program.0));
        // For HLSL this is only a warning, and the result would be an empty shader.
        if let Some(entry) = entry.as_ref().filter(|_| log.contains("Entry point not found")) {
            return Err(format!(
                "there is no function `{}`; name the entry point with --entry",
                entry.to_string_lossy()
            ));
        } else if !is_linked {
            return Err(log);
        }
        let mut generation = glslang_spv_options_t {
            generate_debug_info: request.line_info,
            disable_optimizer: true,
            ..std::mem::zeroed()
        };
        glslang_program_set_source_file(program.0, input.stage, c"0".as_ptr());
        glslang_program_SPIRV_generate_with_options(program.0, input.stage, &mut generation);
        let messages = owned(glslang_program_SPIRV_get_messages(program.0));
        if let Some(fault) = messages.lines().find(|line| line.starts_with("error") || line.starts_with("Missing")) {
            return Err(fault.into());
        }
        let mut words = vec![0; glslang_program_SPIRV_get_size(program.0)];
        glslang_program_SPIRV_get(program.0, words.as_mut_ptr());
        Ok(words)
    }
}

fn settings(
    request: &Request,
    version: glslang_target_language_version_t,
) -> (glslang_input_t, glslang_shader_options_t) {
    use {glslang_messages_t as Messages, glslang_shader_options_t as Options};
    let automatic = Options::AUTO_MAP_BINDINGS | Options::AUTO_MAP_LOCATIONS;
    let (language, messages, options) = match request.dialect {
        Dialect::Vulkan => (glslang_source_t::GLSL, Messages::DEFAULT, Options::DEFAULT),
        // Nothing is mapped for this dialect: the options only make glslang accept what has no place yet.
        Dialect::Rewritten => (glslang_source_t::GLSL, Messages::DEFAULT, automatic | Options::VULKAN_RULES_RELAXED),
        Dialect::Hlsl { .. } => (glslang_source_t::HLSL, Messages::READ_HLSL | Messages::HLSL_LEGALIZATION, automatic),
    };
    let input = glslang_input_t {
        language,
        stage: STAGES[request.stage],
        client: glslang_client_t::Vulkan,
        client_version: glslang_target_client_version_t::Vulkan1_3,
        target_language: glslang_target_language_t::SPIRV,
        target_language_version: version,
        code: ptr::null(),
        default_version: 100,
        default_profile: glslang_profile_t::None,
        force_default_version_and_profile: 0,
        forward_compatible: 0,
        messages: messages | Messages::SPV_RULES | Messages::VULKAN_RULES,
        resource: &RESOURCES,
        callbacks: glsl_include_callbacks_t { include_system: None, include_local: None, free_include_result: None },
        callbacks_ctx: ptr::null_mut(),
    };
    (input, options)
}

fn preprocess(
    mut input: glslang_input_t,
    text: &CStr,
    preamble: &CStr,
    includer: &mut Includer<'_>,
) -> Result<String, String> {
    input.code = text.as_ptr();
    input.callbacks.include_local = Some(include::<true>);
    input.callbacks.include_system = Some(include::<false>);
    input.callbacks_ctx = ptr::from_mut(includer).cast();
    // SAFETY: the input, the strings and the includer outlive the shader, whose results are copied while it lives.
    unsafe {
        let shader = Shader(glslang_shader_create(&input));
        glslang_shader_set_preamble(shader.0, preamble.as_ptr());
        if glslang_shader_preprocess(shader.0, &input) == 0 {
            return Err(owned(glslang_shader_get_info_log(shader.0)));
        }
        Ok(owned(glslang_shader_get_preprocessed_code(shader.0)))
    }
}

/// A file's name for glslang is its number. An empty name reports a failure, with the message as the text.
///
/// `context` must point at an `Includer` that nothing else borrows, and the names must be null or C strings.
unsafe extern "C" fn include<const IS_QUOTED: bool>(
    context: *mut c_void,
    name: *const c_char,
    including: *const c_char,
    depth: usize,
) -> *mut glsl_include_result_t {
    // SAFETY: `context` is the includer that `preprocess` lent for this call alone, and the names are C strings.
    let (includer, name, including) = unsafe { (&mut *context.cast::<Includer<'_>>(), owned(name), owned(including)) };
    let file = match includer.includes.open(&name, IS_QUOTED.then(|| including.parse().unwrap_or(0)), depth) {
        Ok((number, text)) => (CString::new(number.to_string()).unwrap_or_default(), text),
        Err(error) => (CString::default(), error.to_string()),
    };
    let (name, text) = includer.lent.push_mut(file);
    let result = glsl_include_result_t {
        header_name: name.as_ptr(),
        header_data: text.as_ptr().cast(),
        header_length: text.len(),
    };
    includer.result.insert(result)
}

/// `text` must be null or a C string.
unsafe fn owned(text: *const c_char) -> String {
    // SAFETY: as the caller promises.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

fn c_string(text: &str) -> Result<CString, String> {
    CString::new(text).map_err(|_| "a name or a macro has a zero byte".into())
}
