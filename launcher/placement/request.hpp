#pragma once

#include <map>

#include "common/values/parse.hpp"
#include "common/values/route.hpp"

namespace plaunch {

template <class Amount>
struct Bounds {
  Amount guaranteed{};
  Amount ceiling{};
};

/// One entry of a list of hosts that ranks are dealt through, again and again, as Hydra deals them.
struct Turn {
  HostId host{};
  std::optional<uint32_t> ranks;  // empty: one per core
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
  std::vector<Turn> turns;                // its own, in place of the job's
  bool per_gpu = false;                   // each host takes as many as its GPUs serve, whatever its slots
  std::optional<uint32_t> least;          // as many as fit, from this up to `count`

  bool has_quota() const { return per_host || per_gpu; }
};

/// Where a job's ranks were before its restart.
struct EarlierRun {
  struct Place {
    HostId host{};
    uint32_t program = 0;
    uint32_t position = 0;  // among those of its host, before --rank-by
  };

  std::vector<Place> ranks;
  std::vector<HostId> suspects;  // their ranks move if a spare has room
  bool must_stay = false;        // there is no plan unless the others keep their hosts
};

/// A part of a host that ranks are spread over or bound to. A `core` is a hardware thread where those count
/// as cores, and a `whole_core` never is.
enum class Level : uint8_t { host, package, numa, core, hwthread, l3cache, l2cache, whole_core };

constexpr bool is_core_or_thread(Level level) {
  return level == Level::core || level == Level::hwthread || level == Level::whole_core;
}

enum class BindTo : uint8_t { share, none, level };

/// How the ranks of one host get their CPUs.
enum class BindRule : uint8_t {
  own,
  least_used,  // Open MPI 4: the part of the rank's home that has the fewest ranks
  first_free,  // Open MPI 5: the first part of its home that has a free core
  in_steps,    // Hydra: each round over the homes takes the next parts of each
  listed,      // by `cpu_lists`, and unbound past their end; with none, local rank i has CPU i
  domains,     // Intel MPI, by `pinning`
};

/// How many ranks each host gets, where slots leave a choice.
enum class HostWalk : uint8_t {
  own,
  fill,       // each host in order
  span,       // in rounds, one for each part of each host
  even_up,    // Open MPI 4: in rounds, the average of what is left, with the remainder on the first hosts
  even_down,  // Open MPI 5: in rounds, that average rounded down
};

/// How the placed ranks are numbered.
enum class RankBy : uint8_t {
  mapping,  // by node under --map-by node, else by slot
  slot,     // host by host, as they were placed
  node,     // one from each host in turn
  part,     // host by host, one from each part in turn
  fill,     // host by host, and part by part
  span,     // one from each part of each host in turn
};

/// What takes the place of a default in a job of one or two ranks.
struct SmallJobLevels {
  std::optional<Level> spread_over;
  std::optional<Level> bind_level;
};

enum class GpuBind : uint8_t { closest, order, map };

/// A rankfile's line: the host, and the cores in Open MPI's notation.
struct Pin {
  HostId host{};
  std::string cores;
};

/// Intel MPI's I_MPI_PIN variables.
struct Pinning {
  enum class Order : uint8_t { bunch, compact, spread, scatter };

  std::optional<Level> level;    // empty: the largest that has a part for each rank
  std::optional<uint32_t> size;  // the parts in a rank's domain; empty: all are shared out
  Order order = Order::bunch;
  bool takes_first_threads = false;            // one of each core
  std::vector<uint32_t> excluded;              // OS indexes, as are the next
  std::vector<std::vector<uint32_t>> domains;  // by local rank, and round again; these replace all else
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

  std::vector<Turn> turns;  // these take the place of the slots and the mapping
  bool takes_turns_once = false;
  HostWalk walk = HostWalk::own;
  RankBy rank_by = RankBy::mapping;
  std::optional<Level> rank_level;  // the default is `spread_over`
  BindRule bind_rule = BindRule::own;
  SmallJobLevels small_job;
  uint32_t parts_per_home = 1;   // the 2 of -map-by socket:2
  uint32_t parts_per_rank = 1;   // the 2 of -bind-to core:2
  uint32_t cpus_per_rank = 1;    // PE=n, for Open MPI's rules
  bool allows_overload = false;  // more ranks bound to a part than it has cores
  bool binds_if_supported = false;
  bool has_slot_per_whole_core = false;  // by default, although hardware threads count as cores
  std::vector<uint32_t> cpu_set;         // positions among a host's cores; empty: all
  bool takes_cpu_set_in_order = false;
  std::vector<std::vector<uint32_t>> cpu_lists;  // OS indexes, by local rank
  Pinning pinning;
  std::optional<uint32_t> universe;  // MPI_UNIVERSE_SIZE, in place of the slots
  uint32_t ranks_per_task = 1;       // a queued task takes this many seats in a row
  EarlierRun earlier;
  bool wants_spare_seats = false;  // all that fit, so that a task can move to another host

  /// Tasks of one rank are spread over the hosts, and a larger task is kept together.
  bool deals_by_host() const { return round_robin || (queued_tasks && ranks_per_task == 1); }
  std::optional<uint64_t> queued_ranks() const {
    return queued_tasks
               ? std::optional(wants_spare_seats ? kMostRanks : uint64_t{*queued_tasks} * ranks_per_task)
               : std::nullopt;
  }

  bool wants_devices() const {
    for (const Demand& program : programs) {
      if (program.gpus > 0U) return true;
    }
    return bind_nic;
  }

  /// Finding devices and caches takes time, so hosts look only if this says so.
  bool needs_whole_inventory() const {
    const auto is_cache = [](std::optional<Level> level) {
      return level == Level::l3cache || level == Level::l2cache;
    };
    return wants_devices() || is_cache(spread_over) || is_cache(bind_level) || is_cache(rank_level) ||
           bind_rule == BindRule::domains;
  }

  bool requires_binding() const {
    return (binding_requested && !binds_if_supported) || !pins.empty() || !cpu_set.empty();
  }

  bool has_turns() const { return !turns.empty() || (!programs.empty() && !programs.front().turns.empty()); }
};

}  // namespace plaunch
