// An MPI program whose first argument picks what it does, well or badly.

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int sum_of_ranks(int rank, MPI_Comm among) {
  int sum = 0;
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, among);
  return sum;
}

static void report(int rank, int size) {
  int left = -1;
  MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &left, 1, MPI_INT, (rank + size - 1) % size, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Comm node;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  const int sum = sum_of_ranks(rank, MPI_COMM_WORLD);
  const int node_sum = sum_of_ranks(rank, node);
  int* application = NULL;
  int known = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &application, &known);
  char host[256] = "";
  gethostname(host, sizeof host - 1);
  printf("rank=%d size=%d host=%s sum=%d left=%d node_sum=%d app=%d\n", rank, size, host, sum, left, node_sum,
         known ? *application : -1);
  fflush(stdout);
  MPI_Comm_free(&node);
}

static void halo(void) {
  int never = 0;
  MPI_Recv(&never, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static const char* mark_of(int rank) {
  static char name[] = "idle.?";
  name[sizeof name - 2] = (char)('a' + rank);
  return name;
}

// A rank that is still in an MPI call when a peer ends may abort, and which of the two is heard first is
// chance. So the others leave a file once they are out of MPI, and only then does rank 1 go on.
static void leave_rank_1_alone(int rank, int size) {
  if (rank != 1) {
    fclose(fopen(mark_of(rank), "w"));
    for (;;) pause();
  }
  for (int other = 0; other < size; ++other) {
    while (other != rank && remove(mark_of(other)) != 0) {
      int has_message = 0;  // the call lets the library answer a peer that is still starting
      MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &has_message, MPI_STATUS_IGNORE);
      usleep(1000);
    }
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const char* what = argc > 1 ? argv[1] : "report";
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (strcmp(what, "report") == 0) report(rank, size);
  if (strcmp(what, "hello") == 0) printf("%d of %d\n", rank, size);
  if (strcmp(what, "abort") == 0 || strcmp(what, "vanish") == 0) leave_rank_1_alone(rank, size);
  if (strcmp(what, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, (int)strtol(argv[2], NULL, 10));
  if (strcmp(what, "vanish") == 0) _exit(0);
  if (strcmp(what, "deadlock") == 0 || strcmp(what, "wait") == 0) {
    MPI_Barrier(MPI_COMM_WORLD);
    puts("up");
    fflush(stdout);
    if (strcmp(what, "wait") == 0) getchar();
    if (strcmp(what, "deadlock") == 0 && rank == 5) halo();
    sum_of_ranks(rank, MPI_COMM_WORLD);
  }
  MPI_Finalize();
  return 0;
}
