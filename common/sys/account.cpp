#include "common/sys/account.hpp"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <mutex>

#include "common/sys/blocking.hpp"
#include "common/sys/name_service.hpp"
#include "common/values/environment.hpp"

namespace plaunch {

namespace {

Account look_up_own_account() {
  const Blocking blocking("the user database");
  use_only_built_in_name_services();
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> storage;
  if (getpwuid_r(getuid(), &entry, storage.data(), storage.size(), &found) == 0 && found != nullptr) {
    return {entry.pw_name, entry.pw_dir, entry.pw_shell};
  }
  // "name:password:uid:gid:full name:home:shell"
  for (const std::string& line : ask_getent("passwd", std::to_string(getuid()))) {
    if (const auto fields = split(line, ':'); fields.size() >= 7)
      return {std::string(fields[0]), std::string(fields[fields.size() - 2]), std::string(fields.back())};
  }
  const Environment environment = own_environment();
  return {value_of(environment, "USER"), value_of(environment, "HOME"), "/bin/sh"};
}

}  // namespace

Account own_account() {
  // No lock is held during the look-up, so that each waiting thread can be named.
  static std::mutex mutex;
  static std::optional<Account> known;
  if (const std::lock_guard lock(mutex); known) return *known;
  const Account account = look_up_own_account();
  const std::lock_guard lock(mutex);
  return known.emplace(account);
}

std::string own_host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string expand_home(const std::string& path, const std::string& home) {
  return path.starts_with("~/") ? home + path.substr(1) : path;
}

bool make_private_folder(const std::string& path) {
  const Blocking blocking(path);
  mkdir(path.c_str(), 0700);
  return is_private_folder(path);
}

bool is_private_folder(const std::string& path) {
  const Blocking blocking(path);
  struct stat info {};
  return lstat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == getuid() &&
         (info.st_mode & 0077) == 0;
}

}  // namespace plaunch
