#pragma once

#include "launcher/client/log.hpp"
#include "launcher/client/selection.hpp"
#include "launcher/control/tree_spec.hpp"

namespace plaunch {

/// Chooses the hosts to contact: with `all_with_slots` every one that can take a rank, else those that the
/// job may need. Throws Error if there is none.
void choose_hosts(Selection& selection, const Options& options, bool all_with_slots);

/// The tree for the chosen hosts. It asks ssh and the batch system, and so blocks. Throws Error.
TreeSpec describe_tree_of(const Selection& selection, const Options& options, const Environment& environment,
                          Log& log);

/// For the listed hosts that a spawn may add. The arguments must outlive it.
HostDescriber describer_of_other_hosts(const Selection& selection, const Options& options,
                                       const Environment& environment);

/// Equal for two launches that would build the same tree.
std::string kept_tree_socket(TreeSpec tree, std::string_view allocation_id);

}  // namespace plaunch
