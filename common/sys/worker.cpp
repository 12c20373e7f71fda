#include "common/sys/worker.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>

#include "common/sys/thread.hpp"

namespace plaunch {

struct Worker::Shared {
  void serve(const Wakeup::Sender& sender) {
    for (std::unique_lock lock(mutex);; sender.send()) {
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
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Callback> waiting;
  std::deque<std::optional<Error>> results;
  bool is_abandoned = false;
  std::deque<Done> listeners;  // only the loop touches these
};

Worker::~Worker() {
  if (!shared_) return;
  shared_->listeners.clear();
  const std::lock_guard lock(shared_->mutex);
  shared_->is_abandoned = true;
  shared_->changed.notify_one();
}

void Worker::run(Callback work, Done done) {
  if (!shared_) {
    auto shared = std::make_shared<Shared>();
    wakeup_.emplace(loop_, [this] { collect(); });
    thread_ = start_thread(
        [shared, sender = std::make_shared<Wakeup::Sender>(wakeup_->sender())] { shared->serve(*sender); });
    shared_ = std::move(shared);
  }
  shared_->listeners.push_back(std::move(done));
  const std::lock_guard lock(shared_->mutex);
  shared_->waiting.push_back(std::move(work));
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
