#pragma once

#include <libssh2.h>

#include "common/link/byte_queue.hpp"
#include "common/values/route.hpp"

namespace plaunch {

/// Owns a non-blocking libssh2 session and does its socket I/O.
///
/// libssh2 1.10 corrupts the stream if a send blocks while it also reads. So its sends never block: they
/// go to a queue here, and the caller holds back while that is long.
class SshSession {
 public:
  explicit SshSession(int socket);
  SshSession(const SshSession&) = delete;
  ~SshSession();

  LIBSSH2_SESSION* get() const { return session_; }
  /// Offers those of `permitted` that libssh2 has, `cheapest` first. False if it has none.
  bool offer(int method, const Strings& permitted, const Strings& cheapest = {});
  std::string last_error() const;

  /// Call when the socket has become readable; until then reads cost no system call.
  void expect_input() { may_read_ = true; }
  void flush();
  size_t unsent() const { return unsent_.size(); }
  /// Why the socket gives no more, once it does not.
  const std::string& end_of_input() const { return end_of_input_; }

  static bool supports_rsa();

 private:
  static ssize_t send_bytes(libssh2_socket_t fd, const void* data, size_t size, int flags, void** self);
  static ssize_t receive_bytes(libssh2_socket_t fd, void* data, size_t size, int flags, void** self);
  ssize_t receive(void* data, size_t size);

  int socket_;
  LIBSSH2_SESSION* session_;
  ByteQueue unsent_;
  bool may_read_ = true;
  std::string end_of_input_;
};

}  // namespace plaunch
