#pragma once

#include "launcher/client/wording.hpp"
#include "tests/sim/fake_folder.hpp"
#include "tests/sim/stage.hpp"

namespace plaunch::sim {

/// Stands in for JobClient: it submits one job over a real link, reads its output slowly and feeds it.
class SimClient {
 public:
  SimClient(Stage& stage, size_t index, const Hosts& hosts);

  /// Returns the controller's end of the link.
  std::shared_ptr<LinkEnd> connect(Process& controller);
  void interrupt(int signal);
  void die();

  /// `last_run` is what became of that run on the hosts.
  void check_output(const RunTruth& last_run) const;
  /// It has been told the end, has lost its controller, or is dead.
  bool is_finished() const { return is_finished_; }
  const std::optional<int>& status() const { return status_; }
  const std::string& error() const { return error_; }
  const JobShape& shape() const { return shape_; }
  bool was_refused() const { return was_refused_; }

 private:
  void send(const protocol::Request& request) { link_->send(wire::to_frame(request)); }
  void on_event(protocol::Event event);
  void on_output(const wire::Output& output);
  void provide(wire::Feed feed);
  void on_run_ended(const protocol::RunEnded& ended);
  void finish();

  Stage& stage_;
  size_t index_;
  const JobShape& shape_;
  const Hosts& hosts_;
  protocol::Submit request_;
  Process process_{.is_head = true};
  std::shared_ptr<LinkEnd> link_;
  std::map<Rank, std::string> received_;  // in the last run
  std::optional<Rank> cut_line_of_;
  uint64_t unwritten_ = 0;
  size_t input_sent_ = 0;
  uint32_t pieces_sent_ = 0;
  FakeFolder folder_;
  std::optional<int> status_;
  std::string error_;
  bool was_refused_ = false;
  bool is_finished_ = false;
};

}  // namespace plaunch::sim
