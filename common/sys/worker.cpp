#include "common/sys/worker.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>

#include "common/sys/thread.hpp"

namespace plaunch {

struct Worker::Shared {
  void serve() {
    for (std::unique_lock lock(mutex);;) {
      changed.wait(lock, [&] { return is_abandoned || !waiting.empty(); });
      if (waiting.empty()) return;
      Callback work = std::move(waiting.front());
      waiting.pop_front();
      lock.unlock();
      std::optional<Error> error;
      try {
        std::exchange(work, nullptr)();
      } catch (const Error& thrown) {
        error = thrown;
      } catch (const std::exception& thrown) {
        error = Error(text_of(thrown));
      }
      lock.lock();
      results.push_back(std::move(error));
      auto to_loop = sender;
      // The loop would wake only to wait for the lock.
      lock.unlock();
      std::exchange(to_loop, nullptr)->send();
      lock.lock();
    }
  }

  /// Idle threads, for the next Workers of the calling thread. A pool would otherwise start one per job.
  static std::vector<std::shared_ptr<Shared>>& spares() {
    thread_local std::vector<std::shared_ptr<Shared>> threads;
    return threads;
  }

  std::thread::id thread;
  std::mutex mutex;
  std::condition_variable changed;
  std::shared_ptr<Wakeup::Sender> sender;
  std::deque<Callback> waiting;
  std::deque<std::optional<Error>> results;
  bool is_abandoned = false;
  std::deque<Done> listeners;  // only the loop touches these
};

Worker::~Worker() {
  constexpr size_t kMostSpares = 2;
  if (!shared_) return;
  const bool is_kept = is_idle() && Shared::spares().size() < kMostSpares;
  shared_->listeners.clear();
  const std::lock_guard lock(shared_->mutex);
  if (is_kept) {
    shared_->sender.reset();
    Shared::spares().push_back(shared_);
  } else {
    shared_->is_abandoned = true;
    shared_->changed.notify_one();
  }
}

void Worker::take_thread() {
  wakeup_.emplace(loop_, [this] { collect(); });
  auto sender = std::make_shared<Wakeup::Sender>(wakeup_->sender());
  auto& spares = Shared::spares();
  if (spares.empty()) {
    auto shared = std::make_shared<Shared>();
    shared->thread = start_thread([shared] { shared->serve(); });
    spares.push_back(std::move(shared));
  }
  shared_ = std::move(spares.back());
  spares.pop_back();
  thread_ = shared_->thread;
  const std::lock_guard lock(shared_->mutex);
  shared_->sender = std::move(sender);
}

void Worker::run(Callback work, Done done) {
  if (!shared_) take_thread();
  shared_->listeners.push_back(std::move(done));
  std::unique_lock lock(shared_->mutex);
  shared_->waiting.push_back(std::move(work));
  lock.unlock();
  shared_->changed.notify_one();
}

bool Worker::is_idle() const { return !shared_ || shared_->listeners.empty(); }

void Worker::collect() {
  // A listener may destroy this object, which empties the list.
  const std::shared_ptr<Shared> shared = shared_;
  std::unique_lock lock(shared->mutex);
  const auto results = std::exchange(shared->results, {});
  lock.unlock();
  for (const std::optional<Error>& result : results) {
    if (shared->listeners.empty()) return;
    const Done done = std::move(shared->listeners.front());
    shared->listeners.pop_front();
    done(result);
  }
}

}  // namespace plaunch
