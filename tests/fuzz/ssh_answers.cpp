// What an agent answers, and what a server calls itself.

#include <cstddef>
#include <string_view>

#include "common/values/error.hpp"
#include "orted/start/penalties.hpp"
#include "orted/start/ssh_agent.hpp"

using namespace plaunch;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view input(data, size);
  Penalties::are_given_by(input);
  try {
    if (input.starts_with('\x0c')) {
      parse_agent_keys(input);
    } else {
      parse_agent_signature(input);
    }
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
