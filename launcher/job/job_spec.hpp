#pragma once

// The client protocol carries these structs, so add members only at the end, and change no default.

#include "common/wire/job_messages.hpp"

namespace plaunch {

struct StdinTarget {
  enum class Kind : uint8_t { rank, all, none };
  Kind kind = Kind::rank;
  Rank rank = 0;
};

struct EndOptions {
  std::optional<Millis> timeout;
  std::optional<Millis> stall_timeout;
  Millis grace = 10s;
  bool keep_going = false;
  uint32_t restarts = 0;
  bool sweep = true;
  bool stacks = false;
  std::optional<Millis> restart_delay;
};

struct QueueSpec {
  uint32_t tasks = 0;
  Strings commands;  // empty: every task runs the program
  uint32_t retries = 0;
  std::optional<uint32_t> ranks_per_task;  // each task is then a world of its own
  std::vector<RankRange> done;             // by an earlier job, so they are skipped
  bool tells_ends = false;                 // with TaskEnded
};

/// What a job is to do, wherever it is placed.
struct JobSpec {
  wire::JobDescription description;
  EndOptions end;
  StdinTarget stdin_target;
  std::optional<QueueSpec> queue;
  bool has_files = false;  // to preload
  bool binding_required = false;
  Strings carried;  // patterns, as are the next
  Strings collected;
};

}  // namespace plaunch
