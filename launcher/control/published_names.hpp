#pragma once

#include <functional>
#include <list>

#include "common/wire/message.hpp"

namespace plaunch {

/// The names that ranks have published, for all the jobs of one controller. It does no I/O.
///
/// A job finds its own names first, so that two runs of one program do not meet by chance.
class PublishedNames {
 public:
  /// A job is known by its first run.
  struct Caller {
    RunId job{};
    RunId run{};
    wire::Asker asker;
    Rank rank = 0;
  };

  /// What one job's names may take.
  static constexpr size_t kMostBytes = size_t{64} << 20;

  explicit PublishedNames(std::function<void(wire::ToJob)> send) : send_(std::move(send)) {}

  /// False, and nothing is done, if the job would be above its limit.
  [[nodiscard]] bool publish(const Caller& caller, const wire::Publish& call);
  void look_up(const Caller& caller, wire::Lookup call, Instant now);
  void unpublish(const Caller& caller, const wire::Unpublish& call);
  void forget(RunId job);
  void on_time(Instant now);
  Deadline deadline() const;

 private:
  struct Entry {
    wire::Name name;
    Caller publisher;
    bool until_read = false;
  };
  struct Waiting {
    Caller caller;
    Strings keys;
    Deadline due;
  };
  using Entries = std::multimap<std::string, Entry>;

  Entries::iterator find(const std::string& key, RunId job);
  Entries::iterator erase(Entries::iterator entry);
  /// False if a name is missing.
  bool try_to_answer(const Waiting& lookup);
  void answer(const Caller& caller, wire::MpiAnswer::Status status) {
    send_({caller.run, wire::MpiAnswer{caller.asker, status}});
  }

  std::function<void(wire::ToJob)> send_;
  Entries entries_;
  std::map<RunId, size_t> bytes_;  // by job
  std::list<Waiting> waiting_;
};

}  // namespace plaunch
