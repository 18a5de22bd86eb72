# ORRERY_FIND_TRACING: looks for the optional libraries of `orrery record` and of the OTF2 import.
AC_DEFUN([ORRERY_FIND_TRACING], [
ORRERY_OPTIONAL([mpi], [MPI], [mpi-c ompi-c mpich], [MPI, for orrery record])
ORRERY_OPTIONAL([libdw], [DW], [libdw], [libdw, for the source lines of orrery record])
ORRERY_OPTIONAL([otf2], [OTF2], [otf2], [OTF2, to import its traces])

# Where both Open MPI and MPICH are installed, each gets a recorder.
second_mpi=
AS_IF([test "$have_mpi" = yes], [
  other_mpi=ompi-c
  saved_cppflags=$CPPFLAGS
  CPPFLAGS="$CPPFLAGS $MPI_CFLAGS"
  AC_CHECK_DECL([OPEN_MPI], [other_mpi=mpich], [], [#include <mpi.h>])
  CPPFLAGS=$saved_cppflags
  PKG_CHECK_EXISTS([$other_mpi], [second_mpi=$other_mpi])
])
AS_IF([test -n "$second_mpi"], [PKG_CHECK_MODULES([SECOND_MPI], [$second_mpi])])

recorder_lacks=
AS_IF([test "$have_mpi" = no], [recorder_lacks="MPI (libopenmpi-dev or libmpich-dev on Debian)"])
AS_IF([test "$have_libdw" = no],
  [recorder_lacks="${recorder_lacks:+$recorder_lacks and }libdw (libdw-dev on Debian)"])
AS_IF([test -z "$recorder_lacks"], [recorder_summary="yes${second_mpi:+, also for $second_mpi}"], [recorder_summary="no, it needs $recorder_lacks"])
AS_IF([test "$have_otf2" = yes], [otf2_summary=yes],
  [otf2_summary="no, it needs OTF2 (libotf2-trace-dev on Debian)"])
AC_SUBST([RECORDER_LACKS], [$recorder_lacks])
AM_CONDITIONAL([HAVE_RECORDER], [test -z "$recorder_lacks"])
AM_CONDITIONAL([HAVE_SECOND_RECORDER], [test -z "$recorder_lacks" && test -n "$second_mpi"])
AM_CONDITIONAL([HAVE_OTF2], [test "$have_otf2" = yes])
])

# ORRERY_OPTIONAL(name, PREFIX, modules, help): --with-name, and the first of those pkg-config modules
# that exists. Sets have_name, PREFIX_CFLAGS and PREFIX_LIBS; the user may set the last two instead.
AC_DEFUN([ORRERY_OPTIONAL], [
AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [do not use $4 (default: if found)])],
  [], [with_$1=check])
have_$1=no
AS_IF([test "$with_$1" != no], [
  for module in $3; do
    PKG_CHECK_MODULES([$2], [$module], [have_$1=yes; break], [:])
  done
])
AS_IF([test "$have_$1" = no && test "$with_$1" != no && test "$with_$1" != check],
  [AC_MSG_ERROR([--with-$1 was given, but pkg-config knows none of: $3; set PKG_CONFIG_PATH, or $2_CFLAGS and $2_LIBS])])
])
