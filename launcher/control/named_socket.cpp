#include "launcher/control/named_socket.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <thread>

#include "common/sys/account.hpp"
#include "common/sys/blocking.hpp"
#include "common/sys/folders.hpp"
#include "common/sys/sockets.hpp"

namespace plaunch {
namespace {

constexpr Millis kCheckInterval = 5s;

/// Zero if there is no such file.
ino_t inode_of(const std::string& path) {
  const Blocking blocking(path);
  struct stat info {};
  return lstat(path.c_str(), &info) == 0 ? info.st_ino : 0;
}

/// Another user may have taken a name, or a disk may be full or read-only.
Strings candidate_folders() {
  Strings folders;
  for (const char* parent : {"/tmp", "/var/tmp", "/dev/shm"})
    folders.push_back(formatted("{}/plaunch-{}", parent, getuid()));
  return folders;
}

Descriptor listen_or_throw(const std::string& path) {
  const Blocking blocking(path);
  Descriptor listener = listen_on_path(path);
  if (!listener) throw_errno(formatted("cannot listen on {}", path));
  return listener;
}

/// Held while a name is checked and taken, which is a few system calls.
Descriptor lock(const std::string& folder) {
  const Blocking blocking(folder);
  Descriptor held = checked(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                            formatted("cannot open {}", folder));
  for (int tries = 0; flock(held.get(), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK || tries == 200) throw_errno(formatted("cannot lock {}", folder));
    std::this_thread::sleep_for(5ms);
  }
  return held;
}

std::string own_folder() {
  const Strings folders = candidate_folders();
  const auto own = std::ranges::find_if(folders, make_private_folder);
  if (own == folders.end())
    throw Error(formatted("none of {} is a folder of yours alone", joined(folders, ", ")));
  return *own;
}

}  // namespace

Strings socket_names(std::string_view prefix) {
  std::set<std::string> found;
  for (const std::string& folder : candidate_folders()) {
    for (const std::string& name : is_private_folder(folder) ? names_in(folder) : Strings()) {
      if (name.starts_with(prefix)) found.insert(name.substr(prefix.size()));
    }
  }
  return {found.begin(), found.end()};
}

Call try_socket(const std::string& name) {
  Call call;
  for (const std::string& folder : candidate_folders()) {
    if (!is_private_folder(folder)) continue;
    const std::string path = formatted("{}/{}", folder, name);
    const Blocking blocking(path);
    if (Descriptor socket = connect_to_path(path)) {
      if (const auto pid = local_peer_of_this_user(socket.get())) return {std::move(socket), *pid};
      throw Error(formatted("another user listens on {}", path));
    }
    if (errno == EAGAIN) return {.is_full = true};
    if (errno == ECONNREFUSED) call.stale_path = path;
    if (errno != ECONNREFUSED && errno != ENOENT) throw_errno(formatted("cannot connect to {}", path));
  }
  return call;
}

Call call_socket(const std::string& name) {
  Call call = try_socket(name);
  if (call.is_full)
    throw Error(formatted(
        "the socket {} takes no more calls; its process may be stopped, and need fg or SIGCONT", name));
  return call;
}

std::unique_ptr<NamedSocket> NamedSocket::claim(EventLoop& loop, const std::string& name,
                                                std::function<void(Descriptor)> on_caller) {
  const Descriptor held = lock(own_folder());
  const Call call = call_socket(name);
  if (call.socket) return nullptr;
  if (!call.stale_path.empty()) unlink(call.stale_path.c_str());
  return open(loop, name, std::move(on_caller));
}

std::unique_ptr<NamedSocket> NamedSocket::open(EventLoop& loop, const std::string& name,
                                               std::function<void(Descriptor)> on_caller) {
  return std::make_unique<NamedSocket>(loop, formatted("{}/{}", own_folder(), name), std::move(on_caller));
}

NamedSocket::NamedSocket(EventLoop& loop, std::string path, std::function<void(Descriptor)> on_caller)
    : loop_(loop), path_(std::move(path)), pause_(loop), check_(loop), on_caller_(std::move(on_caller)) {
  listen();
  look_after();
}

NamedSocket::~NamedSocket() {
  const Blocking blocking(path_);
  // Another may have taken the name while ours was missing.
  if (inode_of(path_) == inode_) unlink(path_.c_str());
}

void NamedSocket::listen() {
  listener_.emplace(loop_, listen_or_throw(path_));
  inode_ = inode_of(path_);
  wait();
}

void NamedSocket::look_after() {
  check_.after(kCheckInterval, [this] {
    look_after();
    const Blocking blocking(path_, Blocking::Limit::mid_job);
    try {
      if (inode_of(path_) == 0 && make_private_folder(folder_of(path_))) listen();
    } catch (const Error&) {
      // The disk may have room at the next check.
    }
  });
}

void NamedSocket::wait() {
  listener_->when_readable([this] {
    Descriptor caller = accept_from(listener_->fd());
    // With no descriptor left, the caller stays in the queue until a client has gone.
    if (!caller && errno != EAGAIN) return pause_.after(100ms, [this] { wait(); });
    wait();
    if (caller && local_peer_of_this_user(caller.get())) on_caller_(std::move(caller));
  });
}

}  // namespace plaunch
