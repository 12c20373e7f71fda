#pragma once

#include "launcher/cli/option_table.hpp"

namespace plaunch {

/// The plaunch settings that an Open MPI parameter stands for. One meant for the MPI library becomes a
/// variable for the ranks; one for Open MPI's launcher that means nothing here adds a warning.
std::vector<Setting> translate_mca(const std::string& key, const std::string& value,
                                   const std::string& spelling, Strings& warnings);

/// The settings that other launchers' variables stand for.
std::vector<Setting> settings_from_launcher_variables(const Environment& environment, Strings& warnings);

}  // namespace plaunch
