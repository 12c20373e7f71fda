#pragma once

#include <functional>
#include <map>

#include "launcher/control/tree_spec.hpp"

namespace plaunch::sim {

/// How a host answers an attempt to start its daemon.
enum class Answer : uint8_t {
  normally,
  refuses,
  comes_up_late,
  hangs,
  denies_login,
  only_from_head,
  hidden_from_inner_hosts,
  needs_system_ssh,
  stale_daemon
};

/// Such a host never comes up.
bool is_fatal(Answer answer);

struct Mishap {
  enum class Kind : uint8_t {
    daemon_dies,
    host_is_cut_off,
    head_dies,
    launcher_dies,
    interrupt,
    pause,
    host_reboots,
    daemon_is_signalled,
    client_dies,
    pool_is_stopped
  };
  Kind kind = Kind::daemon_dies;
  uint32_t victim = 0;  // a host or, modulo their number, a job
  uint64_t at_event = 0;
};

/// What sets one job apart from the others of its scenario.
struct JobShape {
  Micros arrives_at{};
  std::optional<uint32_t> count;  // empty: as many as fit
  uint32_t cpus = 0;              // this and the next three are for each rank
  uint32_t gpus = 0;
  uint32_t gibibytes = 0;
  uint32_t licences = 0;
  bool is_queue = false;
  uint32_t retries = 0;
  uint32_t restarts = 0;
  uint32_t file_pieces = 0;
  bool copies = false;  // it ships, carries and collects
  Micros longest_rank{};
  Micros reader_blocked_for{};
  std::map<Rank, int> exit_codes;  // in its first run
};

/// What things take. Each process does one thing at a time.
struct Costs {
  Micros latency{100};  // one way
  Micros jitter{};
  int login_round_trips = 8;
  Micros login_in_parent{};
  Micros login_in_child{};
  Micros first_login{};  // setting libssh2 up
  Micros probe{};
  Micros message{};
  bool adds_cpu_time = false;  // that which the machines really take here, so no two runs are alike
};

struct Scenario {
  uint64_t seed = 0;
  uint32_t hosts = 1;
  bool first_host_is_local = false;
  Lifetime lifetime = Lifetime::job;
  SpawnOptions spawn;
  bool skip_bad_hosts = false;
  uint32_t slots = 1;  // on every host, as are the next four
  uint32_t cores = 1;
  uint32_t gpus = 0;
  uint32_t gibibytes = 8;
  uint32_t licences = 0;
  uint32_t lines_per_rank = 1;
  uint32_t longest_line = 40;
  uint32_t fences = 0;
  size_t stdin_bytes = 0;
  Micros slowest_write{};
  bool split_reads = false;
  Costs costs;

  std::vector<JobShape> jobs{JobShape{}};
  std::map<uint32_t, Answer> answers;  // by host
  std::vector<Mishap> mishaps;

  /// Told when the head daemon starts and stops running, for measuring its memory.
  std::function<void(bool)> on_head_active;

  /// Of hosts, links or clients; not of ranks.
  bool has_faults() const;
};

/// A small cluster with random sizes, delays and faults: a plain run, a kept tree or a pool.
Scenario random_scenario(uint64_t seed);

struct Summary {
  Strings violations;  // of the invariants; empty if all is well
  int status = 0;      // this and the error are the first job's
  std::string error;
  uint32_t jobs_that_waited = 0;
  uint32_t restarts = 0;
  std::vector<uint32_t> daemons_started;  // by host
  uint32_t most_children = 0;
  uint32_t head_children = 0;
  uint64_t messages = 0;
  uint64_t head_messages = 0;
  uint64_t events = 0;
  Clock::duration took{};
};

/// Runs the real Controller, Node and LineAssembler, and all the machines in them, with real frames between
/// them.
Summary simulate(const Scenario& scenario);

}  // namespace plaunch::sim
