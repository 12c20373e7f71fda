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
  static constexpr std::string_view kClosed = "the other end closed it";

  explicit SshSession(int socket);
  SshSession(const SshSession&) = delete;
  ~SshSession();

  LIBSSH2_SESSION* get() const { return session_; }
  /// Offers those of `permitted` that libssh2 has, `cheapest` first. False if it has none.
  bool offer(int method, const Strings& permitted, const Strings& cheapest = {});
  std::string last_error() const;

  /// Call when the socket has become readable; until then reads cost no system call.
  void expect_input() { may_read_ = kReadAtOnce; }
  void flush();
  size_t unsent() const { return unsent_.size(); }
  /// Why the socket gives no more, once it does not.
  const std::string& end_of_input() const { return end_of_input_; }

  /// The line that starts with "SSH-", once it has come; and the last line of text before it.
  const std::string& identification() const { return identification_; }
  const std::string& said_first() const { return said_first_; }
  /// What has come cannot be the start of SSH.
  bool is_something_else() const { return is_something_else_; }
  /// Until this is called, the peer may send only as much as a login needs.
  void lift_limit() { is_limited_ = false; }

  static bool supports_rsa();

 private:
  // libssh2 reads until it is told to wait, which a busy peer would put off for good.
  static constexpr size_t kReadAtOnce = size_t{256} * 1024;

  static ssize_t send_bytes(libssh2_socket_t fd, const void* data, size_t size, int flags, void** self);
  static ssize_t receive_bytes(libssh2_socket_t fd, void* data, size_t size, int flags, void** self);
  static void on_disconnect(LIBSSH2_SESSION* session, int reason, const char* words, int size,
                            const char* language, int language_size, void** self);
  ssize_t receive(void* data, size_t size);
  size_t read_socket(void* data, size_t size);
  void read_identification();

  int socket_;
  LIBSSH2_SESSION* session_;
  ByteQueue unsent_;
  size_t may_read_ = kReadAtOnce;
  size_t received_ = 0;
  bool is_limited_ = true;
  std::string said_first_;
  size_t first_lines_ = 0;
  std::string line_;  // of the first text; at last the identification, as far as libssh2 has not taken it
  std::string identification_;
  bool is_something_else_ = false;
  int send_error_ = 0;
  std::string end_of_input_;
};

}  // namespace plaunch
