#include "launcher/ssh/known_hosts.hpp"

#include <cstdlib>

#include "common/sys/crypto.hpp"

using namespace plaunch;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  KnownHosts known;
  known.add_file({data, size});
  for (const auto& keys : known.keys_for({"n1", "[n1]:2222", ""})) {
    for (const KnownKey& key : keys) {
      if (ssh_key_type(key.blob).empty()) std::abort();
    }
  }
  return 0;
}
