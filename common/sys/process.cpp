#include "common/sys/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>

#include "common/sys/folders.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace plaunch {
namespace {

constexpr std::string_view kDefaultSearchPath = "/usr/local/bin:/usr/bin:/bin";

std::vector<char*> pointers_to(const Strings& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

/// The child shares our memory until it executes, so all that it needs is made here beforehand.
class ChildSetup {
 public:
  explicit ChildSetup(const ProcessSpec& spec) : spec_(spec), arguments_(pointers_to(spec.arguments)) {
    for (const auto& [name, value] : spec.environment) entries_.push_back(formatted("{}={}", name, value));
    environment_ = pointers_to(entries_);
    shell_arguments_ = arguments_;
    shell_arguments_[0] = const_cast<char*>(spec.path.c_str());
    shell_arguments_.insert(shell_arguments_.begin(), const_cast<char*>("/bin/sh"));
    for (const uint32_t cpu : spec.cpus) {
      mask_.resize(std::max<size_t>(mask_.size(), cpu / 64 + 1));
      mask_[cpu / 64] |= uint64_t{1} << (cpu % 64);
    }
    if (std::ranges::count(spec.stdio, -1) > 0) null_ = open_null();
  }

  pid_t run() {
    alignas(16) std::array<char, 32768> stack;
    const pid_t pid =
        clone(&ChildSetup::in_child, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK | SIGCHLD, this);
#ifdef __SANITIZE_ADDRESS__
    // The child never returned from its frames, so their guard zones are still marked.
    ASAN_UNPOISON_MEMORY_REGION(stack.data(), stack.size());
#endif
    if (pid < 0) throw_errno("cannot start a process");
    if (error_ == 0) return pid;
    waitpid(pid, nullptr, 0);
    throw failure();
  }

 private:
  enum class Stage { directory, binding, exec };

  static int in_child(void* self) {
    auto& setup = *static_cast<ChildSetup*>(self);
    setup.become_program();
    setup.error_ = errno;
    syscall(SYS_exit, exit_status::kNotFound);
    return 0;
  }

  void become_program() {
    setsid();
    if (spec_.dies_with_parent) prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (spec_.traceable) prctl(PR_SET_PTRACER, getppid());
    for (int fd = 0; fd < 3; ++fd) {
      const int source = spec_.stdio.at(static_cast<size_t>(fd));
      dup2(source < 0 ? null_.get() : source, fd);
    }
    if (spec_.owns_terminal) ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    close_other_descriptors();
    apply_limits();
    stage_ = Stage::directory;
    if (!spec_.directory.empty() && chdir(spec_.directory.c_str()) != 0) return;
    stage_ = Stage::binding;
    if (!mask_.empty() && !bind() && spec_.cpus_required) return;
    stage_ = Stage::exec;
    reset_signals();
    execve(spec_.path.c_str(), arguments_.data(), environment_.data());
    if (errno == ENOEXEC && looks_like_text())
      execve("/bin/sh", shell_arguments_.data(), environment_.data());
  }

  static void close_other_descriptors() {
    if (syscall(SYS_close_range, 3, ~0U, 0) == 0) return;
    // An older kernel. Our own descriptors close on exec; these are any that we inherited.
    for (int fd = 3; fd < 256; ++fd) close(fd);
  }

  void apply_limits() const {
    if (spec_.umask) umask(*spec_.umask);
    for (const auto& [resource, soft] : spec_.soft_limits) {
      rlimit limit{};
      getrlimit(resource, &limit);
      limit.rlim_cur = std::min(soft, limit.rlim_max);
      setrlimit(resource, &limit);
    }
  }

  bool bind() const {
    return syscall(SYS_sched_setaffinity, 0, mask_.size() * sizeof(uint64_t), mask_.data()) == 0;
  }

  static void reset_signals() {
    struct sigaction standard {};
    for (int signal = 1; signal < 32; ++signal) sigaction(signal, &standard, nullptr);
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
  }

  // Like a shell, we run a script that has no #! line, but not a binary for another machine.
  bool looks_like_text() const {
    std::array<char, 128> head{};
    const ssize_t size = read(open(spec_.path.c_str(), O_RDONLY | O_CLOEXEC), head.data(), head.size());
    errno = ENOEXEC;
    return size >= 0 && std::count(head.begin(), head.begin() + size, '\0') == 0;
  }

  Error failure() const {
    const std::string cause = error_text(error_);
    if (stage_ == Stage::directory) return Error(formatted("cannot enter {}: {}", spec_.directory, cause));
    if (stage_ == Stage::binding) {
      return Error(formatted("cannot bind to CPUs {}: {}", ranges_text(spec_.cpus), cause));
    }
    if (error_ == ENOENT && is_executable_file(spec_.path)) {
      return Error(formatted("cannot run {}: its interpreter or loader is missing", spec_.path),
                   exit_status::kNotFound);
    }
    return Error(formatted("cannot run {}: {}", spec_.path, cause),
                 error_ == ENOENT ? exit_status::kNotFound : exit_status::kNotExecutable);
  }

  const ProcessSpec& spec_;
  std::vector<char*> arguments_;
  std::vector<char*> shell_arguments_;
  Strings entries_;
  std::vector<char*> environment_;
  std::vector<uint64_t> mask_;
  Descriptor null_;
  Stage stage_ = Stage::exec;
  int error_ = 0;
};

}  // namespace

pid_t start_process(const ProcessSpec& spec) { return ChildSetup(spec).run(); }

bool is_executable_file(const std::string& path) {
  struct stat info {};
  return stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode) && access(path.c_str(), X_OK) == 0;
}

