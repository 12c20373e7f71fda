#pragma once

#include <array>

#include "common/wire/job_messages.hpp"
#include "launcher/client/open_file.hpp"
#include "launcher/client/stream_writer.hpp"

namespace plaunch {

/// plaunch's stdout and stderr: the ranks' bytes, its own messages and the progress line, kept apart.
class Console {
 public:
  struct Listener {
    std::function<void(uint64_t cost)> written;
    std::function<void(Stream, int error)> failed;
    std::function<void(Stream, std::string_view bytes)> writing;
    std::function<void(std::string_view text, bool is_news)> saying;
    Callback idle;
  };

  explicit Console(EventLoop& loop);

  void listen(Listener listener) { listener_ = std::move(listener); }
  void write(Stream stream, std::string bytes, uint64_t cost = 0);
  /// For a rank with a terminal of its own, whose line ends are already right for a raw one.
  void write_verbatim(Stream stream, std::string bytes, uint64_t cost);
  /// A raw terminal does not return to the start of the line by itself.
  void set_raw(bool is_raw) { is_raw_ = is_raw; }
  /// Nothing reads our streams any more.
  void mute() { is_muted_ = true; }
  /// One of our messages. Each of its lines that is not indented gets "plaunch: ", and it is escaped.
  /// What is not `is_news` comes from the log.
  void say(std::string_view text, bool is_news = true);
  bool shows_progress() const { return shows_progress_ && !is_muted_; }
  /// Empty text removes the line.
  void show_progress(std::string text);

  /// Drops what that thread has yet to write, if it is one of ours.
  void give_up_on(std::thread::id stuck);
  bool is_mid_line(Stream stream) const { return destination(stream).mid_line; }
  bool is_idle() const { return out_.writer.is_idle() && (!err_ || err_->writer.is_idle()); }
  bool streams_are_one() const { return !err_; }
  /// The first write error, if there has been one.
  int error() const { return error_; }
  /// Runs the loop until all has been written, or something else stops it.
  void drain();
  /// Tells of a write that a network file system has only now turned down. It blocks.
  void flush_files();

 private:
  struct Destination {
    Destination(EventLoop& loop, int fd, StreamWriter::Progress on_progress)
        : writer(loop, fd, plain_file_at(fd), std::move(on_progress)) {}
    StreamWriter writer;
    bool mid_line = false;
  };

  Destination& destination(Stream stream) { return stream == Stream::err && err_ ? *err_ : out_; }
  const Destination& destination(Stream stream) const { return stream == Stream::err && err_ ? *err_ : out_; }
  void on_progress(Stream stream, uint64_t cost, int error);

  EventLoop& loop_;
  Destination out_;
  std::optional<Destination> err_;  // empty when both are one file, where two writers could mix lines
  Listener listener_;
  bool shows_progress_;
  bool progress_is_drawn_ = false;
  bool is_raw_ = false;
  bool is_muted_ = false;
  bool is_draining_ = false;
  int error_ = 0;
};

}  // namespace plaunch
