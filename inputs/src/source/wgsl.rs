//! WGSL through naga: one module with every entry point.

use super::Context;
use super::text::error_at;
use crate::{Error, ErrorKind, Module};
use kiln_engine::pipeline::SpecializationValue;
use naga::back::{PipelineConstants, pipeline_constants, spv};
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ValidationFlags, Validator};

pub(super) fn compile(text: &str, context: &mut Context<'_>) -> Result<Module, Error> {
    let report = |place: Option<naga::SourceLocation>, message: String| match place {
        Some(place) => error_at(context.path, place.line_number, message),
        None => Error::new(ErrorKind::Source, message),
    };
    let module = naga::front::wgsl::parse_str(text).map_err(|e| report(e.location(text), e.message().into()))?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module).map_err(|error| {
        // The last span is the innermost.
        report(error.spans().last().map(|(span, _)| span.location(text)), with_causes(error.as_inner()))
    })?;
    if module.entry_points.is_empty() {
        return Err(report(None, "no function is marked @vertex, @fragment or @compute".into()));
    }
    let constants = overrides(&module, context)?;
    let (module, info) = pipeline_constants::process_overrides(&module, &info, None, &constants)
        .map_err(|error| report(None, with_causes(&error)))?;
    let (mut options, file_name) = (options(), &*context.path.to_string_lossy());
    if context.options.sources.line_info {
        options.flags |= spv::WriterFlags::DEBUG;
        options.debug_info = Some(spv::DebugInfo { source_code: text, file_name, language: spv::SourceLanguage::WGSL });
    }
    let words = spv::write_vec(&module, &info, &options, None).map_err(|error| report(None, with_causes(&error)))?;
    Module::from_words(words.into())
}

/// What WGSL's semantics need, and nothing else that would change the statistics. Buffers and images are left to the
/// hardware's own checks.
fn options<'a>() -> spv::Options<'a> {
    spv::Options {
        lang_version: (1, 5),
        flags: spv::WriterFlags::CLAMP_FRAG_DEPTH,
        bounds_check_policies: BoundsCheckPolicies {
            index: BoundsCheckPolicy::Restrict,
            buffer: BoundsCheckPolicy::Unchecked,
            image_load: BoundsCheckPolicy::Unchecked,
            binding_array: BoundsCheckPolicy::Unchecked,
        },
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::Polyfill,
        force_loop_bounding: false,
        emit_int_div_checks: true,
        ..spv::Options::default()
    }
}

/// Specialization constants set the `override` declarations that have their `@id`.
fn overrides(module: &naga::Module, context: &Context<'_>) -> Result<PipelineConstants, Error> {
    let mut constants = PipelineConstants::default();
    for constant in &context.options.specialization {
        if !module.overrides.iter().any(|(_, declared)| declared.id.map(u32::from) == Some(constant.id)) {
            continue;
        }
        let value = match &constant.value {
            SpecializationValue::Text(text) => text.parse().ok().or(text.parse::<bool>().ok().map(f64::from)),
            SpecializationValue::Bits(_) => None,
        };
        let wrong =
            || Error::unsupported(format_args!("override {} takes a decimal number, true or false", constant.id));
        constants.insert(constant.id.to_string(), value.ok_or_else(wrong)?);
    }
    Ok(constants)
}

fn with_causes(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
