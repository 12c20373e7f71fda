#pragma once

#include <set>

#include "common/values/route.hpp"
#include "orted/process/reaper.hpp"
#include "orted/process/text_collector.hpp"

namespace plaunch {

/// The ssh of an inner host, which may be another release than the one that the route came from.
class InnerSsh {
 public:
  /// `answer` is what it said of itself.
  explicit InnerSsh(std::string_view answer);

  /// An ssh_config file that spells the route out, with the keys in `known_hosts` and no others. It is a file
  /// so that the values of SetEnv do not show in a command line.
  std::string configuration(const Route& route, const SshProfile& profile,
                            const std::string& known_hosts) const;

 private:
  std::string those_known(const Strings& algorithms) const;

  std::set<std::string, std::less<>> algorithms_;
  bool expands_variables_ = false;  // % tokens in the values of SetEnv
  bool takes_own_files_ = false;    // they may be in a shared home, and written for a newer release
};

/// Asks this host's ssh what it knows, once, and without connecting anywhere.
class InnerSshInquiry {
 public:
  InnerSshInquiry(EventLoop& loop, Reaper& reaper) : loop_(loop), reaper_(reaper) {}

  const std::optional<InnerSsh>& answer() const { return answer_; }
  /// Runs `then` when there is an answer, in place of any earlier one for `host`. Throws Error.
  void ask(HostId host, Callback then);

 private:
  EventLoop& loop_;
  Reaper& reaper_;
  std::optional<ChildProcess> process_;
  std::optional<TextCollector> output_;
  std::optional<InnerSsh> answer_;
  std::map<HostId, Callback> waiting_;
};

}  // namespace plaunch
