#pragma once

#include <memory>

#include "common/sys/descriptor.hpp"
#include "common/values/text.hpp"

namespace plaunch {

/// Where this installation's daemon is. Throws Error if it is missing.
std::string installed_daemon_path();

/// The launcher's one link: to a head daemon that it has started, or to one that was kept.
class HeadDaemon {
 public:
  /// Throws Error.
  static std::unique_ptr<HeadDaemon> start();
  /// Null unless an idle kept tree of this user's waits there.
  static std::unique_ptr<HeadDaemon> join(const std::string& socket);

  HeadDaemon(Descriptor socket, Descriptor errors) : socket_(std::move(socket)), errors_(std::move(errors)) {}

  /// For the one channel that uses it; until then nothing reads the daemon's hello.
  Descriptor take_socket() { return std::move(socket_); }
  /// What it wrote to stderr as it died, if anything.
  std::string last_words() const;

 private:
  Descriptor socket_;
  Descriptor errors_;
};

}  // namespace plaunch
