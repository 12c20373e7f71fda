#pragma once

#include <cstdint>
#include <limits>

#include "common/values/environment.hpp"
#include "common/values/ids.hpp"
#include "common/values/text.hpp"

namespace plaunch {

/// How a host may be reached. `automatic` is libssh2, then system ssh if that cannot serve.
enum class Transport : uint8_t { automatic, libssh2, system_ssh, remote_shell, dial, batch_command };
/// How a host was reached.
enum class LinkKind : uint8_t { local, libssh2, command, dial };
enum class Step : uint8_t { resolve, connect, handshake, host_key, login, exec, upload, hello };
enum class HostKeyPolicy : uint8_t { strict, accept_new, accept_any };
/// What becomes of a new key that the policy would accept. With no file of the user's, ssh refuses it.
enum class NewKeys : uint8_t { recorded, forgotten, refused };
enum class AddressFamily : uint8_t { any, ipv4, ipv6 };

std::string_view name_of(LinkKind kind);
std::string_view name_of(Step step);

/// The type of key that a signature algorithm uses: "ssh-rsa" for "rsa-sha2-512".
std::string key_type_of(std::string_view algorithm);

/// A known_hosts entry that applies to one host; `blob` is the key in SSH's wire form.
struct KnownKey {
  /// `not_for_address`: known for the name, but CheckHostIP finds only other keys for its address.
  enum class Trust : uint8_t { trusted, trusted_without_port, authority, revoked, not_for_address };
  Trust trust = Trust::trusted;
  std::string blob;

  auto operator<=>(const KnownKey&) const = default;
};

/// The SSH settings that many hosts have in common. The algorithm lists are what is permitted.
struct SshProfile {
  Strings identity_files;  // a leading ~ is the home folder of whichever daemon logs in
  bool identities_only = false;
  std::string agent_socket;  // empty: SSH_AUTH_SOCK; "none": no agent
  Strings key_exchanges;
  Strings ciphers;
  Strings macs;
  Strings host_key_algorithms;
  Strings user_key_algorithms;
  Strings authority_algorithms;
  uint32_t least_rsa_bits = 0;
  HostKeyPolicy policy = HostKeyPolicy::strict;
  AddressFamily family = AddressFamily::any;
  Environment environment;  // from SetEnv and SendEnv, for the login
  NewKeys new_keys = NewKeys::recorded;
  bool keeps_key_order = false;  // ssh does not move known types to the front of a list that the user wrote
  Strings certificate_files;
  std::map<std::string, std::string> login_settings;  // by ssh_config keyword, for ssh on an inner host
  Strings overrides;                                  // options that undo settings which would break a link

  auto operator<=>(const SshProfile&) const = default;
};

/// All that a daemon needs in order to start one host.
struct Route {
  HostId host{};
  std::string name;  // as the user wrote it
  std::string written_user;
  uint16_t written_port = 0;
  std::string address;  // from here on, with the SSH configuration applied
  uint16_t port = 0;
  std::string user;
  std::string key_alias;
  std::vector<KnownKey> keys;
  uint32_t profile = 0;
  Transport transport = Transport::automatic;
  bool head_only = false;
  std::optional<HostId> tried_from;  // the daemon that failed to start it and handed it back
  Millis spent{};                    // how much of the launch time-out that attempt used
  Strings new_names;                 // under which known_hosts is to get its key, once that is accepted
  bool tries_batch_command = false;  // first, and `transport` only if that cannot serve

  Transport first_transport() const { return tries_batch_command ? Transport::batch_command : transport; }
};

/// A daemon's child, and the hosts that the child will start in its turn.
struct Subtree {
  Route child;
  std::vector<Route> share;
};

/// At most `radix` subtrees of nearly equal size, besides one for each host that only the head can start.
std::vector<Subtree> split_among_children(std::vector<Route> routes, uint32_t radix);

/// Where the daemon is in a plaunch that is installed under `prefix`.
inline std::string daemon_path_under(const std::string& prefix) {
  return prefix + "/libexec/plaunch/plaunch-orted";
}

/// How the daemons come to be inside a batch job, where each is started by itself.
struct BatchStart {
  Strings remote_command;           // it takes a host and a shell command, as ssh does
  bool passes_environment = false;  // its caller's, which is then not the host's own
  Strings host_variables;           // it sets these for each host; one that ends in _ is a prefix
  Strings attach_command;           // else this, with a process id, puts that one's session into the job
  std::string masks_file;           // and this has the job's GPU masks on that host, as NAME=VALUE lines

  bool is_used() const { return !remote_command.empty() || !attach_command.empty(); }
};

struct SpawnOptions {
  static constexpr uint32_t kFlat = std::numeric_limits<uint32_t>::max();

  /// Where another host is first expected to have the daemon.
  std::string remote_daemon() const { return prefix.empty() ? installed_daemon : daemon_path_under(prefix); }

  uint32_t radix = 64;
  uint32_t max_concurrent = 128;
  Millis launch_timeout = 30s;
  Millis retry_for = 3s;
  Millis heartbeat_timeout = 60s;
  bool report_steps = false;
  Strings ssh_arguments;
  Strings remote_shell;
  std::string prefix;
  std::string installed_daemon;             // the daemon's path on the launching machine
  std::map<uint32_t, SshProfile> profiles;  // by Route::profile; a daemon has only those of its share
  BatchStart batch;
};

/// ssh and its options for a host, on the launching machine. `ssh -G` is asked with the same.
Strings ssh_with_options(const Route& route, const Strings& overrides, const Strings& ssh_arguments);

}  // namespace plaunch
