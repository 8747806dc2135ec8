"""Compiles a corpus in shards on Dask's `distributed`, and merges their statistics. `kiln-cluster` is its command.

Each task is one `kiln compile --shard I/N` in a process of its own, so a crash costs one try and no worker.
"""

import argparse
import csv
import io
import os
import re
import subprocess
import sys
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ._native import is_input_name

EXAMPLES = """examples:
  kiln-cluster corpus --stats all.csv
  kiln-cluster /data/corpus --stats all.csv --scheduler tcp://head:8786 --shards 500 -- -t gfx1100 -o /data/out"""

# With several for each thread, a slow shard or a lost worker delays little.
SHARDS_PER_THREAD = 4
LOOPBACK = "127.0.0.1"


class ShardError(Exception):
    """A shard did not finish in any of its tries."""


@dataclass(frozen=True)
class Results:
    """The statistics of `kiln compile`. Merged rows are sorted by name, stage and target."""

    header: list[str]
    rows: list[list[str]]
    messages: list[str]
    """Each failure and warning, once."""
    all_compiled: bool

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        """The file appears whole or not at all."""
        target = Path(path)
        # A device or a pipe is written in place. A pipe has no real path.
        if target.exists() and not target.is_file():
            self._write(target)
            return
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".kiln-{uuid.uuid4().hex}.tmp")
        try:
            self._write(partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def _write(self, path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([self.header, *self.rows])


def _compile_shard(arguments: list[str], shard: str, folder: str) -> Results:
    command = [sys.executable, "-P", "-m", "shaderkiln", "compile", "--shard", shard, "--quiet"]
    command += ["--stats", "-", "--stats-format", "csv", *arguments]
    run = subprocess.run(command, cwd=folder if os.path.isdir(folder) else None, capture_output=True, check=False)
    log = run.stderr.decode(errors="replace")
    # A message goes on over its indented lines.
    messages = [message for message in re.split(r"\n(?=\S)", log.rstrip()) if message]
    if run.returncode not in (0, 1) or not run.stdout or any(message.startswith("error: ") for message in messages):
        raise ShardError(f"shard {shard} ended with status {run.returncode}\n{log}".rstrip())
    header, *rows = csv.reader(io.StringIO(run.stdout.decode(), newline=""))
    return Results(header, rows, messages, run.returncode == 0)


def compile_sharded(
    paths: Sequence[str | os.PathLike[str]],
    options: Sequence[str] = (),
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    shards: int | None = None,
    threads_per_shard: int = 1,
    retries: int = 2,
    progress: Callable[[int, int], object] | None = None,
) -> Results:
    """Compiles `paths` with the `options` of `kiln compile`. Every worker must see the same files there.

    Without a `scheduler`'s address it starts `workers` processes on this machine, which listen on loopback only.
    `progress` gets the number of finished shards and of all. Inputs that fail are in the results' messages.
    """
    if isinstance(paths, str) or isinstance(options, str):
        raise TypeError("paths and options are lists")
    if shards is not None and shards < 1:
        raise ValueError("there must be at least one shard")
    # The package works without this extra, and workers import this module for each task.
    from distributed import Client, KilledWorker, LocalCluster, as_completed

    arguments = ["-j", str(threads_per_shard), *options, "--", *(os.fspath(path) for path in paths)]
    with ExitStack() as stack:
        if scheduler is None:
            cluster = LocalCluster(
                n_workers=workers or os.cpu_count(),
                threads_per_worker=1,
                host=LOOPBACK,
                dashboard_address=f"{LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
            )
            scheduler = stack.enter_context(cluster).scheduler_address
        client = stack.enter_context(Client(scheduler, set_as_default=False))
        if shards is None:
            client.wait_for_workers(1)
            shards = SHARDS_PER_THREAD * sum(client.nthreads().values())
        names = {
            client.submit(_compile_shard, arguments, name, os.getcwd(), retries=retries, pure=False): name
            for name in (f"{index + 1}/{shards}" for index in range(shards))
        }
        # By shard, so that one which ran twice counts once.
        parts: dict[str, Results] = {}
        for future in as_completed(names, loop=client.loop):
            try:
                parts[names[future]] = future.result()
            except KilledWorker as error:
                raise ShardError(f"shard {names[future]}: {error}") from error
            future.release()
            if progress:
                progress(len(parts), shards)
    ordered = [parts[name] for name in names.values()]
    return Results(
        header=ordered[0].header,
        rows=sorted((row for part in ordered for row in part.rows), key=lambda row: row[:3]),
        # What the search cannot read, every shard reports.
        messages=sorted({message for part in ordered for message in part.messages}),
        all_compiled=all(part.all_compiled for part in ordered),
    )


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("expected a number from 1 up")
    return int(text)


def _show_progress(done: int, total: int) -> None:
    print(f"\r{done}/{total} shards", end="\n" if done == total else "", file=sys.stderr, flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="kiln-cluster",
        description="Compile a corpus in shards on Dask. What follows -- goes to `kiln compile`.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("paths", nargs="+", metavar="PATH", help="files and folders, which every worker must see")
    parser.add_argument("--stats", required=True, metavar="FILE", help="where the merged CSV goes")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--scheduler", metavar="ADDRESS", help="a running scheduler (default: start one here)")
    where.add_argument("--workers", type=_positive, metavar="N", help="local workers (default: one for each core)")
    parser.add_argument("--shards", type=_positive, metavar="N", help="default: four for each worker thread")
    parser.add_argument("--threads-per-shard", type=_positive, default=1, metavar="N", help="default: 1")
    parser.add_argument("--retries", type=int, default=2, metavar="N", help="of a shard that crashes (default: 2)")
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    given = vars(parser.parse_args(words[:split]))
    stats = given.pop("stats")
    if is_input_name(stats):
        parser.error(f"--stats names a file to write, but {stats} is a shader's name")
    try:
        progress = _show_progress if sys.stderr.isatty() else None
        results = compile_sharded(options=words[split + 1 :], progress=progress, **given)
        for message in results.messages:
            print(message, file=sys.stderr)
        # A misspelt path must not cost the earlier statistics.
        if not results.rows:
            verb = "found" if results.all_compiled else "compiled"
            raise ShardError(f"{verb} no shaders in {', '.join(given['paths'])}")
        results.write_csv(stats)
    except ModuleNotFoundError as error:
        print(f"error: {error}; install the package with its extra, shaderkiln[cluster]", file=sys.stderr)
        return 2
    except (ShardError, OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    print(f"compiled {len(results.rows)} shaders{'' if results.all_compiled else '; some inputs failed'}")
    return 0 if results.all_compiled else 1
