#pragma once

#include <map>

#include "common/values/route.hpp"

namespace plaunch {

template <class Amount>
struct Bounds {
  Amount guaranteed{};
  Amount ceiling{};
};

/// What one program asks for.
struct Demand {
  std::string name;
  std::optional<uint32_t> count;     // empty: as many as fit
  std::optional<uint32_t> per_host;  // -N and its like
  bool per_host_replaces_slots = false;
  std::optional<Bounds<uint32_t>> cpus;
  std::optional<uint32_t> granted_cpus;  // a task's CPUs in the allocation, where `cpus` is not given
  std::optional<Bounds<uint64_t>> memory;
  std::optional<uint32_t> gpus;
  uint32_t ranks_per_gpu = 1;
  std::map<std::string, uint32_t> resources;
  std::map<HostId, uint32_t> only_hosts;  // its own -H, with the slots given there; empty: any host
};

/// A part of a host that ranks are spread over or bound to.
enum class Level : uint8_t { host, package, numa, core, hwthread };

enum class BindTo : uint8_t { share, none, level };
enum class GpuBind : uint8_t { closest, order, map };

/// A rankfile's line: the host, and the cores in Open MPI's notation.
struct Pin {
  HostId host{};
  std::string cores;
};

struct PlacementRequest {
  std::vector<Demand> programs;
  bool oversubscribe = false;
  bool round_robin = false;          // --map-by node
  Level spread_over = Level::host;   // --map-by numa and its like
  std::optional<uint32_t> per_part;  // the K of ppr:K:OBJECT
  BindTo bind_to = BindTo::share;
  Level bind_level = Level::core;
  bool binding_requested = false;
  bool use_hwthreads = false;
  std::optional<uint32_t> default_slots;
  uint64_t reserve_per_core = 0;
  GpuBind gpu_bind = GpuBind::closest;
  std::vector<uint32_t> gpu_map;
  bool show_all_gpus = false;
  bool bind_nic = false;
  std::vector<Pin> pins;                 // by rank
  std::optional<uint32_t> queued_tasks;  // the plan is then of seats: as many as fit, up to this

  bool wants_devices() const {
    for (const Demand& program : programs) {
      if (program.gpus > 0U) return true;
    }
    return bind_nic;
  }
};

}  // namespace plaunch
