# One non-recursive build. Each folder lists its own files in its local.am.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) -I$(srcdir)/include \
    $(VERBS_CFLAGS) $(OFI_CFLAGS) $(UV_CFLAGS) $(INIH_CFLAGS) $(XXHASH_CFLAGS) $(JANSSON_CFLAGS) \
    $(SODIUM_CFLAGS) $(MHD_CFLAGS)
BASE_CFLAGS = -std=c11 -pthread -fvisibility=hidden -fstack-protector-strong $(SANITIZE)
STRICT_WARNINGS = -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wformat=2 -Wundef -Wvla \
    -Wstrict-prototypes -Wmissing-prototypes -Wwrite-strings
AM_CFLAGS = $(BASE_CFLAGS) $(STRICT_WARNINGS) $(WERROR)
AM_LDFLAGS = -pthread $(SANITIZE)
TEST_CFLAGS = $(BASE_CFLAGS) -Wall $(CHECK_CFLAGS)

bin_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_PROGRAMS =
TESTS =
EXTRA_DIST = .ci .clang-format .clang-tidy .flake8 CHANGELOG.md docs mypy.ini pytest.ini scripts \
    tests/bench tests/cluster tests/conftest.py tests/install tests/rdma
pkgconfig_DATA = baton.pc

include common/local.am
include election/local.am
include consensus/local.am
include storage/local.am
include fabric/local.am
include fabric/ofi/local.am
include fabric/verbs/local.am
include daemon/node/local.am
include daemon/local.am
include client/local.am
include daemon/doctor/local.am
include daemon/restore/local.am
include daemon/redis/local.am
include daemon/bridge/local.am
include daemon/http/local.am
include daemon/monitor/local.am
include client/remote/local.am
include client/cli/failover/local.am
include examples/local.am
include man/local.am
include packaging/local.am
include tests/bench/local.am
include tests/fuzz/local.am
include tests/rdma/local.am
include tests/sim/local.am
include tests/unit/core.am

install-data-local: install-manual install-packaging
uninstall-local: uninstall-manual uninstall-packaging
.PHONY: install-manual install-packaging refresh-loader uninstall-manual uninstall-packaging

# The loader finds a library in /usr/local/lib only through its cache, which libtool leaves stale.
install-exec-hook: refresh-loader
uninstall-hook: refresh-loader
refresh-loader:
	@PATH=$$PATH:/usr/sbin:/sbin; \
	if test -z '$(DESTDIR)' && test -w /etc/ld.so.cache && \
	    ldconfig -N -X -v 2>/dev/null | grep '^$(libdir):' >/dev/null; then ldconfig; fi

# EXTRA_DIST takes whole folders, with whatever was built or cached in them.
dist-hook:
	cd '$(distdir)' && rm -f $(noinst_PROGRAMS) $(check_PROGRAMS)
	cd '$(distdir)' && find . \( -name __pycache__ -o -name .deps -o -name .libs -o \
	    -name .dirstamp -o -name '*.o' \) -prune -exec rm -rf {} +
