#pragma once

#include <memory>

#include "common/values/route.hpp"

namespace plaunch {

class Ed25519Key;

struct Identity {
  std::string public_key;              // may be empty for a file in the old PEM form
  std::string private_key;             // empty: the agent holds it
  std::shared_ptr<Ed25519Key> signer;  // the same key, if it is of that type
};

/// The keys that libssh2 can offer from this host, in the order in which ssh would.
struct Identities {
  std::vector<Identity> usable;
  std::string agent_socket;
  Millis agent_patience{};
  std::string why_none;
  std::string why_not_all;  // set if ssh would offer one more
  std::string advice;       // about a key or an agent that cannot be used
};

/// Blocks.
Identities find_identities(const SshProfile& profile, Millis agent_patience);

}  // namespace plaunch
