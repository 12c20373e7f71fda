#include "launcher/client/preload.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/sys/blocking.hpp"
#include "common/sys/folders.hpp"

namespace plaunch {
namespace {
constexpr size_t kPieceSize = size_t{128} * 1024;
}

Strings checked_for_preload(Strings paths) {
  Strings distinct;
  std::map<std::string, std::string> by_name;
  for (std::string& path : paths) {
    const Blocking blocking(path);
    struct stat info {};
    if (stat(path.c_str(), &info) != 0 || access(path.c_str(), R_OK) != 0)
      throw_errno(formatted("cannot preload {}", path));
    if (!S_ISREG(info.st_mode))
      throw Error(formatted("cannot preload {}: it is not a plain file; pack a folder with tar first", path));
    const auto [earlier, is_new] = by_name.try_emplace(base_name(path), path);
    if (earlier->second != path)
      throw Error(formatted("cannot preload both {} and {}: they have the same name", earlier->second, path));
    if (is_new) distinct.push_back(std::move(path));
  }
  return distinct;
}

std::optional<wire::FilePiece> PreloadSource::next() {
  if (current_ == paths_.size()) return std::nullopt;
  const std::string& path = paths_[current_];
  const Blocking blocking(path);
  if (!file_) {
    file_ = checked(open(path.c_str(), O_RDONLY | O_CLOEXEC), formatted("cannot preload {}", path));
    struct stat info {};
    if (fstat(file_.get(), &info) != 0) throw_errno(formatted("cannot preload {}", path));
    mode_ = (info.st_mode & 0111) != 0 ? 0700 : 0600;
  }
  wire::FilePiece piece{base_name(path), mode_, std::string(kPieceSize, '\0')};
  const ssize_t size = read(file_.get(), piece.data.data(), kPieceSize);
  if (size < 0) throw_errno(formatted("cannot preload {}", path));
  piece.data.resize(static_cast<size_t>(size));
  if (size == 0) {
    file_.reset();
    ++current_;
  }
  return piece;
}

}  // namespace plaunch
