# ORRERY_FIND_SST: looks for an installed SST-core, and sets HAVE_SST and the flags to build against it.
AC_DEFUN([ORRERY_FIND_SST], [
AC_ARG_WITH([sst-core],
  [AS_HELP_STRING([--with-sst-core@<:@=PREFIX@:>@],
    [build the SST element library (default: if sst-config is on PATH)])],
  [], [with_sst_core=check])
AS_CASE([$with_sst_core],
  [no], [SST_CONFIG=],
  [yes|check], [AC_PATH_PROG([SST_CONFIG], [sst-config])],
  [AC_PATH_PROG([SST_CONFIG], [sst-config], [], [$with_sst_core/bin])])

sst_summary="no (no sst-config; see https://sst-simulator.org)"
AS_IF([test "$with_sst_core" = no], [sst_summary=no])
have_merlin=no
have_mem_hierarchy=no
AS_IF([test -n "$SST_CONFIG"], [
  SST_BINDIR=`AS_DIRNAME(["$SST_CONFIG"])`
  sst_version=`"$SST_BINDIR/sst" --version 2>/dev/null | sed -n 's/.*Version (\(@<:@^,)@:>@*\).*/\1/p'`
  AS_CASE([$sst_version], [16.*], [], [
    sst_mismatch="Orrery needs SST-core 16, but $SST_BINDIR/sst is version '$sst_version'"
    AS_IF([test "$with_sst_core" != check], [AC_MSG_ERROR([$sst_mismatch; --without-sst-core builds only the built-in engine])])
    AC_MSG_WARN([$sst_mismatch])
    sst_summary="no, so runs use the built-in engine. $sst_mismatch"
    SST_CONFIG=
    SST_BINDIR=
  ])
])
AS_IF([test -n "$SST_CONFIG"], [
  # As system headers, so that SST's own warnings do not drown ours.
  SST_CXXFLAGS=`"$SST_CONFIG" --ELEMENT_CXXFLAGS | sed 's/ -I/ -isystem /g'`
  SST_PYTHON=`"$SST_CONFIG" --PYTHON`
  sst_summary="yes, for SST-core $sst_version in $SST_BINDIR"
  sst_elements=`"$SST_CONFIG" SST_ELEMENT_LIBRARY SST_ELEMENT_LIBRARY_HOME 2>/dev/null`/include
  SST_ELEMENTS_CPPFLAGS="-isystem $sst_elements"
  SST_ELEMENTS_LIBDIR=`"$SST_CONFIG" SST_ELEMENT_LIBRARY SST_ELEMENT_LIBRARY_LIBDIR 2>/dev/null`
  AS_IF([test -f "$sst_elements/sst/elements/merlin/router.h" &&
    test -f "$SST_ELEMENTS_LIBDIR/libmerlin.so"], [have_merlin=yes])
  AS_IF([test -f "$sst_elements/sst/elements/memHierarchy/membackend/memBackend.h" &&
    test -f "$SST_ELEMENTS_LIBDIR/libmemHierarchy.so"], [have_mem_hierarchy=yes])
], [test "$with_sst_core" != check && test "$with_sst_core" != no], [
  AC_MSG_ERROR([--with-sst-core was given, but sst-config was not found])
])
AC_SUBST([SST_BINDIR])
AC_SUBST([SST_CXXFLAGS])
AC_SUBST([SST_ELEMENTS_CPPFLAGS])
AC_SUBST([SST_ELEMENTS_LIBDIR])
AC_SUBST([SST_PYTHON])
AM_CONDITIONAL([HAVE_SST], [test -n "$SST_CONFIG"])
AM_CONDITIONAL([HAVE_MERLIN], [test "$have_merlin" = yes])
AM_CONDITIONAL([HAVE_MEM_HIERARCHY], [test "$have_mem_hierarchy" = yes])
])
