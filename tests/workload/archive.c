// SPDX-License-Identifier: BSD-3-Clause
// Writes the OTF2 archive made/traces.otf2, with events as Score-P gives them, for five ranks.

#include <otf2/otf2.h>

enum { RANKS = 5 };
enum { INIT, ALLREDUCE, SCAN, ISEND, REQUEST_FREE, RECV, REDUCE_SCATTER, ISENDRECV, REGIONS };

static OTF2_FlushType flush(void* data, OTF2_FileType type, OTF2_LocationRef location, void* caller,
                            bool last) {
  (void)data, (void)type, (void)location, (void)caller, (void)last;
  return OTF2_FLUSH;
}

static void collective(OTF2_EvtWriter* events, uint64_t time, uint32_t region,
                       OTF2_CollectiveOp kind, uint64_t sent, uint64_t received) {
  OTF2_EvtWriter_Enter(events, NULL, time, region);
  OTF2_EvtWriter_MpiCollectiveEnd(events, NULL, time, kind, 0, OTF2_UNDEFINED_UINT32, sent,
                                  received);
  OTF2_EvtWriter_Leave(events, NULL, time, region);
}

static void writeRank(OTF2_EvtWriter* events, uint32_t rank) {
  const uint64_t block = 8;
  const uint64_t others = RANKS - 1;
  collective(events, 0, INIT, OTF2_COLLECTIVE_OP_CREATE_HANDLE, 0, 0);
  OTF2_EvtWriter_BufferFlush(events, NULL, 100, 900);
  // Both are in place.
  collective(events, 1000, ALLREDUCE, OTF2_COLLECTIVE_OP_ALLREDUCE, others * block, others * block);
  collective(events, 1000, SCAN, OTF2_COLLECTIVE_OP_SCAN, (others - rank) * block, rank * block);
  // A ring of large sends, which is a deadlock only if the ranks wait for them.
  OTF2_EvtWriter_Enter(events, NULL, 1000, ISEND);
  OTF2_EvtWriter_MpiIsend(events, NULL, 1000, (rank + 1) % RANKS, 0, 0, 100000, 1);
  OTF2_EvtWriter_Leave(events, NULL, 1000, ISEND);
  OTF2_EvtWriter_Enter(events, NULL, 1000, REQUEST_FREE);
  OTF2_EvtWriter_MpiIsendComplete(events, NULL, 1000, 1);
  OTF2_EvtWriter_Leave(events, NULL, 1000, REQUEST_FREE);
  OTF2_EvtWriter_Enter(events, NULL, 1000, RECV);
  OTF2_EvtWriter_MpiRecv(events, NULL, 1000, (rank + RANKS - 1) % RANKS, 0, 0, 100000);
  OTF2_EvtWriter_Leave(events, NULL, 1000, RECV);
  // This one is not in place, which the counts of the middle rank do not show.
  collective(events, 1000, SCAN, OTF2_COLLECTIVE_OP_SCAN, (RANKS - rank) * 1000UL,
             (rank + 1) * 1000UL);
  // This one is in place, with uneven blocks.
  const uint64_t own[RANKS] = {2552, 2552, 2560, 2568, 2568};
  collective(events, 1000, REDUCE_SCATTER, OTF2_COLLECTIVE_OP_REDUCE_SCATTER, 12800 - own[rank],
             others * own[rank]);
  // Score-P writes no events for this call.
  OTF2_EvtWriter_Enter(events, NULL, 1000, ISENDRECV);
  OTF2_EvtWriter_Leave(events, NULL, 1300, ISENDRECV);
}

static void writeDefinitions(OTF2_GlobalDefWriter* out) {
  const char* const names[] = {"MPI_Init",           "MPI_Allreduce",    "MPI_Scan",
                               "MPI_Isend",          "MPI_Request_free", "MPI_Recv",
                               "MPI_Reduce_scatter", "MPI_Isendrecv"};
  const uint64_t members[RANKS] = {0, 1, 2, 3, 4};
  const uint32_t none = OTF2_UNDEFINED_UINT32;
  OTF2_GlobalDefWriter_WriteClockProperties(out, 1000000000, 0, 1000, OTF2_UNDEFINED_TIMESTAMP);
  for (uint32_t region = 0; region < REGIONS; ++region) {
    OTF2_GlobalDefWriter_WriteString(out, region, names[region]);
    OTF2_GlobalDefWriter_WriteRegion(out, region, region, region, none, OTF2_REGION_ROLE_FUNCTION,
                                     OTF2_PARADIGM_MPI, OTF2_REGION_FLAG_NONE, none, 0, 0);
  }
  for (uint32_t rank = 0; rank < RANKS; ++rank) {
    OTF2_GlobalDefWriter_WriteLocation(out, rank, none, OTF2_LOCATION_TYPE_CPU_THREAD, 0, none);
  }
  OTF2_GlobalDefWriter_WriteGroup(out, 0, none, OTF2_GROUP_TYPE_COMM_LOCATIONS, OTF2_PARADIGM_MPI,
                                  OTF2_GROUP_FLAG_NONE, RANKS, members);
  OTF2_GlobalDefWriter_WriteGroup(out, 1, none, OTF2_GROUP_TYPE_COMM_GROUP, OTF2_PARADIGM_MPI,
                                  OTF2_GROUP_FLAG_NONE, RANKS, members);
  OTF2_GlobalDefWriter_WriteComm(out, 0, none, 1, none, OTF2_COMM_FLAG_NONE);
}

int main(void) {
  const OTF2_FlushCallbacks callbacks = {flush, NULL};
  OTF2_Archive* const archive =
      OTF2_Archive_Open("made", "traces", OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_MIN,
                        OTF2_CHUNK_SIZE_MIN, OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
  OTF2_Archive_SetFlushCallbacks(archive, &callbacks, NULL);
  OTF2_Archive_SetSerialCollectiveCallbacks(archive);
  OTF2_Archive_OpenEvtFiles(archive);
  for (uint32_t rank = 0; rank < RANKS; ++rank) {
    OTF2_EvtWriter* const events = OTF2_Archive_GetEvtWriter(archive, rank);
    writeRank(events, rank);
    OTF2_Archive_CloseEvtWriter(archive, events);
  }
  OTF2_Archive_CloseEvtFiles(archive);
  writeDefinitions(OTF2_Archive_GetGlobalDefWriter(archive));
  return OTF2_Archive_Close(archive) != OTF2_SUCCESS;
}
