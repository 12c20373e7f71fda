#pragma once

#include "orted/start/command_link.hpp"

namespace plaunch {

/// The head daemon runs ssh just as the user would. An inner daemon spells the route out, host keys
/// included, because the user's configuration is on the launching machine.
RemoteCommand system_ssh_command(const Route& route, const SpawnOptions& options, bool is_head);
RemoteCommand remote_shell_command(const Route& route, const SpawnOptions& options);

}  // namespace plaunch
