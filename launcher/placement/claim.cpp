#include "launcher/placement/claim.hpp"

#include <algorithm>

namespace plaunch {

bool overlap(const Claim& a, const Claim& b) {
  const auto meet = [](const auto& some, const auto& others) {
    return std::ranges::find_first_of(some, others) != some.end();
  };
  return a.host == b.host && (meet(a.slots, b.slots) || meet(a.gpus, b.gpus) ||
                              ((a.owns_cores || b.owns_cores) && meet(a.cores, b.cores)));
}

Vacancy::Vacancy(const Capacity& whole, const std::vector<const Claim*>& held)
    : memory(whole.memory), resources(whole.host->resources) {
  std::vector<bool> slot_is_held(whole.slots);
  for (uint32_t core = 0; core < whole.cores; ++core) sharers.emplace_hint(sharers.end(), core, 0);
  for (const Claim* claim : held) {
    // A host may come back with less than it had.
    for (const uint32_t slot : claim->slots) {
      if (slot < whole.slots) slot_is_held[slot] = true;
    }
    for (const uint32_t core : claim->cores) {
      if (claim->owns_cores) sharers.erase(core);
      if (sharers.contains(core)) ++sharers[core];
    }
    std::ranges::copy(claim->gpus, std::back_inserter(held_gpus));
    memory -= std::min(memory, claim->memory);
    for (const auto& [name, count] : claim->resources) resources[name] -= std::min(resources[name], count);
  }
  for (uint32_t slot = 0; slot < whole.slots; ++slot) {
    if (!slot_is_held[slot]) slots.push_back(slot);
  }
}

bool Vacancy::covers(const Claim& claim) const {
  return claim.memory <= memory && std::ranges::all_of(claim.resources, [&](const auto& wanted) {
           return resources.contains(wanted.first) && wanted.second <= resources.at(wanted.first);
         });
}

uint32_t Vacancy::free_cores() const {
  return static_cast<uint32_t>(
      std::ranges::count_if(sharers, [](const auto& core) { return core.second == 0; }));
}

}  // namespace plaunch
