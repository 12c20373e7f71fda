#pragma once

#include <list>
#include <map>

#include "common/sys/worker.hpp"
#include "common/wire/greeting.hpp"
#include "common/wire/message.hpp"
#include "orted/process/reaper.hpp"
#include "orted/process/text_collector.hpp"

namespace plaunch {

/// In the head daemon: has srun start a waiting daemon on each node, and learns where they listen.
class SlurmStarter {
 public:
  struct Result {
    std::vector<Route> routes;  // with address and port filled in
    std::vector<wire::HostFailed> failures;
  };

  SlurmStarter(EventLoop& loop, Reaper& reaper, const wire::Setup& setup, const std::vector<Route>& routes,
               std::string secret, std::function<void(Result)> on_done);
  ~SlurmStarter();

  /// It has answered, and its sruns have ended.
  bool is_spent() const;
  bool is_closed() const { return is_closed_; }
  /// Lets daemons that were never dialled go, and calls back once srun has ended, or after a moment.
  void close(Callback on_closed);

 private:
  struct Srun;

  void start(const wire::SlurmStep& step, bool broadcast, bool is_last_way);
  void on_line(Srun& srun, const std::string& line);
  void on_end(Srun& srun, int status);
  void fail_waiting(const Strings& nodes, const std::string& cause);
  void fail_all(const Fault& fault);
  void time_out(Millis timeout);
  void settle();

  EventLoop& loop_;
  Reaper& reaper_;
  std::string daemon_path_;
  std::string broadcast_path_;
  std::string secret_;
  std::function<void(Result)> on_done_;
  Callback on_closed_;
  bool is_closed_ = false;
  std::map<std::string, Route, std::less<>> waiting_;
  Result result_;
  std::list<Srun> sruns_;
  ProcessSpec srun_program_;
  Worker finder_;
  Timer deadline_;
  Timer settle_soon_;
};

}  // namespace plaunch
