#pragma once

// How many ranks of each program go on each host. Everything is counted host by host.

#include <memory>

#include "launcher/placement/machine.hpp"

namespace plaunch {

/// What the ranks on one host take together. It is kept up to date by FitProblem::change.
struct Load {
  uint32_t ranks = 0;
  uint64_t occupied_cores = 0;  // a rank that asks for none counts as one
  uint64_t memory = 0;
  std::vector<uint64_t> by_dimension;  // empty while it has had no rank
};

/// A number of one program's ranks on one host.
struct Portion {
  uint32_t host = 0;
  uint32_t ranks = 0;
};
/// In the order of the hosts, without those that have none.
using Portions = std::vector<Portion>;

/// One counted thing, such as GPUs: what a host has of it, and what some ranks of a program need.
struct Dimension {
  enum class Kind : uint8_t { slots, cores, memory, gpus, named };
  Kind kind = Kind::slots;
  std::string name;

  uint64_t available(const Capacity& capacity) const;
  uint64_t needed(const Demand& demand, uint64_t ranks) const;
  /// How many ranks `amount` is enough for.
  uint32_t enough_for(const Demand& demand, uint64_t amount) const;
  /// "2 GPUs", "16G of memory".
  std::string text(uint64_t amount) const;
};

struct FitProblem {
  FitProblem(std::vector<Demand> programs, std::vector<Capacity> hosts, uint64_t reserve_per_core);

  /// Takes `program` from `before` ranks to `after` within `load`.
  void change(Load& load, size_t program, uint32_t before, uint32_t after) const;
  /// How many more ranks of `program` fit beside `load`, which has `own` of them, leaving the reserve aside.
  uint32_t room(Portion limit, size_t program, const Load& load, uint32_t own) const;
  /// Whether the host's memory covers `load` with `more` ranks of `program`, and the reserve for vacant
  /// cores.
  bool keeps_reserve(size_t host, const Load& load, size_t program = 0, uint32_t more = 0) const;
  /// The most ranks of `program` that the host can take with no others.
  uint32_t room_alone(Portion limit, size_t program) const;
  /// For each program, the sum of that over its hosts.
  std::vector<uint64_t> room_alone_in_all() const;
  /// Whether a rank of either needs the same and may go to the same hosts.
  bool are_alike(size_t program, size_t other) const;

  std::vector<Demand> programs;  // each with its count
  std::vector<Capacity> hosts;
  uint64_t reserve_per_core = 0;
  std::vector<Dimension> dimensions;  // those that some program needs
  // By program, the most that -N, ppr and -H allow. Programs share a list where they can, so that thousands
  // of them on thousands of hosts do not cost their product.
  std::vector<std::shared_ptr<const Portions>> limits;
  bool round_robin = false;
};

struct Fit {
  enum class Verdict : uint8_t { fits, cannot_fit, found_none };
  Verdict verdict = Verdict::cannot_fit;
  std::vector<Portions> portions;  // by program
};

/// Places the most constrained programs first and, where that fails, searches for at most `search_steps`.
Fit find_fit(const FitProblem& problem, uint64_t search_steps = 2'000'000);

}  // namespace plaunch
