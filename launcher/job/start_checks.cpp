#include "launcher/job/start_checks.hpp"

#include <algorithm>
#include <utility>
#include "common/values/error.hpp"

namespace plaunch {

using wire::Problem;

void StartChecks::add(const wire::Ready& ready) {
  for (const wire::Ready::Group& group : ready.groups) {
    const auto programs = std::make_shared<const std::vector<wire::ProgramCheck>>(group.programs);
    for (const wire::Ready::Member& member : group.members) {
      answers_[member.host] = {member, programs};
      awaited_.erase(member.host);
      gone_.erase(member.host);
    }
  }
}

void StartChecks::add(HostId host, const Fault& fault) {
  faults_.try_emplace(host, fault);
  awaited_.erase(host);
}

void StartChecks::forget(const std::vector<HostId>& hosts) {
  for (const HostId host : hosts) {
    answers_.erase(host);
    faults_.erase(host);
    awaited_.erase(host);
    gone_.insert(host);
  }
}

bool StartChecks::expect(const std::vector<HostId>& hosts) {
  for (const HostId host : hosts) {
    if (!answers_.contains(host) && !faults_.contains(host) && !gone_.contains(host)) awaited_.insert(host);
  }
  return !awaited_.empty();
}

void StartChecks::expect(const Plan& plan) {
  for (const NodePlan& node : plan.nodes) {
    if (!answers_.contains(node.host) && !faults_.contains(node.host)) awaited_.insert(node.host);
  }
}

template <class Use>
void StartChecks::for_each_check(const Plan& plan, const Use& use) const {
  for (const NodePlan& node : plan.nodes) {
    if (faults_.contains(node.host)) continue;
    std::set<uint32_t> programs;
    for (const Rank rank : node.ranks) programs.insert(plan.ranks[rank].program);
    for (const uint32_t program : programs)
      use(node.host, program, answers_.at(node.host).programs->at(program));
  }
}

std::optional<StartChecks::Refusal> StartChecks::refusal(const Plan& plan) const {
  for (const NodePlan& node : plan.nodes) {
    if (const auto fault = faults_.find(node.host); fault != faults_.end())
      return Refusal{exit_status::kOwnFailure, HostFault{node.host, fault->second}};
    const wire::Ready::Member& room = answers_.at(node.host).room;
    if (node.ranks.size() > room.rank_limit)
      return Refusal{exit_status::kOwnFailure, TooFewDescriptors{room, node.ranks.size()}};
  }
  std::map<std::pair<uint32_t, Problem>, ProgramProblem> problems;
  for_each_check(plan, [&](HostId host, uint32_t program, const wire::ProgramCheck& check) {
    if (check.problem == Problem::none) return;
    problems.try_emplace({program, check.problem}, ProgramProblem{program, check})
        .first->second.hosts.push_back(host);
  });
  if (problems.empty()) return std::nullopt;
  CannotRun cause;
  for (auto& entry : problems) cause.problems.push_back(std::move(entry.second));
  const Problem first = cause.problems.front().check.problem;
  return Refusal{first == Problem::not_found        ? exit_status::kNotFound
                 : first == Problem::not_executable ? exit_status::kNotExecutable
                                                    : exit_status::kOwnFailure,
                 std::move(cause)};
}

std::vector<Unfit> StartChecks::unfit(const Plan& plan, const std::vector<HostId>& spares) const {
  std::vector<Unfit> unfit;
  std::set<HostId> bad;
  for (const auto& [host, fault] : faults_) {
    bad.insert(host);
    unfit.push_back({{host}, HostFault{host, fault}});
  }
  for (const NodePlan& node : plan.nodes) {
    if (bad.contains(node.host) || node.ranks.size() <= answers_.at(node.host).room.rank_limit) continue;
    bad.insert(node.host);
    unfit.push_back({{node.host}, TooFewDescriptors{answers_.at(node.host).room, node.ranks.size()}});
  }
  std::map<std::pair<uint32_t, Problem>, ProgramProblem> problems;
  const auto note = [&](HostId host, uint32_t program, const wire::ProgramCheck& check) {
    if (check.problem == Problem::none || !bad.insert(host).second) return;
    problems.try_emplace({program, check.problem}, ProgramProblem{program, check})
        .first->second.hosts.push_back(host);
  };
  for_each_check(plan, note);
  // A spare is of use if it can run what the plan's hosts could not.
  std::set<uint32_t> wanted;
  for (const auto& entry : problems) wanted.insert(entry.first.first);
  bool has_good =
      std::ranges::any_of(plan.nodes, [&](const NodePlan& node) { return !bad.contains(node.host); });
  for (const HostId host : spares) {
    const auto answer = answers_.find(host);
    if (answer == answers_.end()) continue;
    for (const uint32_t program : wanted) note(host, program, answer->second.programs->at(program));
    has_good = has_good || !bad.contains(host);
  }
  if (!has_good) return {};
  for (const auto& entry : problems) unfit.push_back({entry.second.hosts, CannotRun{{entry.second}}});
  return unfit;
}

std::optional<AtHome> StartChecks::hosts_at_home(const Plan& plan) const {
  AtHome at_home;
  for_each_check(plan, [&](HostId host, uint32_t program, const wire::ProgramCheck& check) {
    if (!check.uses_home) return;
    at_home.program = program;
    (check.missing_home.empty() ? at_home.hosts : at_home.homeless).push_back(host);
    if (at_home.home.empty()) at_home.home = check.missing_home;
  });
  return at_home.hosts.empty() && at_home.homeless.empty() ? std::nullopt : std::optional(at_home);
}

}  // namespace plaunch