std::optional<std::string> find_program(const std::string& name, std::string_view search_path,
                                        const std::string& directory,
                                        const std::function<void(const std::string&)>& before_each) {
  const auto anchored = [&](const std::string& path) {
    if (path.starts_with('/')) return path;
    return formatted("{}/{}", directory, std::string_view(path).substr(path.starts_with("./") ? 2 : 0));
  };
  if (name.empty()) return std::nullopt;
  Strings candidates;
  if (contains(name, "/")) {
    candidates.push_back(anchored(name));
  } else {
    for (const std::string_view folder : split(search_path.empty() ? kDefaultSearchPath : search_path, ':')) {
      candidates.push_back(anchored(folder.empty() ? name : formatted("{}/{}", folder, name)));
    }
  }
  auto found = std::ranges::find_if(candidates, [&](const std::string& path) {
    if (before_each) before_each(path);
    return is_executable_file(path);
  });
  if (found == candidates.end()) {
    found = std::ranges::find_if(candidates,
                                 [](const std::string& path) { return access(path.c_str(), F_OK) == 0; });
  }
  return found == candidates.end() ? std::nullopt : std::optional(*found);
}

ProcessSpec helper_program(Strings arguments) {
  ProcessSpec spec{
      .arguments = std::move(arguments), .environment = own_environment(), .dies_with_parent = true};
  const auto path = find_program(spec.arguments.at(0), value_of(spec.environment, "PATH"));
  if (!path) throw Error(formatted("{} is not installed", spec.arguments[0]), exit_status::kNotFound);
  spec.path = *path;
  return spec;
}

Captured run_captured(ProcessSpec spec, Millis limit) {
  std::array<Pipe, 2> pipes{make_pipe(), make_pipe()};
  spec.stdio = {-1, pipes[0].write.get(), pipes[1].write.get()};
  const pid_t pid = start_process(spec);
  for (Pipe& pipe : pipes) pipe.write.reset();

  std::array<std::string, 2> texts;
  std::array<pollfd, 2> waits{{{pipes[0].read.get(), POLLIN, 0}, {pipes[1].read.get(), POLLIN, 0}}};
  const Instant deadline = Clock::now() + limit;
  while (waits[0].fd >= 0 || waits[1].fd >= 0) {
    const auto left = std::chrono::ceil<Millis>(deadline - Clock::now()).count();
    if (left <= 0) {
      kill(-pid, SIGKILL);
      waitpid(pid, nullptr, 0);
      throw Error(
          formatted("{} did not finish within {}", joined(spec.arguments, " "), duration_text(limit)));
    }
    if (poll(waits.data(), waits.size(), static_cast<int>(std::min<int64_t>(left, INT_MAX))) <= 0) continue;
    for (size_t i = 0; i < waits.size(); ++i) {
      if (waits[i].revents == 0) continue;
      std::array<char, 8192> block;
      const ssize_t size = read(waits[i].fd, block.data(), block.size());
      if (size > 0) texts[i].append(block.data(), static_cast<size_t>(size));
      if (size == 0) waits[i].fd = -1;
    }
  }
  int status = 0;
  waitpid(pid, &status, 0);
  return {status == 0, std::move(texts[0]), std::move(texts[1])};
}

std::string wait_status_text(int status) {
  return WIFSIGNALED(status) ? formatted("was killed by {}", signal_name(WTERMSIG(status)))
                             : formatted("exited with status {}", WEXITSTATUS(status));
}

std::string own_executable_path() {
  std::string path = link_target("/proc/self/exe");
  if (path.empty()) throw_errno("cannot read /proc/self/exe");
  return path;
}

}  // namespace plaunch
