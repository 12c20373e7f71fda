#pragma once

#include "common/link/link.hpp"
#include "common/wire/greeting.hpp"
#include "orted/start/session_end.hpp"

namespace plaunch {

/// A link to a child, which may be written to from the start, while it still connects.
class ChildLink : public Link {
 public:
  struct Progress {
    std::function<void(Step)> step;
    std::function<void(Holdup)> holdup;
    std::function<void()> daemon_ended;
  };

  void follow(Progress progress) { progress_ = std::move(progress); }

  const Arrival& arrival() const { return arrival_; }
  /// Why it closed, should that be before a session began.
  const AttemptFailure& failure() const { return failure_; }
  bool has_closed() const { return has_closed_; }
  /// The server's SSH identification line, where that is known.
  const std::string& server() const { return server_; }

  SessionEnd session_end() const {
    SessionEnd end = end_;
    end.last_words = last_line(errors_);
    return end;
  }
  /// What the login has printed so far does not explain what happens later.
  virtual void forget_errors() { errors_.clear(); }

 protected:
  explicit ChildLink(LinkKind kind) : arrival_{kind}, end_{.by_command = kind == LinkKind::command} {}

  void report_step(Step step) const {
    if (!muted()) progress_.step(step);
  }
  void report_holdup(Holdup holdup) const {
    if (!muted()) progress_.holdup(std::move(holdup));
  }
  void learn_key(std::string blob) { arrival_.learned_key = std::move(blob); }
  void learn_server(std::string identification) { server_ = std::move(identification); }

  /// The end of the remote command's stderr.
  const std::string& errors() const { return errors_; }
  void replace_errors(std::string text) { errors_ = std::move(text); }
  bool has_daemon_ended() const { return end_.daemon_ended; }
  void hear_errors(std::string_view bytes) {
    if (end_.daemon_ended) return;
    errors_ += bytes;
    const size_t last = errors_.find(wire::ended_line());
    end_.daemon_ended = last != std::string::npos;
    if (end_.daemon_ended) errors_.resize(last);
    errors_.erase(0, errors_.size() - std::min(errors_.size(), kErrorsKept));
    if (end_.daemon_ended && !muted()) progress_.daemon_ended();
  }

  void fail(AttemptFailure failure) {
    has_closed_ = true;
    failure_ = std::move(failure);
    report_closed(failure_.cause);
  }
  /// The first two are as in SessionEnd.
  void end_session(std::string broken, std::string result,
                   AttemptFailure failure = {AttemptFailure::Kind::bad_daemon}) {
    end_.broken = std::move(broken);
    end_.result = std::move(result);
    fail(std::move(failure));
  }

 private:
  static constexpr size_t kErrorsKept = 4096;

  Progress progress_;
  Arrival arrival_;
  AttemptFailure failure_;
  std::string server_;
  std::string errors_;
  SessionEnd end_;
  bool has_closed_ = false;
};

}  // namespace plaunch
