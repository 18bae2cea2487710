AC_PREREQ([2.71])
AC_INIT([lbrd], [0.2.0])
AC_CONFIG_SRCDIR([src/base/diag.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AM_PROG_AR
AC_PROG_RANLIB
AC_PATH_PROG([PYTHON], [python3], [python3])

# capstone 6 renames its AArch64 interface.
PKG_CHECK_MODULES([CORE],
	[libelf libdw zlib capstone >= 4 capstone < 6 liblbfgs liblzma libxxhash >= 0.8 libzstd jansson
	 openssl >= 3])
AC_CHECK_LIB([iberty], [rust_demangle_callback], [CORE_LIBS="$CORE_LIBS -liberty"],
	[AC_MSG_ERROR([libiberty is needed, to demangle names])])
PKG_CHECK_MODULES([EVENT], [libevent >= 2.1 libevent_openssl libevent_pthreads])
PKG_CHECK_MODULES([SQLITE], [sqlite3 >= 3.35])
PKG_CHECK_MODULES([SERVICE], [inih libsystemd])
PKG_CHECK_MODULES([DEBUGINFOD], [libdebuginfod >= 0.188])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [AC_MSG_WARN([make check needs cmocka])])
AC_CHECK_HEADER([uthash.h], [], [AC_MSG_ERROR([lbrd needs uthash])])

AC_ARG_WITH([postgres],
	[AS_HELP_STRING([--with-postgres], [the PostgreSQL store @<:@if libpq is found@:>@])],
	[], [PKG_CHECK_EXISTS([libpq >= 14], [with_postgres=yes], [with_postgres=no])])
AS_IF([test "$with_postgres" != no], [
	PKG_CHECK_MODULES([LIBPQ], [libpq >= 14])
	AC_DEFINE([HAVE_LIBPQ], [1], [Whether the store can be in PostgreSQL.])])
AM_CONDITIONAL([POSTGRES], [test "$with_postgres" != no])
AC_SUBST([STORE_LIBS], ["$SQLITE_LIBS $LIBPQ_LIBS"])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

dnl An installation for the whole system is configured in /etc, as the manual says.
AS_CASE([$prefix:$sysconfdir], [NONE:'${prefix}/etc' | /usr:'${prefix}/etc' | /usr/local:'${prefix}/etc'],
	[sysconfdir=/etc])
AC_ARG_WITH([systemdsystemunitdir],
	[AS_HELP_STRING([--with-systemdsystemunitdir=DIR], [units @<:@PREFIX/lib/systemd/system@:>@])],
	[], [with_systemdsystemunitdir='${prefix}/lib/systemd/system'])
AC_SUBST([systemdunitdir], [$with_systemdsystemunitdir])
AC_SUBST([sysusersdir], ['${prefix}/lib/sysusers.d'])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
