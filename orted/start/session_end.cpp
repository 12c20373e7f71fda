#include "orted/start/session_end.hpp"

#include <cstdint>
#include <string>
#include <string_view>

namespace plaunch {
namespace {

using Kind = AttemptFailure::Kind;

std::string with_words(std::string_view text, std::string_view words) {
  return formatted("{}{}{}", text, words.empty() ? "" : "; it last said: ", words);
}

}  // namespace

std::string explain_loss(const SessionEnd& end) {
  if (end.daemon_ended) return end.last_words.empty() ? "its daemon ended without a word" : end.last_words;
  if (!end.broken.empty()) return "the connection broke: " + end.broken;
  if (!end.result.empty()) return with_words("its daemon " + end.result, end.last_words);
  return with_words(end.by_command
                        ? "the session ended with no exit status, as when sshd's ChannelTimeout "
                          "closes it, ssh's ServerAliveInterval gives up, or the daemon is killed"
                        : "its sshd closed the session while the daemon still ran, as ChannelTimeout "
                          "does; a shorter --heartbeat-timeout keeps the session busy",
                    end.last_words);
}

AttemptFailure explain_short_login(const SessionEnd& end, std::string_view printed) {
  if (!end.broken.empty()) return explain_failed_start(end);
  const std::string_view said = end.last_words.empty() ? printed : end.last_words;
  const std::string_view result = end.result.empty() ? std::string_view("ended") : end.result;
  if (said.empty()) {
    return {Kind::fatal,
            formatted("the daemon did not start: the login {} in silence, before it ran our "
                      "command; look for 'exit' in a login script such as ~/.bashrc, or else for "
                      "ForceCommand",
                      result)};
  }
  return {Kind::fatal,
          formatted("the daemon did not start: {} (the login said this and {}, in place of running "
                    "our command; look for ForceCommand, command= in authorized_keys, or a login "
                    "script that exits)",
                    said, result)};
}

AttemptFailure explain_failed_start(const SessionEnd& end) {
  const bool has_only_words = end.broken.empty() && !end.last_words.empty();
  return {Kind::bad_daemon,
          "the daemon did not start: " + (has_only_words ? end.last_words : explain_loss(end))};
}

AttemptFailure not_an_sshd(uint16_t port, std::string_view said) {
  return {Kind::fatal, with_words(formatted("what listens on port {} is not an sshd", port), said)};
}

AttemptFailure hung_up_early(uint16_t port, std::string_view said) {
  AttemptFailure failure{Kind::dropped,
                         formatted("sshd on port {} hung up before the key exchange ended", port)};
  if (said.empty()) {
    failure.advice = "it does so above MaxStartups, and as a penalty for failed logins (PerSourcePenalties)";
  } else if (contains(said, "Not allowed at this time")) {
    failure.advice = formatted(
        "it said '{}': this address has a penalty for failed logins (PerSourcePenalties), which runs out "
        "within 10 minutes by default, or sshd is above MaxStartups",
        said);
  } else if (contains(said, "MaxStartups")) {
    failure.advice = formatted("it said '{}'", said);
  } else {
    return not_an_sshd(port, said);
  }
  return failure;
}

}  // namespace plaunch
