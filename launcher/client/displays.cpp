#include "launcher/client/displays.hpp"

#include <array>
#include <unordered_map>

#include "common/values/error.hpp"
#include "launcher/client/table.hpp"
#include "launcher/placement/fit.hpp"

namespace plaunch {
namespace {

/// "64 (2 found)" where a declared amount differs from the detected one.
std::string beside(const std::string& counted_amount, bool is_declared, const std::string& found,
                   const Survey& survey) {
  return is_declared && counted_amount != found && !survey.is_assumed
             ? formatted("{} ({} found)", counted_amount, found)
             : counted_amount;
}

std::string gpus_text(const Binding& binding) {
  Strings gpus;
  for (const Gpu& gpu : binding.gpus)
    gpus.push_back(gpu.pci.empty() ? gpu.id : formatted("{} ({})", gpu.id, gpu.pci));
  return joined(gpus, ", ");
}

std::string describe_what_is_left(const Plan& plan, const Selection& selection,
                                  const std::vector<Survey>& surveys) {
  const FitProblem problem(selection.request.programs,
                           capacities_of(selection.request, selection.hosts, surveys), 0);
  if (problem.dimensions.size() == 1) return {};
  std::string text = "\nleft on each host";
  for (const NodePlan& node : plan.nodes) {
    std::map<uint32_t, uint32_t> load;  // by program
    for (const Rank rank : node.ranks) ++load[plan.ranks[rank].program];
    Strings amounts;
    for (const Dimension& dimension : problem.dimensions) {
      if (dimension.kind == Dimension::Kind::slots) continue;
      uint64_t left = dimension.available(problem.hosts[node.host]);
      for (const auto& [program, ranks] : load) left -= dimension.needed(problem.programs[program], ranks);
      amounts.push_back(dimension.text(left));
    }
    text += formatted("\n  {}: {}", selection.hosts[node.host].label, joined(amounts, ", "));
  }
  return text;
}

}  // namespace

std::vector<Survey> surveys_in(const std::vector<protocol::HostView>& hosts, size_t count, bool is_assumed) {
  std::vector<Survey> surveys(count);
  for (const protocol::HostView& host : hosts) {
    if (host.state == protocol::HostState::up)
      surveys.at(host.id) = {host.inventory.get(), host.gpu_masks, is_assumed};
  }
  return surveys;
}

std::string describe_allocation(const Selection& selection, const std::vector<Survey>& surveys) {
  const std::vector<Capacity> capacities = capacities_of(selection.request, selection.hosts, surveys);
  Table table({"host", "slots", "max_slots", "cores", "memory", "gpus", "resources"});
  for (size_t id = 0; id < selection.hosts.size(); ++id) {
    const Host& host = selection.hosts[id];
    const Survey& survey = surveys[id];
    const Capacity& has = capacities[id];
    const auto declared = [](const std::optional<uint32_t>& count) {
      return count ? std::to_string(*count) : "-";
    };
    Strings resources;
    for (const auto& [name, count] : host.resources) resources.push_back(formatted("{}={}", name, count));
    if (survey.inventory == nullptr) {
      resources.emplace_back("(not used)");
      table.add({host.label, declared(host.slots), declared(host.max_slots), declared(host.cores),
                 host.memory ? size_text(*host.memory) : "-", declared(host.gpus), joined(resources, " ")});
      continue;
    }
    const Inventory& found = *survey.inventory;
    table.add({host.label, std::to_string(has.slots), declared(host.max_slots),
               beside(std::to_string(has.cores), host.cores.has_value(), std::to_string(found.cores.size()),
                      survey),
               beside(size_text(has.memory), host.memory.has_value(), size_text(found.memory), survey),
               beside(std::to_string(has.gpus), true, std::to_string(found.gpus.size()), survey),
               or_dash(joined(resources, " "))});
  }
  return formatted("{} from {}\n{}", counted(selection.hosts.size(), "host"), selection.source,
                   table.text("  "));
}

std::string describe_map(const Plan& plan, const Selection& selection, const std::vector<Survey>& surveys) {
  const bool is_queue = selection.request.queued_tasks.has_value();
  Table table({is_queue ? "slot" : "rank", "host", "local", "cpus", "numa", "gpus", "nic", "program"});
  std::unordered_map<const Binding*, std::array<std::string, 4>> cells_of;  // like hosts share their bindings
  for (Rank rank = 0; rank < plan.ranks.size(); ++rank) {
    const Binding& binding = plan.binding_of(rank);
    auto& cells = cells_of[&binding];
    if (cells[0].empty()) {
      cells = {binding.cpus.empty() ? "unbound" : ranges_text(binding.cpus),
               or_dash(ranges_text(binding.numa_nodes)), or_dash(gpus_text(binding)), or_dash(binding.nic)};
    }
    table.add({std::to_string(rank), selection.hosts[plan.host_of(rank)].label,
               std::to_string(plan.ranks[rank].local_rank), cells[0], cells[1], cells[2], cells[3],
               or_dash(selection.request.programs[plan.ranks[rank].program].name)});
  }
  const std::string tasks = is_queue ? counted(*selection.request.queued_tasks, "task") +
                                           (selection.request.ranks_per_task > 1
                                                ? " of " + counted(selection.request.ranks_per_task, "rank")
                                                : "") +
                                           " through "
                                     : "";
  return formatted("{}{} on {}\n{}{}", tasks, counted(plan.ranks.size(), is_queue ? "slot" : "rank"),
                   counted(plan.nodes.size(), "host"), table.text("  "),
                   describe_what_is_left(plan, selection, surveys));
}

std::string describe_bindings(const Plan& plan, const Hosts& hosts) {
  Strings lines;
  for (Rank rank = 0; rank < plan.ranks.size(); ++rank) {
    const Binding& binding = plan.binding_of(rank);
    std::string line = formatted("rank {} on {} is ", rank, hosts[plan.host_of(rank)].label);
    line += binding.cpus.empty() ? "not bound"
                                 : formatted("bound to CPUs {} (NUMA {})", ranges_text(binding.cpus),
                                             ranges_text(binding.numa_nodes));
    if (!binding.gpus.empty()) line += ", with GPU " + gpus_text(binding);
    if (!binding.nic.empty()) line += ", near " + binding.nic;
    lines.push_back(std::move(line));
  }
  return joined(lines, "\n");
}

std::string describe_tree(const std::vector<protocol::HostView>& hosts, const HostNames& names) {
  std::map<DaemonId, std::vector<HostId>> children;
  for (const protocol::HostView& host : hosts) {
    if (host.state == protocol::HostState::up && host.lineage->link != LinkKind::local)
      children[host.lineage->parent].push_back(host.id);
  }
  std::string text = "the tree of daemons";
  if (children.empty()) return text + "\n  this machine alone";
  for (const auto& [parent, below] : children)
    text += formatted("\n  {} starts {}", names.of(parent), names.of(below));
  return text;
}

std::string describe_request(const Options& options) {
  if (options.detach)
    throw Error("--detach cannot be submitted: the batch job would end at once, and the ranks with it");
  if (!options.pool.empty()) throw Error("--pool cannot be submitted: a new batch job has no pool");
  if (std::ranges::any_of(options.programs,
                          [](const auto& one) { return one.demand.per_gpu && !one.demand.per_host; }))
    throw Error("-pergpu alone cannot size a request; add -N K, for K GPUs on each host");
  // A batch system sizes every task alike, so each amount is the largest that any program asks for.
  uint64_t ranks = 0;
  uint64_t per_host = 0;
  uint64_t cpus = 0;
  uint64_t memory = 0;
  uint64_t gpus_per_host = 0;
  bool all_counted = !options.queue;
  bool all_per_host = true;
  const PlacementRequest& placement = options.placement;
  const Demand& first = options.programs.front().demand;
  // Such a job fits only certain spreads over hosts, so a count of tasks cannot describe it.
  bool is_lopsided = placement.per_part.has_value();
  for (const ProgramOptions& program : options.programs) {
    const Demand& demand = program.demand;
    const auto quota =
        demand.per_host || placement.spread_over != Level::host ? demand.per_host : placement.per_part;
    all_counted = all_counted && demand.count;
    all_per_host = all_per_host && quota;
    is_lopsided = is_lopsided || quota || demand.gpus.value_or(0) != first.gpus.value_or(0) ||
                  demand.ranks_per_gpu != first.ranks_per_gpu;
    ranks += demand.count.value_or(0);
    per_host += quota.value_or(0);
    gpus_per_host += Dimension{Dimension::Kind::gpus}.needed(demand, quota.value_or(0));
    if (demand.cpus) cpus = std::max<uint64_t>(cpus, demand.cpus->guaranteed);
    if (demand.memory) memory = std::max(memory, demand.memory->ceiling);
  }
  if (is_lopsided && !all_per_host) throw Error("to size a request for this job, every program needs -N");
  uint64_t hosts = 0;
  for (const ProgramOptions& program : options.programs) {
    const uint64_t quota = program.demand.per_host.value_or(placement.per_part.value_or(1));
    if (all_per_host && all_counted) hosts = std::max(hosts, (*program.demand.count + quota - 1) / quota);
  }
  // Programs that share hosts unevenly need each host whole.
  if (hosts > 0 && options.programs.size() > 1) ranks = hosts * per_host;
  return formatted(
      "ranks={}\nranks_per_host={}\ncpus_per_rank={}\nhardware_threads={:d}\nmebibytes_per_rank={}\n"
      "gpus_per_rank={}\nranks_per_gpu={}\ngpus_per_host={}\n",
      all_counted ? ranks : 0, all_per_host ? per_host : 0, cpus, placement.use_hwthreads,
      (memory + (1 << 20) - 1) >> 20, first.gpus.value_or(0), first.ranks_per_gpu, gpus_per_host);
}

}  // namespace plaunch
