#include "common/sys/thread.hpp"

#include <pthread.h>

#include <csignal>
#include <mutex>
#include <system_error>
#include <utility>

#include "common/sys/descriptor.hpp"

namespace plaunch {
namespace {

/// The default is the main stack's limit, which a few threads would make a large part of a ulimit -v.
void use_small_stacks() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{1} << 20);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

std::thread::id start_thread(std::function<void()> body) {
  static std::once_flag once;
  std::call_once(once, use_small_stacks);
  const SignalsBlocked inherited;
  try {
    std::thread thread(std::move(body));
    const std::thread::id id = thread.get_id();
    thread.detach();
    return id;
  } catch (const std::system_error& error) {
    const int number = error.code().value();
    throw SystemError("cannot start a thread: " + creation_error_text(number), number);
  }
}

}  // namespace plaunch
