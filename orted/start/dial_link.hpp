#pragma once

#include "orted/start/child_link.hpp"
#include "orted/start/tcp_dialer.hpp"
#include "orted/start/tls_link.hpp"

namespace plaunch {

/// A link to a daemon that srun has started and that waits for its parent.
class DialLink final : public ChildLink {
 public:
  DialLink(EventLoop& loop, const Route& route, std::string_view job_secret)
      : ChildLink(LinkKind::dial),
        loop_(loop),
        key_(TlsLink::key_for(job_secret, route.name)),
        dialer_(loop, route.address, route.port, AddressFamily::any,
                {[this] { report_step(Step::connect); },
                 [this](std::unique_ptr<Watched> socket) { secure(std::move(socket)); },
                 [this](AttemptFailure failure) { fail(std::move(failure)); }}) {}

  // The child speaks first, so nothing is written before there is a connection.
  void write(std::string_view bytes) override { tls_->write(bytes); }
  size_t backlog() const override { return tls_->backlog(); }

 private:
  void secure(std::unique_ptr<Watched> socket) {
    report_step(Step::handshake);
    tls_.emplace(loop_, std::move(socket), TlsLink::Role::dialer, key_, [this] { report_step(Step::hello); });
    tls_->attach({[this](std::string_view bytes) { deliver(bytes); },
                  [this](const std::string& cause) {
                    end_session(cause, {}, {AttemptFailure::Kind::dropped, cause});
                  },
                  [this] { report_drained(); }});
  }

  EventLoop& loop_;
  std::string key_;
  TcpDialer dialer_;
  std::optional<TlsLink> tls_;
};

}  // namespace plaunch
