#include "orted/start/penalties.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "common/sys/account.hpp"
#include "common/sys/blocking.hpp"
#include "common/sys/descriptor.hpp"
#include "common/values/text.hpp"

namespace plaunch {
namespace {
// A little under sshd's 15 s, since it starts to count a moment after we do.
constexpr Millis kLimit = 14s + 500ms;
constexpr Millis kLongest = 60s;
}  // namespace

bool Penalties::are_given_by(std::string_view identification) {
  constexpr std::string_view kName = "OpenSSH_";
  const size_t name = identification.find(kName);
  if (name == std::string_view::npos) return false;
  std::string_view version = identification.substr(name + kName.size());
  version = version.substr(0, version.find_first_not_of("0123456789."));
  const auto numbers = split(version, '.');
  if (numbers.size() < 2) return false;
  return std::pair(to_number<int>(numbers[0]).value_or(0), to_number<int>(numbers[1]).value_or(0)) >=
         std::pair(9, 8);
}

// Each account is an empty file, whose time of modification is when it will be clear.
Penalties Penalties::load(const std::string& folder, Time now) {
  const Blocking blocking(folder);
  Penalties penalties;
  if (!is_private_folder(folder)) return penalties;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    struct stat info {};
    if (fstatat(dirfd(listing.get()), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0) continue;
    if (!S_ISREG(info.st_mode) || info.st_size != 0) continue;
    const Time clear_at(std::chrono::seconds(info.st_mtim.tv_sec) + Millis(info.st_mtim.tv_nsec / 1'000'000));
    // One that is far ahead comes from a clock that has since been set back.
    if (clear_at > now && clear_at <= now + kLongest) {
      penalties.clear_at_[entry->d_name] = clear_at;
    } else if (clear_at < now - kLongest) {
      unlinkat(dirfd(listing.get()), entry->d_name, 0);
    }
  }
  return penalties;
}

void Penalties::store(const std::string& folder, const std::string& account, Time clear_at) {
  const Blocking blocking(folder);
  if (!make_private_folder(folder)) return;
  const Descriptor file(
      open(formatted("{}/{}", folder, account).c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  const auto millis = std::chrono::duration_cast<Millis>(clear_at.time_since_epoch()).count();
  const timespec time{millis / 1000, millis % 1000 * 1'000'000};
  if (file) futimens(file.get(), std::array{time, time}.data());
}

bool Penalties::has_room_for(int refusals, const std::string& account, Time now) const {
  const auto found = clear_at_.find(account);
  return found == clear_at_.end() || found->second - now + refusals * kForRefusal <= kLimit;
}

Penalties::Time Penalties::add(const std::string& account, Millis penalty, Time now) {
  Time& clear_at = clear_at_[account];
  clear_at = std::min(std::max(clear_at, now) + penalty, now + kLongest);
  return clear_at;
}

}  // namespace plaunch
