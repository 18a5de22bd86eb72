// SPDX-License-Identifier: BSD-3-Clause
#include <sst/core/sst_config.h>

#include "engines/sst/host.h"

namespace orrery::io {

ORRERY_SST_ELEMENT(ApplicationComponent, "io_application");
ORRERY_SST_ELEMENT(ClientComponent, "io_client");
ORRERY_SST_ELEMENT(StorageComponent, "io_storage");
ORRERY_SST_ELEMENT(SchedulerComponent, "io_scheduler");
ORRERY_SST_ELEMENT(ComparisonComponent, "io_comparison");
ORRERY_SST_ELEMENT(ConvergenceComponent, "io_convergence");

}  // namespace orrery::io
