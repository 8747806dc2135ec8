from collections.abc import Callable, Iterator, Sequence
from os import PathLike
from typing import Literal, Self, TypeAlias, TypedDict, TypeVar, final, type_check_only

__all__ = [
    "CompileError",
    "Compiler",
    "Pack",
    "PackedShader",
    "Pipeline",
    "Shader",
    "__version__",
    "is_input_name",
    "run_command",
    "targets",
]

__version__: str

_Path: TypeAlias = str | PathLike[str]
_Contents = TypeVar("_Contents", bound=bytes | str)
_Value = TypeVar("_Value", bound=str | float)

@type_check_only
class _Statistics(TypedDict):
    wave_size: int
    instructions: int
    code_size: int
    vgprs: int
    sgprs: int
    spilled_vgprs: int
    spilled_sgprs: int
    lds: int
    scratch: int
    waves: int
    latency: int
    inv_throughput: int
    valu: int
    salu: int
    vmem: int
    smem: int
    copies: int
    branches: int
    used_vgprs: int
    used_sgprs: int
    loops: int
    vmem_clauses: int
    smem_clauses: int
    preamble_instructions: int
    fills: int
    fscib: int
    ic: int
    workgroup_size: list[int]
    hash: int

@type_check_only
class _Descriptor(TypedDict):
    set: int
    binding: int
    kind: str
    count: int
    name: str

@type_check_only
class _Variable(TypedDict):
    location: int
    name: str

@type_check_only
class _Reflection(TypedDict):
    entry: str
    bindings: list[_Descriptor]
    push_constant_bytes: int
    inputs: list[_Variable]
    outputs: list[_Variable]

class CompileError(Exception):
    kind: Literal["io", "source", "invalid", "unsupported", "limit", "internal"]

@final
class Shader:
    @property
    def name(self) -> str: ...
    @property
    def stage(self) -> str: ...
    @property
    def target(self) -> str: ...
    @property
    def code(self) -> bytes: ...
    @property
    def elf(self) -> bytes: ...
    @property
    def assembly(self) -> str: ...
    @property
    def statistics(self) -> _Statistics: ...

@final
class Pipeline:
    @property
    def name(self) -> str: ...
    @property
    def shaders(self) -> list[Shader]: ...
    @property
    def errors(self) -> list[CompileError]: ...

@final
class Compiler:
    def __new__(
        cls,
        targets: Sequence[str] | None = None,
        *,
        wave: Literal[32, 64] | None = None,
        level: Literal[2, 3] = 2,
        defines: dict[str, _Value] | None = None,
        include: Sequence[_Path] | None = None,
        entry: str | None = None,
        threads: int | None = None,
        reuse: bool = True,
    ) -> Self: ...
    def compile(self, files: dict[str, _Contents]) -> list[Shader]: ...
    def compile_batch(
        self, jobs: dict[str, dict[str, _Contents]], *, progress: Callable[[int], object] | None = None
    ) -> list[Pipeline]: ...
    def compile_paths(
        self, paths: Sequence[_Path], *, progress: Callable[[int], object] | None = None
    ) -> list[Pipeline]: ...

@final
class PackedShader:
    @property
    def name(self) -> str: ...
    @property
    def stage(self) -> str: ...
    @property
    def target(self) -> str: ...
    @property
    def code(self) -> bytes: ...
    @property
    def elf(self) -> bytes: ...
    @property
    def spirv(self) -> bytes: ...
    @property
    def merged_spirv(self) -> bytes: ...
    @property
    def reflection(self) -> _Reflection: ...
    @property
    def statistics(self) -> _Statistics: ...

@final
class Pack:
    def __new__(cls, path: _Path) -> Self: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> PackedShader: ...
    def __iter__(self) -> Iterator[PackedShader]: ...
    def find(self, name: str, stage: str, target: str) -> PackedShader | None: ...

def is_input_name(path: _Path) -> bool: ...
def run_command(arguments: Sequence[str]) -> int: ...
def targets() -> list[str]: ...
