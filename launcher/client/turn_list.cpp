#include "launcher/client/turn_list.hpp"

#include <algorithm>

#include "common/values/parse.hpp"

namespace plaunch {

std::vector<Turn> turns_of(const Hosts& mentions, ListKind kind, const TurnRules& rules,
                           const HostOf& host_of) {
  const bool is_machinefile = kind == ListKind::file && rules.file_counts_win;
  const bool has_counts = !rules.ignores_counts || is_machinefile || kind == ListKind::allocation ||
                          (kind == ListKind::file && std::ranges::any_of(mentions, &Host::has_count));
  const bool merges = !rules.is_sequence && !(rules.ignores_counts && kind == ListKind::option);
  std::vector<Turn> turns;
  for (const Host& mention : mentions) {
    const auto host = host_of(mention);
    if (!host || mention.slots == 0U) continue;
    const uint32_t count = mention.slots.value_or(1);
    if (merges && !turns.empty() && turns.back().host == *host) {
      turns.back().ranks = std::min(kMostRanks, turns.back().ranks.value_or(0) + count);
    } else {
      turns.push_back({*host, count});
    }
  }
  for (Turn& turn : turns) {
    if (rules.is_sequence || rules.takes_one) {
      turn.ranks = 1;
    } else if (!has_counts || (rules.per_turn && !is_machinefile)) {
      turn.ranks = rules.per_turn;
    }
  }
  if (rules.order == TurnRules::Order::ascending) std::ranges::stable_sort(turns, {}, &Turn::ranks);
  if (rules.order == TurnRules::Order::descending)
    std::ranges::stable_sort(turns, std::greater(), &Turn::ranks);
  return turns;
}

void share_turns(PlacementRequest& request) {
  const auto has_own = [](const Demand& demand) { return !demand.turns.empty(); };
  if (!request.turns.empty() || std::ranges::all_of(request.programs, has_own)) return;
  // A list that only one program has is the whole job's. A program with none takes all the others' hosts.
  const bool is_the_only_list = std::ranges::count_if(request.programs, has_own) == 1;
  for (Demand& demand : request.programs) {
    const bool is_one_host = demand.turns.size() == 1 && demand.count && !is_the_only_list;
    if (is_one_host) demand.turns.front().ranks = demand.count;
    std::ranges::copy(demand.turns, std::back_inserter(request.turns));
    if (is_the_only_list) demand.turns.clear();
  }
}

}  // namespace plaunch
