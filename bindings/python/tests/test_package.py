"""The library and the command."""

import doctest
import json
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import pytest
from conftest import ROOT, SCALE, kiln, run

import shaderkiln
from shaderkiln import CompileError, Compiler, Pack
from shaderkiln.cluster import Results

PACK = ROOT / "tests/library/version-1.kpack"


def test_the_example_in_the_docstring() -> None:
    assert tuple(doctest.testmod(shaderkiln)) == (0, 2)


def test_the_library_gives_what_the_command_gives() -> None:
    options = "-t gfx1100,m1 -o out --emit elf,bin,asm --stats stats.json --stats-format json"
    kiln("compile", ROOT / "samples", *options.split())
    compiler = Compiler(["gfx1100", "m1"])
    shaders = [shader for pipeline in compiler.compile_paths([ROOT / "samples"]) for shader in pipeline.shaders]
    for shader, row in zip(shaders, json.loads(Path("stats.json").read_text()), strict=True):
        stem = f"out/{shader.target}/{shader.name}.{shader.stage}"
        assert shader.code == Path(f"{stem}.bin").read_bytes()
        assert shader.elf == Path(f"{stem}.{'elf' if shader.target == 'gfx1100' else 'agx'}").read_bytes()
        assert shader.assembly == Path(f"{stem}.s").read_text()
        assert shader.statistics["instructions"] == row["instructions"]
    linked = compiler.compile({name: (ROOT / "samples" / name).read_bytes() for name in ["lit.vert", "lit.frag"]})
    assert [shader.code for shader in linked] == [shader.code for shader in shaders if shader.name == "lit"]


def test_a_file_that_is_passed_over_gives_a_warning() -> None:
    Path("a.rgen").write_text("")
    with pytest.warns(UserWarning, match="a.rgen: ray tracing"):
        assert Compiler().compile_paths(["."]) == []


def test_the_level_reaches_the_compiler() -> None:
    def hashes(compiler: Compiler) -> list[int]:
        pipelines = compiler.compile_paths([ROOT / "samples"])
        return [shader.statistics["hash"] for pipeline in pipelines for shader in pipeline.shaders]

    options = ["-t", "gfx900,m1", "-O", "3", "--stats", "-", "--stats-format", "json"]
    rows = json.loads(kiln("compile", ROOT / "samples", *options))
    assert hashes(Compiler(["gfx900", "m1"], level=3)) == [int(row["hash"], 16) for row in rows]
    assert hashes(Compiler(["gfx900", "m1"], level=3)) != hashes(Compiler(["gfx900", "m1"]))


def test_errors_are_typed_and_a_batch_goes_on() -> None:
    with pytest.raises(CompileError, match=r"scale\.comp:4: 'FACTOR'") as raised:
        Compiler(defines={"FACTOR": False}).compile({"scale.comp": SCALE})
    assert raised.value.kind == "source"
    with pytest.raises(ValueError, match="unknown target `gfx1`"):
        Compiler(["gfx1"])
    done: list[int] = []
    jobs = {"bad": {"a.spv": b"text"}, "good": {"scale.comp": SCALE.encode()}}
    bad, good = Compiler(defines={"FACTOR": 1001}).compile_batch(jobs, progress=done.append)
    assert [error.kind for error in bad.errors] == ["invalid"] and not bad.shaders
    assert not good.errors and "0x3e9" in good.shaders[0].assembly
    assert done[-1] == 2


def test_an_exception_in_progress_cancels() -> None:
    def stop(done: int) -> None:
        raise KeyboardInterrupt(done)

    files = {"tint.spv": Pack(PACK)[0].spirv}
    with pytest.raises(KeyboardInterrupt) as raised:
        Compiler(reuse=False).compile_batch({str(number): files for number in range(200_000)}, progress=stop)
    assert raised.value.args[0] < 200_000


@pytest.mark.parametrize(
    "work",
    [
        lambda compiler: compiler.compile({"scale.comp": SCALE}),
        lambda compiler: compiler.compile_batch({"scale": {"scale.comp": SCALE}}),
    ],
)
def test_other_threads_run_meanwhile(work: Callable[[Compiler], object]) -> None:
    compiler, may_start, has_run = Compiler(defines={"FACTOR": 3}), threading.Event(), threading.Event()

    def other() -> None:
        may_start.wait()
        has_run.set()

    thread, interval = threading.Thread(target=other), sys.getswitchinterval()
    # The other thread then gets the GIL only if this one gives it up.
    sys.setswitchinterval(1000)
    try:
        thread.start()
        may_start.set()
        assert not has_run.is_set()
        assert any(work(compiler) and has_run.is_set() for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_can_use_its_parents_compiler() -> None:
    compiler, paths = Compiler(threads=1), [ROOT / "samples/lit.frag"]

    def work() -> None:
        assert compiler.compile_paths(paths)[0].shaders

    work()
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_packs_are_read() -> None:
    pack = Pack(PACK)
    assert [shader.name for shader in pack] == ["tint", "tint", "tint+HALF=1", "tint+HALF=1"]
    found = pack.find("tint+HALF=1", "comp", "gfx1030")
    assert found and found.code == pack[-1].code and found.reflection["bindings"][0]["name"] == "Pixels"
    assert pack.find("tint", "frag", "gfx1030") is None
    with pytest.raises(FileNotFoundError):
        Pack("missing.kpack")
    with pytest.raises(ValueError, match="not a pack"):
        Pack(__file__)


def test_the_command_builds_and_keeps_its_exit_statuses() -> None:
    Path("scale.comp").write_text(SCALE)
    Path("kiln.toml").write_text("pack = 'a.kpack'\n[[shader]]\nsources = ['.']\npermutations.FACTOR = [3, 5]")
    assert "2 changed" in kiln("build") and "0 changed" in kiln("build")
    assert len(Pack("a.kpack")) == 2
    assert kiln("--version") == f"kiln {shaderkiln.__version__}\n"
    assert [row["name"] for row in json.loads(kiln("targets", "--json"))] == shaderkiln.targets()
    assert [run("kiln", "compile", word).returncode for word in ["scale.comp", "--nonsense"]] == [1, 2]


def test_the_stubs_name_every_statistic() -> None:
    stubs = Path(shaderkiln.__file__).with_name("_native.pyi").read_text()
    statistics = Compiler().compile({"tint.spv": Pack(PACK)[0].spirv})[0].statistics
    assert [name for name in statistics if f"    {name}: " not in stubs] == []


def test_merged_statistics_reach_a_pipe_and_leave_no_partial_file() -> None:
    reader, writer = os.pipe()
    with open(reader) as pipe, open(writer, "w"):
        Results(["name"], [["sky"]], [], True).write_csv(f"/dev/fd/{writer}")
        assert [pipe.readline(), pipe.readline()] == ["name\n", "sky\n"]
    with pytest.raises(UnicodeEncodeError):
        Results(["name"], [["\ud800"]], [], True).write_csv("out/all.csv")
    assert os.listdir("out") == []
