#include "launcher/job/start_messages.hpp"

#include <algorithm>

#include "common/sys/sockets.hpp"

namespace plaunch {
namespace {

using wire::Problem;

Error cannot_run(const wire::Program& program, const wire::ProgramCheck& check, const std::string& hosts) {
  const std::string& name = program.arguments.front();
  if (check.problem == Problem::no_directory)
    return Error(formatted("cannot enter {} on {}: {}", program.directory, hosts, check.detail));
  if (check.problem == Problem::not_executable) {
    return Error(formatted("{} is not executable on {}: {}", name, hosts, check.detail),
                 exit_status::kNotExecutable);
  }
  return Error(
      formatted("{} was not found on {}{}; check the {}, or copy it there with --preload-binary", name, hosts,
                check.uses_home ? formatted(", which has no {}", program.directory) : "",
                contains(name, "/") ? "path" : "name and PATH"),
      exit_status::kNotFound);
}

/// PMIx needs names that are unique and plain.
std::string node_name(const Roster& roster, HostId host) {
  std::string name = roster.name_of(host);
  std::ranges::replace_if(
      name, [](char c) { return std::string_view("@:[]%/\\+").find(c) != std::string_view::npos; }, '_');
  return name;
}

std::string master_address(const Plan& plan, const Roster& roster) {
  if (plan.nodes.size() == 1) return "127.0.0.1";
  const HostId first = plan.nodes.front().host;
  // This machine may have many addresses; the one that a child saw us come from is known to work.
  for (const NodePlan& node : plan.nodes) {
    const wire::Ready& child = roster[node.host].ready;
    const bool saw_us =
        child.lineage.parent == kHead && !child.parent_address.empty() && !is_loopback(child.parent_address);
    if (roster.hosts()[first].is_local && saw_us) return child.parent_address;
  }
  return roster[first].ready.address;
}

}  // namespace

std::string check_startable(const Plan& plan, const Roster& roster, const JobSpec& spec) {
  if (spec.stdin_target.kind == StdinTarget::Kind::rank && spec.stdin_target.rank >= plan.ranks.size()) {
    throw Error(formatted("--stdin {} names no rank: the job has {}", spec.stdin_target.rank,
                          counted(plan.ranks.size(), "rank")));
  }
  std::map<std::pair<uint32_t, Problem>, std::vector<HostId>> problems;
  std::vector<HostId> at_home;
  std::string missing_directory;
  for (const NodePlan& node : plan.nodes) {
    const wire::Ready& ready = roster[node.host].ready;
    if (node.ranks.size() > ready.rank_limit) {
      throw Error(formatted(
          "{} may open only {} files (ulimit -Hn), which is enough for {} and not for {}; raise that limit",
          roster.name_of(node.host), ready.descriptor_limit, counted(ready.rank_limit, "rank"),
          node.ranks.size()));
    }
    std::set<uint32_t> programs;
    for (const Rank rank : node.ranks) programs.insert(plan.ranks[rank].program);
    for (const uint32_t program : programs) {
      const wire::ProgramCheck& check = ready.programs.at(program);
      if (check.problem != Problem::none) problems[{program, check.problem}].push_back(node.host);
      if (!check.uses_home) continue;
      at_home.push_back(node.host);
      missing_directory = spec.prepare.programs[program].directory;
    }
  }
  Strings lines;
  int status = 0;
  for (const auto& [key, hosts] : problems) {
    const Error error = cannot_run(spec.prepare.programs[key.first],
                                   roster[hosts.front()].ready.programs[key.first], roster.names_of(hosts));
    lines.emplace_back(error.what());
    if (status == 0) status = error.status();
  }
  if (!lines.empty()) throw Error(joined(lines, "\n"), status);
  return at_home.empty() ? ""
                         : formatted("{} is missing on {}; ranks there start in the home folder",
                                     missing_directory, roster.names_of(at_home));
}

wire::Start make_start(const Plan& plan, const Roster& roster, const JobSpec& spec) {
  wire::Start start{spec.queue ? spec.queue->tasks : static_cast<uint32_t>(plan.ranks.size()),
                    static_cast<uint32_t>(plan.nodes.size()), master_address(plan, roster),
                    roster[plan.nodes.front().host].ready.free_port};
  const StdinTarget& input = spec.stdin_target;
  for (const NodePlan& node : plan.nodes) {
    wire::HostPlan host{node.host, static_cast<uint32_t>(start.hosts.size()), node_name(roster, node.host),
                        node.oversubscribed};
    for (const Rank rank : node.ranks) {
      const Binding& binding = plan.binding_of(rank);
      const uint32_t program = plan.ranks[rank].program;
      host.seats.push_back({.rank = rank,
                            .program = program,
                            .cpus = spec.apply_binding ? binding.cpus : std::vector<uint32_t>(),
                            .binding_required = spec.binding_required,
                            .threads = binding.threads,
                            .memory_ceiling = binding.memory_ceiling,
                            .reads_stdin = input.kind == StdinTarget::Kind::all ||
                                           (input.kind == StdinTarget::Kind::rank && input.rank == rank),
                            .environment = binding.environment,
                            .unset = binding.unset});
    }
    start.hosts.push_back(std::move(host));
  }
  return start;
}

wire::Layout make_layout(const Plan& plan, const Roster& roster) {
  wire::Layout layout;
  for (const NodePlan& node : plan.nodes) {
    layout.node_hosts.push_back(node.host);
    layout.node_names.push_back(node_name(roster, node.host));
  }
  layout.program_sizes.resize(plan.ranks.back().program + 1);
  for (const RankPlan& rank : plan.ranks) {
    layout.node_of_rank.push_back(rank.node);
    ++layout.program_sizes[rank.program];
  }
  return layout;
}

}  // namespace plaunch
