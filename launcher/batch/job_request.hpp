#pragma once

#include <algorithm>

#include "common/values/arithmetic.hpp"
#include "common/values/text.hpp"

namespace plaunch {

/// What plaunch-batch asks a batch system for. A number is 0, and a text empty, where nothing was asked.
struct JobRequest {
  std::string name;
  std::string partition;
  std::string account;
  uint64_t seconds = 0;
  uint64_t nodes = 0;
  uint64_t ranks = 0;
  uint64_t ranks_per_host = 0;  // from -N
  uint64_t ranks_on_node = 0;   // the most that share a node: from -N, or from -np and --nodes
  uint64_t cpus_per_rank = 0;
  bool hardware_threads = false;  // else those CPUs are whole cores
  uint64_t mebibytes_per_rank = 0;
  uint64_t gpus_per_rank = 0;
  uint64_t ranks_per_gpu = 1;
  uint64_t gpus_on_node = 0;  // for ranks_on_node, or else for one rank

  uint64_t cores_per_rank() const { return std::max<uint64_t>(cpus_per_rank, 1); }
  uint64_t mebibytes_per_core() const { return divide_up(mebibytes_per_rank, cores_per_rank()); }
  uint64_t all_ranks() const { return ranks > 0 ? ranks : nodes * std::max<uint64_t>(ranks_on_node, 1); }
  /// "01:30:00".
  std::string clock() const {
    return formatted("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
  }
};

/// A request in one system's terms.
struct Directives {
  Strings lines;  // without the mark
  Strings warnings;
  std::string first_command;  // of the script, if the system needs one

  template <class... Args>
  void add(fmt::format_string<Args...> pattern, Args&&... args) {
    lines.push_back(formatted(pattern, std::forward<Args>(args)...));
  }
};

}  // namespace plaunch
