#pragma once

#include "orted/tree/attempt.hpp"

namespace plaunch {

struct HostKeyVerdict {
  std::optional<AttemptFailure> refusal;
  bool is_new = false;  // accepted, and to be added to known_hosts
};

/// Decides as ssh would. What only ssh can judge, such as a certificate, is refused as `unsupported`.
HostKeyVerdict judge_host_key(std::string_view blob, const Route& route, const SshProfile& profile);

/// The permitted algorithms in ssh's order, so that the host shows us the key that it would show ssh.
Strings ssh_host_key_order(const Route& route, const SshProfile& profile);
/// The same without certificates, for libssh2.
Strings host_key_preference(const Route& route, const SshProfile& profile);

/// The route's keys as a known_hosts file that applies to any host name.
std::string known_hosts_text(const Route& route);
/// The value of StrictHostKeyChecking that goes with that file.
std::string_view strictness_for(const Route& route, const SshProfile& profile);

// The same words serve whether libssh2 or system ssh made the check.
AttemptFailure unknown_host_key();
AttemptFailure changed_host_key();
AttemptFailure revoked_host_key();
AttemptFailure unrecordable_host_key();
AttemptFailure other_key_for_address();

}  // namespace plaunch
