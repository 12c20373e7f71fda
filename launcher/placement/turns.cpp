#include "launcher/placement/turns.hpp"

#include <algorithm>
#include <set>

#include "common/values/parse.hpp"
#include "launcher/placement/refusal.hpp"

namespace plaunch {
namespace {

/// Where a list of turns has got to. Programs that share the list go on from there.
class Dealer {
 public:
  Dealer(const std::vector<Turn>& turns, const FitProblem& problem, size_t program,
         const PositionOf& position_of) {
    for (const Turn& turn : turns) {
      const auto host = position_of(turn.host);
      if (!host || problem.hosts[*host].slots == 0 || turn.ranks == 0U) continue;
      const uint32_t one_per_core = problem.room_alone({*host, problem.hosts[*host].cores}, program);
      turns_.push_back({*host, turn.ranks.value_or(std::max(1U, one_per_core))});
      round_ += turns_.back().ranks;
    }
  }

  uint64_t round() const { return round_; }
  bool has_gone_round() const { return dealt_ >= round_; }

  uint32_t next_host() {
    if (taken_ == turns_[turn_].ranks) {
      turn_ = (turn_ + 1) % turns_.size();
      taken_ = 0;
    }
    ++taken_;
    ++dealt_;
    return turns_[turn_].host;
  }

 private:
  Portions turns_;
  uint64_t round_ = 0;
  uint64_t dealt_ = 0;
  size_t turn_ = 0;
  uint32_t taken_ = 0;
};

Error no_room(const FitProblem& problem, uint32_t program, uint32_t host, uint32_t ranks) {
  FitProblem alone({problem.programs[program]}, {problem.hosts[host]}, problem.reserve_per_core);
  alone.programs[0].count = ranks;
  const std::string& label = problem.hosts[host].host->label;
  if (alone.room_alone({0, kMostRanks}, 0) >= ranks)
    return Error(formatted("the list of hosts gives {} more ranks than it has room for", label));
  return Error(
      formatted("on {}, {}", label, explain_refusal(alone, Fit::Verdict::cannot_fit, "the list of hosts")));
}

}  // namespace

std::vector<PlacedRank> deal_in_turns(const FitProblem& problem, const PlacementRequest& request,
                                      const PositionOf& position_of) {
  Dealer shared(request.turns, problem, 0, position_of);
  std::vector<Load> loads(problem.hosts.size());
  std::vector<PlacedRank> ranks;
  for (uint32_t program = 0; program < problem.programs.size(); ++program) {
    const Demand& demand = problem.programs[program];
    Dealer own(demand.turns, problem, program, position_of);
    Dealer& dealer = demand.turns.empty() ? shared : own;
    if (dealer.round() == 0) throw Error(formatted("none of the hosts of {} can take a rank", demand.name));
    const uint64_t count = demand.count ? *demand.count : dealer.round();
    if (ranks.size() + count > kMostRanks)
      throw Error("the job would have more than the limit of 16,000,000 ranks");
    std::map<uint32_t, uint32_t> placed;  // by host
    for (uint64_t left = count; left > 0; --left) {
      if (request.takes_turns_once && dealer.has_gone_round()) {
        throw Error(formatted("--map-by seq needs a line for each rank, and there is none for rank {}",
                              ranks.size()));
      }
      const uint32_t host = dealer.next_host();
      uint32_t& here = placed[host];
      if (problem.room({host, kMostRanks}, program, loads[host], here) == 0) {
        for (; left > 1; --left) here += dealer.next_host() == host ? 1U : 0U;
        throw no_room(problem, program, host, here + 1);
      }
      ranks.push_back({host, program, loads[host].ranks});
      problem.change(loads[host], program, here, here + 1);
      ++here;
    }
  }
  for (size_t host = 0; host < loads.size(); ++host) {
    if (!problem.keeps_reserve(host, loads[host]))
      throw Error(
          formatted("{} would have too little memory for the reserve", problem.hosts[host].host->label));
  }
  return ranks;
}

std::vector<HostId> hosts_in_turns(const PlacementRequest& request) {
  std::set<HostId> hosts;
  const auto add = [&](const std::vector<Turn>& turns, uint64_t ranks) {
    for (auto turn = turns.begin(); turn != turns.end() && ranks > 0; ++turn) {
      if (turn->ranks != 0U) hosts.insert(turn->host);
      ranks -= std::min<uint64_t>(ranks, turn->ranks.value_or(1));
    }
  };
  uint64_t shared = 0;
  for (const Demand& demand : request.programs) {
    const uint64_t ranks = demand.count.value_or(kMostRanks);
    add(demand.turns, ranks);
    if (demand.turns.empty()) shared += ranks;
  }
  add(request.turns, shared);
  return {hosts.begin(), hosts.end()};
}

}  // namespace plaunch
