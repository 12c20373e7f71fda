#pragma once

#include <optional>
#include <vector>

#include "common/sys/worker.hpp"

namespace plaunch {

/// Makes a value off the loop, once, for all who ask. After a failure the next to ask makes it start anew.
template <class Value>
class LazyValue {
 public:
  struct Caller {
    std::weak_ptr<void> owner;  // nothing is called once this has gone
    std::function<void(const std::shared_ptr<Value>&)> got;
    std::function<void(const Error&)> failed;
    std::function<void(const std::string& subject)> waits_on;  // now and then, while it takes long
  };

  /// `work` may outlive this object, so it must own all that it touches.
  LazyValue(EventLoop& loop, std::function<Value()> work)
      : loop_(loop), work_(std::move(work)), slow_(loop) {}

  /// It may call back before it returns. No callback may destroy this object.
  void ask(Caller caller) {
    if (const auto value = value_.lock()) return caller.got(value);
    callers_.push_back(std::move(caller));
    if (worker_) return;
    auto result = std::make_shared<std::optional<Value>>();
    try {
      worker_.emplace(loop_).run(
          [result, work = work_] { result->emplace(work()); },
          [this, result](const std::optional<Error>& error) { finish(result, error); });
      watch();
    } catch (const Error& error) {
      finish(result, error);
    }
  }

  /// From now on the value lasts only as long as a caller holds it.
  void let_go() { kept_.reset(); }

 private:
  void watch() {
    slow_.after(200ms, [this] {
      watch();
      const auto wait = worker_->wait();
      std::erase_if(callers_, [](const Caller& caller) { return caller.owner.expired(); });
      for (const Caller& caller : std::vector(callers_)) {
        if (wait && !caller.owner.expired()) caller.waits_on(wait->subject);
      }
    });
  }

  void finish(const std::shared_ptr<std::optional<Value>>& result, const std::optional<Error>& error) {
    slow_.cancel();
    worker_.reset();
    const auto value = error ? nullptr : std::shared_ptr<Value>(result, &result->value());
    value_ = kept_ = value;
    for (const Caller& caller : std::exchange(callers_, {})) {
      if (caller.owner.expired()) continue;
      if (error) {
        caller.failed(*error);
      } else {
        caller.got(value);
      }
    }
  }

  EventLoop& loop_;
  std::function<Value()> work_;
  std::optional<Worker> worker_;
  Timer slow_;
  std::weak_ptr<Value> value_;
  std::shared_ptr<Value> kept_;
  std::vector<Caller> callers_;
};

}  // namespace plaunch
