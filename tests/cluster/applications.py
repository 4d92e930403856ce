"""Building and running programs that use Baton as an application would."""

import contextlib
import importlib.util
import os
import re
import subprocess
from pathlib import Path
from typing import Any, Iterator, Sequence

import pytest

from programs import BUILD, ROOT, build_setting, run, tethered
from scratch import Cluster

LIBRARIES = BUILD / ".libs"

needs_redis_py = pytest.mark.skipif(importlib.util.find_spec("redis") is None,
                                    reason="python3-redis is missing")


def compile_program(source: Path, folder: Path, *flags: str) -> Path:
    program = folder / source.stem
    run(*build_setting("CC"), *build_setting("SANITIZE"), "-Wall", "-Wextra", "-Werror", "-pthread",
        *flags, f"-I{ROOT / 'include'}", source, "-o", program,
        f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-lbaton")
    return program


def environment(cluster: Cluster) -> dict[str, str]:
    return {**os.environ, "BATON_HOSTS": str(cluster.hosts_file)}


@contextlib.contextmanager
def running(command: Sequence[object], output: Path,
            **options: Any) -> Iterator["subprocess.Popen[str]"]:
    with output.open("w") as file, subprocess.Popen(tethered(command), stdin=subprocess.PIPE,
                                                    stdout=file, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def manual_examples(page: str, folder: Path) -> Iterator[Path]:
    """Compiles the C examples of a page in docs/coding, each as it is asked for."""
    manual = (ROOT / "docs/coding" / page).read_text()
    for number, example in enumerate(re.findall(r"```c\n(.*?)```", manual, re.DOTALL)):
        source = folder / f"example{number}.c"
        source.write_text(example)
        yield compile_program(source, folder)
