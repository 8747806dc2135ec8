"""The tests run against the installed wheel, in temporary folders."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
SCALE = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint x[]; };
void main() { x[gl_GlobalInvocationID.x] *= FACTOR; }
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / ".cache"))


def script(name: str) -> str:
    return str(Path(sys.executable).with_name(name))


def run(name: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([script(name), *arguments], capture_output=True, text=True, check=False)


def kiln(*arguments: str | Path) -> str:
    result = run("kiln", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout
