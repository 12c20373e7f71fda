#pragma once

#include <unistd.h>

#include "common/sys/event_loop.hpp"
#include "common/sys/sockets.hpp"

namespace plaunch {

/// Where the head daemon of a kept tree waits for launchers. It removes the socket when it goes.
class KeepSocket {
 public:
  /// Null if another tree already waits there, or the socket cannot be made.
  static std::unique_ptr<KeepSocket> open(EventLoop& loop, const std::string& path,
                                          std::function<void(Descriptor)> on_caller) {
    Descriptor listener = listen_on_path(path);
    if (!listener && errno == EADDRINUSE && !connect_to_path(path) && errno == ECONNREFUSED) {
      unlink(path.c_str());
      listener = listen_on_path(path);
    }
    if (!listener) return nullptr;
    return std::make_unique<KeepSocket>(loop, path, std::move(listener), std::move(on_caller));
  }

  KeepSocket(EventLoop& loop, std::string path, Descriptor listener,
             std::function<void(Descriptor)> on_caller)
      : path_(std::move(path)), listener_(loop, std::move(listener)), on_caller_(std::move(on_caller)) {
    wait();
  }
  KeepSocket(const KeepSocket&) = delete;
  ~KeepSocket() { unlink(path_.c_str()); }

 private:
  void wait() {
    listener_.when_readable([this] {
      wait();
      Descriptor caller = accept_from(listener_.fd());
      if (caller && local_peer_is_this_user(caller.get())) on_caller_(std::move(caller));
    });
  }

  std::string path_;
  Watched listener_;
  std::function<void(Descriptor)> on_caller_;
};

}  // namespace plaunch
