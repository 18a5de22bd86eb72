liborrery_models_la_SOURCES += \
  elements/io_scheduler/application.cc \
  elements/io_scheduler/checker.cc \
  elements/io_scheduler/chunk_queue.cc \
  elements/io_scheduler/chunk_queue.h \
  elements/io_scheduler/client.cc \
  elements/io_scheduler/collectives.cc \
  elements/io_scheduler/convergence.cc \
  elements/io_scheduler/io_nodes.cc \
  elements/io_scheduler/messages.h \
  elements/io_scheduler/metadata_server.cc \
  elements/io_scheduler/metadata_server.h \
  elements/io_scheduler/packer.cc \
  elements/io_scheduler/packer.h \
  elements/io_scheduler/participant.cc \
  elements/io_scheduler/participant.h \
  elements/io_scheduler/pattern.cc \
  elements/io_scheduler/pattern.h \
  elements/io_scheduler/platform.cc \
  elements/io_scheduler/platform.h \
  elements/io_scheduler/policies/best.cc \
  elements/io_scheduler/policies/fcfs.cc \
  elements/io_scheduler/policies/hybrid.cc \
  elements/io_scheduler/policies/max_sys_eff.cc \
  elements/io_scheduler/policies/min_dilation.cc \
  elements/io_scheduler/policies/min_max.cc \
  elements/io_scheduler/policies/online.h \
  elements/io_scheduler/policies/persched.cc \
  elements/io_scheduler/policies/policy.cc \
  elements/io_scheduler/policies/policy.h \
  elements/io_scheduler/policies/round_robin.cc \
  elements/io_scheduler/scheduler.cc \
  elements/io_scheduler/search.cc \
  elements/io_scheduler/search.h \
  elements/io_scheduler/server.cc \
  elements/io_scheduler/server.h \
  elements/io_scheduler/shared_queue.h \
  elements/io_scheduler/storage.cc \
  elements/io_scheduler/timeline.cc \
  elements/io_scheduler/timeline.h \
  elements/io_scheduler/timetable.cc \
  elements/io_scheduler/timetable.h \
  elements/io_scheduler/tools.cc \
  elements/io_scheduler/transfer_log.cc \
  elements/io_scheduler/transfer_log.h \
  elements/io_scheduler/two_phase.cc \
  elements/io_scheduler/two_phase.h

unit_tests_SOURCES += \
  tests/io_scheduler/pattern_test.cc \
  tests/io_scheduler/two_phase_test.cc
