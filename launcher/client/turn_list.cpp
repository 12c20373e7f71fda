#include "launcher/client/turn_list.hpp"

#include <algorithm>

#include "common/values/parse.hpp"

namespace plaunch {
namespace {

std::vector<Turn> follow_rank_map(const std::vector<Turn>& listed, const std::vector<RankMapBlock>& map) {
  std::vector<Turn> turns;
  for (const RankMapBlock& block : map) {
    const uint64_t end = uint64_t{block.first} + block.hosts;
    if (end > listed.size())
      throw Error(formatted("-rankmap names host {}, but the list has only {}, counted from 0", end - 1,
                            listed.size()));
    for (size_t host = block.first; host < end; ++host) turns.push_back({listed[host].host, block.ranks});
  }
  return turns;
}

}  // namespace

std::vector<Turn> turns_of(const Hosts& mentions, ListKind kind, const TurnRules& rules,
                           const HostOf& host_of) {
  const bool is_machinefile = kind == ListKind::file && rules.file_counts_win;
  const bool has_counts = !rules.ignores_counts || is_machinefile || kind == ListKind::allocation;
  const bool gives_cores = rules.lists_give_cores && kind == ListKind::option;
  std::vector<Turn> turns;
  for (const Host& mention : mentions) {
    const auto host = host_of(mention);
    if (!host || mention.slots == 0U) continue;
    const uint32_t count = mention.slots.value_or(1);
    if (gives_cores) {
      turns.push_back({*host, mention.slots});
    } else if (!rules.is_sequence && !turns.empty() && turns.back().host == *host) {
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
  return rules.rank_map.empty() || mentions.empty() ? turns : follow_rank_map(turns, rules.rank_map);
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
