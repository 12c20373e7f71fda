#pragma once

#include "launcher/placement/machine.hpp"

namespace plaunch {

/// What one rank gets on its host.
struct Binding {
  std::vector<uint32_t> cpus;  // OS indexes; empty: unbound
  std::vector<uint32_t> numa_nodes;
  uint32_t threads = 1;
  uint64_t memory_ceiling = 0;  // zero: none
  std::vector<Gpu> gpus;
  std::string nic;
  Environment environment;
  Strings unset;
};

/// The ranks of one host, in local-rank order.
struct LocalRanks {
  std::vector<uint32_t> programs;
  Strings pinned_cores;                // empty without a rankfile
  std::vector<uint32_t> placed_order;  // each one's position before --rank-by; empty: the same
  bool is_in_small_job = false;
  bool job_exceeds_slots = false;

  size_t position_of(size_t rank) const { return placed_order.empty() ? rank : placed_order[rank]; }
  auto operator<=>(const LocalRanks&) const = default;
};

/// Throws Error, naming `host`, if a binding that was asked for cannot be had.
std::vector<Binding> bind_ranks(std::string_view host, const Inventory& usable, const LocalRanks& local_ranks,
                                const PlacementRequest& request);

/// For a host with unnamed cores. Other jobs there would choose the same ones, so the ranks keep their
/// numbers of threads but are not bound, unless the user asked for it.
void unbind_by_default(std::vector<Binding>& bindings, const PlacementRequest& request);

/// Lowers the ranks' numbers of threads in proportion, if together they are more than `cores`.
void keep_threads_within(std::vector<Binding>& bindings, uint32_t cores);

}  // namespace plaunch
