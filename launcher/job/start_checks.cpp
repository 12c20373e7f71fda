#include "launcher/job/start_checks.hpp"

#include "common/values/error.hpp"

namespace plaunch {

using wire::Problem;

void StartChecks::add(const wire::Ready& ready) {
  for (const wire::Ready::Group& group : ready.groups) {
    const auto programs = std::make_shared<const std::vector<wire::ProgramCheck>>(group.programs);
    for (const wire::Ready::Member& member : group.members) {
      answers_[member.host] = {member, programs};
      awaited_.erase(member.host);
    }
  }
}

void StartChecks::forget(const std::vector<HostId>& hosts) {
  for (const HostId host : hosts) answers_.erase(host);
}

void StartChecks::expect(const Plan& plan) {
  for (const NodePlan& node : plan.nodes) {
    if (!answers_.contains(node.host)) awaited_.insert(node.host);
  }
}

template <class Use>
void StartChecks::for_each_check(const Plan& plan, const Use& use) const {
  for (const NodePlan& node : plan.nodes) {
    std::set<uint32_t> programs;
    for (const Rank rank : node.ranks) programs.insert(plan.ranks[rank].program);
    for (const uint32_t program : programs)
      use(node.host, program, answers_.at(node.host).programs->at(program));
  }
}

std::optional<StartChecks::Refusal> StartChecks::refusal(const Plan& plan) const {
  for (const NodePlan& node : plan.nodes) {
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

std::optional<AtHome> StartChecks::hosts_at_home(const Plan& plan) const {
  AtHome at_home;
  for_each_check(plan, [&](HostId host, uint32_t program, const wire::ProgramCheck& check) {
    if (!check.uses_home) return;
    at_home.program = program;
    at_home.hosts.push_back(host);
  });
  return at_home.hosts.empty() ? std::nullopt : std::optional(at_home);
}

}  // namespace plaunch
