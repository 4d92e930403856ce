"""What `make install` brings. scripts/check-install tries the rest, on a whole system."""

import json
import os
import re
import shlex

import pytest

from programs import BATON, BATOND, BUILD, ROOT, build_setting, run

PREFIX = "usr/local"


def make(target, folder):
    run("make", "-C", BUILD, target, f"DESTDIR={folder}", f"prefix=/{PREFIX}", timeout=600)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def complete(line):
    """What bash offers for the last word of `line`, in which = stands apart as it does there."""
    script = f"""source {shlex.quote(str(ROOT))}/packaging/completion.bash
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _baton "$1" "${{COMP_WORDS[-1]}}"
        echo "${{COMPREPLY[*]}}" """
    environment = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}"}
    result = run("bash", "-c", script, "bash", *line.split(" "), env=environment, cwd=ROOT)
    assert result.stderr == ""
    return set(result.stdout.split())


def commands():
    listing = run(BATON, "--help").stdout.split("\n\n")[1]
    names = re.findall(r"^  ([a-z]\S*)", listing, re.MULTILINE)
    assert {"status", "failover-test"} <= set(names)
    return names


def options(*program):
    rows = re.findall(r"^ {2,6}(?:(-\w), )?(--?[a-z][\w-]*)", run(*program, "--help").stdout, re.M)
    names = {name for row in rows for name in row if name}
    assert {"-c", "--help"} <= names
    return names


def check_a_program_builds(prefix, folder):
    flags = run("pkg-config", "--define-prefix", "--cflags", "--libs", "baton",
                env={**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}).stdout
    assert f"-I{prefix}/include" in flags
    run(*build_setting("CC"), *build_setting("SANITIZE"), prefix / "share/doc/baton/examples/kv.c",
        "-o", folder / "kv", *shlex.split(flags))
    assert "[libbaton.so.0]" in run("readelf", "--dynamic", folder / "kv").stdout


def check_man_pages(prefix):
    def lacks(page, words):
        source = prefix / "share/man" / f"man{page[-1]}" / page
        result = run("groff", "-man", "-ww", "-k", "-Tutf8", "-P-cbou", "-rHY=0", source)
        assert result.stderr == ""
        assert "](" not in result.stdout and "|---" not in result.stdout
        return set(words) - set(re.findall(r"[\w-]+", result.stdout))

    assert not lacks("baton.1", set(commands()).union(*(options(BATON, c) for c in commands())))
    assert not lacks("batond.8", options(BATOND))
    settings = json.loads(run(BATOND, "--check", "--json", cwd=ROOT, env={}).stdout)["settings"]
    sections = [value for value in settings.values() if isinstance(value, dict)]
    assert not lacks("baton-hosts.5", set(settings).union(*sections))
    exported = re.findall(r"baton_\w+", (ROOT / "client/libbaton.map").read_text())
    assert exported and not lacks("libbaton.3", exported)


def check_unit(root, prefix):
    unit = prefix / "lib/systemd/system/baton.service"
    command = re.search(r"^ExecStart=(.*)", unit.read_text(), re.MULTILINE)[1].split()
    assert command[0] == f"/{PREFIX}/bin/batond"
    run(f"{root}{command[0]}", *command[1:], "-c", ROOT / "hosts.conf", "--check")


def test_install_brings_everything_and_uninstall_takes_it_away(tmp_path):
    root = tmp_path / "root"
    prefix = root / PREFIX
    make("install", root)
    assert files_in(prefix) >= {
        "bin/baton", "bin/batond", "include/baton.h", "lib/libbaton.so.0",
        "lib/sysusers.d/baton.conf", "lib/tmpfiles.d/baton.conf", "share/doc/baton/deploying.md",
        "share/bash-completion/completions/baton", "share/bash-completion/completions/batond",
        "share/baton/baton-alerts.yml",
    }
    check_a_program_builds(prefix, tmp_path)
    check_man_pages(prefix)
    check_unit(root, prefix)
    make("uninstall", root)
    assert files_in(root) == set()


def test_the_tarball_has_every_source_and_header(tmp_path):
    run("make", "-C", BUILD, "distdir", f"distdir={tmp_path}/dist", timeout=600)
    shipped = files_in(tmp_path / "dist")
    folders = {name.split("/")[0] for name in shipped if "/" in name}
    sources = {str(path.relative_to(ROOT)) for folder in folders
               for path in (ROOT / folder).rglob("*.[ch]") if "node_modules" not in path.parts}
    assert "include/baton.h" in sources
    assert sources - shipped == set()


def test_the_debian_package_asks_for_every_library_of_the_build():
    script = 'source scripts/lib.sh; echo "${BUILD_PACKAGES[@]}"'
    libraries = set(re.findall(r"lib\S+-dev", run("bash", "-c", script, cwd=ROOT).stdout))
    asked = re.findall(r"^ (lib\S+-dev),", (ROOT / "packaging/debian/control").read_text(), re.M)
    assert set(asked) == libraries - {"libc6-dev"}


def test_every_command_and_option_is_completed():
    assert complete("baton ") == set(commands())
    assert complete("batond -") == options(BATOND)
    for command in commands():
        assert complete(f"baton {command} -") == options(BATON, command)


@pytest.mark.parametrize("line, offers", [
    ("baton tr", {"transfer", "trim"}),
    ("baton --timeout 1s --json sta", {"status"}),
    ("baton --node = 1 local ", {"up", "down"}),
    ("baton local up ", set()),
    ("baton member ", {"list", "add", "remove"}),
    ("baton restore --check READ", {"README.md"}),
    ("baton read --from ", set()),
    ("baton -c hosts.c", {"hosts.conf"}),
    ("batond --config hosts.c", {"hosts.conf"}),
    ("baton append --file READ", {"README.md"}),
    ("baton lead -- batond", {"batond"}),
    ("baton lock batond", set()),
    ("baton lock job -- batond", {"batond"}),
    ("baton nonsense ", set()),
])
def test_completion_follows_the_line(line, offers):
    assert complete(line) == offers
