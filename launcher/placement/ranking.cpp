// Each host puts one program's ranks in order and cuts them into rounds. The job then takes the first round
// of every host, the second of every host, and so on. Programs are numbered one after the other.

#include "launcher/placement/ranking.hpp"

#include <algorithm>
#include <deque>
#include <numeric>

#include "launcher/placement/homes.hpp"

namespace plaunch {
namespace {

/// Of positions among the host's ranks.
using Rounds = std::vector<std::vector<uint32_t>>;

/// Takes ranks by the part of the host that their home touches.
class RanksByPart {
 public:
  /// `programs` is of all the host's ranks so far, and those from `first` on are to be taken.
  RanksByPart(const Inventory& usable, const std::vector<uint32_t>& programs, uint32_t first,
              const PlacementRequest& request) {
    const Threads threads(usable, request);
    const std::vector<CoreSet> homes = threads.parts(request.spread_over);
    const std::vector<uint32_t> chosen = choose_homes(threads, homes, programs, request);
    waiting_.resize(homes.size());
    for (uint32_t position = first; position < chosen.size(); ++position)
      waiting_[chosen[position]].push_back(position);
    for (const CoreSet& part : threads.parts(request.rank_level.value_or(request.spread_over))) {
      std::vector<uint32_t>& touched = homes_of_part_.emplace_back();
      for (uint32_t home = 0; home < homes.size(); ++home) {
        if (intersect(part, homes[home])) touched.push_back(home);
      }
    }
  }

  /// Up to `most` from each part.
  std::vector<uint32_t> take_round(size_t most) {
    std::vector<uint32_t> round;
    for (const std::vector<uint32_t>& homes : homes_of_part_) {
      for (size_t taken = 0; taken < most; ++taken) {
        std::deque<uint32_t>& earliest = waiting_[std::ranges::min(homes, {}, [&](uint32_t home) {
          return waiting_[home].empty() ? UINT32_MAX : waiting_[home].front();
        })];
        if (earliest.empty()) break;
        round.push_back(earliest.front());
        earliest.pop_front();
      }
    }
    return round;
  }

 private:
  std::vector<std::deque<uint32_t>> waiting_;  // by home
  std::vector<std::vector<uint32_t>> homes_of_part_;
};

Rounds rounds_by_part(RanksByPart ranks, RankBy rank_by) {
  Rounds rounds;
  for (std::vector<uint32_t> round;
       round = ranks.take_round(rank_by == RankBy::fill ? SIZE_MAX : 1), !round.empty();) {
    if (rounds.empty() || rank_by == RankBy::span) rounds.emplace_back();
    std::ranges::copy(round, std::back_inserter(rounds.back()));
  }
  return rounds;
}

class Ranker {
 public:
  Ranker(const std::vector<const Inventory*>& usable, const PlacementRequest& request)
      : usable_(usable), request_(request), rank_by_(request.rank_by), counts_(usable.size()) {
    if (rank_by_ == RankBy::mapping) rank_by_ = request.deals_by_host() ? RankBy::node : RankBy::slot;
  }

  void add(uint32_t program, Portions portions, std::vector<PlacedRank>& ranks) {
    std::erase_if(portions, [](Portion portion) { return portion.ranks == 0; });
    if (rank_by_ == RankBy::slot || rank_by_ == RankBy::node)
      return add_by_host(program, std::move(portions), ranks);
    std::vector<std::pair<uint32_t, const Rounds*>> open;
    for (const Portion portion : portions) open.emplace_back(portion.host, &rounds_of(portion, program));
    for (size_t round = 0; !open.empty(); ++round) {
      for (const auto& [host, rounds] : open) {
        for (const uint32_t position : (*rounds)[round]) ranks.push_back({host, program, position});
      }
      std::erase_if(open, [&](const auto& entry) { return entry.second->size() == round + 1; });
    }
  }

 private:
  void add_by_host(uint32_t program, Portions open, std::vector<PlacedRank>& ranks) {
    while (!open.empty()) {
      for (auto& [host, left] : open) {
        do {
          ranks.push_back({host, program, counts_[host]++});
        } while (--left > 0 && rank_by_ == RankBy::slot);
      }
      std::erase_if(open, [](Portion portion) { return portion.ranks == 0; });
    }
  }

  const Rounds& rounds_of(Portion portion, uint32_t program) {
    std::vector<uint32_t>& programs = programs_[portion.host];
    const auto first = static_cast<uint32_t>(programs.size());
    programs.insert(programs.end(), portion.ranks, program);
    const auto [known, is_new] = known_.try_emplace({usable_[portion.host], programs});
    if (is_new) known->second = rounds_by_part({*usable_[portion.host], programs, first, request_}, rank_by_);
    return known->second;
  }

  const std::vector<const Inventory*>& usable_;
  const PlacementRequest& request_;
  RankBy rank_by_;
  std::vector<uint32_t> counts_;                        // by host
  std::map<uint32_t, std::vector<uint32_t>> programs_;  // by host, where ranks are numbered by part
  std::map<std::pair<const Inventory*, std::vector<uint32_t>>, Rounds> known_;
};

}  // namespace

std::vector<PlacedRank> number_ranks(const std::vector<Portions>& portions,
                                     const std::vector<const Inventory*>& usable,
                                     const PlacementRequest& request) {
  size_t total = 0;
  for (const Portions& of_program : portions) {
    for (const Portion portion : of_program) total += portion.ranks;
  }
  std::vector<PlacedRank> ranks;
  ranks.reserve(total);
  Ranker ranker(usable, request);
  for (uint32_t program = 0; program < portions.size(); ++program)
    ranker.add(program, portions[program], ranks);
  return ranks;
}

}  // namespace plaunch
