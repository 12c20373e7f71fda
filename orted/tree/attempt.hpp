#pragma once

#include "common/values/route.hpp"

namespace plaunch {

/// One try at starting a host's daemon.
struct Attempt {
  Transport transport = Transport::libssh2;  // never `automatic`
  bool fresh_upload = false;                 // trust no copy of the daemon that is already there
  bool has_no_ssh = false;                   // so libssh2 is not to be passed over for it
};

struct AttemptFailure {
  enum class Kind : uint8_t {
    unreachable,  // unresolved or refused: the host may be about to come up
    dropped,      // sshd hung up before the key exchange, as it does under MaxStartups
    unsupported,  // libssh2 cannot do what this host needs
    login,
    bad_daemon,  // the copy found there did not run, or was another build
    fatal,       // nothing that this daemon could try would help
  };

  Kind kind = Kind::fatal;
  std::string cause;
  std::string advice;            // still shown if system ssh is tried next and fails too
  bool was_passed_over = false;  // libssh2 might have served, but was not tried
};

/// What is known of why an attempt makes no progress, for its time-out to name.
struct Holdup {
  std::string path;  // what it waits on, if that is a file or a socket
  std::string advice;
};

struct Arrival {
  LinkKind link = LinkKind::libssh2;
  std::string learned_key;
};

}  // namespace plaunch
