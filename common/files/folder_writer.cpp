#include "common/files/folder_writer.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/files/folder_reader.hpp"
#include "common/sys/blocking.hpp"
#include "common/sys/folders.hpp"

namespace plaunch {
namespace {

constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;

std::string large_file_mark() { return formatted("{}large-", kPartialFileMark); }

std::array<timespec, 2> times_of(const wire::FileEntry& entry) {
  const std::chrono::nanoseconds time(entry.modified);
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  return {{{0, UTIME_NOW}, {seconds.count(), (time - seconds).count()}}};
}

/// Those of writers that were killed. A living one has a lock on its file before it writes to it.
void remove_abandoned_files(int folder) {
  for (const std::string& name : names_in(formatted("/proc/self/fd/{}", folder))) {
    if (!name.starts_with(large_file_mark())) continue;
    const Descriptor file(openat(folder, name.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (file && lseek(file.get(), 0, SEEK_END) > 0 && flock(file.get(), LOCK_EX | LOCK_NB) == 0)
      unlinkat(folder, name.c_str(), 0);
  }
}

}  // namespace

FolderWriter::FolderWriter(std::string folder, Links links)
    : folder_(std::move(folder)),
      open_flags_(kFolderFlags | (links == Links::refuse ? O_NOFOLLOW : 0)),
      tag_(to_hex(random_bytes(8))) {
  const Blocking blocking(folder_);
  top_ = checked(open(folder_.c_str(), open_flags_), formatted("cannot write in {}", folder_));
}

FolderWriter::~FolderWriter() {
  const Blocking blocking(folder_);
  discard();
  pause();
}

void FolderWriter::check(bool has_worked, const std::string& path) const {
  if (!has_worked) throw_errno(formatted("cannot write {}/{}", folder_, path));
}

std::optional<struct stat> FolderWriter::status_of(const std::string& path) const {
  struct stat info {};
  return fstatat(top_.get(), path.c_str(), &info, AT_SYMLINK_NOFOLLOW) == 0 ? std::optional(info)
                                                                            : std::nullopt;
}

FolderWriter::Place FolderWriter::place_of(const std::string& path) {
  const std::vector<std::string_view> parts = split(path, '/');
  if (std::ranges::any_of(parts, [](std::string_view part) {
        return part.empty() || part == "." || part == ".." || part.find('\0') != std::string_view::npos;
      }))
    throw Error(formatted("cannot write '{}', which is no path within {}", escaped(path), folder_));
  const std::string above = path.substr(0, path.size() - parts.back().size());
  if (current_ && above == current_path_) return {current_.get(), std::string(parts.back())};
  pause();
  Descriptor folder = duplicate(top_.get());
  for (size_t i = 0; i + 1 < parts.size(); ++i) {
    const std::string name(parts[i]);
    Descriptor next(openat(folder.get(), name.c_str(), open_flags_));
    if (!next && errno == ENOENT && (mkdirat(folder.get(), name.c_str(), 0777) == 0 || errno == EEXIST))
      next.reset(openat(folder.get(), name.c_str(), open_flags_));
    check(static_cast<bool>(next), path);
    folder = std::move(next);
  }
  struct stat info {};
  if (fstat(folder.get(), &info) == 0 && (info.st_mode & S_IWUSR) == 0 &&
      fchmod(folder.get(), info.st_mode | S_IWUSR) == 0)
    current_mode_ = info.st_mode;
  current_ = std::move(folder);
  current_path_ = above;
  return {current_.get(), std::string(parts.back())};
}

void FolderWriter::pause() {
  if (const auto mode = std::exchange(current_mode_, std::nullopt)) fchmod(current_.get(), *mode);
  current_.reset();
}

void FolderWriter::make(const wire::FileEntry& entry) {
  const Place place = place_of(entry.path);
  if (entry.kind == wire::FileEntry::Kind::folder) {
    check(mkdirat(place.folder, place.name.c_str(), 0700) == 0 || errno == EEXIST, entry.path);
    const Descriptor folder(openat(place.folder, place.name.c_str(), kFolderFlags | O_NOFOLLOW));
    // Where a link stands for it, the folder that it leads to is not ours to change.
    const Descriptor linked(folder ? -1 : openat(place.folder, place.name.c_str(), open_flags_));
    return check(folder ? fchmod(folder.get(), entry.mode) == 0 : static_cast<bool>(linked), entry.path);
  }
  const std::string name = formatted("{}link-{}", kPartialFileMark, tag_);
  check(symlinkat(entry.target.c_str(), place.folder, name.c_str()) == 0, entry.path);
  utimensat(place.folder, name.c_str(), times_of(entry).data(), AT_SYMLINK_NOFOLLOW);
  rename_partial(place, name, entry.path);
}

void FolderWriter::rename_partial(const Place& place, const std::string& name,
                                  const std::string& path) const {
  const auto rename = [&] {
    return renameat(place.folder, name.c_str(), place.folder, place.name.c_str()) == 0;
  };
  if (rename()) return;
  // Only an empty folder gives way.
  if (errno == EISDIR && unlinkat(place.folder, place.name.c_str(), AT_REMOVEDIR) == 0 && rename()) return;
  const int error = errno;
  unlinkat(place.folder, name.c_str(), 0);
  errno = error;
  check(false, path);
}

void FolderWriter::append(const wire::FileEntry& file, const wire::FileChunk& chunk) {
  if (!partial_ || partial_for_ != file.path) {
    discard();
    const Place place = place_of(file.path);
    // Such a file lasts long enough for its writer to be killed meanwhile.
    const bool is_large = chunk.end == wire::FileChunk::End::not_yet;
    if (is_large && swept_.insert(current_path_).second) remove_abandoned_files(place.folder);
    partial_name_ = (is_large ? large_file_mark() : std::string(kPartialFileMark)) + tag_;
    partial_for_ = file.path;
    partial_.reset(
        openat(place.folder, partial_name_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    check(static_cast<bool>(partial_), file.path);
    if (is_large) flock(partial_.get(), LOCK_EX | LOCK_NB);
  }
  errno = write_all(partial_.get(), chunk.data);
  check(errno == 0, file.path);
}

void FolderWriter::commit(const wire::FileEntry& file) {
  const Place place = place_of(file.path);
  check(fchmod(partial_.get(), file.mode) == 0 && futimens(partial_.get(), times_of(file).data()) == 0,
        file.path);
  // A network file system tells of a failed write only at a close, and the lock must outlast that.
  errno = duplicate(partial_.get()).close();
  check(errno == 0, file.path);
  const Descriptor locked = std::move(partial_);
  rename_partial(place, partial_name_, file.path);
}

void FolderWriter::discard() {
  const Descriptor locked = std::move(partial_);
  if (!locked) return;
  try {
    unlinkat(place_of(partial_for_).folder, partial_name_.c_str(), 0);
  } catch (const Error&) {
    // Its folder has gone.
  }
}

void FolderWriter::remove(const std::string& path) {
  const Place place = place_of(path);
  check(unlinkat(place.folder, place.name.c_str(), 0) == 0, path);
}

}  // namespace plaunch
