#pragma once

#include "orted/probe/host_facts.hpp"

namespace plaunch {

struct RankPlace {
  const wire::JobDescription& job;
  const wire::Start& start;  // with this host's plan alone
  const wire::Seat& seat;
  SeatId local_rank{};
  Rank rank = 0;
  std::string stage;
  Environment mpi_variables;
  std::string interface_to_first_host;  // empty in a job on one host
};

/// Adds what tells a process who it is, in the dialects of plaunch, Open MPI, Hydra, PyTorch, JAX and Slurm.
Environment rank_environment(Environment base, const RankPlace& place);

}  // namespace plaunch
