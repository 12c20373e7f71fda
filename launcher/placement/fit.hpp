#pragma once

// How many ranks of each program go on each host. Everything is counted host by host.

#include <span>

#include "launcher/placement/machine.hpp"

namespace plaunch {

/// Ranks of each program on one host.
using Load = std::span<const uint32_t>;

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

  /// How many more ranks of `program` the host has room for beside `load`, leaving the reserve aside.
  uint32_t room(size_t host, size_t program, Load load) const;
  /// The memory that `load` and the reserve for the cores that it leaves vacant take together.
  uint64_t memory_with_reserve(size_t host, Load load) const;
  bool keeps_reserve(size_t host, Load load) const {
    return memory_with_reserve(host, load) <= hosts[host].memory;
  }
  /// The most ranks of `program` that the host can take with no others.
  uint32_t room_alone(size_t host, size_t program) const;

  std::vector<Demand> programs;  // each with its count
  std::vector<Capacity> hosts;
  uint64_t reserve_per_core = 0;
  std::vector<Dimension> dimensions;          // those that some program needs
  std::vector<std::vector<uint32_t>> limits;  // by program and host, from -N, ppr and -H
  bool round_robin = false;
};

struct Fit {
  enum class Verdict : uint8_t { fits, cannot_fit, found_none };
  Verdict verdict = Verdict::cannot_fit;
  std::vector<uint32_t> counts;  // for each host, those of each program
};

/// Places the most constrained programs first and, where that fails, searches for at most `search_steps`.
Fit find_fit(const FitProblem& problem, uint64_t search_steps = 2'000'000);

}  // namespace plaunch
