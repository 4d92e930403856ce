"""Checks the floors of docs/internals/architecture.md.

Run it from the root; arguments go to the compiler.

It compiles the product without optimisation, and judges the headers that the compiler opened and
the symbols that each function in the objects refers to.
"""

import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

FLOORS = {
    "examples": 6,
    "cli": 5, "daemon": 5,
    "client": 4, "ports": 4, "ports/etcd": 4, "ports/http": 4, "ports/native": 4, "ports/redis": 4,
    "member": 3, "session": 3,
    "consensus": 2, "election": 2, "kv": 2, "fabric": 2, "net": 2, "storage": 2,
    "common": 1,
    "include": 0,
}
NO_IO = {"consensus", "election", "kv", "member", "session"}
PRIVATE = "consensus/private/"

# All the files of a cycle, and why a reader would lose if it were broken.
ALLOWED_CYCLES: dict[frozenset[str], str] = {}

# What NO_IO may reach outside the project. Whatever is not listed has to be thought about first.
PURE_HEADERS = {
    "assert.h", "errno.h", "inttypes.h", "limits.h", "stdalign.h", "stdarg.h", "stdatomic.h",
    "stdbool.h", "stddef.h", "stdint.h", "stdlib.h", "string.h", "queue.h", "tree.h", "xxhash.h",
}
PURE_SYMBOLS = [
    "aligned_alloc", "calloc", "free", "malloc", "posix_memalign", "realloc", "reallocarray",
    "bsearch", "qsort", "memchr", "memcmp", "memcpy", "memmove", "memset",
    "strcasecmp", "strchr", "strcmp", "strcpy", "strcspn", "strerror", "strerror_r", "strlen",
    "strncasecmp", "strncmp", "strnlen", "strrchr", "strspn", "strstr", "strtol", "strtoull",
    "snprintf", "vsnprintf", "__isoc99_sscanf", "__errno_location",
    "XXH*", "crypto_generichash*",
    "abort", "__assert_fail", "__stack_chk_*",
    "_GLOBAL_OFFSET_TABLE_", "__popcount*", "__aarch64_*",
]

# A section for each function and variable, so that a relocation says who refers to a symbol.
COMPILER = ["gcc", "-std=c11", "-D_GNU_SOURCE", '-DPACKAGE_VERSION="0"', "-I.", "-Iinclude", "-w",
            "-H", "-pipe", "-O0", "-fPIC", "-ffunction-sections", "-fdata-sections"]
# In such code these mark a call. Taking an address, as for a callback, has other kinds.
CALL_RELOCATIONS = {"R_X86_64_PLT32", "R_AARCH64_CALL26", "R_AARCH64_JUMP26"}

Node = TypeVar("Node", bound=Hashable)


class Symbol(NamedTuple):
    file: str  # empty if the project does not define it
    name: str


@dataclass
class Source:
    """What the compiler found in one .c or .h file."""

    path: str
    # For each header, the includes that lead to it, from this file on. A system one's is absolute.
    includes: list[list[str]] = field(default_factory=list)
    exports: set[str] = field(default_factory=set)
    defines: set[str] = field(default_factory=set)
    uses: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    calls: set[str] = field(default_factory=set)


class CannotCompile(Exception):
    pass


def find_sources() -> list[str]:
    tops = [top for top in Path().iterdir() if not any(
        fnmatchcase(top.name, other) for other in ("tests", "build", "build-*", "baton-*", ".*"))]
    paths = [path for top in tops for path in (top, *top.rglob("*"))]
    return sorted(str(path) for path in paths if path.suffixes in ([".c"], [".h"]))


def read_includes(source: Source, listing: str) -> None:
    """`gcc -H` lists each header behind as many dots as it is deep."""
    chain = [source.path]
    for line in listing.splitlines():
        dots, _, header = line.partition(" ")
        if set(dots) == {"."}:
            chain = [*chain[:len(dots)], os.path.normpath(header)]
            if not any(os.path.isabs(includer) for includer in chain[:-1]):
                source.includes.append(chain)


