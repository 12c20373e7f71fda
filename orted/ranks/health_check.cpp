#include "orted/ranks/health_check.hpp"

#include <csignal>

namespace plaunch {
namespace {
constexpr size_t kMostKept = 1024;
}

HealthCheck::HealthCheck(EventLoop& loop, Reaper& reaper, const std::string& command,
                         const ProgramSetup& program, Millis limit,
                         std::function<void(std::optional<Fault>)> done)
    : done_(std::move(done)), timer_(loop) {
  try {
    Pipe pipe = make_pipe();
    ProcessSpec spec{"/bin/sh",
                     {"sh", "-c", command},
                     program.environment,
                     {-1, pipe.write.get(), pipe.write.get()},
                     program.directory};
    spec.dies_with_parent = true;
    output_.emplace(loop, std::move(pipe.read), kMostKept);
    process_.emplace(reaper, std::move(spec), SIGKILL, [this](const ProcessEnd& end) {
      // What it has left in the background.
      kill(-process_->pid(), SIGKILL);
      if (end.start_failure) return finish(Fault{.detail = end.start_failure->what()});
      finish(end.status == 0 ? std::nullopt : std::optional(Fault{Fault::Kind::unhealthy, end.status}));
    });
    timer_.after(limit, [this, limit] {
      process_->signal_group(SIGKILL);
      finish(Fault{.kind = Fault::Kind::health_check_hangs, .span = limit});
    });
  } catch (const Error& error) {
    timer_.soon([this, fault = Fault{.detail = formatted("cannot run the health check: {}", error.what())}] {
      finish(fault);
    });
  }
}

void HealthCheck::finish(std::optional<Fault> fault) {
  timer_.cancel();
  if (fault && fault->detail.empty()) fault->detail = last_line(output_->text());
  if (done_) std::exchange(done_, nullptr)(std::move(fault));
}

}  // namespace plaunch
