#pragma once

#include "common/values/route.hpp"

namespace plaunch {

struct Identity {
  std::string public_key;   // may be empty for a file in the old PEM form
  std::string private_key;  // empty: the agent holds it
};

/// The keys that libssh2 can offer from this host, in the order in which ssh would.
struct Identities {
  std::vector<Identity> usable;
  std::string agent_socket;
  std::string why_none;
  std::string advice;  // about a locked key
};

Identities find_identities(const SshProfile& profile);

}  // namespace plaunch
