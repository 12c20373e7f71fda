#include "common/sys/process_start.hpp"

#include <fcntl.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <utility>

#include "common/sys/thread.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace plaunch {
namespace {

std::vector<char*> pointers_to(const Strings& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

/// `head` is how the program's file starts.
std::string why_no_interpreter(std::string_view head) {
  const std::string_view line = head.substr(0, head.find('\n'));
  if (line.starts_with("#!") && line.ends_with('\r'))
    return "its #! line has a Windows line end, so its interpreter is not found; convert the file with "
           "dos2unix";
  return formatted("its interpreter or loader is missing{}",
                   line.starts_with("#!") ? formatted(" ({})", line) : "");
}

}  // namespace

/// The child shares our memory until it executes, so all that it needs is made here beforehand.
class ProcessStart::Child {
 public:
  explicit Child(ProcessSpec spec)
      : spec_(std::move(spec)),
        candidates_(places_of(spec_.path, value_of(spec_.environment, "PATH"))),
        arguments_(pointers_to(spec_.arguments)),
        shell_arguments_(arguments_) {
    for (const auto& [name, value] : spec_.environment) entries_.push_back(formatted("{}={}", name, value));
    environment_ = pointers_to(entries_);
    shell_arguments_.insert(shell_arguments_.begin(), const_cast<char*>("/bin/sh"));
    for (const uint32_t cpu : spec_.cpus) {
      mask_.resize(std::max<size_t>(mask_.size(), cpu / 64 + 1));
      mask_[cpu / 64] |= uint64_t{1} << (cpu % 64);
    }
    sem_init(&is_set_apart_, 0, 0);
    if (std::ranges::count(spec_.stdio, -1) > 0) null_ = open_null();
  }

  /// Blocks until the child has executed or exited.
  void run() {
    alignas(16) std::array<char, 32768> stack;
    if (clone(&Child::in_child, stack.data() + stack.size(),
              CLONE_VM | CLONE_VFORK | CLONE_PARENT_SETTID | SIGCHLD, this, &pid_) < 0) {
      error_ = errno;
    }
#ifdef __SANITIZE_ADDRESS__
    // The child never returned from its frames, so their guard zones are still marked.
    ASAN_UNPOISON_MEMORY_REGION(stack.data(), stack.size());
#endif
    null_.reset();
    sem_post(&is_set_apart_);
    // It may be kept for as long as the process runs.
    spec_.environment.clear();
    entries_ = {};
  }

  void await_setting_apart() {
    while (sem_wait(&is_set_apart_) != 0) {
    }
  }

  void announce_end() {
    std::unique_lock lock(mutex_);
    is_over_ = true;
    lock.unlock();
    changed_.notify_all();
  }

