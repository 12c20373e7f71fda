#pragma once

#include "orted/tree/attempt.hpp"

namespace plaunch {

/// What is known of how a remote command's session ended.
struct SessionEnd {
  std::string broken;         // the system's or the server's words, if the connection itself failed
  std::string result;         // "exited with status 3", if the server said so
  std::string last_words;     // the last line on stderr
  bool daemon_ended = false;  // its guardian said so
  bool by_command = false;    // which tells less than libssh2 does
};

/// Why a link ended after the daemon's hello.
std::string explain_loss(const SessionEnd& end);
/// The same, before the bootstrap script had started. `printed` is the last line on stdout.
AttemptFailure explain_short_login(const SessionEnd& end, std::string_view printed);
/// The same, between those two.
AttemptFailure explain_failed_start(const SessionEnd& end);

/// `said` is what came in place of an SSH identification, if anything is known of that.
AttemptFailure not_an_sshd(uint16_t port, std::string_view said);
AttemptFailure hung_up_early(uint16_t port, std::string_view said);

}  // namespace plaunch
