// SPDX-License-Identifier: BSD-3-Clause
// MPI's collectives, and the calls that make communicators.

#include <algorithm>
#include <numeric>

#include "tools/record/intercept.h"

using orrery::tools::after;
using orrery::tools::Call;

namespace {

using Bytes = std::vector<int64_t>;

bool isRoot(int root, MPI_Comm comm) {
  int rank = 0;
  PMPI_Comm_rank(comm, &rank);
  return rank == root;
}

Bytes block(MPI_Count count, MPI_Datatype type) { return {orrery::tools::bytesOf(count, type)}; }

MPI_Datatype typeOf(MPI_Datatype type, int /*rank*/) { return type; }
MPI_Datatype typeOf(const MPI_Datatype* types, int rank) { return types[rank]; }

/// `types` is one type, or an array with each rank's.
template <class Count, class Types>
Bytes blocks(const Count* counts, Types types, MPI_Comm comm) {
  int size = 0;
  PMPI_Comm_size(comm, &size);
  Bytes bytes(size);
  for (int rank = 0; rank < size; ++rank) bytes[rank] = block(counts[rank], typeOf(types, rank))[0];
  return bytes;
}

// Each of these serves a collective's blocking form, and its non-blocking one with a `request`.

constexpr auto kBarrier = [](Call& call, MPI_Comm comm, auto... request) {
  if (call.models(comm)) call.collective("barrier", comm, 0, {0}, request...);
};

constexpr auto kBcast = [](Call& call, void* /*data*/, MPI_Count count, MPI_Datatype type, int root,
                           MPI_Comm comm, auto... request) {
  if (call.models(comm)) call.collective("bcast", comm, root, block(count, type), request...);
};

constexpr auto kReduce = [](Call& call, const void* /*out*/, void* /*in*/, MPI_Count count,
                            MPI_Datatype type, MPI_Op /*op*/, int root, MPI_Comm comm,
                            auto... request) {
  if (call.models(comm)) call.collective("reduce", comm, root, block(count, type), request...);
};

auto reduction(const char* operation) {
  return [operation](Call& call, const void* /*out*/, void* /*in*/, MPI_Count count,
                     MPI_Datatype type, MPI_Op /*op*/, MPI_Comm comm, auto... request) {
    if (call.models(comm)) call.collective(operation, comm, 0, block(count, type), request...);
  };
}

constexpr auto kReduceScatter = [](Call& call, const void* /*out*/, void* /*in*/, auto counts,
                                   MPI_Datatype type, MPI_Op /*op*/, MPI_Comm comm,
                                   auto... request) {
  if (!call.models(comm)) return;
  const Bytes each = blocks(counts, type, comm);
  const int64_t total = std::accumulate(each.begin(), each.end(), int64_t{0});
  const int64_t mean = total / static_cast<int64_t>(each.size());
  if (std::any_of(each.begin(), each.end(), [mean](int64_t bytes) { return bytes != mean; })) {
    call.omit("the uneven sizes of reduce_scatter");
  }
  call.collective("reduce_scatter", comm, 0, {mean}, request...);
};

constexpr auto kGather = [](Call& call, const void* /*out*/, MPI_Count out_count,
                            MPI_Datatype out_type, void* /*in*/, MPI_Count in_count,
                            MPI_Datatype in_type, int root, MPI_Comm comm, auto... request) {
  if (!call.models(comm)) return;
  const Bytes bytes = isRoot(root, comm) ? block(in_count, in_type) : block(out_count, out_type);
  call.collective("gather", comm, root, bytes, request...);
};

constexpr auto kGatherv = [](Call& call, const void* /*out*/, MPI_Count count, MPI_Datatype type,
                             void* /*in*/, auto /*in_counts*/, auto /*places*/,
                             MPI_Datatype /*in_type*/, int root, MPI_Comm comm, auto... request) {
  if (!call.models(comm)) return;
  const Bytes bytes = isRoot(root, comm) ? Bytes{0} : block(count, type);
  call.collective("gatherv", comm, root, bytes, request...);
};

constexpr auto kScatter = [](Call& call, const void* /*out*/, MPI_Count out_count,
                             MPI_Datatype out_type, void* /*in*/, MPI_Count in_count,
                             MPI_Datatype in_type, int root, MPI_Comm comm, auto... request) {
  if (!call.models(comm)) return;
  const Bytes bytes = isRoot(root, comm) ? block(out_count, out_type) : block(in_count, in_type);
  call.collective("scatter", comm, root, bytes, request...);
};

constexpr auto kScatterv = [](Call& call, const void* /*out*/, auto counts, auto /*places*/,
                              MPI_Datatype type, void* /*in*/, MPI_Count /*in_count*/,
                              MPI_Datatype /*in_type*/, int root, MPI_Comm comm, auto... request) {
  if (!call.models(comm)) return;
  const Bytes bytes = isRoot(root, comm) ? blocks(counts, type, comm) : Bytes{0};
  call.collective("scatterv", comm, root, bytes, request...);
};

auto evenExchange(const char* operation) {
  return [operation](Call& call, const void* /*out*/, MPI_Count /*out_count*/,
                     MPI_Datatype /*out_type*/, void* /*in*/, MPI_Count count, MPI_Datatype type,
                     MPI_Comm comm, auto... request) {
    if (call.models(comm)) call.collective(operation, comm, 0, block(count, type), request...);
  };
}

constexpr auto kAllgatherv = [](Call& call, const void* /*out*/, MPI_Count /*out_count*/,
                                MPI_Datatype /*out_type*/, void* /*in*/, auto counts,
                                auto /*places*/, MPI_Datatype type, MPI_Comm comm,
                                auto... request) {
  if (!call.models(comm)) return;
  call.collective("allgatherv", comm, 0, blocks(counts, type, comm), request...);
};

constexpr auto kAlltoallv = [](Call& call, const void* out, auto out_counts, auto /*out_places*/,
                               auto out_types, void* /*in*/, auto in_counts, auto /*in_places*/,
                               auto in_types, MPI_Comm comm, auto... request) {
  if (!call.models(comm)) return;
  const Bytes received = blocks(in_counts, in_types, comm);
  Bytes bytes = out == MPI_IN_PLACE ? received : blocks(out_counts, out_types, comm);
  bytes.insert(bytes.end(), received.begin(), received.end());
  call.collective("alltoallv", comm, 0, bytes, request...);
};

/// Making a communicator costs a small collective, in which the ranks agree on it.
void agree(Call& call, const char* operation, MPI_Comm comm, const MPI_Request* request = nullptr) {
  if (comm != MPI_COMM_NULL && call.models(comm)) call.collective(operation, comm, 0, {8}, request);
}

/// This wraps a call whose last argument is the new communicator, and which all ranks of `comm`
/// make.
auto creation(const char* operation) {
  return after([operation](Call& call, MPI_Comm comm, auto... rest) {
    MPI_Comm made = *std::get<sizeof...(rest) - 1>(std::tuple(rest...));
    call.created(made, made);
    agree(call, operation, comm);
  });
}

/// The same, if only the members of the new communicator take part.
constexpr auto kMembersAgree = [](Call& call, auto... arguments) {
  MPI_Comm made = *std::get<sizeof...(arguments) - 1>(std::tuple(arguments...));
  call.created(made, made);
  agree(call, "allreduce", made);
};

constexpr auto kIdup = [](Call& call, MPI_Comm comm, auto... rest) {
  const std::tuple arguments(rest...);
  call.created(*std::get<sizeof...(rest) - 2>(arguments), comm);
  agree(call, "allreduce", comm, std::get<sizeof...(rest) - 1>(arguments));
};

constexpr auto kFree = [](Call& call, auto real, MPI_Comm* comm) {
  call.freed(*comm);
  return real(comm);
};

}  // namespace

