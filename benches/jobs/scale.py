#!/usr/bin/env python3
"""Compares runs over a million small shaders with runs over a few. Prints Markdown, and fails on a missed goal.

It makes its own inputs, which take 600 MB of the temporary folder. It is for Linux, with Python 3.11 or later.
"""

import argparse
import base64
import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

SMALL, LARGE, SMALL_REPEATS = 10_000, 1_000_000, 5
# More than a batch remembers, so that each of the hard links to them is compiled.
DISTINCT = 100_000
MOST_MEGABYTES, LEAST_THROUGHPUT = 500, 0.9
MARK = 0x5EED_0000
SOURCE = f"""#version 450
layout(local_size_x = 64) in;
layout(constant_id = 0) const uint seed = {MARK};
layout(binding = 0) buffer Data {{ vec4 data[]; }};
void main() {{
    vec4 value = data[gl_GlobalInvocationID.x ^ seed];
    data[gl_GlobalInvocationID.x] = vec4(normalize(value.xyz) * pow(value.w, 2.2), value.w);
}}
"""


class Run(NamedTuple):
    cpu_us: float
    """For each shader, as is `wall_us`."""
    wall_us: float
    megabytes: float


def write_files(module: bytes, count: int, place: Callable[[int], Path]) -> None:
    for index in range(count):
        path = place(index)
        if index % 1000 == 0:
            path.parent.mkdir(parents=True, exist_ok=True)
        if index < DISTINCT:
            path.write_bytes(module.replace(struct.pack("<I", MARK), struct.pack("<I", MARK + index)))
        else:
            os.link(place(index % DISTINCT), path)


def nested(module: bytes, count: int) -> None:
    write_files(module, count, lambda index: Path(f"in/{index // 50_000}/{index // 1000}/shader{index:07}.comp.spv"))


def flat(module: bytes, count: int) -> None:
    write_files(module, count, lambda index: Path(f"in/shader{index:07}.comp.spv"))


def archive(module: bytes, count: int) -> None:
    """One module, which each pipeline specialises."""
    packed = bytearray()
    for (word,) in struct.iter_unpack("<I", module):
        while word > 127:
            packed.append(word & 127 | 128)
            word >>= 7
        packed.append(word)
    Path("in").mkdir()
    with open("in/all.foz", "wb") as file:

        def record(tag: int, kind: str, number: int, value: object, tail: bytes = b"") -> None:
            body = json.dumps({"version": 6, kind: {f"{number:016x}": value}}).encode() + tail
            file.write(f"{tag:024x}{number:016x}".encode() + struct.pack("<4I", len(body), 1, 0, len(body)) + body)

        file.write(b"\x81FOSSILIZEDB\0\0\0\x06")
        code = {"varintOffset": 0, "varintSize": len(packed), "codeSize": len(module)}
        record(4, "shaderModules", 1, code, b"\0" + packed)
        one = f"{1:016x}"
        record(2, "setLayouts", 1, {"bindings": [{"binding": 0, "descriptorType": 7, "descriptorCount": 1}]})
        record(3, "pipelineLayouts", 1, {"setLayouts": [one]})
        for index in range(count):
            data = base64.b64encode(struct.pack("<I", MARK + index)).decode()
            constants = {"data": data, "mapEntries": [{"constantID": 0, "offset": 0, "size": 4}]}
            stage = {"stage": 32, "module": one, "name": "main", "specializationInfo": constants}
            # Hashes are in no order.
            record(7, "computePipelines", (index + 1) * 0x9E3779B97F4A7C15 % 2**64, {"layout": one, "stage": stage})


def run(command: list[str], count: int) -> Run:
    start = time.perf_counter()
    with subprocess.Popen([*command, "in", "--stats", "all.csv"], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        summary = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    assert status == 0 and summary.startswith(f"compiled {count} pipelines") and "reused" not in summary, summary
    with open("all.csv", "rb") as rows:
        assert sum(1 for _ in rows) == count + 1
    return Run(1e6 * (usage.ru_utime + usage.ru_stime) / count, 1e6 * wall / count, usage.ru_maxrss * 1024 / 1e6)


def measure(command: list[str], make: Callable[[bytes, int], None], module: bytes, count: int) -> Run:
    """The median of several runs for a small count."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        make(module, count)
        os.sync()
        runs = sorted(run(command, count) for _ in range(SMALL_REPEATS if count == SMALL else 1))
        return runs[len(runs) // 2]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kiln", type=Path, help="a release build of the command")
    parser.add_argument("options", nargs=argparse.REMAINDER, help="for `kiln compile`, such as -j 1")
    given = parser.parse_args()
    command = [str(given.kiln.resolve()), "compile", *given.options]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.comp").write_text(SOURCE)
        subprocess.run([*command[:2], "a.comp", "-qo.", "--emit=spirv", "--no-cache"], cwd=folder, check=True)
        module = Path(folder, "gfx1030/a.comp.spv").read_bytes()
    print("| Input | CPU, us a shader | Throughput by CPU time | By wall time | Peak memory |")
    print("| --- | --: | --: | --: | --: |")
    is_met = True
    for label, make in [
        ("Files in nested folders", nested),
        ("Files in one folder", flat),
        ("Pipelines in one archive", archive),
    ]:
        small, large = (measure(command, make, module, size) for size in (SMALL, LARGE))
        by_cpu, by_wall = small.cpu_us / large.cpu_us, small.wall_us / large.wall_us
        figures = f"{large.cpu_us:.1f} | {by_cpu:.0%} | {by_wall:.0%} | {large.megabytes:.0f} MB"
        print(f"| {label} | {figures} |", flush=True)
        is_met &= by_cpu >= LEAST_THROUGHPUT and large.megabytes < MOST_MEGABYTES
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
