// An MPI program that goes past start-up. Its first argument picks how.

#include <mpi.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

static char* self;
static char host[256];
static int rank;
static int size;

static int number(const char* text) { return (int)strtol(text, NULL, 10); }

static int size_of(MPI_Comm among) {
  const int one = 1;
  int sum = 0;
  if (among != MPI_COMM_NULL) MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, among);
  return sum;
}

static int attribute(int key) {
  int* value = NULL;
  int known = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &known);
  return known ? *value : -1;
}

// spawn COUNT KEY=VALUE|- PROGRAM|- ARGUMENT...
static void spawn(char** words) {
  MPI_Info info;
  MPI_Info_create(&info);
  const char* key = strtok(words[1], "=");
  if (strcmp(key, "-") != 0) MPI_Info_set(info, key, strtok(NULL, ""));
  MPI_Comm children;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const char* program = strcmp(words[2], "-") == 0 ? self : words[2];
  if (MPI_Comm_spawn(program, words + 3, number(words[0]), info, 0, MPI_COMM_WORLD, &children,
                     MPI_ERRCODES_IGNORE) != MPI_SUCCESS) {
    puts("spawn failed");
    return;
  }
  const int count = size_of(children);
  if (rank == 0) printf("spawned %d\n", count);
  if (getenv("THEN_DIE") != NULL) raise(SIGKILL);
  MPI_Comm_disconnect(&children);
}

static void spawn_two_programs(void) {
  char* programs[] = {self, self};
  char* where[] = {"where", NULL};
  char** arguments[] = {where, where};
  const int counts[] = {1, 2};
  MPI_Info infos[] = {MPI_INFO_NULL, MPI_INFO_NULL};
  MPI_Info_create(&infos[0]);
  MPI_Info_set(infos[0], "host", "n3");
  MPI_Comm children;
  MPI_Comm_spawn_multiple(2, programs, arguments, counts, infos, 0, MPI_COMM_WORLD, &children,
                          MPI_ERRCODES_IGNORE);
  size_of(children);
  MPI_Comm_disconnect(&children);
}

static void meet(MPI_Comm among, int serves) {
  char port[MPI_MAX_PORT_NAME] = "";
  int own = 0;
  MPI_Comm other;
  MPI_Comm_rank(among, &own);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  if (serves && own == 0) {
    if (MPI_Lookup_name("ocean", MPI_INFO_NULL, port) != MPI_SUCCESS) puts("no such name");
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name("ocean", MPI_INFO_NULL, port);
  }
  while (!serves && own == 0 && MPI_Lookup_name("ocean", MPI_INFO_NULL, port) != MPI_SUCCESS) usleep(10000);
  (serves ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, among, &other);
  printf("%s met %d\n", serves ? "server" : "client", size_of(other));
  MPI_Comm_disconnect(&other);
  if (serves && own == 0 && MPI_Unpublish_name("ocean", MPI_INFO_NULL, port) == MPI_SUCCESS)
    puts("unpublished");
}

// Rank 1 calls rank 0, which is on `server`, over a socket of their own.
static void join(const char* server) {
  const struct addrinfo wanted = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  struct addrinfo* address = NULL;
  int link = socket(AF_INET, SOCK_STREAM, 0);
  if (getaddrinfo(server, "0", &wanted, &address) != 0) abort();
  if (rank == 0 && (bind(link, address->ai_addr, address->ai_addrlen) != 0 || listen(link, 1) != 0)) abort();
  if (rank == 0) getsockname(link, address->ai_addr, &address->ai_addrlen);
  MPI_Bcast(address->ai_addr, (int)address->ai_addrlen, MPI_BYTE, 0, MPI_COMM_WORLD);
  if (rank == 0) link = accept(link, NULL, NULL);
  if (rank == 1 && connect(link, address->ai_addr, address->ai_addrlen) != 0) abort();
  freeaddrinfo(address);
  MPI_Comm other;
  MPI_Comm_join(link, &other);
  printf("joined %d\n", size_of(other));
  MPI_Comm_disconnect(&other);
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
static int session(const char* pset) {
  MPI_Session own;
  MPI_Group group;
  MPI_Comm among;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &own);
  MPI_Group_from_session_pset(own, pset, &group);
  MPI_Group_rank(group, &rank);
  if (rank != MPI_UNDEFINED) {
    MPI_Comm_create_from_group(group, "tag", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &among);
    printf("%d of %d\n", rank, size_of(among));
    MPI_Comm_free(&among);
  }
  MPI_Group_free(&group);
  return MPI_Session_finalize(&own);
}
#endif

