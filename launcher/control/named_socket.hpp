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
  bool is_full = false;    // something listens, but has let too many calls wait, as a stopped process does
};

/// Never blocks. Throws Error if it cannot tell.
Call try_socket(const std::string& name);
/// The same, and also throws if the socket is full.
Call call_socket(const std::string& name);

/// A listening socket, which is removed with this object, and made again if something else removes it. Other
/// users' calls are dropped.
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
  void listen();
  void wait();
  void look_after();

  EventLoop& loop_;
  std::string path_;
  ino_t inode_ = 0;
  std::optional<Watched> listener_;
  Timer pause_;
  Timer check_;
  std::function<void(Descriptor)> on_caller_;
};

}  // namespace plaunch
