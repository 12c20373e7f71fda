#include "orted/start/remote_commands.hpp"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "common/sys/account.hpp"
#include "orted/start/bootstrap.hpp"
#include "orted/start/host_key.hpp"

namespace plaunch {
namespace {

using Kind = AttemptFailure::Kind;

constexpr int kSshOwnFailure = 255;

void add_option(Strings& arguments, std::string_view name, std::string_view value) {
  if (!value.empty()) arguments.push_back(formatted("-o{}={}", name, value));
}

Descriptor spell_route_out(Strings& arguments, const Route& route, const SshProfile& profile) {
  Descriptor known_hosts = checked(memfd_create("known_hosts", MFD_CLOEXEC), "cannot make a file in memory");
  write_all(known_hosts.get(), known_hosts_text(route));
  // ssh closes the descriptors that it inherits, so it must open ours by path.
  add_option(arguments, "UserKnownHostsFile", formatted("/proc/{}/fd/{}", getpid(), known_hosts.get()));
  add_option(arguments, "GlobalKnownHostsFile", "/dev/null");
  add_option(arguments, "StrictHostKeyChecking", profile.policy == HostKeyPolicy::accept_any ? "no" : "yes");
  for (const std::string_view wider_trust :
       {"UpdateHostKeys", "VerifyHostKeyDNS", "CheckHostIP", "NoHostAuthenticationForLocalhost"}) {
    add_option(arguments, wider_trust, "no");
  }
  // Older releases of ssh lack these three.
  add_option(arguments, "IgnoreUnknown", "KnownHostsCommand,RequiredRSASize,GSSAPIKeyExchange,UseKeychain");
  add_option(arguments, "KnownHostsCommand", "none");
  add_option(arguments, "RequiredRSASize", std::to_string(profile.least_rsa_bits));
  add_option(arguments, "GSSAPIKeyExchange", "no");
  add_option(arguments, "ControlPath", "none");
  add_option(arguments, "HostKeyAlias", route.key_alias.empty() ? route.address : route.key_alias);
  add_option(arguments, "HostName", replaced(route.address, "%", "%%"));
  add_option(arguments, "ConnectTimeout", "3");
  add_option(arguments, "KexAlgorithms", joined(profile.key_exchanges, ","));
  add_option(arguments, "Ciphers", joined(profile.ciphers, ","));
  add_option(arguments, "MACs", joined(profile.macs, ","));
  add_option(arguments, "CASignatureAlgorithms", joined(profile.authority_algorithms, ","));
  Strings host_keys = host_key_preference(route, profile);
  if (std::ranges::count(route.keys, KnownKey::Trust::authority, &KnownKey::trust) > 0)
    host_keys = profile.host_key_algorithms;
  add_option(arguments, "HostKeyAlgorithms", joined(host_keys, ","));
  if (profile.identities_only) add_option(arguments, "IdentitiesOnly", "yes");
  if (profile.family != AddressFamily::any)
    arguments.emplace_back(profile.family == AddressFamily::ipv4 ? "-4" : "-6");
  const std::string home = own_account().home;
  for (const std::string& file : profile.identity_files) {
    const std::string path = expand_home(file, home);
    if (access(path.c_str(), R_OK) == 0) arguments.insert(arguments.end(), {"-i", path});
  }
  arguments.insert(arguments.end(), {"-l", route.user, "-p", std::to_string(route.port)});
  return known_hosts;
}

std::string said_or_status(const std::string& program, int status, const std::string& errors) {
  const std::string_view said = last_line(errors);
  return said.empty() ? formatted("{} {}", program, wait_status_text(status)) : std::string(said);
}

// In the words that libssh2 links use, so that like failures fold whichever link met them.
AttemptFailure explain_ssh(const std::string& user, uint16_t port, int status, const std::string& errors) {
  const std::string line = said_or_status("ssh", status, errors);
  if (!WIFEXITED(status) || WEXITSTATUS(status) != kSshOwnFailure) return {Kind::bad_daemon, line};
  const std::string reason = lowered(trimmed(std::string_view(line).substr(line.rfind(':') + 1)));
  if (contains(line, "Permission denied") || contains(errors, "Too many authentication failures")) {
    return {Kind::login, formatted("the login as {} was refused", user)};
  }
  if (contains(errors, "REVOKED") || contains(errors, "revoked by")) return revoked_host_key();
  if (contains(errors, "IDENTIFICATION HAS CHANGED")) return changed_host_key();
  if (contains(errors, "Host key verification failed")) return unknown_host_key();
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

}  // namespace

RemoteCommand system_ssh_command(const Route& route, const SpawnOptions& options, bool is_head) {
  // For ssh the first setting wins. These keep the link clean, silent and free of any forwarding.
  RemoteCommand command{
      {"ssh", "-oBatchMode=yes", "-oClearAllForwardings=yes", "-oRemoteCommand=none", "-oLogLevel=ERROR"}};
  Strings& arguments = command.arguments;
  if (is_head) {
    if (!route.written_user.empty()) arguments.insert(arguments.end(), {"-l", route.written_user});
    if (route.written_port != 0)
      arguments.insert(arguments.end(), {"-p", std::to_string(route.written_port)});
    arguments.insert(arguments.end(), options.ssh_arguments.begin(), options.ssh_arguments.end());
  } else {
    command.needed_file = spell_route_out(arguments, route, options.profiles.at(route.profile));
  }
  arguments.insert(arguments.end(), {"-T", "-a", "-x", "--", route.name, bootstrap_command()});
  command.explain = [user = route.user, port = route.port](int status, const std::string& errors) {
    return explain_ssh(user, port, status, errors);
  };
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
  command.explain = [program = options.remote_shell.front()](int status, const std::string& errors) {
    // We cannot tell its own failures from the host's, and the host may be a pod that is still starting.
    const bool daemon_failed =
        WIFSIGNALED(status) || (WEXITSTATUS(status) >= 125 && WEXITSTATUS(status) < 255);
    return AttemptFailure{daemon_failed ? Kind::bad_daemon : Kind::unreachable,
                          said_or_status(program, status, errors)};
  };
  return command;
}

}  // namespace plaunch
