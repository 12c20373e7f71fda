#include "orted/files/job_folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "common/sys/account.hpp"
#include "common/sys/blocking.hpp"
#include "common/sys/folders.hpp"

namespace plaunch {
namespace {

/// Those where a preloaded program can run come first.
Strings temporary_folders() {
  Strings folders{value_of(own_environment(), "TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"};
  std::erase_if(folders, [](const std::string& folder) { return !folder.starts_with('/'); });
  std::stable_partition(folders.begin(), folders.end(), [&](const std::string& folder) {
    const Blocking blocking(folder);
    struct statvfs info {};
    return statvfs(folder.c_str(), &info) == 0 && (info.f_flag & ST_NOEXEC) == 0;
  });
  return folders;
}

}  // namespace

void JobFolder::remove() {
  if (!path_.empty()) remove_tree(path_);
}

std::string JobFolder::subfolder(std::string_view name) {
  if (path_.empty()) {
    for (const std::string& parent : temporary_folders()) {
      const std::string path = formatted("{}/{}", parent, name_);
      const Blocking blocking(path);
      if (path_.empty() && mkdir(path.c_str(), 0700) == 0) path_ = path;
    }
    if (path_.empty()) throw_errno("cannot make a folder in any of $TMPDIR, /tmp, /var/tmp and /dev/shm");
  }
  std::string path = formatted("{}/{}", path_, name);
  make_folders(path);
  return path;
}

const std::string& JobFolder::make_stage() {
  if (stage_path_.empty()) stage_path_ = subfolder("stage");
  return stage_path_;
}

void JobFolder::stage(const wire::FilePiece& piece) {
  const std::string path = formatted("{}/{}", make_stage(), piece.name);
  const Blocking blocking(path);
  const std::string action = formatted("cannot write {}", path);
  Descriptor file =
      checked(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, piece.mode | 0600), action);
  errno = write_all(file.get(), piece.data);
  if (errno == 0) errno = file.close();
  if (errno != 0) throw_errno(action);
}

void JobFolder::remove_leftovers(const std::string& prefix) {
  for (const std::string& parent : temporary_folders()) {
    for (const std::string& name : names_in(parent)) {
      const std::string path = formatted("{}/{}", parent, name);
      if (name.starts_with(prefix) && is_private_folder(path)) remove_tree(path);
    }
  }
}

}  // namespace plaunch
