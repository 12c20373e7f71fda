#include "launcher/hosts/hostfile.hpp"

#include <cstdlib>

#include "common/sys/text_file.hpp"
#include "common/values/error.hpp"
#include "tests/fuzz/small_ranges.hpp"

using namespace plaunch;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    const std::string text = decode_text({data, size});
    if (would_be_slow(text)) return 0;
    for (const Host& host : parse_hostfile(text, "file").hosts) {
      // Names go to ssh as arguments.
      if (host.name.empty() || host.name[0] == '-' ||
          host.name.find_first_of(" \n;$`'\"") != std::string::npos)
        std::abort();
    }
  } catch (const Error&) {
  }
  return 0;
}
