#pragma once

// A daemon that srun starts has srun's environment, changed by Slurm, its plug-ins and the task prolog. Only
// those changes are the node's; the rest belongs to whichever plaunch started the tree. So srun's environment
// carries a note of itself, by which the daemon tells the two apart.

#include "common/values/environment.hpp"

namespace plaunch {

/// What srun is run with, for a daemons' step.
Environment environment_for_srun(const Environment& own);

struct NodeEnvironment {
  Environment set;
  Strings unset;
};

/// What a task of the user's own srun would have got on this node, from the daemon's environment.
NodeEnvironment what_slurm_changed(const Environment& of_daemon);

}  // namespace plaunch