def read_object(source: Source, listing: str) -> None:
    """`objdump -tr` lists the symbols, and then each section's relocations."""
    owners: dict[str, str] = {}  # of sections
    user = ""
    for line in listing.splitlines():
        words = line.split()
        if "\t" in line:
            _, *flags, section = line.partition("\t")[0].split()
            if "F" in flags or "O" in flags:
                owners[section] = words[-1]
                source.defines.add(words[-1])
                if "l" not in flags:
                    source.exports.add(words[-1])
        elif line.startswith("RELOCATION RECORDS FOR"):
            user = owners.get(words[-1].strip("[]:"), "")
        elif user and len(words) == 3 and words[1].startswith("R_"):
            target = words[2].replace("-", "+").partition("+")[0]
            target = owners.get(target, target)
            if not target.startswith("."):  # else it is a literal or a label
                source.uses[user].add(target)
            if words[1] in CALL_RELOCATIONS:
                source.calls.add(target)


def examine(flags: Sequence[str], path: str) -> Source:
    source = Source(path)
    is_header = path.endswith(".h")
    with tempfile.TemporaryDirectory() as scratch:
        output = f"{scratch}/output.o"
        compiled = subprocess.run(
            [*COMPILER, *flags, "-M" if is_header else "-c", path, "-o", output],
            capture_output=True, text=True)
        if compiled.returncode != 0:
            errors = [line for line in compiled.stderr.splitlines() if "error" in line]
            raise CannotCompile("\n".join([f"{path} does not compile", *errors]))
        read_includes(source, compiled.stderr)
        if not is_header:
            read_object(source, subprocess.check_output(
                ["objdump", "-tr", output], text=True, env={**os.environ, "LC_ALL": "C"}))
    return source


def examine_all(paths: Sequence[str], flags: Sequence[str]) -> list[Source]:
    """A header needs a run of its own only if no .c file of its folder has opened it."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        units = list(pool.map(partial(examine, flags), (p for p in paths if p.endswith(".c"))))
        seen = {path for unit in units for *_, path in [[unit.path], *unit.includes]
                if folder_of(path) == folder_of(unit.path)}
        return [*units, *pool.map(partial(examine, flags), (p for p in paths if p not in seen))]


class Product:
    """The sources, with their symbols joined as the linker would."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self.sources = {source.path: source for source in sources}
        self.exporters = defaultdict(list)
        for source in self.sources.values():
            for name in source.exports:
                self.exporters[name].append(source.path)

    def resolve(self, source: Source, name: str) -> Symbol:
        if name in source.defines:
            return Symbol(source.path, name)
        # Two programs may each have a function of one name.
        files = self.exporters.get(name, [""])
        return Symbol(max(files, key=lambda file: may_use(source.path, file)), name)

    def used_by(self, symbol: Symbol) -> list[Symbol]:
        if not symbol.file:
            return []
        source = self.sources[symbol.file]
        return [self.resolve(source, name) for name in sorted(source.uses.get(symbol.name, ()))]


def folder_of(path: str) -> str:
    """As FLOORS would name it. Only under ports/ does a subfolder count by itself."""
    folders = path.split("/")[:-1]
    return "/".join(folders[:2] if folders[:1] == ["ports"] else folders[:1]) or "."


def may_use(user: str, used: str) -> bool:
    upper, lower = folder_of(user), folder_of(used)
    if upper == lower or upper.startswith(f"{lower}/"):
        return True
    return upper in FLOORS and lower in FLOORS and FLOORS[lower] < FLOORS[upper]


def routes(start: Node, successors: Callable[[Node], Iterable[Node]]) -> dict[Node, list[Node]]:
    """A shortest route to all that can be reached from `start`."""
    found = {start: [start]}
    queue = [start]
    for node in queue:
        for successor in successors(node):
            if successor not in found:
                found[successor] = [*found[node], successor]
                queue.append(successor)
    return found


