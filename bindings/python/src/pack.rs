//! Reads the packs of `kiln build`.

use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use shaderkiln::pack::{self, PackError};
use std::path::PathBuf;

/// A sequence of shaders, sorted by name, stage and target.
#[pyclass(frozen, sequence, module = "shaderkiln")]
pub struct Pack(pack::Pack);

#[pyclass(frozen, get_all, module = "shaderkiln")]
pub struct PackedShader {
    name: String,
    stage: String,
    target: String,
    code: Py<PyBytes>,
    elf: Py<PyBytes>,
    spirv: Py<PyBytes>,
    /// Where two stages run as one program, the first one's module.
    merged_spirv: Py<PyBytes>,
    reflection: Py<PyAny>,
    statistics: Py<PyAny>,
}

impl PackedShader {
    fn new(py: Python<'_>, shader: pack::PackedShader<'_>) -> PyResult<PackedShader> {
        let bytes = |bytes| PyBytes::new(py, bytes).unbind();
        Ok(PackedShader {
            name: shader.name.into(),
            stage: shader.stage.into(),
            target: shader.target.into(),
            code: bytes(shader.code),
            elf: bytes(shader.elf),
            spirv: bytes(shader.spirv),
            merged_spirv: bytes(shader.merged_spirv),
            reflection: crate::parse_json(py, shader.reflection_json)?.unbind(),
            statistics: crate::parse_json(py, shader.statistics_json)?.unbind(),
        })
    }
}

#[pymethods]
impl Pack {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Pack> {
        py.detach(|| pack::Pack::open(&path)).map(Pack).map_err(|error| match error {
            PackError::Io(error) => std::io::Error::new(error.kind(), format!("{}: {error}", path.display())).into(),
            error => PyValueError::new_err(format!("{}: {error}", path.display())),
        })
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __getitem__(&self, py: Python<'_>, index: isize) -> PyResult<PackedShader> {
        let place = if index < 0 { self.0.len().wrapping_add_signed(index) } else { index as usize };
        PackedShader::new(py, self.0.get(place).ok_or_else(|| PyIndexError::new_err("pack index out of range"))?)
    }

    fn __iter__<'py>(this: &Bound<'py, Pack>) -> PyResult<Bound<'py, PyAny>> {
        let builtins = this.py().import("builtins")?;
        let indices = builtins.call_method1("range", (this.get().0.len(),))?;
        builtins.call_method1("map", (this.getattr("__getitem__")?, indices))
    }

    /// `stage` and `target` are spelled as in statistics: "frag", "gfx1030".
    fn find(&self, py: Python<'_>, name: &str, stage: &str, target: &str) -> PyResult<Option<PackedShader>> {
        self.0.find(name, stage, target).map(|shader| PackedShader::new(py, shader)).transpose()
    }
}
