liborrery_models_la_SOURCES += \
  elements/dragonfly/classes.cc \
  elements/dragonfly/classes.h \
  elements/dragonfly/convergence.cc \
  elements/dragonfly/convergence.h \
  elements/dragonfly/elements.cc \
  elements/dragonfly/exchange.h \
  elements/dragonfly/fabric.cc \
  elements/dragonfly/fabric.h \
  elements/dragonfly/fabric_report.cc \
  elements/dragonfly/faults.cc \
  elements/dragonfly/hardware.cc \
  elements/dragonfly/hardware.h \
  elements/dragonfly/layout.cc \
  elements/dragonfly/layout.h \
  elements/dragonfly/ledger.cc \
  elements/dragonfly/ledger.h \
  elements/dragonfly/messages.h \
  elements/dragonfly/model/paths.cc \
  elements/dragonfly/model/paths.h \
  elements/dragonfly/model/program.cc \
  elements/dragonfly/network.cc \
  elements/dragonfly/network.h \
  elements/dragonfly/nics.cc \
  elements/dragonfly/nics.h \
  elements/dragonfly/notices.cc \
  elements/dragonfly/notices.h \
  elements/dragonfly/packet.h \
  elements/dragonfly/probe.cc \
  elements/dragonfly/probe.h \
  elements/dragonfly/route.h \
  elements/dragonfly/routing/candidates.cc \
  elements/dragonfly/routing/candidates.h \
  elements/dragonfly/routing/min.cc \
  elements/dragonfly/routing/par.cc \
  elements/dragonfly/routing/piggyback.cc \
  elements/dragonfly/routing/policy.cc \
  elements/dragonfly/routing/policy.h \
  elements/dragonfly/routing/ugal_g.cc \
  elements/dragonfly/routing/ugal_l.cc \
  elements/dragonfly/routing/valiant.cc \
  elements/dragonfly/run_control.cc \
  elements/dragonfly/run_control.h \
  elements/dragonfly/run_length.cc \
  elements/dragonfly/run_length.h \
  elements/dragonfly/sighting.h \
  elements/dragonfly/slice.cc \
  elements/dragonfly/slice.h \
  elements/dragonfly/topology.cc \
  elements/dragonfly/topology.h \
  elements/dragonfly/traffic.cc \
  elements/dragonfly/traffic.h \
  elements/dragonfly/traffic_meter.cc \
  elements/dragonfly/traffic_meter.h \
  elements/dragonfly/wiring.cc \
  elements/dragonfly/wiring.h

JOINED_SST_FILES += \
  elements/dragonfly/sst.cc

unit_tests_SOURCES += \
  tests/dragonfly/classes_test.cc \
  tests/dragonfly/properties_test.cc \
  tests/dragonfly/rig.h \
  tests/dragonfly/router_test.cc
