#include "orted/files/ship_journal.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "common/sys/folders.hpp"
#include "common/wire/codec.hpp"

namespace plaunch {
namespace {

constexpr std::string_view kMark = "plaunch shipped ";
constexpr std::string_view kHeader = "plaunch shipped 1\n";
constexpr size_t kFewOutdated = 1024;

}  // namespace

void ShipJournal::reopen() {
  file_ =
      checked(open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600), "cannot write " + path_);
  struct stat info {};
  fstat(file_.get(), &info);
  inode_ = info.st_ino;
  size_ = 0;
  frames_ = 0;
  files_.clear();
}

void ShipJournal::catch_up() {
  const auto now = status_of(path_);
  if (!file_ || !now || now->st_ino != inode_) reopen();
  lseek(file_.get(), size_, SEEK_SET);
  const std::optional<std::string> bytes = read_all(file_.get());
  if (!bytes) throw_errno("cannot read " + path_);
  const off_t end = size_ + std::ssize(*bytes);
  wire::FrameReader frames;
  if (size_ > 0) {
    frames.feed(*bytes);
  } else if (bytes->starts_with(kHeader)) {
    size_ = kHeader.size();
    frames.feed(std::string_view(*bytes).substr(kHeader.size()));
  } else if (bytes->starts_with(kMark) && contains(*bytes, "\n")) {
    throw Error(formatted("cannot read {}: a newer plaunch wrote it; use that version", path_));
  }
  try {
    while (const auto body = frames.next_body()) {
      ShippedFile file = wire::Frames<ShippedFile>::decode(*body);
      if (file.entry.path.empty()) break;
      files_[file.entry.path] = file;
      size_ += static_cast<off_t>(sizeof(wire::FrameLength) + body->size());
      ++frames_;
    }
  } catch (const Error&) {
    // A crash left the rest, and those files are sent again.
  }
  if (size_ < end && ftruncate(file_.get(), size_) != 0) throw_errno("cannot write " + path_);
}

const ShippedFile* ShipJournal::find(const std::string& path) const {
  const auto found = files_.find(path);
  return found == files_.end() ? nullptr : &found->second;
}

void ShipJournal::add(ShippedFile file) {
  unwritten_ += wire::to_frame(file);
  ++frames_;
  ShippedFile& known = files_[file.entry.path];
  known = std::move(file);
}

void ShipJournal::flush() {
  if (unwritten_.empty()) return;
  const std::string bytes = std::string(size_ == 0 ? kHeader : "") + std::exchange(unwritten_, {});
  errno = write_all(file_.get(), bytes);
  if (errno != 0) throw_errno("cannot write " + path_);
  size_ += std::ssize(bytes);
}

void ShipJournal::compact() {
  if (frames_ <= 2 * files_.size() + kFewOutdated) return;
  const std::string path = path_ + ".new";
  std::string bytes(kHeader);
  for (const auto& entry : files_) bytes += wire::to_frame(entry.second);
  Descriptor file =
      checked(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), "cannot write " + path);
  errno = write_all(file.get(), bytes);
  if (errno == 0) errno = file.close();
  if (errno != 0 || rename(path.c_str(), path_.c_str()) != 0) throw_errno("cannot write " + path);
}

template struct wire::Frames<ShippedFile>;

}  // namespace plaunch
