#include "common/static/unread_files.hpp"

#include <sys/types.h>

#include <cerrno>
#include <cstring>

// NOLINTBEGIN(clang-diagnostic-reserved-identifier): the linker chooses the names
extern "C" int __real_openat(int folder, const char* path, int flags, mode_t mode);

extern "C" int __wrap_openat(int folder, const char* path, int flags, mode_t mode) {
  if (!plaunch::CachesHidden::is_set() ||
      (strstr(path, "/cache/index") == nullptr && strstr(path, "/hugepages") == nullptr))
    return __real_openat(folder, path, flags, mode);
  errno = ENOENT;
  return -1;
}
// NOLINTEND(clang-diagnostic-reserved-identifier)
