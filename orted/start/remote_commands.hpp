#pragma once

#include "orted/start/command_link.hpp"
#include "orted/start/inner_ssh.hpp"

namespace plaunch {

/// The head daemon runs ssh just as the user would. An inner daemon spells the route out, host keys
/// included, because the user's configuration is on the launching machine.
RemoteCommand system_ssh_command(const Route& route, const SpawnOptions& options,
                                 const std::optional<InnerSsh>& inner);
RemoteCommand remote_shell_command(const Route& route, const SpawnOptions& options);

RemoteCommand batch_command(const Route& route, const SpawnOptions& options);
/// Removes what is true only of this host, and what a batch system's command might carry to another.
void drop_this_hosts_variables(Environment& environment);

}  // namespace plaunch
