"""Keeps every Python process of a test on loopback. Left alone, Dask finds its address by aiming at a public one."""

import os
import sys
from typing import Any


def _check(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("socket.bind", "socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
        with open(os.environ["KILN_TEST_HOSTS"], "a", encoding="utf-8") as log:
            print(host or "every interface", file=log)
        if host != "127.0.0.1":
            raise PermissionError(f"{host} is not loopback")


sys.addaudithook(_check)
