#include "launcher/placement/homes.hpp"

#include <algorithm>
#include <numeric>

namespace plaunch {
namespace {

std::vector<uint32_t> room_in(const Threads& threads, const std::vector<CoreSet>& homes,
                              const PlacementRequest& request) {
  std::vector<uint32_t> room;
  room.reserve(homes.size());
  for (const CoreSet& home : homes) room.push_back(threads.cores_in(home) / request.cpus_per_rank);
  return room;
}

}  // namespace

Threads::Threads(const Inventory& usable, const PlacementRequest& request)
    : inventory_(split_into_threads(usable)), counts_threads_(request.use_hwthreads) {}

std::vector<CoreSet> Threads::parts(Level level) const {
  return parts_of(inventory_, level == Level::core && !counts_threads_ ? Level::whole_core : level);
}

uint32_t Threads::cores_in(const CoreSet& threads) const {
  uint32_t count = 0;
  for (size_t i = 0; i < threads.size(); ++i) {
    if (counts_threads_ || i == 0 ||
        inventory_.cores[threads[i]].thread_of != inventory_.cores[threads[i - 1]].thread_of)
      ++count;
  }
  return count;
}

bool intersect(const CoreSet& a, const CoreSet& b) {
  return std::ranges::any_of(a, [&](uint32_t core) { return std::ranges::binary_search(b, core); });
}

std::vector<uint32_t> choose_homes(const Threads& threads, const std::vector<CoreSet>& homes,
                                   const std::vector<uint32_t>& programs, const PlacementRequest& request) {
  const uint32_t group = request.per_part.value_or(1);
  // Open MPI 5 starts again with each program, and passes over a home whose cores are taken.
  const bool skips_full = request.bind_rule == BindRule::first_free;
  const bool restarts = skips_full || (request.per_part && request.bind_rule != BindRule::own);
  std::vector<uint32_t> room = skips_full ? room_in(threads, homes, request) : std::vector<uint32_t>();
  const auto has_room = [&](uint32_t left) { return left >= group; };
  std::vector<uint32_t> chosen;
  uint32_t home = 0;
  uint32_t members = 0;
  for (size_t rank = 0; rank < programs.size(); ++rank) {
    if (restarts && rank > 0 && programs[rank] != programs[rank - 1]) home = members = 0;
    if (members == 0 && std::ranges::any_of(room, has_room)) {
      while (!has_room(room[home])) home = (home + 1) % static_cast<uint32_t>(homes.size());
    }
    if (skips_full && room[home] > 0) --room[home];
    chosen.push_back(home);
    members = (members + 1) % group;
    if (members == 0) home = (home + 1) % static_cast<uint32_t>(homes.size());
  }
  return chosen;
}

uint32_t room_to_bind(const Inventory& usable, const PlacementRequest& request) {
  const Threads threads(usable, request);
  const std::vector<uint32_t> room = room_in(threads, threads.parts(request.spread_over), request);
  return std::reduce(room.begin(), room.end());
}

}  // namespace plaunch
