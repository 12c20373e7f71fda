#include "launcher/control/tree_spec.hpp"

#include <algorithm>

namespace plaunch {

wire::AddHosts widen(TreeSpec& tree, const TreeSpec& more) {
  const auto first_profile = static_cast<uint32_t>(tree.key_files.size());
  wire::AddHosts added{.routes = more.routes, .slurm_steps = more.setup.slurm_steps, .self = more.setup.self};
  if (added.self) tree.setup.self = added.self;
  for (Route& route : added.routes) route.profile += first_profile;
  for (const auto& [number, profile] : more.setup.options.profiles)
    added.profiles[first_profile + number] = profile;
  tree.setup.options.profiles.insert(added.profiles.begin(), added.profiles.end());
  std::ranges::copy(more.key_files, std::back_inserter(tree.key_files));
  std::ranges::copy(added.slurm_steps, std::back_inserter(tree.setup.slurm_steps));
  std::ranges::copy(added.routes, std::back_inserter(tree.routes));
  std::ranges::sort(tree.routes, {}, &Route::host);
  return added;
}

}  // namespace plaunch
