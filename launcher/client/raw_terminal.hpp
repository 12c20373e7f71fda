#pragma once

#include <termios.h>
#include <unistd.h>

namespace plaunch {

/// While this exists, the terminal on stdin passes every key on as it is typed, Ctrl-C too.
class RawTerminal {
 public:
  RawTerminal() : is_raw_(tcgetattr(STDIN_FILENO, &saved_) == 0) {
    termios raw = saved_;
    cfmakeraw(&raw);
    is_raw_ = is_raw_ && tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
  }
  RawTerminal(const RawTerminal&) = delete;
  ~RawTerminal() {
    if (is_raw_) tcsetattr(STDIN_FILENO, TCSANOW, &saved_);
  }

  /// False if stdin is no terminal.
  bool is_raw() const { return is_raw_; }

 private:
  termios saved_{};
  bool is_raw_;
};

}  // namespace plaunch
