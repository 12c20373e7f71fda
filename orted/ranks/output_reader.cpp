#include "orted/ranks/output_reader.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <utility>

#include "common/values/error.hpp"

namespace plaunch {
namespace {

constexpr size_t kBlockSize = size_t{256} * 1024;
// Credit takes this long even with a fast reader, and a child that writes without end must reach the grace
// time.
constexpr Millis kUsualHold = 5ms;
constexpr size_t kTailSize = 1024;
constexpr size_t kLastLineSize = 256;

void set_window(int terminal, wire::Resize window) {
  const winsize size{window.rows, window.columns};
  ioctl(terminal, TIOCSWINSZ, &size);
}

std::optional<Pipe> make_terminal(wire::Resize window, bool is_raw) {
  Pipe ends{Descriptor(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC))};
  std::array<char, 64> name{};
  if (!ends.read || unlockpt(ends.read.get()) != 0 ||
      ptsname_r(ends.read.get(), name.data(), name.size()) != 0) {
    return std::nullopt;
  }
  ends.write.reset(open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC));
  termios mode{};
  if (!ends.write || tcgetattr(ends.write.get(), &mode) != 0) return std::nullopt;
  mode.c_iflag |= IUTF8;
  if (is_raw) cfmakeraw(&mode);  // or \n would become \r\n
  tcsetattr(ends.write.get(), TCSANOW, &mode);
  set_window(ends.write.get(), window);
  return ends;
}

/// What a pipe holds, which stays in it.
std::string peek_into(int pipe) {
  try {
    Pipe copy = make_pipe();
    fcntl(copy.write.get(), F_SETPIPE_SZ, fcntl(pipe, F_GETPIPE_SZ));
    tee(pipe, copy.write.get(), INT_MAX, SPLICE_F_NONBLOCK);
    copy.write.reset();
    return read_all(copy.read.get()).value_or("");
  } catch (const Error&) {
    return {};
  }
}

size_t bytes_held_by(int fd) {
  int held = 0;
  // A terminal reports only part of what it buffers.
  if (isatty(fd) != 0 || ioctl(fd, FIONREAD, &held) != 0) return kBlockSize;
  return static_cast<size_t>(held);
}

}  // namespace

OutputReader::OutputReader(EventLoop& loop, wire::Outbox& outbox, HostId self,
                           const wire::StdioOptions& options)
    : loop_(loop), options_(options), lines_(outbox, self, options), line_timer_(loop) {}

OutputReader::RankEnds OutputReader::open(Rank rank, bool roomy) {
  histories_[rank] = {};
  // A host that has run out of terminals still runs the job.
  std::optional<plaunch::Pipe> out = options_.pty ? make_terminal(options_.window, true) : std::nullopt;
  if (!out) out = make_pipe();
  if (roomy) fcntl(out->read.get(), F_SETPIPE_SZ, kBlockSize);
  RankEnds ends{add({rank, Stream::out}, std::move(out->read), std::move(out->write))};
  if (!options_.merge_stderr) {
    plaunch::Pipe err = make_pipe();
    ends.err = add({rank, Stream::err}, std::move(err.read), std::move(err.write));
  }
  return ends;
}

OutputReader::RankEnds OutputReader::open_terminal(Rank rank) {
  histories_[rank] = {};
  std::optional<plaunch::Pipe> ends = make_terminal(options_.window, false);
  if (!ends) throw_errno("cannot get a terminal");
  Descriptor keyboard = duplicate(ends->read.get());
  return {add({rank, Stream::out}, std::move(ends->read), std::move(ends->write)), {}, std::move(keyboard)};
}

void OutputReader::resize_terminal(wire::Resize size) {
  options_.window = size;
  const auto pipe =
      options_.terminal_rank ? pipes_.find({*options_.terminal_rank, Stream::out}) : pipes_.end();
  if (pipe != pipes_.end()) set_window(pipe->second.descriptor->fd(), size);
}

Descriptor OutputReader::add(Source source, Descriptor ours, Descriptor theirs) {
  // A task that is tried again here replaces its last try, whose pipes may not have been read out.
  if (const auto earlier = pipes_.find(source); earlier != pipes_.end()) {
    const int fd = earlier->second.descriptor->fd();
    std::string rest(bytes_held_by(fd), '\0');
    size_t taken = 0;
    // A terminal gives it a little at a time.
    for (ssize_t size = 0; taken < rest.size() && (size = ::read(fd, &rest[taken], rest.size() - taken)) > 0;)
      taken += static_cast<size_t>(size);
    if (taken > 0) lines_.feed(source, {rest.data(), taken}, Clock::now());
    close(source);
  }
  Pipe& pipe = pipes_[source];
  pipe.descriptor = std::make_unique<Watched>(loop_, std::move(ours));
  pipe.descriptor->when_readable([this, source] {
    read(source);
    settle();
  });
  return theirs;
}

