#include "common/sys/folders.hpp"

#include <algorithm>
#include <filesystem>

#include "common/sys/blocking.hpp"
#include "common/sys/descriptor.hpp"

namespace plaunch {

namespace fs = std::filesystem;

Strings names_in(const std::string& folder) {
  const Blocking blocking(folder);
  Strings names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

void make_folders(const std::string& path) {
  const Blocking blocking(path);
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw Error(formatted("cannot make the folder {}: {}", path, error_text(error.value())));
}

void remove_tree(const std::string& path) {
  const Blocking blocking(path);
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

bool is_folder(const std::string& path) {
  const Blocking blocking(path);
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::optional<struct stat> status_of(const std::string& path) {
  const Blocking blocking(path);
  struct stat info {};
  return stat(path.c_str(), &info) == 0 ? std::optional(info) : std::nullopt;
}

bool is_pipe(const std::string& path) {
  const auto info = status_of(path);
  return info && (S_ISFIFO(info->st_mode) || S_ISCHR(info->st_mode) || S_ISSOCK(info->st_mode));
}

std::string link_target(const std::string& path) {
  std::error_code ignored;
  return fs::read_symlink(path, ignored);
}

std::string base_name(const std::string& path) { return fs::path(path).filename(); }

std::string folder_of(const std::string& path) { return fs::path(path).parent_path(); }

}  // namespace plaunch
