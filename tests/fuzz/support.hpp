#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "common/sys/descriptor.hpp"
#include "common/values/error.hpp"
#include "common/values/text.hpp"
#include "tests/unit/scratch_folder.hpp"

namespace plaunch {

inline void require(bool holds) {
  if (!holds) std::abort();
}

/// Bad input may be refused with an Error. Any other exception is a finding.
template <class Work>
void unless_refused(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    require(*error.what() != '\0');
  }
}

/// Takes the first byte of the input, to pick one of `count` parsers: "0" is the first.
inline size_t take_choice(std::string_view& input, size_t count) {
  if (input.empty()) return 0;
  const auto first = static_cast<unsigned char>(input.front() - '0');
  input.remove_prefix(1);
  return first % count;
}

inline const ScratchFolder& scratch() {
  static const ScratchFolder folder;
  return folder;
}

/// Returns its path.
inline std::string write_scratch(std::string_view name, std::string_view content) {
  // ext4 would flush a file that is truncated and written again.
  unlink(formatted("{}/{}", scratch().path(), name).c_str());
  return scratch().write(name, content);
}

/// For a parser that takes a path.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view content) : file_(memfd_create("fuzz", MFD_CLOEXEC)) {
    require(file_ && write_all(file_.get(), content) == 0);
  }
  std::string path() const { return formatted("/proc/self/fd/{}", file_.get()); }

 private:
  Descriptor file_;
};

}  // namespace plaunch
