// SPDX-License-Identifier: BSD-3-Clause
#include "io_scheduler/policies/policy.h"

namespace orrery::io {
namespace {

const bool kRegistered = addOnlinePolicy("min-dilation", mostSlowedFirst);

}  // namespace

Rank mostSlowedFirst(const Candidate& candidate) { return {0, candidate.yield()}; }

}  // namespace orrery::io
