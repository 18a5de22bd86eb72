// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Where the cause of a finding lies, and the words for it.

#include "contracts/job.h"
#include "core/results.h"

namespace orrery::batch {

/// Such as "compute at heat.c:12 in main", or "compute before MPI_Send at heat.c:14 in main", since
/// a recording knows compute only by the call that ends it.
std::string computeSite(const jobs::Job& job, uint32_t context);

/// Fills in the rank, link and context of a finding, and begins its text with what they do.
/// `aggressor` is the name of the job that is most to blame.
void locate(Results::Finding& finding, critical::Cause cause, const jobs::Job& job,
            const critical::Profile& profile, const critical::History& end,
            const std::string& aggressor);
/// Does the same for the imbalance of a job whose programs are balanced.
void locateSlowHardware(Results::Finding& finding, const critical::Profile& profile);

}  // namespace orrery::batch
