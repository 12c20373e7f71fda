#pragma once

// The two requests that we make of ssh-agent. libssh2's own client can only make them on the event loop.
// Each blocks, for `patience` at most once connected, and throws Error.

#include "common/values/text.hpp"

namespace plaunch {

Strings agent_public_keys(const std::string& socket_path, Millis patience);
/// Signs a login request. Returns the signature without the name of its algorithm.
std::string agent_signature(const std::string& socket_path, std::string_view public_key,
                            std::string_view request, Millis patience);

/// The parts of those that read an answer, without its length.
Strings parse_agent_keys(std::string_view answer);
std::string parse_agent_signature(std::string_view answer);

}  // namespace plaunch
