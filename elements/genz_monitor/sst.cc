// SPDX-License-Identifier: BSD-3-Clause
#include <sst/core/sst_config.h>

#include "engines/sst/host.h"

namespace orrery::genz_monitor {

ORRERY_SST_ELEMENT(LogsComponent, "genz_logs");

/// It finishes a phase after the others, since logs can ship when they finish.
class ServerComponent final : public sst::Host {
 public:
  ORRERY_SST_REGISTER(ServerComponent, "genz_server", describe("genz_server"))
  ServerComponent(SST::ComponentId_t id, SST::Params& params) : Host(id, params) {}
  ServerComponent() = default;

 private:
  bool takesLastMessages() const override { return true; }

  ImplementSerializable(ServerComponent)
};

}  // namespace orrery::genz_monitor