def check_floors(product: Product) -> Iterator[str]:
    for path, source in product.sources.items():
        if folder_of(path) not in FLOORS:
            yield f"{folder_of(path)}/ has sources but no floor: give it one in scripts/floors.py"
            continue
        for *_, includer, header in source.includes:
            if not os.path.isabs(header) and not may_use(includer, header):
                yield f"{includer} includes {header}, which is not on a lower floor"
        # A declaration needs no header.
        included = {folder_of(chain[-1]) for chain in source.includes}
        for name in set().union(*source.uses.values()):
            file = product.resolve(source, name).file
            if file and not may_use(path, file) and folder_of(file) not in included:
                yield f"{path} uses {name} of {file}, which is not on a lower floor"


def check_private(product: Product) -> Iterator[str]:
    for path, source in product.sources.items():
        for *_, includer, header in source.includes:
            if (header.startswith(PRIVATE) and not includer.startswith(PRIVATE)
                    and folder_of(path) != folder_of(PRIVATE)):
                yield f"{includer} brings the private {header} into {folder_of(path)}/"


def check_no_io(product: Product) -> Iterator[str]:
    for path, source in product.sources.items():
        if folder_of(path) not in NO_IO:
            continue
        for *_, includer, header in source.includes:
            if os.path.isabs(header) and os.path.basename(header) not in PURE_HEADERS:
                yield f"{folder_of(path)}/ must do no I/O, but gets {header} from {includer}"
        # What another file of NO_IO does is reported there.
        for user in source.uses:
            for used in product.used_by(Symbol(path, user)):
                route = folder_of(used.file) not in NO_IO and route_to_io(product, used)
                if route:
                    yield f"{path} must do no I/O, but reaches {' -> '.join([user, *route])}"


def route_to_io(product: Product, start: Symbol) -> list[str]:
    for symbol, route in routes(start, product.used_by).items():
        if not symbol.file and not any(fnmatchcase(symbol.name, pure) for pure in PURE_SYMBOLS):
            return [step.name for step in route]
    return []


def check_cycles(product: Product, allowed: Mapping[frozenset[str], str]) -> Iterator[str]:
    calls: dict[str, dict[str, list[str]]] = {path: {} for path in product.sources}
    for path, source in product.sources.items():
        for name in sorted(source.calls):
            callee = product.resolve(source, name).file
            if callee not in ("", path):
                calls[path].setdefault(callee, []).append(name)

    reach = {path: routes(path, calls.__getitem__) for path in calls}
    groups = {frozenset(other for other in reach[path] if path in reach[other]) for path in calls}
    cycles = {files for files in groups if len(files) > 1}
    for files in cycles - allowed.keys():
        yield "\n    ".join([f"{len(files)} files call each other in a cycle:", *(
            f"{caller} -> {callee}: {', '.join(names)}" for caller in sorted(files)
            for callee, names in sorted(calls[caller].items()) if callee in files)])
    for files in allowed.keys() - cycles:
        yield f"ALLOWED_CYCLES lists what is not a cycle any more: {', '.join(sorted(files))}"


def check(flags: Sequence[str], allowed_cycles: Mapping[frozenset[str], str]) -> list[str]:
    """What is wrong with the tree in the current folder."""
    paths = find_sources()
    if not paths:
        return ["there are no sources here: run this from the project's root"]
    try:
        product = Product(examine_all(paths, flags))
    except CannotCompile as failure:
        return [str(failure)]
    checks = (check_floors(product), check_private(product), check_no_io(product),
              check_cycles(product, allowed_cycles))
    return [offence for offences in checks for offence in sorted(set(offences))]


def main() -> int:
    offences = check(sys.argv[1:], ALLOWED_CYCLES)
    for offence in offences:
        print(offence)
    return 1 if offences else 0


if __name__ == "__main__":
    sys.exit(main())
