#pragma once

// Pools, kept trees and jobs listen on sockets in a folder that only their user can enter. It is under /tmp,
// since a socket must outlive a logout and XDG_RUNTIME_DIR does not.

#include "common/sys/event_loop.hpp"
#include "common/values/text.hpp"

namespace plaunch {

constexpr std::string_view kPoolSocket = "pool-";
constexpr std::string_view kJobSocket = "job-";
constexpr std::string_view kKeptTreeSocket = "tree-";

/// What follows `prefix` in the names of this user's sockets, sorted.
Strings socket_names(std::string_view prefix);

struct Call {
  Descriptor socket;  // empty if nothing answers
  pid_t pid = 0;
  std::string stale_path;  // of a socket that is there, and that nothing listens on
};

/// Never blocks. Throws Error if it cannot tell.
Call call_socket(const std::string& name);

/// A listening socket, which is removed with this object. Other users' calls are dropped.
class NamedSocket {
 public:
  /// Null if something already listens under that name. Throws Error.
  static std::unique_ptr<NamedSocket> claim(EventLoop& loop, const std::string& name,
                                            std::function<void(Descriptor)> on_caller);
  /// The same, and quicker, for a name that nothing else can have.
  static std::unique_ptr<NamedSocket> open(EventLoop& loop, const std::string& name,
                                           std::function<void(Descriptor)> on_caller);

  NamedSocket(EventLoop& loop, std::string path, std::function<void(Descriptor)> on_caller);
  NamedSocket(const NamedSocket&) = delete;
  ~NamedSocket();

 private:
  void wait();

  std::string path_;
  Watched listener_;
  Timer pause_;
  std::function<void(Descriptor)> on_caller_;
};

}  // namespace plaunch
