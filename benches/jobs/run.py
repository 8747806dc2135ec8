#!/usr/bin/env python3
"""Measures the interfaces, one small shader, a large report and a rebuild. Prints Markdown, and fails on a missed goal.

It builds all that it needs, and makes its own inputs. It is for Linux, with `cc` and Python 3.11 or later.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
VARIANTS, ROWS = 10_000, 1_000_000
MANIFEST = """pack = "all.kpack"
output = "out"
emit = ["spirv"]
[[shader]]
sources = ["shade.comp"]
[shader.permutations]
""" + "".join(f"{axis} = {list(range(10))}\n" for axis in "ABCD")

Command = list[str | Path]
# What was measured, its value and unit, and the value that it must stay below.
Figure = tuple[str, float, str, float | None]


def output(command: Command, folder: Path = Path()) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def times(count: int, command: Command) -> list[float]:
    seconds = []
    for _ in range(count):
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds.append(time.perf_counter() - start)
    return seconds


def build(is_dev: bool) -> tuple[Path, dict[str, Command]]:
    """Gives the command, and a driver of each library."""
    cargo: Command = ["cargo", "build", "--message-format", "json-render-diagnostics"]
    cargo += [] if is_dev else ["--release"]
    log = output([*cargo, "--workspace", "--all-features", "--bin", "kiln", "--bench", "library"], ROOT)
    os.environ["PYO3_BUILD_EXTENSION_MODULE"] = "1"
    log += output([*cargo, "--package", "shaderkiln-c", "--package", "shaderkiln-python"], ROOT / "bindings")
    artifacts = [message for message in map(json.loads, log.splitlines()) if message["reason"] == "compiler-artifact"]
    built = {(each["target"]["name"], each["target"]["kind"][0]): Path(each["filenames"][0]) for each in artifacts}

    shutil.copytree(ROOT / "bindings/python/python/shaderkiln", "shaderkiln")
    shutil.copy(built["_native", "cdylib"], "shaderkiln/_native.abi3.so")
    shutil.copy(HERE / "library.py", ".")
    output(["cc", "-O2", "-I", ROOT / "bindings/c/include", HERE / "library.c", built["kiln", "cdylib"], "-o", "c"])
    drivers: dict[str, Command] = {
        "Rust": [built["library", "bench"]],
        "C": ["./c"],
        "Python": [sys.executable, "library.py"],
    }
    return built["kiln", "bin"], drivers


def rebuild(kiln: Path, repeats: int) -> list[Figure]:
    shutil.copy(HERE / "shade.comp", ".")
    Path("kiln.toml").write_text(MANIFEST)
    first = times(1, [kiln, "build"])[0]
    assert f"built {VARIANTS} variants" in (summary := output([kiln, "build"])) and "0 changed" in summary
    return [
        (f"First build of {VARIANTS:,} variants from GLSL", first, "s", None),
        ("Their rebuild with nothing changed", median(times(repeats, [kiln, "build"])), "s", 0.5),
    ]


def interfaces(kiln: Path, drivers: dict[str, Command], repeats: int) -> list[Figure]:
    batch, sample, small = "out/gfx1030", ROOT / "samples/prefix_sum.comp", "small/gfx1030/prefix_sum.comp.spv"
    output([kiln, "compile", sample, "-o", "small", "--emit", "spirv"])
    command = min(times(repeats, [kiln, "compile", batch, "--no-cache"]))
    batches: list[Figure] = [(f"The command on {VARIANTS:,} SPIR-V files", command, "s", None)]
    singles: list[Figure] = []
    for name, driver in drivers.items():
        measured = json.loads(output([*driver, batch, small, str(repeats)]))
        assert measured["shaders"] == VARIANTS
        for source in ["files", "memory"]:
            batches.append((f"{name}, from {source}", min(measured[source]) / command, "of that time", 1.1))
        singles.append((f"One small shader, warm, from {name}", 1e3 * median(measured["small"]), "ms", 0.2))
    # Otherwise each process waits behind the thousands of files that this benchmark has just written.
    os.sync()
    for label, arguments, count, goal in [
        ("SPIR-V", [small], 100, 5),
        ("GLSL in the cache", [str(sample)], 100, 5),
        ("GLSL, with glslang's start", [str(sample), "--no-cache"], repeats, None),
    ]:
        seconds = median(times(count, [kiln, "compile", *arguments, "-o", "small"]))
        singles.append((f"As a whole process, {label}", 1e3 * seconds, "ms", goal))
    return batches + singles


def report(kiln: Path, repeats: int) -> list[Figure]:
    for name, options in [("before.csv", []), ("after.csv", ["--wave", "32"])]:
        header, *rows = output([kiln, "compile", "out/gfx1030", "--quiet", "--stats", "-", *options]).splitlines(True)
        with open(name, "w", encoding="utf-8") as file:
            file.write(header)
            file.writelines(f"game{copy}/{row}" for copy in range(ROWS // VARIANTS) for row in rows)
    seconds = median(times(repeats, [kiln, "report", "before.csv", "after.csv"]))
    return [(f"`kiln report` on two files of {ROWS:,} rows", seconds, "s", 5)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dev", action="store_true", help="try the benchmark on dev builds; no goal then counts")
    options = parser.parse_args()
    repeats = 1 if options.dev else 7
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["KILN_CACHE_DIR"] = f"{folder}/cache"
        kiln, drivers = build(options.dev)
        rebuilds = rebuild(kiln, repeats)
        figures = interfaces(kiln, drivers, repeats) + report(kiln, repeats) + rebuilds
    print("| Job | Measured | Goal |\n| --- | --: | --: |")
    for label, value, unit, goal in figures:
        print(f"| {label} | {value:.3g} {unit} | {f'under {goal}' if goal else ''} |")
    return int(not options.dev and any(goal is not None and value >= goal for _, value, _, goal in figures))


if __name__ == "__main__":
    sys.exit(main())
