"""Times the Python library for run.py, as library.rs times Rust's."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

from shaderkiln import Compiler


def times(count: int, work: Callable[[], object]) -> list[float]:
    seconds = []
    for _ in range(count):
        start = time.perf_counter()
        results = work()
        seconds.append(time.perf_counter() - start)
        del results
    return seconds


folder, small, repeats = Path(sys.argv[1]), Path(sys.argv[2]).read_bytes(), int(sys.argv[3])
compiler = Compiler(reuse=False)
jobs = {path.name: {"shader.spv": path.read_bytes()} for path in folder.iterdir()}
measured = {
    "shaders": sum(len(pipeline.shaders) for pipeline in compiler.compile_batch(jobs)),
    "files": times(repeats, lambda: compiler.compile_paths([folder])),
    "memory": times(repeats, lambda: compiler.compile_batch(jobs)),
    "small": times(1000, lambda: compiler.compile({"shader.spv": small})),
}
print(json.dumps(measured))
