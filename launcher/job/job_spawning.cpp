// The part of Job that takes each spawned world from its request to its end.

#include <csignal>
#include <span>

#include "common/values/error.hpp"
#include "launcher/job/job.hpp"

namespace plaunch {
namespace {

using namespace wire;
using Stage = SpawnedWorld::Stage;

// "soft" allows fewer ranks, and never requires that.
constexpr std::string_view kKnownKeys[] = {"host", "wdir", "path", "soft"};

/// It is like the caller's, but for what the request says.
Program program_for(const Spawn::Part& part, const Program& callers) {
  Program program{part.arguments, callers.directory, callers.directory_required, false, callers.environment};
  const std::string folder = value_of(part.keys, "wdir");
  if (!folder.empty() && folder != callers.directory) {
    program.directory = folder.starts_with('/') ? folder : formatted("{}/{}", callers.directory, folder);
    program.directory_required = true;
  }
  program.search_first = value_of(part.keys, "path");
  // Open MPI sends all its own variables, those that describe the caller too.
  Environment passed = part.environment;
  drop_outer_rank_variables(passed);
  overlay(program.environment, passed);
  if (const auto port = part.environment.find("OMPI_PARENT_PORT"); port != part.environment.end())
    program.environment[port->first] = port->second;
  return program;
}

}  // namespace

std::optional<SpawnRequest> Job::read_spawn(RunId world, const MpiRequest& request) {
  if (!is_running()) return std::nullopt;
  if (spec_.queue) {
    if (const auto task = tasks_.task_of(world))
      refuse_spawn({world, request.asker, *task}, NoFit{"a queued task has only its --ranks-per-task"});
    return std::nullopt;
  }
  const SpawnedWorld* parent = world == run_ ? nullptr : &worlds_.at(world);
  const auto& call = std::get<Spawn>(request.call);
  SpawnRequest spawn{.callers_world = world,
                     .asker = request.asker,
                     .caller = request.rank + (parent != nullptr ? parent->first_rank.value() : 0),
                     .spec = parent != nullptr ? parent->request.spec : spec_,
                     .awaits_init = call.awaits_init,
                     .first_keys = call.first_keys};
  JobDescription& job = spawn.spec.description;
  const Program callers = std::exchange(job.programs, {}).at(call.callers_program);
  for (const Spawn::Part& part : call.parts) {
    if (part.count == 0 || part.arguments.empty()) continue;
    job.programs.push_back(program_for(part, callers));
    spawn.counts.push_back(part.count);
    spawn.host_lists.push_back(value_of(part.keys, "host"));
    for (const auto& [key, value] : part.keys) {
      if (std::ranges::count(kKnownKeys, key) == 0 && unserved_keys_.insert(key).second)
        notify(Warning{
            request.asker.host, spawn.caller, {.kind = Fault::Kind::spawn_key_unserved, .detail = key}});
    }
  }
  // Open MPI 5 takes worlds whose names differ only after an @ for one family.
  job.pmix_namespace = formatted("{}@{}", spec_.description.pmix_namespace, ++spawns_asked_);
  job.is_spawned = true;
  job.confirms_start = false;
  job.shipped_name = job.health_check = "";
  job.stdio.terminal_rank.reset();
  spawn.spec.stdin_target = {StdinTarget::Kind::none};
  if (!job.programs.empty()) return spawn;
  refuse_spawn(spawn, NoFit{"it asked for no rank"});
  return std::nullopt;
}

void Job::refuse_spawn(const SpawnRequest& request, Cause cause) {
  notify(
      SpawnFailed{request.caller, request.asker.host, request.spec.description.programs, std::move(cause)});
  send_to(request.callers_world, MpiAnswer{request.asker, MpiAnswer::Status::failed});
}

void Job::spawn(RunId world, SpawnRequest request, Placement placement) {
  SpawnedWorld& added = worlds_[world] = {std::move(request), std::move(placement)};
  added.checks.expect(added.placement.plan);
  const std::set<HostId>& hosts = added.checks.awaited();
  send_to(world,
          Prepare{added.request.spec.description, std::vector(hosts.begin(), hosts.end()), kLocalWindow});
}

void Job::advance_worlds() {
  for (auto& [run, world] : worlds_) {
    if (world.stage == Stage::preparing && world.checks.awaited().empty() && is_running())
      start_world(run, world);
    if (world.stage != Stage::running) continue;
    const auto ranks = std::span(ledger_.entries()).subspan(*world.first_rank, world.size());
    if (std::ranges::find(ranks, Ledger::State::running, &Ledger::Entry::state) == ranks.end())
      finish_world(run, world);
  }
}

void Job::start_world(RunId run, SpawnedWorld& world) {
  const SpawnRequest& request = world.request;
  const Plan& own = world.placement.plan;
  if (request.awaits_init && ledger_.entries()[request.caller].state != Ledger::State::running)
    return finish_world(run, world);
  if (auto refusal = world.checks.refusal(own)) {
    refuse_spawn(request, std::move(refusal->cause));
    return finish_world(run, world);
  }
  Plan& plan = placement_.plan;
  const auto first_rank = static_cast<Rank>(plan.ranks.size());
  const auto first_node = static_cast<uint32_t>(plan.nodes.size());
  const uint32_t ancestor = plan.ranks[request.caller].program;
  for (const RankPlan& rank : own.ranks)
    plan.ranks.push_back({first_node + rank.node, rank.local_rank, ancestor});
  for (const NodePlan& node : own.nodes) {
    for (Rank& rank : plan.nodes.emplace_back(node).ranks) rank += first_rank;
  }
  ledger_.add_spawned_ranks();
  world.first_rank = first_rank;
  world.stage = Stage::running;
  // The caller waits for these as they would for each other.
  if (request.awaits_init) world.mpi.on_waiting({1, request.asker.by_pmix});
  Strings commands;
  for (const Program& program : request.spec.description.programs)
    commands.push_back(program.arguments.front());
  commands.erase(std::unique(commands.begin(), commands.end()), commands.end());
  notify(spawned_.emplace_back(Spawned{first_rank, world.size(), joined(commands, " : ")}));
  send_to(run, make_start(world.placement, request.spec, world.checks.answer_of(own.nodes.front().host)));
  if (is_stopped_) send_to(run, Signal{SIGSTOP});
  send_to(run, RunTasks{Ledger(own, nullptr).start_tasks([](Rank) { return SeatGrant{}; })});
  send_to(
      request.callers_world,
      MpiAnswer{.asker = request.asker, .worlds = {{request.spec.description.pmix_namespace, world.size()}}});
}

void Job::finish_world(RunId run, SpawnedWorld& world) {
  if (world.stage >= Stage::finishing) return;
  world.stage = Stage::finishing;
  send_to(run, Finish{spec_.end.sweep || has_failed()});
}

void Job::forget_world(RunId run) {
  const auto done = worlds_.extract(run);
  output_.stop_waiting_for(run);
  for (const NodePlan& node : done.mapped().placement.plan.nodes) {
    const auto is_there = [&](const auto& other) {
      return other.second.first_rank && other.second.has(node.host);
    };
    if (!has_first_world_on(node.host) && std::ranges::none_of(worlds_, is_there) && is_running())
      ledger_.forget(node.host);
  }
}

bool Job::handles(RunId run, SpawnedWorld& world, const JobUp& message) {
  const auto* failure = std::get_if<JobFailure>(&message);
  if (std::holds_alternative<MpiWaiting>(message)) {
    // Over PMI-1 the worlds connect out of our sight, so this is the last that we hear.
    world.has_met_caller = world.has_met_caller || !world.request.asker.by_pmix;
    return world.is_orphaned;
  }
  if (const auto* ready = std::get_if<Ready>(&message)) {
    world.checks.add(*ready);
  } else if (failure != nullptr && !world.first_rank) {
    world.checks.add(failure->host, failure->fault);
  } else if (std::holds_alternative<LayoutWanted>(message)) {
    Layout layout = make_layout(world.placement, world.request.spec, actions_.universe());
    layout.first_keys = world.request.first_keys;
    send_to(run, std::move(layout));
  } else if (std::holds_alternative<Swept>(message)) {
    world.stage = Stage::swept;
  } else if (std::holds_alternative<Done>(message)) {
    forget_world(run);
  } else {
    return false;
  }
  return true;
}

void Job::lose_in_worlds(const HostLost& lost, const std::set<HostId>& gone) {
  if (std::ranges::any_of(gone, [this](HostId host) { return has_first_world_on(host); }))
    output_.stop_waiting_for(run_);
  for (auto& entry : worlds_) {
    if (std::ranges::none_of(gone, [&](HostId host) { return entry.second.has(host); })) continue;
    output_.stop_waiting_for(entry.first);
    if (entry.second.stage != Stage::preparing) continue;
    refuse_spawn(entry.second.request, lost);
    finish_world(entry.first, entry.second);
  }
}

bool Job::has_first_world_on(HostId host) const {
  return std::ranges::count(std::span(placement_.plan.nodes).first(first_nodes_), host, &NodePlan::host) > 0;
}

std::optional<WorldPlace> Job::find_world(const std::string& name_space) const {
  if (!has_ranks()) return std::nullopt;
  if (spec_.queue) return tasks_.find_world(name_space);
  if (name_space == spec_.description.pmix_namespace)
    return WorldPlace{
        run_, 0,
        spawned_.empty() ? static_cast<uint32_t>(ledger_.entries().size()) : spawned_.front().first_rank,
        &ledger_};
  for (const auto& [run, world] : worlds_) {
    if (world.stage == Stage::running && name_space == world.request.spec.description.pmix_namespace)
      return WorldPlace{run, *world.first_rank, world.size(), &ledger_};
  }
  return std::nullopt;
}

std::vector<Resident> Job::residents() const {
  const Plan& plan = placement_.plan;
  std::vector<Resident> residents;
  for (Rank rank = 0; rank < ledger_.entries().size(); ++rank) {
    if (ledger_.entries()[rank].state == Ledger::State::running)
      residents.push_back({plan.host_of(rank), &plan.binding_of(rank), plan.ranks[rank].program});
  }
  for (const auto& entry : worlds_) {
    const SpawnedWorld& world = entry.second;
    for (Rank rank = 0; world.stage == Stage::preparing && rank < world.size(); ++rank)
      residents.push_back({world.placement.plan.host_of(rank), &world.placement.plan.binding_of(rank),
                           plan.ranks[world.request.caller].program});
  }
  return residents;
}

}  // namespace plaunch
