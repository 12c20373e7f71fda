#include "common/sys/event_loop.hpp"

#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include <asio/io_context.hpp>
#include <asio/posix/basic_stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <csignal>
#include <utility>

#include "common/sys/signal_mask.hpp"

namespace plaunch {
namespace {

using Executor = asio::io_context::executor_type;

void call_once(Callback& callback) {
  if (callback) std::exchange(callback, nullptr)();
}

Descriptor signal_descriptor(const std::vector<int>& signals) {
  const sigset_t set = change_signal_mask(SIG_BLOCK, signals);
  return checked(signalfd(-1, &set, SFD_CLOEXEC), "cannot watch signals");
}

}  // namespace

struct EventLoop::State {
  asio::io_context context{ASIO_CONCURRENCY_HINT_UNSAFE};
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
  state_->context.restart();
  state_->context.run();
}

void EventLoop::stop() { state_->context.stop(); }

void EventLoop::dispose(std::shared_ptr<void> object) {
  asio::post(state_->context, [object = std::move(object)] {});
}

struct Timer::State {
  explicit State(asio::io_context& context) : timer(context) {}

  asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor> timer;
  Callback callback;
  Deadline deadline;
  uint64_t setting = 0;  // tells a wait that was already due from the one that replaced it
};

Timer::Timer(EventLoop& loop) : state_(std::make_shared<State>(loop.state_->context)) {}

Timer::~Timer() {
  state_->callback = nullptr;
  asio::error_code ignored;
  state_->timer.cancel(ignored);
}

void Timer::at(Deadline deadline, Callback callback) {
  if (is_set() && deadline && deadline == state_->deadline) {
    state_->callback = std::move(callback);
    return;
  }
  cancel();
  if (!deadline) return;
  state_->callback = std::move(callback);
  state_->deadline = deadline;
  state_->timer.expires_at(*deadline);
  state_->timer.async_wait([state = state_, setting = state_->setting](const asio::error_code&) {
    if (state->setting == setting) call_once(state->callback);
  });
}

void Timer::soon(Callback callback) {
  const bool already_posted = is_set() && !state_->deadline;
  if (!already_posted) {
    cancel();
    asio::post(state_->timer.get_executor(), [state = state_, setting = state_->setting] {
      if (state->setting == setting) call_once(state->callback);
    });
  }
  state_->callback = std::move(callback);
}

void Timer::cancel() {
  ++state_->setting;
  state_->callback = nullptr;
  if (std::exchange(state_->deadline, std::nullopt)) state_->timer.cancel();
}

bool Timer::is_set() const { return state_->callback != nullptr; }

struct Watched::State : std::enable_shared_from_this<State> {
  State(asio::io_context& context, int fd) : descriptor(context, fd) {}

  void wait(asio::posix::descriptor_base::wait_type event, Callback& slot, Callback callback) {
    const bool already_waiting = slot != nullptr;
    slot = std::move(callback);
    if (already_waiting) return;
    descriptor.async_wait(event,
                          [self = shared_from_this(), &slot](const asio::error_code&) { call_once(slot); });
  }

  asio::posix::basic_stream_descriptor<Executor> descriptor;
  Callback on_readable;
  Callback on_writable;
};

Watched::Watched(EventLoop& loop, Descriptor descriptor) {
  state_ = std::make_shared<State>(loop.state_->context, descriptor.release());
  state_->descriptor.native_non_blocking(true);
}

Watched::~Watched() { release(); }

int Watched::fd() const { return state_->descriptor.native_handle(); }

void Watched::when_readable(Callback callback) {
  state_->wait(asio::posix::descriptor_base::wait_read, state_->on_readable, std::move(callback));
}

void Watched::when_writable(Callback callback) {
  state_->wait(asio::posix::descriptor_base::wait_write, state_->on_writable, std::move(callback));
}

Descriptor Watched::release() {
  state_->on_readable = nullptr;
  state_->on_writable = nullptr;
  return Descriptor(state_->descriptor.is_open() ? state_->descriptor.release() : -1);
}

SignalWatch::SignalWatch(EventLoop& loop, const std::vector<int>& signals, std::function<void(int)> handler)
    : source_(loop, signal_descriptor(signals)), handler_(std::move(handler)) {
  wait();
}

void SignalWatch::wait() {
  source_.when_readable([this] {
    signalfd_siginfo info{};
    const bool arrived = read(source_.fd(), &info, sizeof info) == sizeof info;
    wait();
    if (arrived) handler_(static_cast<int>(info.ssi_signo));
  });
}

void Wakeup::Sender::send() const { eventfd_write(descriptor_.get(), 1); }

Wakeup::Wakeup(EventLoop& loop, Callback handler)
    : source_(loop, checked(eventfd(0, EFD_CLOEXEC), "cannot make an event descriptor")),
      handler_(std::move(handler)) {
  wait();
}

void Wakeup::wait() {
  source_.when_readable([this] {
    eventfd_t wakeups = 0;
    const bool was_woken = eventfd_read(source_.fd(), &wakeups) == 0;
    wait();
    if (was_woken) Callback{handler_}();
  });
}

}  // namespace plaunch
