"""Compiles `corpus` on a scheduler and two workers, each a process, and kills one worker while it has shards."""

import json
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from distributed import Client

from shaderkiln.cluster import compile_sharded

SHARDS = 16
COMMON = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file scheduler.json"


def main(stack: ExitStack) -> None:
    def start(arguments: str) -> subprocess.Popen[bytes]:
        command = [str(Path(sys.executable).with_name("dask")), *arguments.split(), *COMMON.split()]
        process = stack.enter_context(subprocess.Popen(command, stdout=sys.stderr))
        stack.callback(process.kill)
        return process

    start("scheduler --port 0")
    victim, _ = (start(f"worker --no-nanny --nthreads 1 --name {name}") for name in ["victim", "survivor"])
    client = stack.enter_context(Client(scheduler_file="scheduler.json", timeout=300))
    client.wait_for_workers(2, timeout=300)
    about = client.scheduler_info()
    address = next(address for address, worker in about["workers"].items() if worker["name"] == "victim")
    steps: list[int] = []
    interrupted: list[str] = []

    def progress(done: int, total: int) -> None:
        steps.append(done)
        if done == 2:
            victim.send_signal(signal.SIGSTOP)
            interrupted.extend(client.processing()[address])
            victim.kill()

    results = compile_sharded(["corpus"], scheduler=about["address"], shards=SHARDS, progress=progress)
    results.write_csv("merged.csv")
    left = len(client.nthreads())
    print(json.dumps({"steps": steps, "interrupted": interrupted, "workers": left, "messages": results.messages}))


if __name__ == "__main__":
    with ExitStack() as resources:
        main(resources)
