#pragma once

#include <functional>

#include "common/sys/account.hpp"
#include "common/values/route.hpp"

namespace plaunch {

/// Why system ssh must serve a host.
struct SshNeed {
  /// Each includes those before it.
  enum class Degree : uint8_t {
    none,
    better,       // libssh2 may be tried, if the user insists
    only,         // on any daemon
    only_on_head  // the setting means something only on this machine
  };

  void raise(Degree to, std::string why) {
    if (to > degree) *this = {to, std::move(why)};
  }

  Degree degree = Degree::none;
  std::string reason;
};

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
  bool checks_address = false;
  uint32_t connection_attempts = 1;
  SshNeed need;
};

/// What the settings may refer to on this machine.
struct SshContext {
  Account account;
  uint32_t uid = 0;
  std::string host_name;
  Environment environment;
  std::function<bool(const std::string& path)> has_file;
};

/// Reads the output of `ssh -G`. `bare_dump` gives that for no configuration, and is called only to tell
/// whether a keyword that we do not know has been set.
SshSettings parse_ssh_settings(std::string_view dump, const SshContext& here,
                               const std::function<std::string()>& bare_dump);

}  // namespace plaunch
