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

/// Whether `name` says how an inherited mask counts, and so must stay as it is.
bool interprets_mask(const std::string& name, const Environment& inherited) {
  const bool has_mask = (name == "CUDA_DEVICE_ORDER" && inherited.contains("CUDA_VISIBLE_DEVICES")) ||
                        (name == "ZE_FLAT_DEVICE_HIERARCHY" && inherited.contains("ZE_AFFINITY_MASK"));
  return has_mask && inherited.contains(name);
}

class Variables {
 public:
  Variables(Environment base, const RankPlace& place)
      : all_(std::move(base)),
        place_(place),
        job_(place.job),
        start_(place.start),
        host_(place.start.hosts.front()) {}

  Environment make() {
    add_own();
    if (job_.sets_threads) unless_set("OMP_NUM_THREADS", std::to_string(place_.seat.threads));
    // Into a pipe, Python would hold its output back for minutes.
    unless_set("PYTHONUNBUFFERED", "1");
    if (job_.is_queue) {
      // These would be the same in every task, and libraries take them for a rank.
      for (const char* name : {"SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_GTIDS"})
        all_.erase(name);
    } else {
      if (job_.sets_mpi) add_mpi();
      if (job_.sets_torch) add_torch();
      if (job_.sets_jax) add_jax();
      if (all_.contains("SLURM_JOB_ID")) describe_as_slurm_task(all_, place_);
    }
    add_seat();
    // What -x names wins over all, except for a GPU mask, which was the pool that the seat's came from.
    for (const auto& [name, value] : job_.programs.at(place_.seat.program).environment) {
      if (!is_gpu_mask(name)) all_[name] = value;
    }
    if (!defaulted_.empty()) all_[std::string(kDefaultedVariable)] = joined(defaulted_, ",");
    return std::move(all_);
  }

 private:
  void set(std::initializer_list<const char*> names, uint64_t value) {
    for (const char* name : names) all_[name] = std::to_string(value);
  }

  void unless_set(const char* name, const std::string& value) {
    if (all_.try_emplace(name, value).second)
      defaulted_.push_back(formatted("{}={}", name, replaced(value, ",", ";")));
  }

  void add_own() {
    set({"PLAUNCH_RANK"}, place_.rank);
    set({"PLAUNCH_SIZE"}, start_.size);
    set({"PLAUNCH_LOCAL_RANK"}, place_.local_rank);
    set({"PLAUNCH_LOCAL_SIZE"}, host_.seats.size());
    set({"PLAUNCH_NODE_RANK"}, host_.node_rank);
    set({"PLAUNCH_NUM_NODES"}, start_.node_count);
    set({"PLAUNCH_RESTART"}, job_.restart);
    if (job_.is_queue || job_.task) set({"PLAUNCH_TASK"}, job_.task.value_or(place_.rank));
    all_["PLAUNCH_JOB_ID"] = job_.job_id;
    if (!place_.stage.empty()) all_["PLAUNCH_STAGE"] = place_.stage;
  }

  void add_mpi() {
    set({"OMPI_COMM_WORLD_RANK", "PMI_RANK"}, place_.rank);
    set({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}, start_.size);
    // To Open MPI, a node rank is a rank's number among all those on its node.
    set({"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK", "MPI_LOCALRANKID"}, place_.local_rank);
    set({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"}, host_.seats.size());
    // Offered both PMIx and PMI-1, Open MPI 4 would take neither and MPICH 5 the wrong one.
    unless_set("OMPI_MCA_schizo", "ompi");
    unless_set("MPIR_CVAR_PMI_VERSION", "1");
    unless_set(kTransportKeyVariable.data(), transport_key(job_));
    if (job_.survives_failures) unless_set("OMPI_MCA_mpi_ft_enable", "true");
    if (start_.universe > 0) {
      set({"OMPI_UNIVERSE_SIZE"}, start_.universe);
      set({"OMPI_NUM_APP_CTX"}, job_.programs.size());
    }
    if (job_.is_spawned) set({"PMI_SPAWNED"}, 1);
    // Sites set these for srun, and Intel MPI would then not call us.
    for (const char* name : {"I_MPI_PMI_LIBRARY", "I_MPI_PMI"}) all_.erase(name);
    if (host_.oversubscribed) unless_set("OMPI_MCA_mpi_yield_when_idle", "1");
    overlay(all_, place_.mpi_variables);
  }

  void add_torch() {
    set({"RANK", "ROLE_RANK"}, place_.rank);
    set({"WORLD_SIZE", "ROLE_WORLD_SIZE"}, start_.size);
    set({"LOCAL_RANK"}, place_.local_rank);
    set({"LOCAL_WORLD_SIZE"}, host_.seats.size());
    set({"GROUP_RANK"}, host_.node_rank);
    set({"GROUP_WORLD_SIZE"}, start_.node_count);
    set({"TORCHELASTIC_RESTART_COUNT"}, job_.restart);
    set({"TORCHELASTIC_MAX_RESTARTS"}, job_.most_restarts);
    all_["TORCHELASTIC_RUN_ID"] = job_.task ? formatted("{}-{}", job_.job_id, *job_.task) : job_.job_id;
    all_["ROLE_NAME"] = "default";
    unless_set("MASTER_ADDR", start_.master_address);
    unless_set("MASTER_PORT", std::to_string(start_.master_port));
    // gloo would offer the address of the host's own name, which Debian makes 127.0.1.1.
    if (!place_.interface_to_first_host.empty())
      unless_set("GLOO_SOCKET_IFNAME", place_.interface_to_first_host);
  }

  /// JAX takes a job with these for one of Open MPI's.
  void add_jax() {
    const std::string& address = start_.master_address;
    const bool is_v6 = contains(address, ":");
    const std::string host = is_v6 ? formatted("[{}]", address) : address;
    set({"OMPI_COMM_WORLD_RANK"}, place_.rank);
    set({"OMPI_COMM_WORLD_SIZE"}, start_.size);
    set({"OMPI_COMM_WORLD_LOCAL_RANK"}, place_.local_rank);
    all_["OMPI_MCA_orte_hnp_uri"] = formatted("4096.0;{}://{}:1", is_v6 ? "tcp6" : "tcp", host);
    unless_set("JAX_COORDINATOR_PORT", std::to_string(start_.master_port + 1));
    unless_set("JAX_COORDINATOR_ADDRESS", formatted("{}:{}", host, value_of(all_, "JAX_COORDINATOR_PORT")));
    // It would take the device of its local rank.
    if (const std::string own = value_of(place_.seat.environment, "PLAUNCH_GPUS"); !own.empty())
      unless_set("JAX_LOCAL_DEVICE_IDS", own);
  }

  void add_seat() {
    Environment own = place_.seat.environment;
    std::erase_if(own, [this](const auto& entry) { return interprets_mask(entry.first, all_); });
    if (!job_.sets_torch) own.erase("LOCAL_RANK");
    for (const std::string& name : place_.seat.unset) all_.erase(name);
    overlay(all_, own);
  }

  Environment all_;
  const RankPlace& place_;
  const wire::JobDescription& job_;
  const wire::Start& start_;
  const wire::HostPlan& host_;
  Strings defaulted_;
};

}  // namespace

Environment rank_environment(Environment base, const RankPlace& place) {
  return Variables(std::move(base), place).make();
}

}  // namespace plaunch