ORRERY_INTERCEPT(Barrier, 1, after(kBarrier))
ORRERY_INTERCEPT(Ibarrier, 2, after(kBarrier))
ORRERY_COLLECTIVE(Bcast, 5, Ibcast, 6, kBcast)
ORRERY_COLLECTIVE(Reduce, 7, Ireduce, 8, kReduce)
ORRERY_COLLECTIVE(Allreduce, 6, Iallreduce, 7, reduction("allreduce"))
ORRERY_COLLECTIVE(Scan, 6, Iscan, 7, reduction("scan"))
ORRERY_COLLECTIVE(Exscan, 6, Iexscan, 7, reduction("scan"))
ORRERY_COLLECTIVE(Reduce_scatter_block, 6, Ireduce_scatter_block, 7, reduction("reduce_scatter"))
ORRERY_COLLECTIVE(Reduce_scatter, 6, Ireduce_scatter, 7, kReduceScatter)
ORRERY_COLLECTIVE(Gather, 8, Igather, 9, kGather)
ORRERY_COLLECTIVE(Gatherv, 9, Igatherv, 10, kGatherv)
ORRERY_COLLECTIVE(Scatter, 8, Iscatter, 9, kScatter)
ORRERY_COLLECTIVE(Scatterv, 9, Iscatterv, 10, kScatterv)
ORRERY_COLLECTIVE(Allgather, 7, Iallgather, 8, evenExchange("allgather"))
ORRERY_COLLECTIVE(Allgatherv, 8, Iallgatherv, 9, kAllgatherv)
ORRERY_COLLECTIVE(Alltoall, 7, Ialltoall, 8, evenExchange("alltoall"))
ORRERY_COLLECTIVE(Alltoallv, 9, Ialltoallv, 10, kAlltoallv)
ORRERY_COLLECTIVE(Alltoallw, 9, Ialltoallw, 10, kAlltoallv)

ORRERY_INTERCEPT(Comm_dup, 2, creation("allreduce"))
ORRERY_INTERCEPT(Comm_dup_with_info, 3, creation("allreduce"))
ORRERY_INTERCEPT(Comm_create, 3, creation("allreduce"))
ORRERY_INTERCEPT(Comm_split, 4, creation("allgather"))
ORRERY_INTERCEPT(Comm_split_type, 5, creation("allgather"))
ORRERY_INTERCEPT(Cart_create, 6, creation("allreduce"))
ORRERY_INTERCEPT(Cart_sub, 3, creation("allgather"))
ORRERY_INTERCEPT(Graph_create, 6, creation("allreduce"))
ORRERY_INTERCEPT(Dist_graph_create, 9, creation("allreduce"))
ORRERY_INTERCEPT(Dist_graph_create_adjacent, 10, creation("allreduce"))
ORRERY_INTERCEPT(Comm_create_group, 4, after(kMembersAgree))
ORRERY_INTERCEPT(Intercomm_merge, 3, after(kMembersAgree))
ORRERY_INTERCEPT(Comm_idup, 3, after(kIdup))
#if MPI_VERSION >= 4
ORRERY_INTERCEPT(Comm_create_from_group, 5, after(kMembersAgree))
ORRERY_INTERCEPT(Comm_idup_with_info, 4, after(kIdup))
#endif
ORRERY_INTERCEPT(Comm_free, 1, kFree)
ORRERY_INTERCEPT(Comm_disconnect, 1, kFree)
