#include "orted/files/file_work.hpp"

namespace plaunch {

FileWork::FileWork(EventLoop& loop, Millis patience) : worker_(loop), patience_(patience), timer_(loop) {}

void FileWork::run(Callback work, Done done) {
  pending_.push_back(std::move(done));
  try {
    if (!broken_) worker_.run(std::move(work), [this](const auto& error) { on_result(error); });
  } catch (const Error& error) {
    broken_ = {.detail = error.what()};
  }
  if (broken_) return timer_.soon([this] { fail_all(*broken_); });
  if (pending_.size() == 1) watch();
}

void FileWork::watch() {
  timer_.after(patience_, [this] {
    const auto wait = worker_.wait();
    fail_all({.kind = Fault::Kind::path_hangs,
              .detail = wait ? wait->subject : "its file systems",
              .span = patience_});
  });
}

std::optional<Fault> FileWork::stuck() const {
  const auto wait = broken_ ? std::nullopt : worker_.wait();
  const auto waited = wait ? std::chrono::floor<std::chrono::seconds>(Clock::now() - wait->since) : 0s;
  if (waited == 0s) return std::nullopt;
  return Fault{.kind = Fault::Kind::path_hangs, .detail = wait->subject, .span = waited};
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
