#include "orted/ranks/rank_environment.hpp"

#include "common/sys/crypto.hpp"

namespace plaunch {
namespace {

/// What Slurm has set describes the daemons' step, which has one task on each node.
void describe_as_slurm_task(Environment& base, const RankPlace& place) {
  const wire::HostPlan& host = place.start.hosts.front();
  const auto set = [&](std::initializer_list<const char*> names, const auto& value) {
    for (const char* name : names) base[name] = formatted("{}", value);
  };
  Strings ranks;
  for (const wire::Seat& seat : host.seats) ranks.push_back(std::to_string(seat.rank));
  set({"SLURM_PROCID"}, place.rank);
  set({"SLURM_LOCALID"}, place.local_rank);
  set({"SLURM_NODEID"}, host.node_rank);
  set({"SLURM_GTIDS"}, joined(ranks, ","));
  set({"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"}, place.start.size);
  set({"SLURM_NNODES", "SLURM_STEP_NUM_NODES"}, place.start.node_count);
  overlay(base, place.start.step_variables);
  // The job's own is what srun gives, but a launch may differ from the request.
  if (base.contains("SLURM_NTASKS_PER_NODE") &&
      host.seats.size() * place.start.node_count == place.start.size)
    set({"SLURM_NTASKS_PER_NODE"}, host.seats.size());
  // Each component has a step of its own here, and one between them under srun.
  if (base.contains("SLURM_HET_SIZE"))
    set({"SLURM_JOB_NODELIST", "SLURM_NODELIST"}, value_of(base, "SLURM_STEP_NODELIST"));
}

/// Spawned worlds have their parent's namespace before an @, and so its key.
std::string transport_key(const wire::JobDescription& job) {
  const std::string digits = to_hex(sha256(job.pmix_namespace.substr(0, job.pmix_namespace.find('@'))));
  return formatted("{}-{}", digits.substr(0, 16), digits.substr(16, 16));
}

}  // namespace

Environment rank_environment(Environment base, const RankPlace& place) {
  const wire::HostPlan& host = place.start.hosts.front();
  const wire::Seat& seat = place.seat;
  Strings defaulted;
  const auto set = [&](std::initializer_list<const char*> names, uint64_t value) {
    for (const char* name : names) base[name] = std::to_string(value);
  };
  const auto unless_set = [&](const char* name, const std::string& value) {
    if (base.try_emplace(name, value).second) defaulted.push_back(formatted("{}={}", name, value));
  };

  set({"PLAUNCH_RANK"}, place.rank);
  set({"PLAUNCH_SIZE"}, place.start.size);
  set({"PLAUNCH_LOCAL_RANK"}, place.local_rank);
  set({"PLAUNCH_LOCAL_SIZE"}, host.seats.size());
  set({"PLAUNCH_NODE_RANK"}, host.node_rank);
  set({"PLAUNCH_NUM_NODES"}, place.start.node_count);
  set({"PLAUNCH_RESTART"}, place.job.restart);
  base["PLAUNCH_JOB_ID"] = place.job.job_id;
  if (!place.stage.empty()) base["PLAUNCH_STAGE"] = place.stage;
  if (place.job.sets_threads) unless_set("OMP_NUM_THREADS", std::to_string(seat.threads));

  if (place.job.is_queue) {
    // These would be the same in every task, and libraries take them for a rank.
    for (const char* name : {"SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_GTIDS"})
      base.erase(name);
  } else {
    set({"OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK"}, place.rank);
    set({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "WORLD_SIZE"}, place.start.size);
    // To Open MPI, a node rank is a rank's number among all those on its node.
    set({"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK", "MPI_LOCALRANKID", "LOCAL_RANK"},
        place.local_rank);
    set({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "LOCAL_WORLD_SIZE"}, host.seats.size());
    set({"GROUP_RANK"}, host.node_rank);
    unless_set("MASTER_ADDR", place.start.master_address);
    unless_set("MASTER_PORT", std::to_string(place.start.master_port));
    // Offered both PMIx and PMI-1, Open MPI 4 would take neither and MPICH 5 the wrong one.
    unless_set("OMPI_MCA_schizo", "ompi");
    unless_set("MPIR_CVAR_PMI_VERSION", "1");
    unless_set(kTransportKeyVariable.data(), transport_key(place.job));
    if (place.job.survives_failures) unless_set("OMPI_MCA_mpi_ft_enable", "true");
    if (place.start.universe > 0) {
      set({"OMPI_UNIVERSE_SIZE"}, place.start.universe);
      set({"OMPI_NUM_APP_CTX"}, place.job.programs.size());
    }
    if (place.job.is_spawned) set({"PMI_SPAWNED"}, 1);
    // Sites set these for srun, and Intel MPI would then not call us.
    for (const char* name : {"I_MPI_PMI_LIBRARY", "I_MPI_PMI"}) base.erase(name);
    if (host.oversubscribed) unless_set("OMPI_MCA_mpi_yield_when_idle", "1");
    if (base.contains("SLURM_JOB_ID")) describe_as_slurm_task(base, place);
    overlay(base, place.mpi_variables);
  }

  for (const std::string& name : seat.unset) base.erase(name);
  overlay(base, seat.environment);
  // What -x names wins over all, except for a GPU mask, which was the pool that the seat's came from.
  for (const auto& [name, value] : place.job.programs.at(seat.program).environment) {
    if (!is_gpu_mask(name)) base[name] = value;
  }
  if (!defaulted.empty()) base[std::string(kDefaultedVariable)] = joined(defaulted, ",");
  return base;
}

}  // namespace plaunch
