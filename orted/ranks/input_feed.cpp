#include "orted/ranks/input_feed.hpp"

#include <unistd.h>

#include <utility>

namespace plaunch {

Descriptor InputFeed::open(Rank rank) {
  Pipe pipe = make_pipe();
  readers_[rank].pipe = std::make_unique<Watched>(loop_, std::move(pipe.write));
  has_readers_ = true;
  return std::move(pipe.read);
}

void InputFeed::begin() {
  begun_ = true;
  pump();
}

void InputFeed::push(std::string_view data) {
  ended_ = data.empty();
  buffer_.push(data);
  pump();
}

void InputFeed::on_rank_exit(Rank rank) {
  if (readers_.erase(rank) > 0) pump();
}

bool InputFeed::write_to(Reader& reader) {
  const std::string_view unread = buffer_.view().substr(reader.position - consumed_);
  const ssize_t written = unread.empty() ? 0 : write(reader.pipe->fd(), unread.data(), unread.size());
  if (written < 0 && errno != EAGAIN) return false;
  if (written > 0) reader.position += static_cast<uint64_t>(written);
  if (written == static_cast<ssize_t>(unread.size())) return !ended_;
  reader.pipe->when_writable([this] { pump(); });
  return true;
}

void InputFeed::pump() {
  if (!begun_) return;
  uint64_t slowest = wire::Consumed::kWantsNoMore;
  for (auto entry = readers_.begin(); entry != readers_.end();) {
    if (write_to(entry->second)) {
      slowest = std::min(slowest, (entry++)->second.position);
    } else {
      entry = readers_.erase(entry);
    }
  }
  buffer_.pop(std::min<uint64_t>(slowest - consumed_, buffer_.size()));
  if (std::exchange(consumed_, slowest) != slowest && has_readers_ && !ended_)
    outbox_.send(wire::Consumed{self_, slowest});
}

}  // namespace plaunch
