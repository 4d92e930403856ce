# One non-recursive build. Each folder lists its own files in its local.am.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) -I$(srcdir)/include \
    $(VERBS_CFLAGS) $(OFI_CFLAGS) $(UV_CFLAGS) $(INIH_CFLAGS) $(XXHASH_CFLAGS) $(JANSSON_CFLAGS) \
    $(SODIUM_CFLAGS) $(SSL_CFLAGS) $(MHD_CFLAGS) $(NGHTTP2_CFLAGS) $(PROTOBUF_CFLAGS)
BASE_CFLAGS = -std=c11 -pthread -fvisibility=hidden -fstack-protector-strong $(SANITIZE) $(LTO)
STRICT_WARNINGS = -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wformat=2 -Wundef -Wvla \
    -Wstrict-prototypes -Wmissing-prototypes -Wwrite-strings
AM_CFLAGS = $(BASE_CFLAGS) $(WARNINGS)
# Across files, gcc cannot see that a result is set whenever its call succeeds.
AM_LDFLAGS = -pthread $(SANITIZE) $(if $(LTO),-Wno-maybe-uninitialized)
WARNINGS = $(if $(filter tests/%,$@),-Wall $(CHECK_CFLAGS),$(STRICT_WARNINGS) $(WERROR))

# One library for each folder, in the order of their floors (docs/internals/architecture.md).
LOWER_FLOORS = libmember.a libsession.la libconsensus.a libelection.a libkv.a libstorage.a \
    libfabric.a libdatagram.la libnet.a libsocket.la libprograms.a libcommon.la $(UV_LIBS) \
    $(INIH_LIBS) -ldl
PORT_LIBS = $(MHD_LIBS) $(NGHTTP2_LIBS) $(PROTOBUF_LIBS)
LDADD = libunit.a libcli.a libdaemon.a libports.a libclient.la $(LOWER_FLOORS) $(PORT_LIBS) \
    $(JANSSON_LIBS) $(XXHASH_LIBS) $(CHECK_LIBS) -lm

bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
noinst_LIBRARIES =
check_LIBRARIES =
TESTS =
pkgconfig_DATA = baton.pc

# Whole folders, so that the lists of sources need not name their headers.
EXTRA_DIST = .ci .clang-format .clang-tidy .flake8 CHANGELOG.md hosts.conf mypy.ini pytest.ini \
    cli client common consensus daemon docs election examples fabric kv member net ports scripts \
    session storage tests

include common/local.am
include consensus/local.am
include election/local.am
include kv/local.am
include fabric/local.am
include net/local.am
include storage/local.am
include member/local.am
include session/local.am
include client/local.am
include ports/local.am
include cli/local.am
include daemon/local.am
include examples/local.am
include man/local.am
include packaging/local.am
include tests/bench/local.am
include tests/cluster/local.am
include tests/fabric/local.am
include tests/rdma/local.am
include tests/sim/local.am
include tests/unit/local.am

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
	    -name .dirstamp -o -name '*.o' -o -name '*.l[ao]' -o -name '*.log' -o -name '*.trs' \
	    -o -name '*.pb-c.[ch]' \) \
	    -prune -exec rm -rf {} +
