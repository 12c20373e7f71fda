#include "orted/start/remote_commands.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "common/sys/folders.hpp"
#include "orted/start/bootstrap.hpp"
#include "orted/start/host_key.hpp"

namespace plaunch {
namespace {

using Kind = AttemptFailure::Kind;

constexpr int kSshOwnFailure = 255;

/// Returns the path by which ssh opens it, since ssh closes the descriptors that it inherits.
std::string hold_in_memory(RemoteCommand& command, std::string_view text) {
  const Descriptor& file = command.needed_files.emplace_back(make_memory_file("ssh", text));
  return formatted("/proc/{}/fd/{}", getpid(), file.get());
}

std::string said_or_status(const std::string& program, int status, const std::string& errors) {
  const std::string_view said = last_line(errors);
  return said.empty() ? formatted("{} {}", program, wait_status_text(status)) : std::string(said);
}

// In the words that libssh2 links use, so that like failures fold whichever link met them.
AttemptFailure explain_ssh(const std::string& user, uint16_t port, const AttemptFailure& unverified,
                           int status, const std::string& errors) {
  const std::string line = said_or_status("ssh", status, errors);
  if (!WIFEXITED(status) || WEXITSTATUS(status) != kSshOwnFailure) return {Kind::bad_daemon, line};
  const std::string reason = lowered(trimmed(std::string_view(line).substr(line.rfind(':') + 1)));
  if (contains(line, "Permission denied") || contains(errors, "Too many authentication failures")) {
    return {Kind::login, formatted("the login as {} was refused", user)};
  }
  if (contains(errors, "REVOKED") || contains(errors, "revoked by")) return revoked_host_key();
  if (contains(errors, "IDENTIFICATION HAS CHANGED")) return changed_host_key();
  // Of a key that CheckHostIP refuses.
  if (contains(errors, "Exiting, you have requested strict checking")) return other_key_for_address();
  if (contains(errors, "Host key verification failed")) return unverified;
  if (contains(line, "Could not resolve"))
    return {Kind::unreachable, formatted("the name does not resolve ({})", reason)};
  if (contains(line, "connect to host")) {
    return {reason == "connection timed out" ? Kind::fatal : Kind::unreachable,
            formatted("{} on port {}", reason, port)};
  }
  if (contains(line, "UNKNOWN port")) {
    // A jump host or proxy command failed, and said why before ssh did.
    return {Kind::unreachable,
            formatted("its proxy failed: {}", trimmed(split(trimmed(errors), '\n').front()))};
  }
  if (contains(errors, "_exchange_identification")) {
    return {Kind::dropped, formatted("sshd on port {} hung up before the key exchange ended", port)};
  }
  return {Kind::fatal, line};
}

AttemptFailure explain_other_command(const std::string& program, int status, const std::string& errors) {
  // We cannot tell its own failures from the host's, and the host may be a pod that is still starting.
  const bool daemon_failed = WIFSIGNALED(status) || (WEXITSTATUS(status) >= 125 && WEXITSTATUS(status) < 255);
  return {daemon_failed ? Kind::bad_daemon : Kind::unreachable, said_or_status(program, status, errors)};
}

}  // namespace

RemoteCommand system_ssh_command(const Route& route, const SpawnOptions& options,
                                 const std::optional<InnerSsh>& inner) {
  const SshProfile& profile = options.profiles.at(route.profile);
  RemoteCommand command;
  if (inner) {
    const std::string known_hosts = hold_in_memory(command, known_hosts_text(route));
    const std::string file = hold_in_memory(command, inner->configuration(route, profile, known_hosts));
    command.arguments =
        ssh_with_options({.written_user = route.user, .written_port = route.port}, {}, {"-F", file});
  } else {
    command.arguments = ssh_with_options(route, profile.overrides, options.ssh_arguments);
  }
  command.arguments.insert(command.arguments.end(), {"--", route.name, bootstrap_command()});
  // At our LogLevel, ssh gives the same words for three causes.
  AttemptFailure unverified = unknown_host_key();
  if (profile.new_keys == NewKeys::refused && profile.policy != HostKeyPolicy::strict)
    unverified = unrecordable_host_key();
  if (std::ranges::count(route.keys, KnownKey::Trust::not_for_address, &KnownKey::trust) > 0)
    unverified = other_key_for_address();
  command.explain = std::bind_front(explain_ssh, route.user, route.port, std::move(unverified));
  return command;
}

RemoteCommand remote_shell_command(const Route& route, const SpawnOptions& options) {
  const std::string host =
      route.written_user.empty() ? route.name : formatted("{}@{}", route.written_user, route.name);
  RemoteCommand command;
  for (const std::string& word : options.remote_shell)
    command.arguments.push_back(replaced(word, "%h", host));
  if (std::ranges::any_of(options.remote_shell,
                          [](const std::string& word) { return contains(word, "%h"); })) {
    command.arguments.insert(command.arguments.end(), {"/bin/sh", "-c", bootstrap_script()});
  } else {
    command.arguments.insert(command.arguments.end(), {host, bootstrap_command()});
  }
  command.explain = std::bind_front(explain_other_command, options.remote_shell.front());
  return command;
}

RemoteCommand batch_command(const Route& route, const SpawnOptions& options) {
  RemoteCommand command;
  command.arguments = options.batch.remote_command;
  command.arguments.insert(command.arguments.end(), {route.name, bootstrap_command()});
  command.explain = std::bind_front(explain_other_command, base_name(command.arguments.front()));
  return command;
}

void drop_this_hosts_variables(Environment& environment) {
  std::erase_if(environment, [](const auto& entry) {
    return is_gpu_mask(entry.first) || entry.first == "SSH_CONNECTION";
  });
}

}  // namespace plaunch
