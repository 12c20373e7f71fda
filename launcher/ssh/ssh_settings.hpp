#pragma once

#include "common/sys/account.hpp"
#include "launcher/hosts/host.hpp"

namespace plaunch {

/// What the user's SSH configuration says about a host.
struct SshSettings {
  std::string address;
  uint16_t port = 22;
  std::string user;
  std::string key_alias;
  SshProfile profile;
  Strings user_known_hosts;
  Strings global_known_hosts;
  bool hash_known_hosts = false;
  bool trusts_loopback = false;
  uint32_t connection_attempts = 1;
  std::string needs_system_ssh;  // why, if it does
  bool head_only = false;        // the route means something only on this machine
};

/// Reads the output of `ssh -G`.
SshSettings parse_ssh_settings(std::string_view dump, const Account& account);

/// Asks `ssh -G` or, where ssh is not installed, assumes its defaults. Throws Error.
SshSettings ask_ssh(const Host& host, const SpawnOptions& options, const Account& account);

}  // namespace plaunch
