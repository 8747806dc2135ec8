//! WGSL through naga: one module with every entry point.

use super::text::error_at;
use super::{Context, helper};
use crate::{Error, ErrorKind, Module};
use kiln_engine::pipeline::{Specialization, SpecializationValue};
use naga::back::{PipelineConstants, pipeline_constants, spv};
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    text: String,
    /// Values for the `override` declarations, by `@id`. `None` is one that WGSL has no way to take.
    constants: Vec<(u32, Option<f64>)>,
    /// Asks for `OpLine`.
    file_name: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Fault {
    Source { line: Option<u32>, message: String },
    Override { id: u32 },
}

pub(super) fn compile(text: &str, context: &mut Context<'_>) -> Result<Module, Error> {
    let constant = |Specialization { id, value }: &Specialization| match value {
        SpecializationValue::Text(text) => (*id, text.parse().ok().or(text.parse::<bool>().ok().map(f64::from))),
        SpecializationValue::Bits(_) => (*id, None),
    };
    let request = Request {
        text: text.into(),
        constants: context.options.specialization.iter().map(constant).collect(),
        file_name: context.options.sources.line_info.then(|| context.path.to_string_lossy().into()),
    };
    match context.ask(&request)? {
        Ok(words) => Module::from_words(words.into()),
        Err(Fault::Source { line: Some(line), message }) => Err(error_at(context.path, line, message)),
        Err(Fault::Source { line: None, message }) => Err(Error::new(ErrorKind::Source, message)),
        Err(Fault::Override { id }) => {
            Err(Error::unsupported(format_args!("override {id} takes a decimal number, true or false")))
        }
    }
}

impl helper::Request for Request {
    const FRONT_END: &str = "naga";
    type Reply = Result<Vec<u32>, Fault>;

    fn answer(&self) -> Self::Reply {
        let text = &*self.text;
        let report = |place: Option<naga::SourceLocation>, message: String| Fault::Source {
            line: place.map(|place| place.line_number),
            message,
        };
        let module = naga::front::wgsl::parse_str(text).map_err(|e| report(e.location(text), e.message().into()))?;
        let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module).map_err(|error| {
            // The last span is the innermost.
            report(error.spans().last().map(|(span, _)| span.location(text)), with_causes(error.as_inner()))
        })?;
        if module.entry_points.is_empty() {
            return Err(report(None, "no function is marked @vertex, @fragment or @compute".into()));
        }
        let constants = overrides(&module, &self.constants)?;
        let (module, info) = pipeline_constants::process_overrides(&module, &info, None, &constants)
            .map_err(|error| report(None, with_causes(&error)))?;
        let mut options = options();
        if let Some(file_name) = &self.file_name {
            options.flags |= spv::WriterFlags::DEBUG;
            options.debug_info =
                Some(spv::DebugInfo { source_code: text, file_name, language: spv::SourceLanguage::WGSL });
        }
        spv::write_vec(&module, &info, &options, None).map_err(|error| report(None, with_causes(&error)))
    }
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

/// Naga refuses a value that the module has no `override` for.
fn overrides(module: &naga::Module, constants: &[(u32, Option<f64>)]) -> Result<PipelineConstants, Fault> {
    let is_declared = |id| module.overrides.iter().any(|(_, declared)| declared.id.map(u32::from) == Some(id));
    let declared = constants.iter().filter(|(id, _)| is_declared(*id));
    declared.map(|&(id, value)| Ok((id.to_string(), value.ok_or(Fault::Override { id })?))).collect()
}

fn with_causes(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
