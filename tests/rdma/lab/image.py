"""The guests' kernel and initramfs, made once from the distribution's packages and cached."""

import fcntl
import hashlib
import lzma
import os
import platform
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .errors import Unavailable

INIT = Path(__file__).with_name("init.sh")
TSC_METER = Path(__file__).with_name("tsc_khz.c")
KERNEL_METAPACKAGES = ["linux-image-amd64", "linux-image-generic"]  # Debian's, then Ubuntu's
MODULES = ["virtio_pci", "virtio_net", "virtio_blk", "virtio_console", "9pnet_virtio", "9p",
           "crc32c_generic", "ext4", "veth", "crc32_generic", "ib_uverbs", "rdma_rxe", "rdma_ucm",
           "nf_tables", "nft_numgen"]
DECOMPRESSORS = {".ko": "cat", ".xz": "xzcat", ".zst": "zstdcat"}


@dataclass(frozen=True)
class Image:
    kernel: Path
    initramfs: Path
    tsc_khz: int  # this host's, which an emulated processor passes on to its guest


def tool(name: str) -> str:
    """The path of a program, which may be in a folder that only root has on its PATH."""
    path = shutil.which(name, path=os.environ.get("PATH", "") + ":/usr/sbin:/sbin")
    if path is None:
        raise Unavailable(f"{name} is missing: install the packages in tests/rdma/packages")
    return path


def prepare() -> Image:
    if platform.machine() != "x86_64":
        raise Unavailable("the guests run this host's programs, and need it to be x86-64")
    for name in ["qemu-system-x86_64", "setpriv", "mke2fs", "rdma"]:
        tool(name)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "baton" / "rdma-lab"
    cache.mkdir(parents=True, exist_ok=True)
    sources = b"".join(path.read_bytes() for path in (INIT, TSC_METER, Path(__file__)))
    recipe = hashlib.sha256(sources).hexdigest()[:16]
    folder = cache / recipe
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache) as work:
                _make(Path(work), cache).rename(folder)
    return Image(folder / "kernel", folder / "initramfs", int(_run(str(folder / "tsc_khz"))))


def _make(work: Path, cache: Path) -> Path:
    tree = work / "packages"
    for package in _download_kernel(cache):
        _run("dpkg-deb", "-x", package, tree)
    result = work / "image"
    result.mkdir()
    kernel = next(tree.glob("boot/vmlinuz-*"))
    (result / "kernel").write_bytes(_unpacked(kernel.read_bytes()))
    _run("cc", "-O2", TSC_METER, "-o", result / "tsc_khz")

    root = work / "root"
    for name in ["bin", "dev", "guest", "host", "lab", "modules", "proc", "sys"]:
        (root / name).mkdir(parents=True)
    shutil.copy(_static_busybox(), root / "bin" / "busybox")
    shutil.copyfile(INIT, root / "init")
    (root / "init").chmod(0o755)
    for order, module in enumerate(_modules(tree, kernel.name.removeprefix("vmlinuz-"))):
        target = root / "modules" / f"{order:02}-{module.name.split('.')[0]}.ko"
        target.write_bytes(_run(DECOMPRESSORS[module.suffix], module))

    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    archive = _run("cpio", "-o", "-H", "newc", "-R", "0:0", cwd=root, stdin=names.encode())
    (result / "initramfs").write_bytes(archive)
    return result


def _download_kernel(cache: Path) -> list[Path]:
    """The kernel's package files. They are unpacked, never installed."""
    folder = cache / "downloads"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=cache) as work:
            files = Path(work) / "files"
            files.mkdir()
            _run("apt-get", "download", *_kernel_packages(), cwd=files)
            files.rename(folder)
    return sorted(folder.glob("*.deb"))


def _kernel_packages() -> list[str]:
    for name in KERNEL_METAPACKAGES:
        if packages := _kernel_dependencies(name):
            return sorted(packages.union(*map(_kernel_dependencies, packages)))
    raise Unavailable("apt knows of no kernel package: run apt-get update")


def _kernel_dependencies(package: str) -> set[str]:
    listing = subprocess.run([tool("apt-cache"), "depends", package], capture_output=True,
                             text=True, env={**os.environ, "LC_ALL": "C"}).stdout
    return set(re.findall(r"^ +Depends: (linux-(?:image|modules)(?:-extra)?-\d\S+)", listing, re.M))


def _unpacked(kernel: bytes) -> bytes:
    """Debian's kernel also boots as plain ELF, which spares each guest seconds of unpacking."""
    start = kernel.find(b"\xfd7zXZ\0\0")
    return lzma.LZMADecompressor().decompress(kernel[start:]) if start >= 0 else kernel


def _modules(tree: Path, version: str) -> list[Path]:
    """The files of MODULES and of all that they depend on, in loading order."""
    base = tree if (tree / "lib" / "modules").exists() else tree / "usr"
    _run("depmod", "-b", base, version)
    listing = _run("modprobe", "-C", os.devnull, "-d", base, "-S", version, "--show-depends", "-a",
                   *MODULES).decode()
    paths = re.findall(r"^insmod (.+?) *$", listing, re.M)
    return [Path(path) for path in dict.fromkeys(paths)]


def _static_busybox() -> str:
    path = tool("busybox")
    if subprocess.run([tool("ldd"), path], capture_output=True).returncode == 0:
        raise Unavailable(f"{path} needs shared libraries: install busybox-static")
    return path


def _run(name: str, *arguments: str | Path, cwd: Path | None = None, stdin: bytes = b"") -> bytes:
    result = subprocess.run([tool(name), *arguments], cwd=cwd, input=stdin, capture_output=True)
    if result.returncode != 0:
        raise Unavailable(f"cannot make the guests' image: {name} says: {result.stderr.decode()}")
    return result.stdout
