# shellcheck shell=bash
# What the scripts share: installing packages and building. Source it from the project's root.

# Debian's own interpreter, which is the one that sees Debian's python3-* packages.
export PYTHON=/usr/bin/python3
export PYTHONDONTWRITEBYTECODE=1

BUILD_PACKAGES=(gcc libc6-dev make autoconf automake libtool lowdown pkg-config libbsd-dev
    libfabric-dev libibverbs-dev libinih-dev libjansson-dev libmicrohttpd-dev libnghttp2-dev
    libprotobuf-c-dev librdmacm-dev libsodium-dev libssl-dev libuv1-dev libxxhash-dev
    protobuf-c-compiler)

heading() {
    printf '\n== %s\n' "$*"
}

complain() {
    printf '%s: %s\n' "$0" "$*" >&2
}

die() {
    complain "$@"
    exit 1
}

in_ci() {
    [[ ${CI:-} == true ]]
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1 </dev/null) && return
    printf '%s\n' "$output" >&2
    return 1
}

# Leaves this shell, and all that it starts, only the time that nothing else wants. At a mere low
# priority, a compiler finishes its time slice before a daemon that has just woken may run.
take_idle_time() {
    renice -n 19 -p "$BASHPID" >/dev/null
    chrt --idle --pid 0 "$BASHPID" 2>/dev/null || true
}

# end_tree PID: ends a background job of ours with all below it, since those ignore an interrupt.
end_tree() {
    local children child
    children=$(cat /proc/"$1"/task/*/children 2>/dev/null)
    kill "$1" 2>/dev/null
    for child in $children; do
        end_tree "$child"
    done
}

# Also true for a name that an installed package provides, as pkgconf does pkg-config.
is_installed() {
    dpkg-query --show --showformat '${db:Status-Status} ${Package}, ${Provides},\n' |
        grep -E "^installed( .*,)? ${1//+/[+]}( \(|,)" >/dev/null
}

apt_get() {
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -o DPkg::Lock::Timeout=120 "$@"
}

# need_packages NAME...: installs those that are missing. Scripts that run side by side take turns.
need_packages() {
    mkdir -p build
    { flock 9 && install_missing "$@"; } 9>build/packages.lock
}

# Without dpkg it can only name them.
install_missing() {
    if ! command -v dpkg-query >/dev/null; then
        complain "this is not Debian or Ubuntu; going on as if it had the likes of: $*"
        return 0
    fi
    local name missing=()
    for name; do
        is_installed "$name" || missing+=("$name")
    done
    ((${#missing[@]} > 0)) || return 0

    echo "Installing missing packages: ${missing[*]}"
    if ((EUID == 0)) || command -v sudo >/dev/null; then
        # One unreachable source fails the update, though the others may be all that is needed.
        apt_get update || true
        apt_get install --yes --no-install-recommends "${missing[@]}" && return
    fi
    complain "could not install them; as root, run: apt-get install ${missing[*]}"
    return 1
}

need_lab_packages() {
    local packages
    mapfile -t packages < <(grep -Eo '^[a-z0-9][^ #]*' tests/rdma/packages)
    need_packages "${packages[@]}"
}

# need_unpacked PACKAGE PROGRAM: the package would start a server, so only build/PROGRAM is taken.
need_unpacked() {
    local package=$1 program=$2
    command -v "$program" >/dev/null || [[ -x build/$program ]] && return
    echo "Unpacking $program from the $package package"
    local work status=0
    work=$(mktemp -d) || return
    # The lists are missing or old on a machine that had every package already.
    { env -C "$work" apt-get download "$package" >/dev/null 2>&1 ||
        { apt_get update; quietly env -C "$work" apt-get download "$package"; }; } &&
        dpkg-deb --fsys-tarfile "$work"/*.deb | tar -x -C "$work" "./usr/bin/$program" &&
        mkdir -p build && mv "$work/usr/bin/$program" "build/$program" || status=1
    rm -rf "$work"
    return "$status"
}

# etcd's server as the control, and its clients.
need_etcd() {
    need_packages etcd-client python3-grpcio python3-protobuf && need_unpacked etcd-server etcd
}

# unpack_packages FOLDER PACKAGE...: makes the folder, with their files and a list of "versions".
unpack_packages() {
    local folder=$1 package
    echo "Unpacking in $folder: ${*:2}"
    rm -rf "$folder.new" && mkdir "$folder.new" || return
    local download=(env -C "$folder.new" apt-get download "${@:2}")
    "${download[@]}" &>/dev/null || { apt_get update; quietly "${download[@]}"; } || return
    for package in "$folder.new"/*.deb; do
        dpkg-deb --extract "$package" "$folder.new" || return
        dpkg-deb --show "$package" >>"$folder.new/versions" && rm "$package" || return
    done
    mv "$folder.new" "$folder"
}

# Prints where the sources are, as seen from a folder under build/.
prepare_sources() {
    if [[ ! -f configure || ! -f Makefile.in ]]; then
        quietly autoreconf --install || return
    fi
    if [[ ! -f config.status ]]; then
        echo ../..
        return
    fi
    # Autoconf cannot build elsewhere from a tree that is itself configured, so use a clean copy.
    if ! quietly make distdir distdir=build/source; then
        complain "the source tree is configured and cannot be copied: run 'make distclean' first"
        return 1
    fi
    echo ../source
}

# configure_build release|asan|tsan|ofi: configures build/NAME, unless it already is in the same way.
configure_build() {
    local folder=build/$1 options=() sources
    case $1 in
    release) ! in_ci || options=(--enable-werror 'CFLAGS=-g1 -O2') ;;
    asan) options=('--enable-sanitize=address,undefined' 'CFLAGS=-g1 -O1') ;;
    tsan) options=(--enable-sanitize=thread 'CFLAGS=-g1 -O1') ;;
    ofi) options=(--enable-werror --disable-lto "OFI_CFLAGS=-I$PWD/build/libfabric/include") ;;
    esac
    mkdir -p build
    sources=$(prepare_sources) || return

    # Installing Check changes what configure finds.
    local recipe
    recipe="$PWD $sources ${options[*]} $(pkg-config --modversion check 2>/dev/null)"
    [[ -f $folder/recipe && $(<"$folder/recipe") == "$recipe" ]] && return
    rm -rf "$folder"
    mkdir "$folder"
    # libtool is a long script that runs for every file, and bash is slow to read it.
    quietly env -C "$folder" CONFIG_SHELL=/bin/sh "$sources/configure" "${options[@]}" || return
    echo "$recipe" >"$folder/recipe"
}

# build release|asan|tsan|ofi [MAKE ARGUMENT...]: builds in build/NAME.
build() {
    need_packages "${BUILD_PACKAGES[@]}" || return
    echo "Building in build/$1"
    # Different builds go side by side, unless prepare_sources has work to do.
    local lock=build/$1.lock
    [[ -f configure && -f Makefile.in && ! -f config.status ]] || lock=build/make.lock
    {
        flock 9 && configure_build "$1" && quietly make -C "build/$1" -j "$(nproc)" "${@:2}"
    } 9>"$lock"
}

# The release, with the test programs that run on it. Linking each unit test too would take minutes.
build_for_tests() {
    build release all tests/fabric/conformance_test tests/rdma/probe tests/rdma/viewer \
        tests/sim/sim_test tests/unit/landing_test
}