#if OMPI_MAJOR_VERSION >= 5
// Rank 1 dies, or waits for its host to. The others learn of it without having spoken to it.
static void survive(const char* how) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) {
    puts("up");
    strcmp(how, "kill") == 0 ? raise(SIGKILL) : pause();
  }
  int never = 0;
  MPI_Recv(&never, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Comm rest;
  MPIX_Comm_shrink(MPI_COMM_WORLD, &rest);
  printf("%d are left\n", size_of(rest));
}
#endif

#if MPICH_NUMVERSION >= 50000000
// Rank 1 dies. MPICH can name the dead, but cannot shrink a communicator.
static void count_the_dead(void) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) raise(SIGKILL);
  int count = 0;
  while (count == 0) {
    MPI_Group dead;
    usleep(10000);
    MPIX_Comm_get_failed(MPI_COMM_WORLD, &dead);
    MPI_Group_size(dead, &count);
    MPI_Group_free(&dead);
  }
  printf("%d died\n", count);
}
#endif

static void split(void) {
  MPI_Comm socket;
  MPI_Comm core;
#ifdef OPEN_MPI
  MPI_Comm_split_type(MPI_COMM_WORLD, OMPI_COMM_TYPE_SOCKET, 0, MPI_INFO_NULL, &socket);
  MPI_Comm_split_type(MPI_COMM_WORLD, OMPI_COMM_TYPE_CORE, 0, MPI_INFO_NULL, &core);
#else
  MPI_Info info;
  MPI_Info_create(&info);
  MPI_Info_set(info, "mpi_hw_resource_type", "package");
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &socket);
  MPI_Info_set(info, "mpi_hw_resource_type", "core");
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &core);
#endif
  printf("socket %d core %d\n", size_of(socket), size_of(core));
}

#if OMPI_MAJOR_VERSION >= 5
static void outlive_parent(void) {
  MPI_Comm parent;
  int never = 0;
  MPI_Comm_get_parent(&parent);
  MPI_Comm_set_errhandler(parent, MPI_ERRORS_RETURN);
  size_of(parent);
  if (MPI_Recv(&never, 1, MPI_INT, 0, 0, parent, MPI_STATUS_IGNORE) != MPI_SUCCESS) puts("alone");
  exit(MPI_Finalize());
}
#endif

static void act(const char* what, char** words) {
  char folder[4096] = "";
  if (strcmp(what, "where") == 0) printf("%d of %d on %s app %d\n", rank, size, host, attribute(MPI_APPNUM));
  if (strcmp(what, "folder") == 0) puts(getcwd(folder, sizeof folder));
  if (strcmp(what, "variable") == 0) printf("%s\n", getenv(words[0]));
  if (strcmp(what, "universe") == 0) printf("universe %d\n", attribute(MPI_UNIVERSE_SIZE));
  if (strcmp(what, "spawn") == 0) spawn(words);
  if (strcmp(what, "spawn_two_programs") == 0) spawn_two_programs();
  if (strcmp(what, "serve") == 0 || strcmp(what, "call") == 0)
    meet(MPI_COMM_WORLD, strcmp(what, "serve") == 0);
  if (strcmp(what, "halves") == 0) {
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    meet(half, rank % 2 == 0);
  }
  if (strcmp(what, "bad_send") == 0) MPI_Send(&rank, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
  if (strcmp(what, "join") == 0) join(words[0]);
  if (strcmp(what, "split") == 0) split();
#if MPICH_NUMVERSION >= 50000000
  if (strcmp(what, "count_the_dead") == 0) count_the_dead();
#endif
#if OMPI_MAJOR_VERSION >= 5
  if (strcmp(what, "survive") == 0) survive(words[0]);
  if (strcmp(what, "outlive") == 0) outlive_parent();
#endif
}

int main(int argc, char** argv) {
  self = argv[0];
  gethostname(host, sizeof host - 1);
  setvbuf(stdout, NULL, _IOLBF, 0);
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
  if (strcmp(argv[1], "session") == 0) return session(argv[2]);
#endif
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  act(argv[1], argv + 2);
  MPI_Comm parent;
  MPI_Comm_get_parent(&parent);
  if (parent != MPI_COMM_NULL) size_of(parent);
  while (strcmp(argv[1], "pause") == 0) pause();
  if (parent != MPI_COMM_NULL) MPI_Comm_disconnect(&parent);
  MPI_Finalize();
  if (strcmp(argv[1], "fail_late") != 0) return 0;
  sleep(1);
  return rank == 1 ? 7 : 0;
}
