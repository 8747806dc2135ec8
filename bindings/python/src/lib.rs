//! The native part of the Python package. `python/shaderkiln/_native.pyi` has its types.

mod compiler;
mod pack;
mod shader;

use pyo3::prelude::*;
use shaderkiln::cli::Host;
use std::ffi::OsString;
use std::path::PathBuf;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How to start the `kiln` command with this interpreter. `-P` keeps the working folder out of the module path.
fn command(py: Python<'_>) -> PyResult<(PathBuf, Vec<OsString>)> {
    Ok((py.import("sys")?.getattr("executable")?.extract()?, ["-P", "-m", "shaderkiln"].map(OsString::from).into()))
}

fn parse_json<'py>(py: Python<'py>, text: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("json")?.call_method1("loads", (text,))
}

/// Runs the `kiln` command in this process, and returns its exit status.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> PyResult<u8> {
    let host = Host { command: command(py)?, binary: py.import("shaderkiln._native")?.getattr("__file__")?.extract()? };
    Ok(py.detach(|| shaderkiln::cli::run([OsString::from("kiln")].into_iter().chain(arguments), Some(host))))
}

/// The names of the chips that kiln compiles for.
#[pyfunction]
fn targets() -> Vec<String> {
    shaderkiln::Target::all().map(shaderkiln::Target::name).collect()
}

/// Whether a search would take a file of this name for a shader or an archive.
#[pyfunction]
fn is_input_name(path: PathBuf) -> bool {
    shaderkiln::inputs::is_input_name(&path)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("CompileError", module.py().get_type::<shader::CompileError>())?;
    module.add_class::<compiler::Compiler>()?;
    module.add_class::<shader::Pipeline>()?;
    module.add_class::<shader::Shader>()?;
    module.add_class::<pack::Pack>()?;
    module.add_class::<pack::PackedShader>()?;
    module.add_function(wrap_pyfunction!(is_input_name, module)?)?;
    module.add_function(wrap_pyfunction!(run_command, module)?)?;
    module.add_function(wrap_pyfunction!(targets, module)?)
}
