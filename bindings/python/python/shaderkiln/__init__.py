"""A fast batch shader compiler for AMD and Apple GPUs.

>>> shaders = Compiler(["gfx1100"]).compile({"empty.wgsl": "@compute @workgroup_size(8) fn main() {}"})
>>> shaders[0].stage, shaders[0].statistics["workgroup_size"]
('comp', [8, 1, 1])

`shaderkiln.cluster` spreads a corpus over many machines.
"""

from ._native import CompileError, Compiler, Pack, PackedShader, Pipeline, Shader, __version__, targets

__all__ = ["CompileError", "Compiler", "Pack", "PackedShader", "Pipeline", "Shader", "__version__", "targets"]
