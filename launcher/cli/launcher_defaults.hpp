#pragma once

#include "launcher/cli/dialect.hpp"

namespace plaunch {

struct LauncherDefaults {
  Settings settings;  // a later one wins
  Strings files_read;
  Strings warnings;
};

/// What other launchers' variables and Open MPI's parameter files stand for, as far as the dialect reads
/// them. It blocks, and throws Error.
LauncherDefaults launcher_defaults(Dialect dialect, const Environment& environment);

/// "on", "enable" and their like, as Hydra and Intel MPI write them. Throws Error.
bool parse_switch(std::string_view text);

}  // namespace plaunch
