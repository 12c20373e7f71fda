#pragma once

#include <map>
#include <memory>

#include "common/wire/message.hpp"
#include "launcher/job/spawned_world.hpp"

namespace plaunch {

/// The tasks of a queue that have several ranks. Each is a Job of its own, and a run on the tree. Their
/// output and inspections are the queue's, and do not come here. It does no I/O.
class TaskWorlds {
 public:
  struct Handlers {
    std::function<void(RunId, wire::JobDown)> send;
    std::function<void(JobNotice)> notify;
    std::function<void(HostId, const std::string&)> log;
  };

  /// Of a task of which nothing is left.
  struct End {
    RunId world{};
    bool was_lost = false;  // the queue has written it off
    wire::RankExit exit;    // as if it were one process
    HostId host{};          // where it failed, if it did
  };

  /// `queue` is the run whose spec this is.
  TaskWorlds(Handlers handlers, RunId queue, const JobSpec& spec);
  TaskWorlds(const TaskWorlds&) = delete;
  ~TaskWorlds();

  void start(RunId world, const wire::Task& task, Placement placement, Instant now);
  void on_message(RunId world, wire::JobUp message, Instant now);
  void on_lost(const wire::HostLost& lost, Instant now);
  void on_head_lost();
  /// A Signal or an Inspect.
  void send_to_all(const wire::JobDown& message, Instant now);
  void finish(Instant now);
  void on_time(Instant now);
  std::vector<End> take_ended();

  std::optional<Rank> task_of(RunId world) const;
  std::optional<WorldPlace> find_world(const std::string& name_space) const;
  /// A host for each answer that an Inspect will get.
  std::vector<HostId> busy_hosts() const;
  bool empty() const { return worlds_.empty(); }
  bool is_swept() const;
  Deadline deadline() const { return deadlines_.empty() ? Deadline() : deadlines_.begin()->first; }

 private:
  class World;

  /// Every event for a world goes through here.
  void in_world(RunId run, const std::function<void(World&)>& event);
  void in_all(const std::function<void(World&)>& event);

  Handlers handlers_;
  RunId queue_;
  const JobSpec& spec_;
  std::map<RunId, std::unique_ptr<World>> worlds_;
  std::set<std::pair<Instant, RunId>> deadlines_;
  std::vector<End> ended_;
};

}  // namespace plaunch
