#pragma once

#include <fcntl.h>

#include <cstdlib>

#include "common/sys/descriptor.hpp"
#include "common/sys/folders.hpp"

namespace plaunch {

class ScratchFolder {
 public:
  ScratchFolder() {
    if (mkdtemp(path_.data()) == nullptr) throw_errno("mkdtemp");
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() { remove_tree(path_); }

  const std::string& path() const { return path_; }

  std::string write(std::string_view name, std::string_view content) const {
    std::string file = formatted("{}/{}", path_, name);
    make_folders(folder_of(file));
    write_all(checked(open(file.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600), file).get(), content);
    return file;
  }

 private:
  std::string path_ = "/tmp/plaunch-unit-XXXXXX";
};

}  // namespace plaunch
