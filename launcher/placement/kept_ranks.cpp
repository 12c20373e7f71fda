// Places a restart:
//
// 1. Each rank whose host is still on offer stays there.
// 2. The ranks of a lost host go together to a spare, which is a host with no ranks. Failing that, each goes
//    wherever there is room.
// 3. The ranks of a suspect host go together to a spare that is not suspect itself, or else stay.

#include "launcher/placement/kept_ranks.hpp"

#include <algorithm>
#include <numeric>
#include <set>

namespace plaunch {
namespace {

class Keeper {
 public:
  Keeper(const FitProblem& problem, const std::vector<HostId>& hosts, const EarlierRun& earlier)
      : problem_(problem),
        hosts_(hosts),
        earlier_(earlier.ranks),
        suspects_(earlier.suspects.begin(), earlier.suspects.end()),
        rooms_(hosts.size()),
        ranks_(earlier.ranks.size()) {}

  std::optional<std::vector<PlacedRank>> run() {
    std::map<HostId, uint32_t> positions;
    for (uint32_t host = 0; host < hosts_.size(); ++host) {
      if (problem_.hosts[host].slots > 0) positions[hosts_[host]] = host;
    }
    std::map<HostId, Group> groups;
    for (Rank rank = 0; rank < earlier_.size(); ++rank) groups[earlier_[rank].host].push_back(rank);
    for (const auto& entry : positions) {
      if (!groups.contains(entry.first)) spares_.push_back(entry.second);
    }
    std::ranges::sort(spares_, {}, [this](uint32_t host) { return std::pair(is_suspect(host), host); });

    std::vector<const Group*> homeless;
    for (auto& entry : groups) {
      Group& group = entry.second;
      std::ranges::stable_sort(group, {}, [this](Rank rank) { return earlier_[rank].position; });
      if (!positions.contains(entry.first)) homeless.push_back(&group);
    }
    std::vector<const Group*> scattered;
    for (const Group* group : homeless) {
      if (!move_to_spare(*group, true)) scattered.push_back(group);
    }
    for (const auto& entry : groups) {
      const auto position = positions.find(entry.first);
      if (position == positions.end()) continue;
      const bool has_moved =
          scattered.empty() && is_suspect(position->second) && move_to_spare(entry.second, false);
      if (!has_moved && !put(entry.second, position->second)) return std::nullopt;
    }
    return scatter(scattered) ? std::optional(std::move(ranks_)) : std::nullopt;
  }

 private:
  using Group = std::vector<Rank>;

  struct Room {
    Load load;
    std::map<uint32_t, uint32_t> ranks;  // by program
  };

  bool is_suspect(uint32_t host) const { return suspects_.contains(hosts_[host]); }

  /// All of them, or none.
  bool put(const Group& group, uint32_t host) {
    Room room = rooms_[host];
    for (const Rank rank : group) {
      const uint32_t program = earlier_[rank].program;
      const Portions& limits = *problem_.limits[program];
      const auto limit = std::ranges::lower_bound(limits, host, {}, &Portion::host);
      uint32_t& own = room.ranks[program];
      if (limit == limits.end() || limit->host != host || problem_.room(*limit, program, room.load, own) == 0)
        return false;
      ranks_[rank] = {host, program, room.load.ranks};
      problem_.change(room.load, program, own, own + 1);
      ++own;
    }
    if (!problem_.keeps_reserve(host, room.load)) return false;
    rooms_[host] = std::move(room);
    return true;
  }

  bool move_to_spare(const Group& group, bool takes_suspect) {
    for (auto spare = spares_.begin(); spare != spares_.end(); ++spare) {
      if ((is_suspect(*spare) && !takes_suspect) || !put(group, *spare)) continue;
      spares_.erase(spare);
      return true;
    }
    return false;
  }

  bool scatter(const std::vector<const Group*>& groups) {
    std::vector<uint32_t> hosts(hosts_.size());
    std::iota(hosts.begin(), hosts.end(), 0);
    for (const Group* group : groups) {
      for (const Rank rank : *group) {
        // So that --oversubscribe fills the free slots first, and then spreads the rest.
        std::ranges::stable_sort(hosts, {}, [this](uint32_t host) {
          return std::max<int64_t>(int64_t{rooms_[host].load.ranks} - problem_.hosts[host].slots, -1);
        });
        if (std::ranges::none_of(hosts, [&](uint32_t host) { return put({rank}, host); })) return false;
      }
    }
    return true;
  }

  const FitProblem& problem_;
  const std::vector<HostId>& hosts_;
  const std::vector<EarlierRun::Place>& earlier_;
  std::set<HostId> suspects_;
  std::vector<Room> rooms_;
  std::vector<uint32_t> spares_;
  std::vector<PlacedRank> ranks_;
};

}  // namespace

std::optional<std::vector<PlacedRank>> keep_ranks(const FitProblem& problem, const std::vector<HostId>& hosts,
                                                  const EarlierRun& earlier) {
  return Keeper(problem, hosts, earlier).run();
}

}  // namespace plaunch
