// ccache:disable, since it does not see that the included program has changed.
#include "orted/pmi/loader_image.hpp"

asm(".pushsection .rodata.pmix_loader, \"a\"\n"
    "kLoaderStart: .incbin \"" PLAUNCH_LOADER
    "\"\n"
    "kLoaderEnd: .popsection");
extern "C" [[gnu::visibility("hidden")]] const char kLoaderStart[], kLoaderEnd[];

namespace plaunch {

Descriptor open_pmix_loader() { return make_memory_file("plaunch-pmix", {kLoaderStart, kLoaderEnd}); }

}  // namespace plaunch
