#pragma once

#include "common/sys/event_loop.hpp"
#include "common/sys/sockets.hpp"
#include "orted/tree/attempt.hpp"

namespace plaunch {

/// Resolves a name and connects to the first of its addresses that answers. One handler ends it.
class TcpDialer {
 public:
  struct Handlers {
    Callback resolved;
    std::function<void(std::unique_ptr<Watched>)> connected;
    std::function<void(AttemptFailure)> failed;
  };

  TcpDialer(EventLoop& loop, std::string name, uint16_t port, AddressFamily family, Handlers handlers);

 private:
  struct Lookup;

  void resolve();
  void on_resolved();
  void try_next_address();
  void on_connect_result(std::unique_ptr<Watched>& socket);
  void fail_if_none_left(int error);

  EventLoop& loop_;
  Handlers handlers_;
  std::shared_ptr<Lookup> lookup_;
  std::optional<Wakeup> lookup_done_;
  std::vector<std::unique_ptr<Watched>> sockets_;  // one for each address tried; null once it failed
  Timer next_step_;
};

}  // namespace plaunch
