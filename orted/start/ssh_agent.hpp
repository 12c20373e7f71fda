#pragma once

#include "orted/start/ssh_session.hpp"

namespace plaunch {

/// One session's connection to the user's ssh-agent. With no agent it simply holds no keys.
class SshAgent {
 public:
  SshAgent(SshSession& session, const std::string& socket_path);
  SshAgent(const SshAgent&) = delete;
  ~SshAgent();

  Strings public_keys() const;
  /// A libssh2 result, LIBSSH2_ERROR_EAGAIN included.
  int log_in(const std::string& user, std::string_view public_key);

 private:
  LIBSSH2_AGENT* agent_;
  std::vector<libssh2_agent_publickey*> keys_;
};

}  // namespace plaunch
