//! Results. They stay in Rust until Python asks for a part.

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use shaderkiln::batch::{Failure, PipelineReport};
use shaderkiln::{CompiledShader, Target};
use std::sync::Arc;

pyo3::create_exception!(
    shaderkiln,
    CompileError,
    PyException,
    "A shader did not compile. `kind` has the sort of cause."
);

fn exception<'py>(py: Python<'py>, failure: &Failure, targets: &[Target]) -> PyResult<Bound<'py, PyAny>> {
    let error = py.get_type::<CompileError>().call1((failure.describe(targets),))?;
    error.setattr("kind", format!("{:?}", failure.kind()).to_lowercase()).map(|()| error)
}

/// What became of one pipeline of a batch.
#[pyclass(frozen, module = "shaderkiln")]
pub struct Pipeline {
    pub report: Arc<PipelineReport>,
    pub targets: Arc<[Target]>,
}

#[pymethods]
impl Pipeline {
    #[getter]
    fn name(&self) -> &str {
        &self.report.name
    }

    /// By target, then in pipeline order.
    #[getter]
    pub fn shaders(&self) -> Vec<Shader> {
        (0..self.report.shaders().count()).map(|index| Shader { report: self.report.clone(), index }).collect()
    }

    /// One target's failure leaves the other targets' shaders.
    #[getter]
    pub fn errors<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.report.failures.iter().map(|failure| exception(py, failure, &self.targets)).collect()
    }

    fn __repr__(&self) -> String {
        format!(
            "<Pipeline {}: {} shaders, {} errors>",
            self.name(),
            self.report.shaders().count(),
            self.report.failures.len()
        )
    }
}

/// One stage for one target.
#[pyclass(frozen, module = "shaderkiln")]
pub struct Shader {
    report: Arc<PipelineReport>,
    index: usize,
}

impl Shader {
    fn compiled(&self) -> &CompiledShader {
        self.report.shaders().nth(self.index).expect("it was counted")
    }
}

#[pymethods]
impl Shader {
    #[getter]
    fn name(&self) -> &str {
        &self.report.name
    }

    #[getter]
    fn stage(&self) -> &str {
        self.compiled().stage_name()
    }

    #[getter]
    fn target(&self) -> String {
        self.compiled().target.name()
    }

    /// The instructions, their padding and the constant data.
    #[getter]
    fn code(&self) -> &[u8] {
        self.compiled().code()
    }

    /// The file that a loader reads: ELF for AMD, and kiln's own container for Apple.
    #[getter]
    fn elf(&self) -> Vec<u8> {
        self.compiled().elf()
    }

    #[getter]
    fn assembly(&self, py: Python<'_>) -> PyResult<String> {
        let listing = self.compiled().assembly();
        listing.or_else(|error| Err(PyErr::from_value(exception(py, &Failure::Listing(error), &[])?)))
    }

    #[getter]
    fn statistics<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        crate::parse_json(py, &serde_json::to_string(&self.compiled().statistics).expect("it has only numbers"))
    }

    fn __repr__(&self) -> String {
        format!("<Shader {} {} {}>", self.name(), self.stage(), self.target())
    }
}
