#pragma once

#include "orted/relay/fence_merger.hpp"
#include "orted/relay/output_mux.hpp"
#include "orted/relay/slowest_reader.hpp"
#include "orted/tree/tree.hpp"

namespace plaunch {

/// One run's traffic through one daemon, from Prepare to Done. It does no I/O.
///
/// Going down, a message is split among the branches that it concerns. Going up, like messages are merged,
/// and a failure goes at once. The run has credit of its own on every link, so it stalls no other.
class Relay {
 public:
  /// No action may call back into the relay.
  class Actions {
   public:
    virtual ~Actions() = default;
    virtual void to_parent(wire::FromJob message) = 0;
    virtual void to_children(std::span<const HostId> children, wire::ToJob message) = 0;
    virtual void to_ranks(wire::ToJob message) = 0;
  };

  Relay(Actions& actions, const Tree& tree, RunId run, wire::Prepare prepare);
  Relay(const Relay&) = delete;

  void from_parent(wire::JobDown message);
  void from_branch(Branch branch, wire::JobUp message, Instant now);
  void on_child_added(HostId child);
  void on_child_removed(HostId child);
  void on_hosts_gone(const std::vector<HostId>& hosts, Instant now);
  /// Starts to end the ranks on this host.
  void end_own_ranks();
  /// Nobody listens any more: ends the ranks on this host, and drops what they say.
  void abandon();
  /// Ends every event, and sends what is due.
  void advance(Instant now);

  Deadline deadline() const;
  bool is_done() const { return is_done_; }
  /// How long its processes here and below may take to end.
  Millis grace() const { return has_had_tasks_ ? grace_ : 0ms; }
  uint64_t waiting_output() const { return output_.waiting_bytes(); }

 private:
  std::optional<Branch> branch_toward(HostId host) const;
  void open(Branch branch);
  /// False if it was not open.
  bool close(Branch branch);
  void to_branch(Branch branch, wire::JobDown message);
  template <class Test>
  void to_branches(wire::JobDown message, const Test& is_wanted);
  void to_all(wire::JobDown message);
  void to_parent(wire::JobUp message) { actions_.to_parent({run_, std::move(message)}); }
  void start(wire::Start start);
  void run_tasks(wire::RunTasks run);
  void route(wire::PeerData peer);
  void merge(const wire::Fence& fence);
  void on_consumed(Branch branch, const wire::Consumed& consumed);
  void send_batches(bool all, Instant now);
  void begin_feed(wire::Feed feed);
  void on_answer(HostId host);
  SlowestReader& readers_of(wire::Feed feed) { return readers_.at(static_cast<size_t>(feed)); }

  Actions& actions_;
  const Tree& tree_;
  RunId run_;
  Millis grace_;
  uint64_t
      most_held_output_;  // well under half a window, so that holding it never starves the link of credit
  bool is_queue_;
  bool is_asked_twice_;
  size_t planned_children_ = 0;
  uint32_t child_window_ = 0;  // for the next that is opened
  std::optional<wire::Prepare> for_late_children_;
  std::set<Branch> branches_;  // those that are not done
  std::set<Branch> swept_;     // of those
  OutputMux output_;
  FenceMerger fences_;
  HostId first_planned_{};  // a failure must name a host of the plan, or it is only a warning
  std::array<SlowestReader, wire::kFeeds> readers_;
  wire::Wanted wanted_;  // until Consumed follows it
  bool has_refused_fence_ = false;
  bool has_files_ = false;
  bool is_interactive_ = false;  // it has had input, so someone may wait for each answer
  bool has_had_tasks_ = false;
  bool layout_wanted_ = false;
  std::set<std::pair<uint32_t, bool>> mpi_waits_;

  wire::Batch<wire::Ready> ready_;
  wire::Batch<wire::Examined> examined_;
  wire::Batch<wire::Started> started_;
  wire::Batch<wire::Outputs> outputs_;
  wire::Batch<wire::Exits> exits_;
  std::set<HostId> unready_;
  std::set<HostId> answered_;  // kept only if they will be asked again
  size_t unstarted_ = 0;
  size_t running_ = 0;
  std::vector<wire::Output> released_;  // by the mux, during this event
  uint64_t held_output_ = 0;

  bool is_finishing_ = false;
  bool is_abandoned_ = false;
  bool is_swept_ = false;
  bool is_done_ = false;
};

}  // namespace plaunch
