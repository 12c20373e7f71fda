#include "launcher/client/console.hpp"
#include "common/sys/blocking.hpp"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

namespace plaunch {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

bool are_one_file(int a, int b) {
  struct stat first {};
  struct stat second {};
  return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

}  // namespace

Console::Console(EventLoop& loop)
    : loop_(loop),
      out_(loop, STDOUT_FILENO, [this](uint64_t cost, int error) { on_progress(Stream::out, cost, error); }),
      shows_progress_(isatty(STDERR_FILENO) != 0 && value_of(own_environment(), "TERM") != "dumb") {
  if (!are_one_file(STDOUT_FILENO, STDERR_FILENO)) {
    err_.emplace(loop, STDERR_FILENO,
                 [this](uint64_t cost, int error) { on_progress(Stream::err, cost, error); });
  }
}

void Console::on_progress(Stream stream, uint64_t cost, int error) {
  if (error_ == 0) error_ = error;
  if (error != 0 && listener_.failed) listener_.failed(stream, error);
  if (cost > 0 && listener_.written) listener_.written(cost);
  if (listener_.idle && is_idle()) listener_.idle();
  if (is_draining_ && is_idle()) loop_.stop();
}

void Console::write(Stream stream, std::string bytes, uint64_t cost) {
  if (is_raw_ && isatty(stream == Stream::out ? STDOUT_FILENO : STDERR_FILENO) != 0)
    bytes = replaced(bytes, "\n", "\r\n");
  write_verbatim(stream, std::move(bytes), cost);
}

void Console::write_verbatim(Stream stream, std::string bytes, uint64_t cost) {
  if (listener_.writing) listener_.writing(stream, bytes);
  Destination& to = destination(stream);
  if (!bytes.empty() && &to == &destination(Stream::err)) show_progress({});
  if (!bytes.empty()) to.mid_line = bytes.back() != '\n';
  to.writer.write(std::move(bytes), cost);
}

void Console::say(std::string_view text, bool is_news) {
  if (listener_.saying) listener_.saying(text, is_news);
  if (is_muted_) return;
  std::string lines = is_mid_line(Stream::err) ? "\n" : "";
  const std::string shown = escaped(text);
  for (const std::string_view line : split(shown, '\n'))
    lines.append(line.starts_with(' ') ? "" : "plaunch: ").append(line).append("\n");
  write(Stream::err, std::move(lines));
}

void Console::show_progress(std::string text) {
  Destination& to = destination(Stream::err);
  if (text.empty()) {
    if (std::exchange(progress_is_drawn_, false)) to.writer.write(std::string(kEraseLine), 0);
    return;
  }
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  if (to.mid_line || !to.writer.is_idle() || (foreground > 0 && foreground != getpgrp())) return;
  // A line that wrapped could not be erased.
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  text = "plaunch: " + escaped(text);
  text.resize(std::min<size_t>(text.size(), size.ws_col > 0 ? size.ws_col - 1U : 79U));
  to.writer.write(formatted("{}{}", kEraseLine, text), 0);
  progress_is_drawn_ = true;
}

void Console::give_up_on(std::thread::id stuck) {
  out_.writer.give_up_on(stuck);
  if (err_) err_->writer.give_up_on(stuck);
}

void Console::flush_files() {
  for (const Stream stream : {Stream::out, Stream::err}) {
    if (error_ != 0 || !is_idle() || destination(stream).writer.was_given_up()) continue;
    const int fd = stream == Stream::out ? STDOUT_FILENO : STDERR_FILENO;
    if (const auto path = plain_file_at(fd)) {
      const Blocking blocking(*path, Blocking::Limit::mid_job);
      error_ = Descriptor(dup(fd)).close();
    }
  }
}

void Console::drain() {
  is_draining_ = true;
  if (!is_idle()) loop_.run();
  is_draining_ = false;
}

}  // namespace plaunch
