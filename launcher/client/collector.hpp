#pragma once

#include <map>
#include <set>

#include "common/sys/worker.hpp"
#include "launcher/client/collected_folder.hpp"
#include "launcher/client/wording.hpp"

namespace plaunch {

/// Writes the files of --collect, off the loop.
class Collector {
 public:
  struct Handlers {
    std::function<void(protocol::Collected)> answer;
    std::function<void(const std::string&)> fail;
    Callback idle;
  };

  Collector(EventLoop& loop, std::string folder, const HostNames& names, Handlers handlers);

  void take(wire::Pulled pulled);
  /// Removes the files that are unfinished.
  void close();
  /// Fails from here on, if `stuck` is its thread.
  void give_up_on(std::thread::id stuck);

  bool is_idle() const { return !worker_ || worker_->is_idle(); }
  /// Some host has sent its whole list, and none had anything in it.
  bool has_found_nothing() const { return has_list_ && !has_entries_; }

 private:
  using Folders = std::map<HostId, CollectedFolder>;

  void run(std::function<void(Folders&)> work, const Worker::Done& done);

  std::string folder_;
  const HostNames& names_;
  Handlers handlers_;
  std::optional<Worker> worker_;
  std::shared_ptr<Folders> folders_ = std::make_shared<Folders>();  // only the worker touches them
  std::multiset<HostId> unanswered_;
  std::set<HostId> failed_;
  bool has_list_ = false;
  bool has_entries_ = false;
};

}  // namespace plaunch
