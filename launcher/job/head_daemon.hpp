#pragma once

#include <sys/types.h>

#include "common/link/descriptor_link.hpp"
#include "common/values/text.hpp"

namespace plaunch {

/// Where this installation's daemon is. Throws Error if it is missing.
std::string installed_daemon_path();

/// The launcher's one link: to a head daemon that it has started, or to one that was kept.
class HeadDaemon {
 public:
  /// Throws Error.
  static std::unique_ptr<HeadDaemon> start(EventLoop& loop);
  /// Null unless an idle kept tree of this user's waits there.
  static std::unique_ptr<HeadDaemon> join(EventLoop& loop, const std::string& socket);

  HeadDaemon(EventLoop& loop, Descriptor socket, pid_t pid, Descriptor errors);

  bool was_kept() const { return pid_ == 0; }
  /// For the one channel that uses it.
  std::shared_ptr<DescriptorLink> take_link() { return std::move(link_); }
  /// What it wrote to stderr as it died, if anything.
  std::string last_words() const;

 private:
  std::shared_ptr<DescriptorLink> link_;
  pid_t pid_;
  Descriptor errors_;
};

/// The socket of the kept tree that has this identity, in a folder that only this user can enter. Throws
/// Error.
std::string keep_socket_for(std::string_view identity);

}  // namespace plaunch
