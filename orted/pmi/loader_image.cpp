// ccache:disable, since it does not see that the included program has changed.
#include "orted/pmi/loader_image.hpp"

#include <sys/mman.h>

#include <cerrno>

asm(".pushsection .rodata.pmix_loader, \"a\"\n"
    "kLoaderStart: .incbin \"" PLAUNCH_LOADER
    "\"\n"
    "kLoaderEnd: .popsection");
extern "C" [[gnu::visibility("hidden")]] const char kLoaderStart[], kLoaderEnd[];

namespace plaunch {

Descriptor open_pmix_loader() {
  const std::string action = "cannot make a file in memory";
  Descriptor file = checked(memfd_create("plaunch-pmix", MFD_CLOEXEC), action);
  errno = write_all(file.get(), {kLoaderStart, kLoaderEnd});
  if (errno != 0) throw_errno(action);
  return file;
}

}  // namespace plaunch
