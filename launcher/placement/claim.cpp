#include "launcher/placement/claim.hpp"

#include <algorithm>

namespace plaunch {

void Claim::add_needs(const Demand& demand, const std::vector<Gpu>& its_gpus) {
  for (const Gpu& gpu : its_gpus) {
    if (std::ranges::count(gpus, gpu_key(gpu)) == 0) gpus.push_back(gpu_key(gpu));
  }
  if (demand.memory) memory += demand.memory->guaranteed;
  for (const auto& [name, count] : demand.resources) {
    if (count > 0) resources[name] += count;
  }
}

void Claim::add(const Claim& other) {
  const auto unite = [](auto& own, const auto& more) {
    own.insert(own.end(), more.begin(), more.end());
    std::ranges::sort(own);
    own.erase(std::unique(own.begin(), own.end()), own.end());
  };
  unite(slots, other.slots);
  unite(cores, other.cores);
  unite(gpus, other.gpus);
  memory += other.memory;
  for (const auto& [name, count] : other.resources) resources[name] += count;
}

Overlap::Overlap(const Claim& a, const Claim& b) {
  if (a.host != b.host) return;
  const auto meet = [](const auto& some, const auto& others) {
    return std::ranges::find_first_of(some, others) != some.end();
  };
  slots = meet(a.slots, b.slots);
  cores = (a.owns_cores || b.owns_cores) && meet(a.cores, b.cores);
  gpus = meet(a.gpus, b.gpus);
}

Vacancy::Vacancy(const Capacity& whole, const std::vector<const Claim*>& held)
    : sharers(whole.cores, 0), memory(whole.memory), resources(whole.host->resources) {
  std::vector<bool> slot_is_held(whole.slots);
  for (const Claim* claim : held) {
    // A host may come back with less than it had.
    for (const uint32_t slot : claim->slots) {
      if (slot < whole.slots) slot_is_held[slot] = true;
    }
    for (const uint32_t core : claim->cores) {
      if (core >= whole.cores) continue;
      if (claim->owns_cores) sharers[core].reset();
      if (sharers[core]) ++*sharers[core];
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
  return static_cast<uint32_t>(std::count(sharers.begin(), sharers.end(), 0U));
}

}  // namespace plaunch
