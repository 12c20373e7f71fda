#pragma once

#include "launcher/job/ledger.hpp"
#include "launcher/job/mpi_start.hpp"
#include "launcher/job/start_checks.hpp"
#include "launcher/job/start_messages.hpp"

namespace plaunch {

/// A rank's wish for a new world.
struct SpawnRequest {
  RunId callers_world{};
  wire::Asker asker;
  Rank caller = 0;  // its number in the job
  JobSpec spec;
  std::vector<uint32_t> counts;  // this and the hosts are by program
  Strings host_lists;
  bool awaits_init = false;
  Environment first_keys;
};

/// A spawned world is a run of its own on the tree, and its daemons number its ranks from zero.
struct SpawnedWorld {
  enum class Stage : uint8_t { preparing, running, finishing, swept };

  SpawnRequest request;
  Placement placement;
  Stage stage = Stage::preparing;
  std::optional<Rank> first_rank;  // in the job, once it has started
  StartChecks checks;
  MpiStart mpi;
  bool has_met_caller = false;  // until then, its MPI_Init cannot do without the caller
  bool is_orphaned = false;     // and so its ranks were killed

  uint32_t size() const { return static_cast<uint32_t>(placement.plan.ranks.size()); }
  bool has(HostId host) const { return std::ranges::count(placement.plan.nodes, host, &NodePlan::host) > 0; }
};

/// Where one world's ranks are among its job's.
struct WorldPlace {
  RunId world{};
  Rank first_rank = 0;
  uint32_t size = 0;
  const Ledger* ledger = nullptr;
};

/// A rank that runs or is about to.
struct Resident {
  HostId host{};
  const Binding* binding = nullptr;
  uint32_t program = 0;  // of the job's own, from which it descends
};

}  // namespace plaunch
