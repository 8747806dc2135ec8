"""Shards on Dask. All of it runs in processes that `loopback/sitecustomize.py` keeps on 127.0.0.1."""

import csv
import json
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import pytest
from conftest import ROOT, SCALE, kiln, run

from shaderkiln import Pack

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def loopback_only(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    monkeypatch.setenv("PYTHONPATH", str(HERE / "loopback"))
    monkeypatch.setenv("KILN_TEST_HOSTS", str(tmp_path / "hosts"))
    yield
    assert set((tmp_path / "hosts").read_text().splitlines()) == {"127.0.0.1"}


def archive(spirv: bytes, pipelines: int) -> bytes:
    """A Fossilize archive of compute pipelines that share one module."""

    def record(tag: int, kind: str, number: int, fields: object, tail: bytes = b"") -> bytes:
        payload = json.dumps({"version": 6, kind: {f"{number:016x}": fields}}).encode() + tail
        sizes = struct.pack("<4I", len(payload), 1, zlib.crc32(payload), len(payload))
        return f"{tag:024x}{number:016x}".encode() + sizes + payload

    packed = bytearray()
    for (word,) in struct.iter_unpack("<I", spirv):
        while word > 0x7F:
            packed.append(word & 0x7F | 0x80)
            word >>= 7
        packed.append(word)
    one = f"{1:016x}"
    module = {"varintOffset": 0, "varintSize": len(packed), "codeSize": len(spirv)}
    layout = {"setLayouts": [f"{0:016x}", one], "pushConstantRanges": [{"offset": 0, "size": 16}]}
    pipeline = {"layout": one, "stage": {"stage": 32, "module": one, "name": "main"}}
    records = [
        record(4, "shaderModules", 1, module, b"\0" + packed),
        record(2, "setLayouts", 1, {"bindings": [{"binding": 2, "descriptorType": 7, "descriptorCount": 1}]}),
        record(3, "pipelineLayouts", 1, layout),
        *(record(7, "computePipelines", 0xABC000 + number, pipeline) for number in range(pipelines)),
    ]
    return b"\x81FOSSILIZEDB\0\0\0\x06" + b"".join(records)


@pytest.fixture(autouse=True)
def corpus(own_folder: None) -> None:
    spirv = Pack(ROOT / "tests/library/version-1.kpack")[0].spirv
    Path("corpus").mkdir()
    Path("corpus/game.foz").write_bytes(archive(spirv, 2000))
    for name in ["plain", "with, a comma", "=formula", *map(str, range(50))]:
        Path(f"corpus/{name}.comp.spv").write_bytes(spirv)
    Path("corpus/broken.comp").write_text(SCALE)


def rows(path: str) -> list[list[str]]:
    """Sorted, and without times."""
    with open(path, encoding="utf-8", newline="") as file:
        return sorted([cell for name, cell in row.items() if name != "compile_us"] for row in csv.DictReader(file))


def test_a_killed_worker_loses_nothing_and_doubles_nothing() -> None:
    whole = run("kiln", "compile", "corpus", "--stats", "whole.csv")
    driver = run("python", HERE / "kill_a_worker.py")
    assert driver.returncode == 0, driver.stderr
    seen = json.loads(driver.stdout)
    assert seen["interrupted"] and seen["workers"] == 1
    assert seen["steps"] == list(range(1, 17))
    assert rows("merged.csv") == rows("whole.csv") and len(rows("merged.csv")) == 2053
    assert seen["messages"] == [whole.stderr.rstrip()]
    assert kiln("compile", "corpus/game.foz", "--only", "0000000000ABC007").startswith("compiled 1 pipeline ")


def test_a_local_cluster_tries_a_crashed_shard_again() -> None:
    # This stands in for dxc. The first time, it kills the kiln that started it.
    Path("dxc").write_text("#!/bin/sh\nmkdir crashed 2>/dev/null && kill -9 $PPID\necho no HLSL today >&2\nexit 1\n")
    Path("dxc").chmod(0o755)
    Path("corpus/a.comp.hlsl").write_text("")
    options = ["-t", "gfx900,gfx1100", "-D", "FACTOR=3", "--hlsl-compiler", "./dxc"]
    result = run("kiln-cluster", "corpus", "missing", "--workers", "2", "--stats", "merged.csv", "--", *options)
    assert result.returncode == 1 and Path("crashed").exists(), result.stderr
    assert result.stderr.count("no HLSL today") == result.stderr.count("missing: No such file") == 1
    run("kiln", "compile", "corpus", "--stats", "whole.csv", *options)
    assert rows("merged.csv") == rows("whole.csv") and len(rows("merged.csv")) == 2 * 2054


def test_a_shard_that_never_finishes_leaves_no_statistics() -> None:
    result = run("kiln-cluster", "corpus", "--workers", "1", "--shards", "1", "--stats", "a.csv", "--", "-t", "gfx1")
    assert result.returncode == 1 and "error: shard 1/1 ended with status 2" in result.stderr
    assert "unknown target `gfx1`" in result.stderr and not Path("a.csv").exists()


def test_a_slip_costs_no_file() -> None:
    Path("a.csv").write_text("earlier")
    result = run("kiln-cluster", "misspelt", "--workers", "1", "--shards", "1", "--stats", "a.csv")
    assert result.returncode == 1 and "error: compiled no shaders in misspelt" in result.stderr
    assert Path("a.csv").read_text() == "earlier"
    result = run("kiln-cluster", "--workers", "1", "--stats", "corpus/broken.comp", "corpus/plain.comp.spv")
    assert result.returncode == 2 and Path("corpus/broken.comp").read_text() == SCALE
