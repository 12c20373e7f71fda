#pragma once

#include "launcher/cli/dialect.hpp"

namespace plaunch {

/// Whether an Open MPI parameter is one for its launcher, and not for the MPI library.
bool is_for_the_launcher(const std::string& key);

/// The plaunch settings that an Open MPI parameter stands for. One meant for the MPI library becomes a
/// variable for the ranks. One for Open MPI's launcher that means nothing here adds a warning or, if in a
/// dialect it would have moved ranks, throws Error.
Settings translate_mca(const std::string& key, const std::string& value, const std::string& spelling,
                       Dialect dialect, Strings& warnings);

/// For the command that Open MPI or Hydra is to reach hosts with.
Settings translate_agent(const std::string& value, const std::string& spelling);

}  // namespace plaunch
