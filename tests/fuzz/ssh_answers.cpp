// What an agent answers, what a server calls itself, and what a login says before its daemon runs.

#include <cstddef>
#include <string_view>

#include "common/values/error.hpp"
#include "orted/start/bootstrap.hpp"
#include "orted/start/penalties.hpp"
#include "orted/start/session_end.hpp"
#include "orted/start/ssh_agent.hpp"
#include "tests/fuzz/support.hpp"

using namespace plaunch;

namespace {

class DeafLink final : public Link {
  void write(std::string_view) override {}
  size_t backlog() const override { return 0; }
};

void try_login(std::string_view text) {
  static const DaemonImage image("fuzz");
  static const SpawnOptions options;
  EventLoop loop;
  DeafLink link;
  Bootstrap bootstrap(loop, link, image, options, {});
  for (const std::string_view line : split(text, '\n')) {
    const Bootstrap::Outcome outcome = bootstrap.on_line(std::string(line));
    require(!outcome.failure || (!outcome.greeted && !outcome.wants_upload));
  }
  const SessionEnd end{.result = "exited with status 1", .last_words = std::string(text)};
  require(!explain_loss(end).empty() && !explain_short_login(end, text).cause.empty() &&
          !explain_failed_start(end).cause.empty() && !not_an_sshd(22, text).cause.empty() &&
          !hung_up_early(22, text).cause.empty());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view input(data, size);
  Penalties::are_given_by(input);
  try_login(input);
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
