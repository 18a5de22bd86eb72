liborrery_models_la_SOURCES += \
  elements/engines/builtin/event_queue.h \
  elements/engines/builtin/engine.cc \
  elements/engines/builtin/engine.h \
  elements/engines/headline.cc \
  elements/engines/headline.h \
  elements/engines/json_graph.h \
  elements/engines/outcome.cc \
  elements/engines/outcome.h \
  elements/engines/progress.cc \
  elements/engines/progress.h \
  elements/engines/queries.cc \
  elements/engines/queries.h \
  elements/engines/run_directory.cc \
  elements/engines/run_directory.h \
  elements/engines/timers.h

JOINED_SST_FILES += elements/engines/sst/convergecast.cc

liborrery_la_SOURCES += \
  elements/engines/sst/convergecast.h \
  elements/engines/sst/eli.cc \
  elements/engines/sst/eli.h \
  elements/engines/sst/event.h \
  elements/engines/sst/host.cc \
  elements/engines/sst/host.h \
  elements/engines/sst/recorder.cc \
  elements/engines/sst/slots.h

unit_tests_SOURCES += \
  tests/engines/engine_test.cc \
  tests/engines/headline_test.cc \
  tests/robustness/parsers_test.cc
