#pragma once

#include <openssl/types.h>

#include "common/link/byte_queue.hpp"
#include "common/link/link.hpp"
#include "common/sys/event_loop.hpp"

namespace plaunch {

/// TLS 1.3 over a connected socket, where both ends prove that they hold the same key.
class TlsLink final : public Link {
 public:
  enum class Role { dialer, listener };

  /// The key for one node, so that a connection that reaches the wrong daemon is refused too.
  static std::string key_for(std::string_view job_secret, std::string_view node_name);

  TlsLink(EventLoop& loop, std::unique_ptr<Watched> socket, Role role, std::string key,
          Callback on_established);

  void write(std::string_view bytes) override;
  size_t backlog() const override { return unsent_.size(); }

  void end_output() override;

 private:
  void pump();
  bool write_some();
  bool read_some();
  /// Arranges to go on when the socket allows; false if the connection has failed.
  bool wait_after(int result);

  std::unique_ptr<Watched> socket_;
  std::string key_;
  std::unique_ptr<SSL, void (*)(SSL*)> tls_;
  Callback on_established_;
  Timer pump_soon_;
  ByteQueue unsent_;
  int system_error_ = 0;
  bool established_ = false;
};

}  // namespace plaunch
