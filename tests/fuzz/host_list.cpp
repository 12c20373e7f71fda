#include <cstdlib>

#include "common/values/error.hpp"
#include "launcher/hosts/host_names.hpp"
#include "launcher/hosts/host_table.hpp"
#include "tests/fuzz/small_ranges.hpp"

using namespace plaunch;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  if (would_be_slow({data, size})) return 0;
  try {
    Strings names;
    for (const Host& host : parse_host_lists({std::string(data, size)}).hosts) names.push_back(host.name);
    if (fold_host_names(names).empty()) std::abort();
  } catch (const Error&) {
  }
  return 0;
}
