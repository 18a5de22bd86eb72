liborrery_models_la_SOURCES += elements/tools/census.cc elements/tools/dry_run.cc
liborrery_models_la_SOURCES += \
  elements/tools/reuse/lru_stack.cc \
  elements/tools/reuse/lru_stack.h \
  elements/tools/reuse/profiler.cc \
  elements/tools/reuse/reference.cc \
  elements/tools/reuse/reference.h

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
  elements/tools/record/call.cc \
  elements/tools/record/call.h \
  elements/tools/record/collectives.cc \
  elements/tools/record/files.cc \
  elements/tools/record/intercept.h \
  elements/tools/record/lifetime.cc \
  elements/tools/record/neighborhood.cc \
  elements/tools/record/point_to_point.cc \
  elements/tools/record/requests.cc \
  elements/program/source_frames.cc \
  elements/program/source_frames.h \
  elements/tools/record/stacks.cc \
  elements/tools/record/stacks.h \
  elements/tools/record/statuses.h \
  elements/tools/record/stopwatch.cc \
  elements/tools/record/stopwatch.h \
  elements/tools/record/trace_writer.cc \
  elements/tools/record/trace_writer.h \
  elements/tools/record/unmodelled.cc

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
  elements/tools/record/otf2_import.cc \
  elements/tools/record/otf2_rank.cc \
  elements/tools/record/otf2_rank.h \
  elements/tools/record/trace_writer.cc \
  elements/tools/record/trace_writer.h

# What `orrery record` says if it was not built.
tracingdir = $(pkglibdir)
tracing_DATA = recorder-lacks
CLEANFILES += recorder-lacks
recorder-lacks: Makefile
	$(AM_V_GEN)echo '$(RECORDER_LACKS)' >$@


EXTRA_DIST += traces/README.md traces/cube.c traces/farm.c traces/heat.c traces/.clang-tidy \
  elements/tools/record/.clang-tidy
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
