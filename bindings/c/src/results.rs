//! What a batch gives.

use crate::boundary::{Fault, KilnBuffer, KilnBytes, KilnStatus, call, free, object};
use shaderkiln::batch::{Collected, PipelineReport};
use shaderkiln::{CompiledShader, Statistics, Target};
use std::ffi::{CString, c_char};

#[repr(C)]
pub struct KilnShader {
    pub name: *const c_char,
    pub stage: *const c_char,
    pub target: *const c_char,
    /// The instructions, their padding and the constant data.
    pub code: KilnBytes,
    pub statistics: Statistics,
}

#[repr(C)]
pub struct KilnFailure {
    /// The pipeline's.
    pub name: *const c_char,
    pub status: KilnStatus,
    pub message: *const c_char,
}

/// It owns all that its shaders, failures and warnings point to, and may outlive its compiler.
pub struct KilnResults {
    reports: Vec<PipelineReport>,
    /// For each shader, its report and its index there.
    places: Vec<(usize, usize)>,
    shaders: Vec<KilnShader>,
    failures: Vec<KilnFailure>,
    warnings: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl KilnResults {
    pub(crate) fn new(Collected { pipelines: reports, warnings }: Collected, targets: &[Target]) -> KilnResults {
        let (mut places, mut shaders, mut failures, mut strings) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut keep =
            |text: &str| strings.push_mut(CString::new(text.replace('\0', "?")).unwrap_or_default()).as_ptr();
        for (number, report) in reports.iter().enumerate() {
            let name = keep(&report.name);
            for (index, shader) in report.shaders().enumerate() {
                let (stage, target) = (keep(shader.stage_name()), keep(&shader.target.name()));
                shaders.push(KilnShader {
                    name,
                    stage,
                    target,
                    code: shader.code().into(),
                    statistics: shader.statistics,
                });
                places.push((number, index));
            }
            for failure in &report.failures {
                let message = keep(&failure.describe(targets));
                failures.push(KilnFailure { name, status: failure.kind().into(), message });
            }
        }
        let warnings = warnings.iter().map(|warning| keep(warning)).collect();
        KilnResults { reports, places, shaders, failures, warnings, _strings: strings }
    }
}

unsafe fn shader<'a>(results: *const KilnResults, index: usize) -> Result<&'a CompiledShader, Fault> {
    // SAFETY: the header's rules for pointers.
    let results = unsafe { object(results, "the results") }?;
    let found = results.places.get(index).and_then(|&(report, index)| results.reports[report].shaders().nth(index));
    found.ok_or_else(|| Fault::argument(format_args!("there is no shader {index}")))
}

unsafe fn lend<T>(list: Option<&Vec<T>>, count: *mut usize) -> *const T {
    // SAFETY: `count` is null or writable.
    (!count.is_null()).then(|| unsafe { count.write(list.map_or(0, Vec::len)) });
    list.map_or(std::ptr::null(), Vec::as_ptr)
}

/// By job, then by target, then in pipeline order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kiln_results_shaders(results: *const KilnResults, count: *mut usize) -> *const KilnShader {
    // SAFETY: the header's rules for pointers.
    unsafe { lend(results.as_ref().map(|results| &results.shaders), count) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kiln_results_failures(results: *const KilnResults, count: *mut usize) -> *const KilnFailure {
    // SAFETY: the header's rules for pointers.
    unsafe { lend(results.as_ref().map(|results| &results.failures), count) }
}

/// Each names a file that was passed over or renamed, or an archive that is cut short.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kiln_results_warnings(results: *const KilnResults, count: *mut usize) -> *const *const c_char {
    // SAFETY: the header's rules for pointers.
    unsafe { lend(results.as_ref().map(|results| &results.warnings), count) }
}

/// The file that a loader reads, for the shader at `index`: ELF for AMD, and kiln's own container for Apple.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kiln_results_elf(
    results: *const KilnResults,
    index: usize,
    elf: *mut KilnBuffer,
    message: *mut KilnBuffer,
) -> KilnStatus {
    // SAFETY: the header's rules for pointers.
    unsafe { call(elf, message, || Ok(shader(results, index)?.elf().into())) }
}

/// The listing of the shader at `index`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kiln_results_assembly(
    results: *const KilnResults,
    index: usize,
    assembly: *mut KilnBuffer,
    message: *mut KilnBuffer,
) -> KilnStatus {
    let internal = |error: shaderkiln::Error| Fault(KilnStatus::Internal, error.to_string());
    // SAFETY: the header's rules for pointers.
    unsafe { call(assembly, message, || Ok(shader(results, index)?.assembly().map_err(internal)?.into_bytes().into())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kiln_results_free(results: *mut KilnResults) {
    // SAFETY: the header's rules for pointers.
    unsafe { free(results) }
}
