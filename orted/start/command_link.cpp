#include "orted/start/command_link.hpp"

#include <sys/wait.h>

#include <csignal>

namespace plaunch {
namespace {
// ssh ends so for a failure of its own, and when the server gives no exit status.
constexpr int kNoRemoteStatus = 255;

/// Leaves out ssh's statistics and, if it logged in, all that came before, such as the server's banner.
std::string without_progress(std::string_view errors) {
  std::string rest;
  for (const std::string_view line : split(errors, '\n')) {
    if (line.starts_with("Authenticated to ")) {
      rest.clear();
    } else if (!line.starts_with("Transferred: sent ") && !line.starts_with("Bytes per second: sent ")) {
      rest.append(line).append("\n");
    }
  }
  return rest;
}
}  // namespace

CommandLink::CommandLink(EventLoop& loop, Reaper& reaper, RemoteCommand command, ProcessSpec program)
    : ChildLink(LinkKind::command), command_(std::move(command)), other_half_(loop) {
  Pipe in = make_pipe();
  Pipe out = make_pipe();
  Pipe errors = make_pipe();
  program.stdio = {in.read.get(), out.write.get(), errors.write.get()};
  process_.emplace(reaper, std::move(program), SIGTERM, [this](const ProcessEnd& end) {
    status_ = end.status;
    on_half_ended();
  });
  error_stream_.emplace(loop, std::move(errors.read));
  error_stream_->attach({[this](std::string_view bytes) { hear_errors(bytes); }, [](const std::string&) {}});
  stream_.emplace(loop, std::move(out.read), std::move(in.write));
  stream_->attach({[this](std::string_view bytes) { deliver(bytes); },
                   [this](const std::string&) { on_half_ended(); }, [this] { report_drained(); }});
}

void CommandLink::forget_errors() {
  error_stream_->read_pending();
  ChildLink::forget_errors();
}

// The process and its output end in either order, and a process that it started may hold the output open.
void CommandLink::on_half_ended() {
  if (other_half_.is_set()) return end();
  other_half_.after(500ms, [this] { end(); });
}

void CommandLink::end() {
  stream_->read_pending();
  error_stream_->read_pending();
  replace_errors(without_progress(errors()));
  AttemptFailure failure = command_.explain(status_.value_or(0), errors());
  if (!status_) return end_session({}, {}, std::move(failure));
  if (WIFSIGNALED(*status_)) {
    return end_session(formatted("{} {}", command_.arguments.front(), wait_status_text(*status_)), {},
                       std::move(failure));
  }
  if (WEXITSTATUS(*status_) == kNoRemoteStatus)
    return end_session(std::string(last_line(errors())), {}, std::move(failure));
  end_session({}, wait_status_text(*status_), std::move(failure));
}

}  // namespace plaunch
