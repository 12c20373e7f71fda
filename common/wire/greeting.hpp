#pragma once

// Before frames, a link carries text: whatever the login prints, and marked lines from us.

#include <optional>

#include "common/values/text.hpp"

namespace plaunch::wire {

/// A hash of the sources, the same in every build of them. Both ends of a link must agree on it.
std::string_view source_id();

/// The marked line that carries `text`.
std::string marked_line(std::string_view text);
/// What a daemon says first; frames follow.
std::string hello_line();
/// What a daemon's guardian says last, on stderr. A process of the login's may keep the link open after it.
std::string ended_line();

class GreetingReader {
 public:
  void feed(std::string_view bytes) { buffer_ += bytes; }
  /// The text of the next marked line. Other lines are dropped, as is any text before the mark.
  std::optional<std::string> next();
  /// What followed the last line returned.
  std::string take_rest() { return std::move(buffer_); }
  /// The last line dropped that was not blank, or else one that has not ended.
  std::string_view last_other_line() const { return other_line_.empty() ? trimmed(buffer_) : other_line_; }
  /// Whether the last line returned ended as a terminal ends lines. Frames would not survive that.
  bool came_through_terminal() const { return came_through_terminal_; }

 private:
  std::string buffer_;
  std::string other_line_;
  bool came_through_terminal_ = false;
};

}  // namespace plaunch::wire
