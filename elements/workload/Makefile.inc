liborrery_models_la_SOURCES += \
  elements/workload/checkpoints.cc \
  elements/workload/checkpoints.h \
  elements/workload/collectives/algorithm.cc \
  elements/workload/collectives/algorithm.h \
  elements/workload/collectives/binomial.cc \
  elements/workload/collectives/doubling.cc \
  elements/workload/collectives/linear.cc \
  elements/workload/collectives/pairwise.cc \
  elements/workload/collectives/ring.cc \
  elements/workload/dry_run.cc \
  elements/workload/job.cc \
  elements/workload/job.h \
  elements/workload/messaging.cc \
  elements/workload/nodes.cc \
  elements/workload/nodes.h \
  elements/workload/program.cc \
  elements/workload/program.h \
  elements/workload/rank.cc \
  elements/workload/rank.h

JOINED_SST_FILES += \
  elements/workload/sst.cc

# Each of these is built apart, so that the models link neither MPI nor OTF2.
MPI_C_ONLY = -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX
LINT_CPPFLAGS += $(MPI_C_ONLY) $(MPI_CFLAGS) $(DW_CFLAGS) $(OTF2_CFLAGS)

if HAVE_RECORDER
pkglib_LTLIBRARIES += liborrery-record.la
endif
liborrery_record_la_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_C_ONLY) $(MPI_CFLAGS) $(DW_CFLAGS)
liborrery_record_la_LDFLAGS = -module -avoid-version
liborrery_record_la_LIBADD = $(MPI_LIBS) $(DW_LIBS) -ldl
liborrery_record_la_SOURCES = \
  elements/workload/record/call.cc \
  elements/workload/record/call.h \
  elements/workload/record/collectives.cc \
  elements/workload/record/intercept.h \
  elements/workload/record/lifetime.cc \
  elements/workload/record/point_to_point.cc \
  elements/workload/record/requests.cc \
  elements/workload/record/source_frames.cc \
  elements/workload/record/source_frames.h \
  elements/workload/record/stacks.cc \
  elements/workload/record/stacks.h \
  elements/workload/record/statuses.h \
  elements/workload/record/stopwatch.cc \
  elements/workload/record/stopwatch.h \
  elements/workload/record/trace_writer.cc \
  elements/workload/record/trace_writer.h \
  elements/workload/record/unmodelled.cc

# The same recorder for a second MPI library, whose handles and constants differ.
if HAVE_SECOND_RECORDER
pkglib_LTLIBRARIES += liborrery-record2.la
endif
liborrery_record2_la_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_C_ONLY) $(SECOND_MPI_CFLAGS) $(DW_CFLAGS)
liborrery_record2_la_LDFLAGS = $(liborrery_record_la_LDFLAGS)
liborrery_record2_la_LIBADD = $(SECOND_MPI_LIBS) $(DW_LIBS) -ldl
liborrery_record2_la_SOURCES = $(liborrery_record_la_SOURCES)

if HAVE_OTF2
engine_PROGRAMS += orrery-otf2
endif
orrery_otf2_CPPFLAGS = $(AM_CPPFLAGS) $(OTF2_CFLAGS)
orrery_otf2_LDADD = $(OTF2_LIBS)
orrery_otf2_SOURCES = \
  elements/workload/record/otf2_import.cc \
  elements/workload/record/otf2_rank.cc \
  elements/workload/record/otf2_rank.h \
  elements/workload/record/trace_writer.cc \
  elements/workload/record/trace_writer.h

# What `orrery record` says if it was not built.
tracingdir = $(pkglibdir)
tracing_DATA = recorder-lacks
CLEANFILES += recorder-lacks
recorder-lacks: Makefile
	$(AM_V_GEN)echo '$(RECORDER_LACKS)' >$@

unit_tests_SOURCES += \
  tests/workload/collectives_test.cc \
  tests/workload/semantics_test.cc

EXTRA_DIST += traces/README.md traces/farm.c traces/heat.c traces/.clang-tidy \
  elements/workload/record/.clang-tidy
nobase_dist_tracing_DATA = \
  traces/farm/rank0.txt \
  traces/farm/rank1.txt \
  traces/farm/rank2.txt \
  traces/farm/rank3.txt \
  traces/farm/trace.json \
  traces/heat/rank0.txt \
  traces/heat/rank1.txt \
  traces/heat/rank2.txt \
  traces/heat/rank3.txt \
  traces/heat/rank4.txt \
  traces/heat/rank5.txt \
  traces/heat/rank6.txt \
  traces/heat/rank7.txt \
  traces/heat/trace.json
