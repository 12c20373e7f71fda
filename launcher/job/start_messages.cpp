#include "launcher/job/start_messages.hpp"

#include <algorithm>

#include "launcher/batch/slurm.hpp"

namespace plaunch {
namespace {

/// PMIx needs names that are unique and plain.
std::string node_name(std::string label) {
  std::ranges::replace_if(
      label, [](char c) { return std::string_view("@:[]%/\\+").find(c) != std::string_view::npos; }, '_');
  return label;
}

Environment step_variables(const Placement& placement) {
  std::vector<uint32_t> tasks;
  // One on each node is cyclic too, to srun.
  bool is_cyclic = placement.plan.ranks.size() == placement.plan.nodes.size();
  for (const NodePlan& node : placement.plan.nodes) {
    tasks.push_back(static_cast<uint32_t>(node.ranks.size()));
    is_cyclic = is_cyclic || node.ranks.back() - node.ranks.front() >= node.ranks.size();
  }
  return slurm_step_variables(placement.node_labels, tasks, is_cyclic);
}

}  // namespace

wire::Seat make_seat(const Placement& placement, const JobSpec& spec, Rank rank, const Binding& binding) {
  const StdinTarget& input = spec.stdin_target;
  return {.rank = rank,
          .program = placement.plan.ranks[rank].program,
          .cpus = placement.applies_binding ? binding.cpus : std::vector<uint32_t>(),
          .binding_required = spec.binding_required,
          .threads = binding.threads,
          .memory_ceiling = binding.memory_ceiling,
          .reads_stdin = input.kind == StdinTarget::Kind::all ||
                         (input.kind == StdinTarget::Kind::rank && input.rank == rank),
          .environment = binding.environment,
          .unset = binding.unset};
}

wire::Start make_start(const Placement& placement, const JobSpec& spec,
                       const wire::Ready::Member& first_host) {
  const Plan& plan = placement.plan;
  wire::Start start{spec.queue ? spec.queue->tasks : static_cast<uint32_t>(plan.ranks.size()),
                    static_cast<uint32_t>(plan.nodes.size()),
                    first_host.address.empty() ? placement.master_address : first_host.address,
                    first_host.free_port};
  start.sweeps_tasks = spec.queue && spec.end.sweep;
  if (placement.stands_for_a_step && !spec.queue) start.step_variables = step_variables(placement);
  for (const NodePlan& node : plan.nodes) {
    const auto node_rank = static_cast<uint32_t>(start.hosts.size());
    wire::HostPlan host{node.host, node_rank, node_name(placement.node_labels[node_rank]),
                        node.oversubscribed};
    for (const Rank rank : node.ranks)
      host.seats.push_back(make_seat(placement, spec, rank, plan.binding_of(rank)));
    start.hosts.push_back(std::move(host));
  }
  return start;
}

wire::Layout make_layout(const Placement& placement, const JobSpec& spec, uint32_t universe) {
  const Plan& plan = placement.plan;
  wire::Layout layout{.universe = std::max(universe, static_cast<uint32_t>(plan.ranks.size()))};
  for (const NodePlan& node : plan.nodes) layout.node_hosts.push_back(node.host);
  for (const std::string& label : placement.node_labels) layout.node_names.push_back(node_name(label));
  layout.program_sizes.resize(spec.description.programs.size());
  for (const wire::Program& program : spec.description.programs)
    layout.process_sets.push_back(program.process_set);
  for (const RankPlan& rank : plan.ranks) {
    layout.node_of_rank.push_back(rank.node);
    ++layout.program_sizes[rank.program];
  }
  return layout;
}

}  // namespace plaunch
