// SPDX-License-Identifier: BSD-3-Clause
// Refuses the calls of a rank's program that make no sense in its job.

#include "node/rank.h"

namespace orrery::node {
namespace {

using Kind = Operation::Kind;

bool listsBlocks(const std::string& collective) {
  return collective == "scatterv" || collective == "allgatherv" || collective == "alltoallv";
}

}  // namespace

void Rank::check(const Operation& call) {
  if (!job_.frames.empty() && call.context >= job_.frames.size())
    throw program_.error("the context is ", call.context, ", but must be below ",
                         job_.frames.size());
  for (const int64_t request : call.after) {
    if (!wasOnStream(request))
      throw program_.error("it comes after request ", request,
                           ", which no operation on a stream has had");
  }
  const bool receives = call.kind == Kind::Receive || call.kind == Kind::Probe;
  if (!receives && !isSend(call.kind) && call.kind != Kind::Collective && !call.isGpuMessage())
    return;
  membership(call.communicator);
  const uint32_t size = sizeOf(call.communicator);
  const int64_t lowest = receives ? kAny : 0;
  if (call.peer < lowest || call.peer >= size) {
    throw program_.error(call.name, " names rank ", call.peer,
                         ", but its communicator has ranks 0 to ", size - 1);
  }
  if (call.tag < lowest) throw program_.error("the tag is ", call.tag, ", but must be 0 or more");
  if (call.kind != Kind::Collective) return;
  if (call.name == "neighbor_alltoallv") return checkNeighbours(call, size);
  if (call.values.size() != 1) checkSizes(call, size);
}

void Rank::checkSizes(const Operation& call, uint32_t size) const {
  if (call.name == "alltoallv" && call.values.size() == 2 * size_t{size}) return;
  const bool is_fused = call.stream != 0 && call.name == "allreduce";
  if (is_fused && !job_.frames.empty() && call.context + call.values.size() > job_.frames.size())
    throw program_.error("each size needs a context, but the contexts end at ",
                         job_.frames.size() - 1);
  if (!is_fused && (!listsBlocks(call.name) || call.values.size() != size)) {
    throw program_.error(call.name, " has ", call.values.size(), " sizes, but takes one",
                         listsBlocks(call.name) && size > 1 ? concat(", or ", size) : "");
  }
}

void Rank::checkNeighbours(const Operation& call, uint32_t size) const {
  const std::vector<int64_t>& values = call.values;
  const auto sources = static_cast<size_t>(1 + (2 * values[0]));
  if (sources > values.size() || call.peer != 0)
    throw program_.error(call.name,
                         " takes root 0, a count, that many pairs of a destination and its ",
                         "bytes, and then the sources");
  for (size_t place = 1; place < values.size(); place += place < sources ? 2 : 1) {
    if (values[place] >= size)
      throw program_.error(call.name, " names rank ", values[place],
                           ", but its communicator has ranks 0 to ", size - 1);
  }
}

}  // namespace orrery::node
