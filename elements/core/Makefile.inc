liborrery_models_la_SOURCES += \
  elements/core/archive.h \
  elements/core/batch_means.cc \
  elements/core/batch_means.h \
  elements/core/calendar.h \
  elements/core/element.cc \
  elements/core/element.h \
  elements/core/error.h \
  elements/core/histogram.h \
  elements/core/in_order.h \
  elements/core/index_set.h \
  elements/core/lean_queue.h \
  elements/core/memory.cc \
  elements/core/memory.h \
  elements/core/message.h \
  elements/core/model.h \
  elements/core/number_map.h \
  elements/core/outages.cc \
  elements/core/outages.h \
  elements/core/params.cc \
  elements/core/params.h \
  elements/core/plugins.cc \
  elements/core/plugins.h \
  elements/core/pool.h \
  elements/core/random.h \
  elements/core/readable.cc \
  elements/core/readable.h \
  elements/core/recycling.cc \
  elements/core/recycling.h \
  elements/core/registry.h \
  elements/core/results.cc \
  elements/core/results.h \
  elements/core/shared.h \
  elements/core/sorted_table.cc \
  elements/core/text.cc \
  elements/core/text.h \
  elements/core/time.h \
  elements/core/vote.h
liborrery_models_la_LIBADD += -ldl

unit_tests_SOURCES += \
  tests/core/batch_means_test.cc \
  tests/core/containers_test.cc \
  tests/core/params_test.cc \
  tests/core/test_support.h \
  tests/core/text_test.cc
