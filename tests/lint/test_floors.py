"""Each rule of scripts/floors.py, on a small tree that keeps it and on one that breaks it."""

from pathlib import Path

import pytest

import floors


@pytest.fixture(autouse=True)
def empty_tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def offences(files, allowed_cycles=None):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    return floors.check([], allowed_cycles or {})


def including(includer, header):
    return offences({includer: f'#include "{header}"', header: ""})


@pytest.mark.parametrize("includer, header", [
    ("daemon/a.c", "ports/redis/b.h"),
    ("ports/redis/a.c", "ports/b.h"),
    ("client/remote/a.c", "client/b.h"),
    ("client/a.c", "client/remote/b.h"),
    ("session/a.h", "include/b.h"),
    ("consensus/a.c", "consensus/private/b.h"),
    ("tests/unit/a.c", "consensus/private/b.h"),
])
def test_an_include_that_is_allowed(includer, header):
    assert including(includer, header) == []


@pytest.mark.parametrize("includer, header", [
    ("common/base/a.c", "net/b.h"),
    ("storage/a.h", "consensus/b.h"),
    ("cli/a.c", "daemon/b.h"),
    ("ports/redis/a.c", "ports/http/b.h"),
    ("ports/redis/a.c", "client/b.h"),
    ("ports/a.h", "ports/redis/b.h"),
    ("daemon/a.c", "tests/b.h"),
])
def test_an_include_that_does_not_go_down(includer, header):
    assert including(includer, header) == [
        f"{includer} includes {header}, which is not on a lower floor"]


def test_an_include_is_blamed_on_the_header_that_has_it():
    assert offences({"net/a.c": '#include "net/a.h"', "net/a.h": '#include "daemon/b.h"',
                     "daemon/b.h": ""}) == [
        "net/a.h includes daemon/b.h, which is not on a lower floor"]


@pytest.mark.parametrize("spelling", ['"../daemon/b.h"', "<daemon/b.h>"])
def test_the_spelling_of_an_include_does_not_hide_it(spelling):
    assert offences({"net/a.c": f"#include {spelling}", "daemon/b.h": ""}) == [
        "net/a.c includes daemon/b.h, which is not on a lower floor"]


def test_a_call_upwards_without_an_include():
    assert offences({"net/a.c": "void up(void); void a(void) { up(); }",
                     "daemon/b.c": "void up(void) {}"}) == [
        "net/a.c uses up of daemon/b.c, which is not on a lower floor"]


@pytest.mark.parametrize("folder", ["attic", "ports/gopher", "."])
def test_a_folder_without_a_floor(folder):
    assert offences({f"{folder}/a.c": ""}) == [
        f"{folder}/ has sources but no floor: give it one in scripts/floors.py"]


def test_a_private_header_outside_the_core():
    assert including("member/a.c", "consensus/private/b.h") == [
        "member/a.c brings the private consensus/private/b.h into member/"]


def test_a_private_header_behind_a_public_one():
    assert offences({"daemon/a.c": '#include "consensus/b.h"',
                     "consensus/b.h": '#include "private/c.h"', "consensus/private/c.h": ""}) == [
        "consensus/b.h brings the private consensus/private/c.h into daemon/"]


@pytest.mark.parametrize("folder", ["consensus", "election", "kv", "member", "session"])
def test_a_clock_behind_a_header(folder):
    assert offences({f"{folder}/a.c": '#include "common/b.h"',
                     "common/b.h": "#include <time.h>"}) == [
        f"{folder}/ must do no I/O, but gets /usr/include/time.h from common/b.h"]


STORAGE = {
    "storage/b.h": """
        struct files { int (*sync)(int); };
        int save(int fd), save_through(struct files *files), add(int a, int b);
        struct files *real_files(void);""",
    "storage/b.c": """
        #include <unistd.h>
        #include "storage/b.h"
        static int flush(int fd) { return fsync(fd); }
        static struct files table = {flush};
        int save(int fd) { return flush(fd); }
        int save_through(struct files *files) { return files->sync(1); }
        int add(int a, int b) { return a + b; }
        struct files *real_files(void) { return &table; }""",
}


def member_that_does(body):
    return offences({**STORAGE, "member/a.c": f"""
        #include <stdlib.h>
        #include "storage/b.h"
        void step(struct files *files) {{ {body}; }}"""})


def test_pure_functions_and_function_tables_are_no_io():
    assert member_that_does("free(malloc(add(1, 2))); files->sync(1); save_through(files)") == []


@pytest.mark.parametrize("body, route", [
    ('system("true")', "system"),
    ("save(1)", "save -> flush -> fsync"),
    ("files->sync = save", "save -> flush -> fsync"),
    ("real_files()->sync(1)", "real_files -> table -> flush -> fsync"),
])
def test_a_system_call_behind_functions(body, route):
    assert member_that_does(body) == [f"member/a.c must do no I/O, but reaches step -> {route}"]


CHAIN = {"net/a.c": "void b(void); void a(void) { b(); }",
         "net/b.c": "void c(void); void b(void) { c(); }"}
CYCLE = {**CHAIN, "net/c.c": "void a(void); void c(void) {} void other(void) { a(); }"}
CALLBACK = {**CHAIN, "net/c.c": "void a(void); void (*later)(void); void c(void) { later = a; }"}


def test_a_cycle():
    assert offences(CYCLE) == ["3 files call each other in a cycle:\n"
                               "    net/a.c -> net/b.c: b\n"
                               "    net/b.c -> net/c.c: c\n"
                               "    net/c.c -> net/a.c: a"]


def test_a_callback_makes_no_cycle():
    assert offences(CALLBACK) == []


def test_a_static_function_is_not_taken_for_its_namesake():
    assert offences({**CHAIN, "net/c.c": "static void a(void) {} void c(void) { a(); }"}) == []


def test_an_allowed_cycle():
    assert offences(CYCLE, {frozenset(CYCLE): "a reason"}) == []


def test_an_allowed_cycle_may_not_grow():
    assert "3 files call each other" in offences(CYCLE, {frozenset(CHAIN): "a reason"})[0]


def test_an_allowed_cycle_that_is_gone():
    assert offences(CALLBACK, {frozenset(CYCLE): "a reason"}) == [
        "ALLOWED_CYCLES lists what is not a cycle any more: net/a.c, net/b.c, net/c.c"]


def test_a_file_that_does_not_compile():
    (offence,) = offences({"net/a.c": '#include "gone.h"'})
    assert offence.startswith("net/a.c does not compile") and "gone.h" in offence


def test_a_tree_without_sources():
    assert "no sources" in offences({})[0]
