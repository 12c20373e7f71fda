#include "orted/ranks/input_feed.hpp"

#include <termios.h>
#include <unistd.h>

#include <utility>

namespace plaunch {

Descriptor InputFeed::open(Rank rank) {
  Pipe pipe = make_pipe();
  readers_[rank].pipe = std::make_unique<Watched>(loop_, std::move(pipe.write));
  return std::move(pipe.read);
}

void InputFeed::add_terminal(Rank rank, Descriptor keyboard) {
  readers_[rank] = {.pipe = std::make_unique<Watched>(loop_, std::move(keyboard)), .is_terminal = true};
}

void InputFeed::begin() {
  begun_ = true;
  end_terminal_input();
  pump();
}

void InputFeed::push(std::string_view data) {
  ended_ = data.empty();
  if (!ended_) is_mid_line_ = data.back() != '\n' && data.back() != '\r';
  buffer_.push(data);
  end_terminal_input();
  pump();
}

// A terminal has no end of file but Ctrl-D, and that is lost if the program then changes the terminal's mode,
// as readline does. So it is typed again and again, as the end of a pipe can be read again and again.
void InputFeed::end_terminal_input() {
  if (!ended_ || readers_.empty() || !readers_.begin()->second.is_terminal) return;
  const Reader& reader = readers_.begin()->second;
  termios modes{};
  tcgetattr(reader.pipe->fd(), &modes);
  // To readline it is the end only on an empty line.
  const bool ends_line = (modes.c_lflag & ICANON) == 0 && std::exchange(is_mid_line_, false);
  if (ends_line) buffer_.push("\n");
  if (reader.position - consumed_ == buffer_.view().size()) buffer_.push("\x04");
  end_timer_.after(100ms, [this] {
    end_terminal_input();
    pump();
  });
}

void InputFeed::on_rank_exit(Rank rank) {
  if (readers_.erase(rank) > 0) pump();
}

bool InputFeed::write_to(Reader& reader) {
  const std::string_view unread = buffer_.view().substr(reader.position - consumed_);
  const ssize_t written = unread.empty() ? 0 : write(reader.pipe->fd(), unread.data(), unread.size());
  if (written < 0 && errno != EAGAIN) return false;
  if (written > 0) reader.position += static_cast<uint64_t>(written);
  if (written == static_cast<ssize_t>(unread.size())) return !ended_ || reader.is_terminal;
  reader.pipe->when_writable([this] { pump(); });
  return true;
}

void InputFeed::pump() {
  if (!begun_) return;
  std::optional<uint64_t> slowest;
  for (auto entry = readers_.begin(); entry != readers_.end();) {
    if (write_to(entry->second)) {
      slowest = std::min(slowest.value_or(entry->second.position), entry->second.position);
      ++entry;
    } else {
      entry = readers_.erase(entry);
    }
  }
  if (!slowest) {
    buffer_.clear();
    if (!std::exchange(is_unwanted_, true)) outbox_.send(wire::Consumed{wire::Feed::input});
  } else if (*slowest > consumed_) {
    buffer_.pop(*slowest - std::exchange(consumed_, *slowest));
    if (!ended_) outbox_.send(wire::Consumed{wire::Feed::input, slowest});
  }
}

}  // namespace plaunch
