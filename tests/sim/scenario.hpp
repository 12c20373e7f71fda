#pragma once

#include <functional>
#include <map>

#include "common/values/route.hpp"
#include "common/wire/job_messages.hpp"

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

struct Mishap {
  enum class Kind : uint8_t { daemon_dies, host_is_cut_off, head_dies, launcher_dies, interrupt, pause };
  Kind kind = Kind::daemon_dies;
  HostId host = 0;
  uint64_t at_event = 0;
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
};

struct Scenario {
  uint64_t seed = 0;
  uint32_t hosts = 1;
  bool first_host_is_local = false;
  SpawnOptions spawn;
  bool skip_bad_hosts = false;
  uint32_t ranks_per_host = 1;
  uint32_t lines_per_rank = 1;
  uint32_t longest_line = 40;
  uint32_t fences = 0;
  size_t stdin_bytes = 0;
  Micros slowest_write{};
  bool split_reads = false;
  Costs costs;

  std::map<HostId, Answer> answers;
  std::map<Rank, int> exit_codes;
  std::vector<Mishap> mishaps;

  /// Told when the head daemon starts and stops running, for measuring its memory.
  std::function<void(bool)> on_head_active;

  bool has_faults() const;
};

/// A small cluster with random sizes, delays and faults.
Scenario random_scenario(uint64_t seed);

struct Summary {
  Strings violations;  // of the invariants; empty if all is well
  int status = 0;
  std::string error;
  std::vector<uint32_t> daemons_started;  // by host
  std::vector<HostId> parents;
  uint32_t most_children = 0;
  uint32_t head_children = 0;
  uint64_t messages = 0;
  uint64_t head_messages = 0;
  uint64_t events = 0;
  Clock::duration took{};
};

/// Runs the real Job, Node, Spawner, OutputMux and LineAssembler, with real frames between them.
Summary simulate(const Scenario& scenario);

}  // namespace plaunch::sim
