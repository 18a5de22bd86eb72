liborrery_models_la_SOURCES += \
  elements/gpu_node/algorithms/algorithm.h \
  elements/gpu_node/algorithms/ring.cc \
  elements/gpu_node/algorithms/tree.cc \
  elements/gpu_node/collective.cc \
  elements/gpu_node/collective.h \
  elements/gpu_node/command.h \
  elements/gpu_node/critical_path.cc \
  elements/gpu_node/critical_path.h \
  elements/gpu_node/drivers/cluster_trainer.cc \
  elements/gpu_node/drivers/collectives.cc \
  elements/gpu_node/drivers/copies.cc \
  elements/gpu_node/drivers/copy_plan.cc \
  elements/gpu_node/drivers/copy_plan.h \
  elements/gpu_node/drivers/driver.cc \
  elements/gpu_node/drivers/driver.h \
  elements/gpu_node/drivers/layers.cc \
  elements/gpu_node/drivers/layers.h \
  elements/gpu_node/drivers/scaling.h \
  elements/gpu_node/drivers/time_split.cc \
  elements/gpu_node/drivers/time_split.h \
  elements/gpu_node/drivers/trainer.cc \
  elements/gpu_node/drivers/training.cc \
  elements/gpu_node/drivers/training.h \
  elements/gpu_node/gpu.cc \
  elements/gpu_node/gpu.h \
  elements/gpu_node/gpu_lanes.cc \
  elements/gpu_node/library.cc \
  elements/gpu_node/library.h \
  elements/gpu_node/link.cc \
  elements/gpu_node/lists.h \
  elements/gpu_node/memory.h \
  elements/gpu_node/nic.cc \
  elements/gpu_node/packet.h \
  elements/gpu_node/ring_search.cc \
  elements/gpu_node/switch.cc \
  elements/gpu_node/transfers.cc \
  elements/gpu_node/transfers.h \
  elements/gpu_node/wiring.cc \
  elements/gpu_node/wiring.h

JOINED_SST_FILES += \
  elements/gpu_node/sst.cc

unit_tests_SOURCES += \
  tests/gpu_node/collectives_test.cc \
  tests/gpu_node/hardware_test.cc
