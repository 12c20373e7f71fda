#include "orted/files/file_work.hpp"

#include <mutex>

namespace plaunch {

struct FileWork::CurrentPath {
  std::mutex mutex;
  std::string path;
};

FileWork::FileWork(EventLoop& loop, Millis patience)
    : worker_(loop), patience_(patience), current_(std::make_shared<CurrentPath>()), timer_(loop) {}

void FileWork::run(std::function<void(const Note&)> work, Done done) {
  pending_.push_back(std::move(done));
  const Note note = [current = current_](const std::string& path) {
    const std::lock_guard lock(current->mutex);
    current->path = path;
  };
  try {
    if (!broken_)
      worker_.run([work = std::move(work), note] { work(note); },
                  [this](const auto& error) { on_result(error); });
  } catch (const Error& error) {
    broken_ = {.detail = error.what()};
  }
  if (broken_) return timer_.soon([this] { fail_all(*broken_); });
  if (pending_.size() == 1) watch();
}

void FileWork::watch() {
  timer_.after(patience_, [this] {
    std::unique_lock lock(current_->mutex);
    const Fault fault{.kind = Fault::Kind::path_hangs, .detail = current_->path, .span = patience_};
    lock.unlock();
    fail_all(fault);
  });
}

void FileWork::on_result(const std::optional<Error>& error) {
  if (broken_) return;
  const Done done = std::move(pending_.front());
  pending_.pop_front();
  timer_.cancel();
  if (!pending_.empty()) watch();
  done(error ? std::optional(Fault{.detail = error->what()}) : std::nullopt);
}

void FileWork::fail_all(const Fault& fault) {
  broken_ = fault;
  for (const Done& done : std::exchange(pending_, {})) done(broken_);
}

}  // namespace plaunch