  bool is_over(Millis patience) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, patience, [this] { return is_over_; });
  }

  pid_t pid() { return std::atomic_ref(pid_).load(); }
  const std::string& path() const { return *path_; }

  std::optional<SystemError> failure() {
    if (error_ == 0) return std::nullopt;
    const auto because = [this](const std::string& text, int status = exit_status::kOwnFailure) {
      return SystemError(text, error_, status);
    };
    if (pid() == 0) return because("cannot start a process: " + creation_error_text(error_));
    const std::string cause = error_text(error_);
    if (stage_ == Stage::directory) return because(formatted("cannot enter {}: {}", spec_.directory, cause));
    if (stage_ == Stage::binding)
      return because(formatted("cannot bind to CPUs {}: {}", ranges_text(spec_.cpus), cause));
    if (found_ == nullptr && !contains(spec_.path, "/"))
      return because(formatted("{} is not installed", spec_.path), exit_status::kNotFound);
    if (found_ != nullptr && error_ == ENOENT)
      return because(formatted("cannot run {}: {}", *found_, why_no_interpreter(head_.data())),
                     exit_status::kNotFound);
    return because(formatted("cannot run {}: {}", found_ != nullptr ? *found_ : spec_.path, cause),
                   error_ == ENOENT ? exit_status::kNotFound : exit_status::kNotExecutable);
  }

 private:
  enum class Stage { directory, binding, exec };

  static int in_child(void* self) {
    auto& child = *static_cast<Child*>(self);
    child.error_ = child.become_program();
    syscall(SYS_exit, exit_status::kNotFound);
    return 0;
  }

  /// Returns only with an errno value.
  int become_program() {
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
    // It may be signalled from here on. Stopped earlier, it would hold all our descriptors open.
    sem_post(&is_set_apart_);
    stage_ = Stage::directory;
    if (!spec_.directory.empty()) path_ = &spec_.directory;
    if (!spec_.directory.empty() && chdir(spec_.directory.c_str()) != 0) return errno;
    stage_ = Stage::binding;
    if (!mask_.empty() && !bind() && spec_.cpus_required) return errno;
    stage_ = Stage::exec;
    reset_signals();
    int error = ENOENT;
    for (const std::string& path : candidates_) {
      path_ = &path;
      execve(path.c_str(), arguments_.data(), environment_.data());
      shell_arguments_[1] = const_cast<char*>(path.c_str());
      if (errno == ENOEXEC && looks_like_text(path))
        execve("/bin/sh", shell_arguments_.data(), environment_.data());
      if (found_ != nullptr) continue;
      error = errno;
      if (access(path.c_str(), F_OK) != 0) continue;
      found_ = &path;
      if (error == ENOENT &&
          read(open(path.c_str(), O_RDONLY | O_CLOEXEC), head_.data(), head_.size() - 1) < 0)
        head_[0] = '\0';
    }
    return error;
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
  static bool looks_like_text(const std::string& path) {
    std::array<char, 128> head{};
    const ssize_t size = read(open(path.c_str(), O_RDONLY | O_CLOEXEC), head.data(), head.size());
    errno = ENOEXEC;
    return size >= 0 && std::count(head.begin(), head.begin() + size, '\0') == 0;
  }

  ProcessSpec spec_;
  Strings candidates_;
  std::vector<char*> arguments_;
  std::vector<char*> shell_arguments_;
  Strings entries_;
  std::vector<char*> environment_;
  std::vector<uint64_t> mask_;
  Descriptor null_;
  pid_t pid_ = 0;         // the kernel sets it
  sem_t is_set_apart_{};  // or has ended; the child may be killed, so it must hold no lock
  std::atomic<const std::string*> path_ = &spec_.path;
  const std::string* found_ = nullptr;  // the first candidate that exists
  std::array<char, 256> head_{};
  Stage stage_ = Stage::exec;
  int error_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_over_ = false;
};

namespace {

/// The threads that start processes. None ever ends, since its children would take that for our death.
class Starters {
 public:
  /// Returns how many starts are under way, with this one.
  size_t add(std::shared_ptr<ProcessStart::Child> child) {
    std::unique_lock lock(mutex_);
    if (idle_ == 0) {
      start_thread([this] { serve(); });
      ++idle_;
      ++threads_;
    }
    const size_t busy = threads_ - --idle_;
    waiting_.push_back(std::move(child));
    lock.unlock();
    changed_.notify_one();
    return busy;
  }

 private:
  [[noreturn]] void serve() {
    for (std::unique_lock lock(mutex_);;) {
      changed_.wait(lock, [this] { return !waiting_.empty(); });
      const auto child = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      child->run();
      lock.lock();
      ++idle_;
      lock.unlock();
      child->announce_end();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<ProcessStart::Child>> waiting_;
  size_t threads_ = 0;
  size_t idle_ = 0;
};

}  // namespace

ProcessStart::ProcessStart(ProcessSpec spec, Millis patience, bool may_overlap)
    : child_(std::make_shared<Child>(std::move(spec))) {
  static auto* const starters = new Starters;
  // Each start under way takes a thread.
  constexpr size_t kMostOverlapping = 4;
  if (starters->add(child_) <= kMostOverlapping && may_overlap) {
    child_->await_setting_apart();
    if (pid() != 0) return;
  }
  // Until the process exists, the caller's descriptors must stay open.
  while (!is_over(patience) && pid() == 0) {
  }
  if (pid() == 0) throw *failure();
}

pid_t ProcessStart::pid() const { return child_->pid(); }
bool ProcessStart::is_over(Millis patience) const { return child_->is_over(patience); }
std::string ProcessStart::path() const { return child_->path(); }
std::optional<SystemError> ProcessStart::failure() const { return child_->failure(); }

}  // namespace plaunch
