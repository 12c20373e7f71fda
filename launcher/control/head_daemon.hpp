#pragma once

#include <sys/types.h>

#include "common/sys/descriptor.hpp"
#include "common/values/text.hpp"

namespace plaunch {

/// Where this installation's daemon is. Throws Error if it is missing.
std::string installed_daemon_path();

/// The daemon on this machine, through which a controller reaches its tree.
class HeadDaemon {
 public:
  /// Starts it. Throws Error.
  HeadDaemon();

  /// For the one channel that uses it; until then nothing reads the daemon's hello.
  Descriptor take_socket() { return std::move(socket_); }
  pid_t pid() const { return pid_; }
  /// What it wrote to stderr as it died, if anything.
  std::string last_words() const;

 private:
  pid_t pid_ = 0;
  Descriptor socket_;
  Descriptor errors_;
};

}  // namespace plaunch
