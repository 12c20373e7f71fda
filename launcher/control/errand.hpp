#pragma once

#include <functional>

#include "common/wire/credit.hpp"
#include "common/wire/message.hpp"
#include "launcher/job/facts.hpp"

namespace plaunch {

/// A run on the tree that starts no rank. It does no I/O.
class Errand {
 public:
  using Send = std::function<void(wire::ToJob)>;

  Errand(const Errand&) = delete;
  virtual ~Errand() = default;

  void on_message(wire::JobUp message) {
    if (std::holds_alternative<wire::Done>(message)) is_done_ = true;
    if (const auto* failure = std::get_if<wire::JobFailure>(&message); failure != nullptr && !is_finishing_)
      return on_fault(failure->host, failure->fault);
    if (!is_finishing_) receive(std::move(message));
  }
  void on_lost(const wire::HostLost& lost) {
    for (const HostId host : lost.below)
      on_fault(host, {.kind = Fault::Kind::link_closed, .detail = "a daemon above it was lost"});
    on_fault(lost.host, lost.fault);
  }
  void on_head_lost(const Fault& fault) {
    is_finishing_ = is_done_ = true;
    for (const HostId host : hosts_) on_fault(host, fault);
  }
  void finish() {
    if (!std::exchange(is_finishing_, true)) send_({run_, wire::Finish{}});
  }

  RunId run() const { return run_; }
  bool is_done() const { return is_done_; }

 protected:
  Errand(Send send, RunId run, wire::JobDescription job, std::vector<HostId> hosts)
      : send_(std::move(send)), run_(run), hosts_(std::move(hosts)) {
    job.is_errand = true;
    send_({run_, wire::Prepare{std::move(job), hosts_, wire::kLocalWindow}});
  }

  void send(wire::JobDown message) {
    if (!is_finishing_) send_({run_, std::move(message)});
  }
  const std::vector<HostId>& hosts() const { return hosts_; }

 private:
  virtual void receive(wire::JobUp message) = 0;
  /// No more will come from that host, which need not be one of its own.
  virtual void on_fault(HostId host, const Fault& fault) = 0;

  Send send_;
  RunId run_;
  std::vector<HostId> hosts_;
  bool is_finishing_ = false;
  bool is_done_ = false;
};

}  // namespace plaunch
