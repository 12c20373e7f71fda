#include "orted/start/command_link.hpp"

#include <csignal>

namespace plaunch {
namespace {
constexpr size_t kStderrKept = 4096;
}

CommandLink::CommandLink(EventLoop& loop, Reaper& reaper, RemoteCommand command)
    : ChildLink(LinkKind::command), command_(std::move(command)), other_half_(loop) {
  Pipe in = make_pipe();
  Pipe out = make_pipe();
  Pipe errors = make_pipe();
  ProcessSpec spec = helper_program(command_.arguments);
  spec.stdio = {in.read.get(), out.write.get(), errors.write.get()};
  process_.emplace(reaper, spec, SIGTERM, [this](const ProcessEnd& end) {
    status_ = end.status;
    on_half_ended();
  });
  errors_.emplace(loop, std::move(errors.read), kStderrKept);
  stream_.emplace(loop, std::move(out.read), std::move(in.write));
  stream_->attach({[this](std::string_view bytes) { deliver(bytes); },
                   [this](const std::string&) { on_half_ended(); }, [this] { report_drained(); }});
}

// The process and its output end in either order, and a process that it started may hold the output open.
void CommandLink::on_half_ended() {
  if (other_half_.is_set()) return end();
  other_half_.after(500ms, [this] { end(); });
}

void CommandLink::end() {
  stream_->read_pending();
  fail(command_.explain(status_, errors_->text()));
}

}  // namespace plaunch
