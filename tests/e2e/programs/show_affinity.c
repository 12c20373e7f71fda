// Preloaded into a launcher that believes in a larger machine: it prints the binding that would be made.

#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

int sched_setaffinity(pid_t pid, size_t cpusetsize, const cpu_set_t* cpuset) {
  (void)pid;
  dprintf(STDOUT_FILENO, "cpus");
  for (size_t cpu = 0; cpu < cpusetsize * 8; ++cpu) {
    if (CPU_ISSET_S(cpu, cpusetsize, cpuset)) dprintf(STDOUT_FILENO, " %zu", cpu);
  }
  dprintf(STDOUT_FILENO, "\n");
  return 0;
}
