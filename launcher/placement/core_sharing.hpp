#pragma once

#include "launcher/placement/machine.hpp"

namespace plaunch {

/// What one rank wants of its host's cores.
struct CoreWish {
  CoreSet home;                           // where it would like to be; empty: anywhere
  bool must_be_home = false;              // a GPU rank, which would sooner share than be far away
  std::optional<Bounds<uint32_t>> count;  // empty: an even share
  bool takes_spare_cores = false;         // of its package, that are nobody's home
};

/// Each rank's cores; empty for a rank that is better left unbound.
std::vector<CoreSet> share_cores(const Inventory& inventory, const std::vector<CoreWish>& wishes);

}  // namespace plaunch
