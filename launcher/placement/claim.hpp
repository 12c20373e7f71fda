#pragma once

#include "launcher/placement/machine.hpp"

namespace plaunch {

/// What a job, or one seat of a queue, takes of one host in a pool.
struct Claim {
  HostId host{};
  std::vector<uint32_t> slots;  // these two are numbered from zero, and in order
  std::vector<uint32_t> cores;
  bool owns_cores = false;  // else it shares them with other claims that do not own theirs
  Strings gpus;             // by gpu_key
  uint64_t memory = 0;
  std::map<std::string, uint32_t> resources;

  /// Adds one rank's GPUs, memory and named resources.
  void add_needs(const Demand& demand, const std::vector<Gpu>& its_gpus);

  /// For another seat's on the same host.
  void add(const Claim& other);

  bool operator==(const Claim&) const = default;
};

/// The same for one GPU however a mask names it.
inline std::string gpu_key(const Gpu& gpu) {
  return gpu.pci.empty() ? gpu.id : gpu.part == 0 ? gpu.pci : formatted("{}/{}", gpu.pci, gpu.part);
}

inline bool has_a_core_per_slot(const Capacity& whole) { return whole.slots <= whole.cores; }

/// What two claims have in common, of the things that different jobs cannot share.
struct Overlap {
  Overlap(const Claim& a, const Claim& b);

  bool any() const { return slots || cores || gpus; }
  bool exceeds(const Overlap& allowed) const {
    return (slots && !allowed.slots) || (cores && !allowed.cores) || (gpus && !allowed.gpus);
  }

  bool slots = false;
  bool cores = false;
  bool gpus = false;
};

/// What some claims leave of a host.
struct Vacancy {
  Vacancy(const Capacity& whole, const std::vector<const Claim*>& held);

  /// Whether its memory and named resources are enough for `claim`.
  bool covers(const Claim& claim) const;
  uint32_t free_cores() const;

  std::vector<uint32_t> slots;
  std::vector<std::optional<uint32_t>> sharers;  // of each core; empty if a claim owns it
  Strings held_gpus;
  uint64_t memory = 0;
  std::map<std::string, uint32_t> resources;
};

}  // namespace plaunch
