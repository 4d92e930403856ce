AC_PREREQ([2.69])
AC_INIT([baton], [0.2.0])
AC_CONFIG_SRCDIR([common/wire/record.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])
PKG_INSTALLDIR

AC_C_BIGENDIAN([AC_MSG_ERROR([Baton's formats are little-endian, and it does not swap bytes])],
    [], [], [:])

PKG_CHECK_MODULES([VERBS], [libibverbs librdmacm])

# BATON_NEED(FUNCTION, HEADER, PACKAGE, CFLAGS, LIBS): stops unless FUNCTION is declared and links.
# It does not go by versions, since distributions carry functions back to older ones.
AC_DEFUN([BATON_NEED], [
    AC_MSG_CHECKING([for $1])
    kept_cppflags=$CPPFLAGS kept_libs=$LIBS
    CPPFLAGS="$CPPFLAGS -D_GNU_SOURCE $4" LIBS="$5 $LIBS"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <$2>]], [[void *volatile used = $1; (void)used;]])],
        [AC_MSG_RESULT([yes])],
        [AC_MSG_RESULT([no])
         AC_MSG_ERROR([Baton needs $3 or later, for $1()])])
    CPPFLAGS=$kept_cppflags LIBS=$kept_libs])
BATON_NEED([closefrom], [unistd.h], [glibc 2.34])
BATON_NEED([ibv_query_gid_ex], [infiniband/verbs.h], [rdma-core 32], [$VERBS_CFLAGS], [$VERBS_LIBS])
BATON_NEED([ibv_query_gid_table], [infiniband/verbs.h], [rdma-core 32], [$VERBS_CFLAGS],
    [$VERBS_LIBS])

PKG_CHECK_MODULES([OFI], [libfabric >= 1.11])
PKG_CHECK_MODULES([UV], [libuv >= 1.40])
PKG_CHECK_MODULES([INIH], [inih])
PKG_CHECK_MODULES([XXHASH], [libxxhash >= 0.8])
PKG_CHECK_MODULES([JANSSON], [jansson])
PKG_CHECK_MODULES([SODIUM], [libsodium])
PKG_CHECK_MODULES([SSL], [libssl >= 3.0 libcrypto])
PKG_CHECK_MODULES([MHD], [libmicrohttpd >= 0.9.71])
PKG_CHECK_MODULES([NGHTTP2], [libnghttp2 >= 1.49])
BATON_NEED([nghttp2_option_set_stream_reset_rate_limit], [nghttp2/nghttp2.h], [nghttp2 1.57],
    [$NGHTTP2_CFLAGS], [$NGHTTP2_LIBS])
PKG_CHECK_MODULES([PROTOBUF], [libprotobuf-c >= 1.3])
AC_CHECK_PROGS([PROTOC_C], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([Baton needs protoc-c, the compiler of protobuf-c])])
AC_CHECK_HEADER([bsd/sys/tree.h], [], [AC_MSG_ERROR([Baton needs the headers of libbsd, for its trees])])
PKG_CHECK_MODULES([CHECK], [check], [have_check=yes],
    [have_check=no; AC_MSG_WARN([Check is missing: make check will skip the unit tests])])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])

AC_CHECK_PROGS([LOWDOWN], [lowdown])
AS_IF([test -z "$LOWDOWN"], [AC_MSG_WARN([lowdown is missing: there will be no man pages])])
AM_CONDITIONAL([HAVE_LOWDOWN], [test -n "$LOWDOWN"])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])

AC_ARG_ENABLE([sanitize],
    [AS_HELP_STRING([--enable-sanitize=LIST], [build with sanitizers: address,undefined or thread])])
AS_CASE([$enable_sanitize],
    [""|no], [],
    [yes], [AC_MSG_ERROR([name the sanitizers, as in --enable-sanitize=address,undefined])],
    [SANITIZE="-fsanitize=$enable_sanitize -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([SANITIZE])

# The path of a commit crosses many small files. The sanitizers' builds are for tests, and link often.
AC_ARG_ENABLE([lto], [AS_HELP_STRING([--disable-lto], [do not optimise across source files])])
AS_IF([test "$enable_lto" != no && test -z "$SANITIZE"], [LTO=-flto=auto])
# Some warnings come only from compiling a file to the end.
AS_IF([test -n "$LTO" && test -n "$WERROR"], [LTO="$LTO -ffat-lto-objects"])
AC_SUBST([LTO])

AC_CONFIG_FILES([Makefile baton.pc])
AC_OUTPUT
