// SPDX-License-Identifier: BSD-3-Clause
// What real programs do with MPI, on two ranks. The argument names the habit.

#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MEDIUM = 16384, LARGE = 1 << 20 };
static char out[LARGE];
static char in[LARGE];
static int rank;
static int peer;

// A receive is cancelled and freed, and a later receive takes the message.
static void cancelAndFree(void) {
  MPI_Request request = MPI_REQUEST_NULL;
  for (int source = 0; source < 2; ++source) {
    MPI_Irecv(in, 1, MPI_INT, source ? peer : MPI_ANY_SOURCE, 7, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    MPI_Request_free(&request);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) MPI_Send(out, 1, MPI_INT, 0, 7, MPI_COMM_WORLD);
  if (rank == 0) MPI_Recv(in, 1, MPI_INT, 1, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// This is correct with any buffering, but the test succeeds only if the send was eager.
static void testOnce(void) {
  MPI_Request request = MPI_REQUEST_NULL;
  int done = 0;
  MPI_Isend(out, MEDIUM, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &request);
  MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  MPI_Recv(in, MEDIUM, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// This ends only if the library buffers the sends.
static void relyOnBuffers(void) {
  MPI_Send(out, MEDIUM, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
  MPI_Recv(in, MEDIUM, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// The ranks take turns to sleep, so the run lasts 0.2 s.
static void matchedProbes(void) {
  for (int turn = 0; turn < 10; ++turn) {
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    if (turn % 2 == rank) {
      usleep(20000);
      MPI_Send(out, turn < 5 ? 8 : LARGE, MPI_BYTE, peer, turn, MPI_COMM_WORLD);
    } else if (rank == 0) {
      MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
      MPI_Mrecv(in, LARGE, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    } else {
      for (int found = 0; !found;) {
        MPI_Improbe(peer, turn, MPI_COMM_WORLD, &found, &message, MPI_STATUS_IGNORE);
      }
      MPI_Imrecv(in, LARGE, MPI_BYTE, &message, &request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
  }
}

static void newerCalls(void) {
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm_idup(MPI_COMM_WORLD, &copy, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  const int counts[] = {3, 3};
  const int places[] = {0, 64};
  const MPI_Datatype types[] = {MPI_DOUBLE, MPI_DOUBLE};
  MPI_Alltoallw(out, counts, places, types, in, counts, places, types, copy);
#if MPI_VERSION >= 4
  MPI_Isendrecv_c(out, 100, MPI_BYTE, peer, 1, in, 100, MPI_BYTE, peer, 1, MPI_COMM_WORLD,
                  &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
#else
  MPI_Sendrecv(out, 100, MPI_BYTE, peer, 1, in, 100, MPI_BYTE, peer, 1, copy, MPI_STATUS_IGNORE);
#endif
}

static void* sendAside(void* unused) {
  MPI_Send(out, 1, MPI_INT, peer, 5, MPI_COMM_WORLD);
  return unused;
}

// The trace gets the receive, but not the send.
static void sendFromThread(void) {
  pthread_t thread = 0;
  if (rank == 0) MPI_Recv(in, 1, MPI_INT, peer, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank == 1 && pthread_create(&thread, NULL, sendAside, NULL) == 0) pthread_join(thread, NULL);
  MPI_Barrier(MPI_COMM_WORLD);
}

// Both ranks compute for 0.2 s on the same core.
static void shareCore(void) {
  int core = sched_getcpu();
  MPI_Bcast(&core, 1, MPI_INT, 0, MPI_COMM_WORLD);
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(core, &cores);
  sched_setaffinity(0, sizeof cores, &cores);
  for (const clock_t end = clock() + (CLOCKS_PER_SEC / 5); clock() < end;) continue;
  MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  peer = 1 - rank;
  if (strcmp(argv[1], "calls") == 0) {
    cancelAndFree();
    newerCalls();
    matchedProbes();
  }
  if (strcmp(argv[1], "eager") == 0) {
    MPI_Barrier(MPI_COMM_WORLD);
    testOnce();
    relyOnBuffers();
    sendFromThread();
  }
  if (strcmp(argv[1], "busy") == 0) shareCore();
  MPI_Finalize();
  return 0;
}
