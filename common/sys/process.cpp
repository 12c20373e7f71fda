#include "common/sys/process.hpp"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <thread>
#include <utility>

#include "common/sys/blocking.hpp"
#include "common/sys/folders.hpp"
#include "common/sys/process_start.hpp"

namespace plaunch {
namespace {

constexpr std::string_view kDefaultSearchPath = "/usr/local/bin:/usr/bin:/bin";
constexpr size_t kMostCaptured = size_t{64} << 20;

/// Reads both pipes to their ends. False if the deadline comes first.
bool capture(const std::array<Pipe, 2>& pipes, std::array<std::string, 2>& texts, Instant deadline,
             const std::string& name) {
  std::array<pollfd, 2> waits{{{pipes[0].read.get(), POLLIN, 0}, {pipes[1].read.get(), POLLIN, 0}}};
  while (waits[0].fd >= 0 || waits[1].fd >= 0) {
    const auto left = std::chrono::ceil<Millis>(deadline - Clock::now()).count();
    const int ready =
        poll(waits.data(), waits.size(), static_cast<int>(std::clamp<int64_t>(left, 0, INT_MAX)));
    if (ready == 0) return false;
    if (ready < 0 && errno != EINTR) throw_errno(formatted("cannot wait for {}", name));
    for (size_t i = 0; ready > 0 && i < waits.size(); ++i) {
      if (waits[i].revents == 0) continue;
      std::array<char, 8192> block;
      const ssize_t size = read(waits[i].fd, block.data(), block.size());
      if (size < 0 && errno != EINTR) throw_errno(formatted("cannot read from {}", name));
      if (size > 0) texts[i].append(block.data(), static_cast<size_t>(size));
      if (size == 0) waits[i].fd = -1;
      if (texts[i].size() > kMostCaptured)
        throw Error(formatted("{} printed more than the limit of 64 MiB", name));
    }
  }
  return true;
}

/// Its wait status, or nothing at the deadline.
std::optional<int> reap_by(pid_t pid, Instant deadline) {
  for (Micros pause = 50us;; pause = std::min<Micros>(pause * 2, 50ms)) {
    int status = 0;
    if (waitpid(pid, &status, WNOHANG) != 0) return status;
    if (Clock::now() >= deadline) return std::nullopt;
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace

pid_t start_process(const ProcessSpec& spec) {
  const ProcessStart start(spec, 20ms);
  while (!start.is_over()) {
    const std::string path = start.path();
    const Blocking blocking(path);
    while (!start.is_over(50ms) && start.path() == path) {
    }
  }
  const auto failure = start.failure();
  if (!failure) return start.pid();
  waitpid(start.pid(), nullptr, 0);
  throw *failure;
}

bool is_executable_file(const std::string& path) {
  const Blocking blocking(path);
  const auto info = status_of(path);
  return info && S_ISREG(info->st_mode) && access(path.c_str(), X_OK) == 0;
}

Strings places_of(const std::string& name, std::string_view search_path) {
  if (contains(name, "/")) return {name};
  Strings places;
  for (const std::string_view folder : split(search_path.empty() ? kDefaultSearchPath : search_path, ':'))
    places.push_back(formatted("{}/{}", folder.empty() ? "." : folder, name));
  return places;
}

std::optional<std::string> find_program(const std::string& name, std::string_view search_path,
                                        const std::string& directory) {
  if (name.empty()) return std::nullopt;
  Strings candidates = places_of(name, search_path);
  for (std::string& path : candidates) {
    if (!path.starts_with('/'))
      path = formatted("{}/{}", directory, path.substr(path.starts_with("./") ? 2 : 0));
  }
  auto found = std::ranges::find_if(candidates, is_executable_file);
  if (found == candidates.end())
    found =
        std::ranges::find_if(candidates, [](const std::string& path) { return status_of(path).has_value(); });
  return found == candidates.end() ? std::nullopt : std::optional(*found);
}

ProcessSpec helper_program(Strings arguments) {
  std::string name = arguments.at(0);
  return {.path = std::move(name),
          .arguments = std::move(arguments),
          .environment = own_environment(),
          .dies_with_parent = true};
}

Captured run_captured(ProcessSpec spec, Millis limit) {
  std::array<Pipe, 2> pipes{make_pipe(), make_pipe()};
  spec.stdio = {-1, pipes[0].write.get(), pipes[1].write.get()};
  const pid_t pid = start_process(spec);
  for (Pipe& pipe : pipes) pipe.write.reset();

  const std::string name = joined(spec.arguments, " ");
  const Blocking blocking(name, Blocking::Limit::none);
  const Instant deadline = Clock::now() + limit;
  std::array<std::string, 2> texts;
  try {
    const auto status = capture(pipes, texts, deadline, name) ? reap_by(pid, deadline) : std::nullopt;
    if (!status) throw Error(formatted("{} did not finish within {}", name, duration_text(limit)));
    return {*status == 0, std::move(texts[0]), std::move(texts[1])};
  } catch (const Error&) {
    kill(-pid, SIGKILL);
    // One that is stuck in a file system may never end.
    reap_by(pid, Clock::now() + 1s);
    throw;
  }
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
