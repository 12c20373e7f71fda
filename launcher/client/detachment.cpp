#include "launcher/client/detachment.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common/link/descriptor_link.hpp"
#include "common/sys/folders.hpp"
#include "common/sys/process.hpp"
#include "common/sys/signal_mask.hpp"

namespace plaunch {
namespace {

int wait_for_child(pid_t child, Descriptor from_child, const std::vector<int>& signals) {
  EventLoop loop;
  const SignalWatch watch(loop, signals, [child](int signal) { kill(child, signal); });
  std::string id;
  DescriptorLink link(loop, std::move(from_child));
  link.attach({[&](std::string_view bytes) { id += bytes; }, [&](const std::string&) { loop.stop(); }});
  loop.run();
  if (!id.empty()) {
    errno = write_all(STDOUT_FILENO, id + "\n");
    if (errno != 0) throw_errno(formatted("the job {} is running, but cannot write its id to stdout", id));
    return 0;
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFSIGNALED(status) ? exit_status::for_signal(WTERMSIG(status)) : WEXITSTATUS(status);
}

}  // namespace

Detachment::Detachment() {
  for (const std::string& name : names_in("/proc/self/fd")) {
    const int fd = to_number<int>(name).value_or(0);
    if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) >= 0) inherited_.push_back(fd);
  }
  const std::vector<int> signals{SIGINT, SIGTERM, SIGHUP, SIGQUIT};
  Pipe pipe = make_pipe();
  change_signal_mask(SIG_BLOCK, signals);
  const pid_t child = fork();
  if (child < 0) throw Error("cannot detach: " + creation_error_text(errno));
  if (child > 0) {
    pipe.write.reset();
    _exit(wait_for_child(child, std::move(pipe.read), signals));
  }
  // Until the caller has the id, nobody could find the job again.
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  setsid();
  change_signal_mask(SIG_UNBLOCK, signals);
  // As under nohup, a file or pipe is still read, and a terminal is left to the shell.
  if (isatty(STDIN_FILENO) != 0) dup2(open_null().get(), STDIN_FILENO);
  to_parent_ = std::move(pipe.write);
}

void Detachment::detach(const std::string& id) {
  prctl(PR_SET_PDEATHSIG, 0);
  // A pipe that stays open would keep its reader, or an SSH login, waiting.
  const Descriptor null = open_null();
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), fd);
  for (const int fd : inherited_) close(fd);
  write_all(to_parent_.get(), id);
  to_parent_.reset();
}

}  // namespace plaunch