bool OutputReader::read(Source source) {
  const auto found = pipes_.find(source);
  if (found == pipes_.end()) return false;
  Pipe& pipe = found->second;
  if (!lines_.has_room()) {
    if (!std::exchange(pipe.waits_for_room, true)) waiting_.push_back(source);
    return false;
  }
  std::array<char, kBlockSize> block;
  const size_t wanted = std::min(block.size(), pipe.left_to_read.value_or(block.size()));
  const ssize_t result = ::read(pipe.descriptor->fd(), block.data(), wanted);
  if (result <= 0 && (result == 0 || errno != EAGAIN || pipe.left_to_read)) {
    close(source);
    return false;
  }
  if (result > 0) {
    const std::string_view bytes(block.data(), static_cast<size_t>(result));
    const Instant now = Clock::now();
    remember(source, bytes, now);
    lines_.feed(source, bytes, now);
    if (pipe.left_to_read) *pipe.left_to_read -= bytes.size();
  }
  if (!pipe.left_to_read) {
    pipe.descriptor->when_readable([this, source] {
      read(source);
      settle();
    });
  } else if (!std::exchange(pipe.waits_for_room, true)) {
    waiting_.push_back(source);
  }
  return result > 0;
}

void OutputReader::remember(Source source, std::string_view bytes, Instant now) {
  const auto history = histories_.find(source.first);
  if (history == histories_.end()) return;
  history->second.last_output = now;
  history->second.last_stream = source.second;
  if (source.second == Stream::out) append_to_tail(history->second.stdout_tail, bytes, kLastLineSize);
  if (source.second == Stream::err) append_to_tail(history->second.stderr_tail, bytes, kTailSize);
}

void OutputReader::close(Source source) {
  pipes_.erase(source);
  lines_.end(source);
}

Clock::duration OutputReader::time_held() const {
  const Clock::duration latest = held_since_ ? Clock::now() - *held_since_ : Clock::duration();
  return earlier_holds_ + std::max<Clock::duration>(latest - kUsualHold, 0s);
}

void OutputReader::grant(uint64_t credit) {
  earlier_holds_ = time_held();
  held_since_.reset();
  lines_.grant(credit);
  settle();
}

void OutputReader::settle() {
  while (lines_.has_room() && !waiting_.empty()) {
    const Source source = waiting_.front();
    waiting_.pop_front();
    if (const auto found = pipes_.find(source); found != pipes_.end()) found->second.waits_for_room = false;
    read(source);
  }
  held_since_ = lines_.has_room() ? Deadline() : held_since_.value_or(Clock::now());
  line_timer_.at(lines_.deadline(), [this] {
    lines_.on_time(Clock::now());
    settle();
  });
  if (on_delivered_ && is_at_end()) std::exchange(on_delivered_, nullptr)();
}

std::string OutputReader::on_rank_exit(Rank rank, bool has_failed) {
  // Bounded, since a process that the rank left may write without end.
  for (const Stream stream : {Stream::err, Stream::out}) {
    for (int reads = 0; reads < 4 && read({rank, stream}); ++reads) {
    }
  }
  settle();
  const auto history = histories_.extract(rank);
  if (!history || !has_failed) return {};
  std::string& tail = history.mapped().stderr_tail;
  // While output is held back, its very last words are still unread.
  if (const auto unread = pipes_.find({rank, Stream::err}); unread != pipes_.end())
    append_to_tail(tail, peek_into(unread->second.descriptor->fd()), kTailSize);
  return std::move(tail);
}

Deadline OutputReader::last_output_of(Rank rank) const {
  const auto history = histories_.find(rank);
  return history == histories_.end() ? std::nullopt : history->second.last_output;
}

std::string OutputReader::last_line_of(Rank rank) const {
  const auto history = histories_.find(rank);
  if (history == histories_.end()) return {};
  const History& of_rank = history->second;
  const std::string_view tail =
      of_rank.last_stream == Stream::out ? of_rank.stdout_tail : of_rank.stderr_tail;
  const std::string_view line = last_line(tail.substr(tail.size() - std::min(tail.size(), kLastLineSize)));
  // A progress bar draws each state after a return.
  return std::string(line.substr(line.rfind('\r') + 1));
}

void OutputReader::read_out(Source source, Pipe& pipe) {
  pipe.left_to_read = bytes_held_by(pipe.descriptor->fd());
  if (!std::exchange(pipe.waits_for_room, true)) waiting_.push_back(source);
}

void OutputReader::let_go_of(Rank rank) {
  for (const Stream stream : {Stream::out, Stream::err}) {
    if (const auto pipe = pipes_.find({rank, stream}); pipe != pipes_.end())
      read_out(pipe->first, pipe->second);
  }
  settle();
}

void OutputReader::finish(Callback on_delivered) {
  on_delivered_ = std::move(on_delivered);
  for (auto& [source, pipe] : pipes_) read_out(source, pipe);
  settle();
}

}  // namespace plaunch
