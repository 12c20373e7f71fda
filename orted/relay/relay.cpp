#include "orted/relay/relay.hpp"

#include <csignal>

#include "common/values/error.hpp"
#include "common/values/overloaded.hpp"

namespace plaunch {
namespace {

using namespace wire;

constexpr size_t kOutputBudget = size_t{16} * 1024 * 1024;
constexpr size_t kSmallestWindow = size_t{8} * 1024;
constexpr Millis kAnswerHold = 250ms;
constexpr Millis kExitHold = 50ms;
// Short, since a person may be waiting for it.
constexpr Millis kOutputHold = 5ms;

uint32_t window_among(size_t children) {
  return static_cast<uint32_t>(
      std::clamp<size_t>(kOutputBudget / std::max<size_t>(children, 1), kSmallestWindow, kLocalWindow));
}

}  // namespace

Relay::Relay(Actions& actions, const Tree& tree, RunId run, Prepare prepare)
    : actions_(actions),
      tree_(tree),
      run_(run),
      grace_(prepare.job.grace),
      most_held_output_(prepare.output_window / 4),
      is_queue_(prepare.job.is_queue),
      is_asked_twice_(prepare.job.is_checked_twice() || prepare.job.is_check),
      output_(prepare.output_window, {[this](Output output) { released_.push_back(std::move(output)); },
                                      [this](Branch branch, Credit credit) { to_branch(branch, credit); }}),
      ready_(kAnswerHold),
      examined_(kAnswerHold),
      started_(kAnswerHold),
      outputs_(kOutputHold),
      exits_(kExitHold) {
  const std::optional<std::vector<HostId>> hosts = std::exchange(prepare.hosts, std::nullopt);
  const std::optional<HostId> self = tree.setup().self;
  std::map<HostId, std::vector<HostId>> shares;
  for (const HostId host : hosts.value_or(std::vector<HostId>())) {
    if (const auto child = tree.child_toward(host)) shares[*child].push_back(host);
  }
  const std::vector<HostId> children = hosts ? std::vector<HostId>() : tree.children();
  const size_t expected = std::min<size_t>(tree.most_children(), tree.setup().options.radix);
  planned_children_ = hosts ? shares.size() : std::max(children.size(), expected);
  child_window_ = window_among(planned_children_);
  const bool is_leaf = !tree.setup().is_head && tree.most_children() == 0;
  Prepare for_children{is_leaf ? JobDescription() : prepare.job, {}, child_window_, prepare.first_host};
  for_children.job.launcher.environment.clear();

  if (hosts) {
    for (auto& [child, share] : shares) {
      open({child});
      unready_.insert(share.begin(), share.end());
      for_children.hosts = std::move(share);
      to_branch({child}, for_children);
    }
  } else {
    for (const HostId child : children) open({child});
    unready_ = tree.hosts_below();
    to_all(for_children);
    for_late_children_ = std::move(for_children);
  }
  if (!self || (hosts && std::ranges::count(*hosts, *self) == 0)) return;
  open(kOwnRanks);
  unready_.insert(*self);
  to_branch(kOwnRanks, std::move(prepare));
}

void Relay::open(Branch branch) {
  branches_.insert(branch);
  output_.add_source(branch, branch.child ? child_window_ : kLocalWindow);
}

bool Relay::close(Branch branch) {
  swept_.erase(branch);
  return branches_.erase(branch) > 0;
}

std::optional<Branch> Relay::branch_toward(HostId host) const {
  if (host == tree_.setup().self) return kOwnRanks;
  const auto child = tree_.child_toward(host);
  return child ? std::optional(Branch{child}) : std::nullopt;
}

void Relay::to_branch(Branch branch, JobDown message) {
  if (!branches_.contains(branch)) return;
  if (!branch.child) return actions_.to_ranks({run_, std::move(message)});
  actions_.to_children({&*branch.child, 1}, {run_, std::move(message)});
}

template <class Test>
void Relay::to_branches(JobDown message, const Test& is_wanted) {
  std::vector<HostId> children;
  for (const Branch branch : branches_) {
    if (branch.child && is_wanted(branch)) children.push_back(*branch.child);
  }
  if (!branches_.contains(kOwnRanks) || !is_wanted(kOwnRanks)) {
    if (!children.empty()) actions_.to_children(children, {run_, std::move(message)});
    return;
  }
  if (!children.empty()) actions_.to_children(children, {run_, message});
  to_branch(kOwnRanks, std::move(message));
}

void Relay::to_all(JobDown message) {
  to_branches(std::move(message), [](Branch) { return true; });
}

void Relay::from_parent(JobDown message) {
  if (is_abandoned_) return;
  const auto to_readers = [&](Feed feed) {
    to_branches(std::move(message), [&](Branch branch) { return readers_of(feed).has(branch); });
  };
  const auto ask_again = [&] {
    for_late_children_.reset();
    unready_.merge(answered_);
    to_all(std::move(message));
  };
  match(
      message, [](const Prepare&) {},
      [&](FilePiece& piece) {
        if (!std::exchange(has_files_, true)) begin_feed(Feed::files);
        to_all(std::move(piece));
      },
      [&](BeginCopy& copy) {
        begin_feed(copy.feed);
        to_all(std::move(copy));
      },
      [&](const CopyPiece& piece) { to_readers(piece.feed); },
      [&](Pull& pull) {
        if (const auto branch = branch_toward(pull.host)) to_branch(*branch, std::move(pull));
      },
      [&](Recheck) { ask_again(); }, [&](const Examine&) { ask_again(); },
      [&](Start& seats) { start(std::move(seats)); }, [&](RunTasks& run) { run_tasks(std::move(run)); },
      [&](const Input& input) {
        is_interactive_ = is_interactive_ || !input.data.empty();
        to_readers(Feed::input);
      },
      [&](Resize) { to_readers(Feed::input); }, [&](Signal signal) { to_all(signal); },
      [&](Inspect inspect) { to_all(inspect); }, [&](Credit credit) { output_.grant(credit.amount); },
      [&](Layout& layout) { to_all(std::move(layout)); }, [&](FenceDone& done) { to_all(std::move(done)); },
      [&](PeerData& peer) {
        if (const auto branch = branch_toward(peer.to)) to_branch(*branch, std::move(peer));
      },
      [&](MpiAnswer& answer) {
        if (const auto branch = branch_toward(answer.asker.host)) to_branch(*branch, std::move(answer));
      },
      [&](SharedAnswer& shared) {
        std::set<std::optional<Branch>> wanted;
        for (const Asker& asker : shared.askers) wanted.insert(branch_toward(asker.host));
        to_branches(std::move(message), [&](Branch branch) { return wanted.contains(branch); });
      },
      [&](RanksDied& died) { to_all(std::move(died)); },
      [&](Finish finish) {
        is_finishing_ = true;
        for_late_children_.reset();
        to_all(finish);
      });
}

void Relay::begin_feed(Feed feed) {
  for_late_children_.reset();
  for (const Branch branch : branches_) readers_of(feed).add(branch);
  if (branches_.empty()) to_parent(Consumed{feed});
}

void Relay::on_answer(HostId host) {
  unready_.erase(host);
  if (is_asked_twice_) answered_.insert(host);
}

void Relay::start(Start start) {
  for_late_children_.reset();
  std::vector<HostPlan> plans = std::exchange(start.hosts, {});
  unstarted_ = plans.size();
  if (!plans.empty()) first_planned_ = plans.front().host;
  fences_ = FenceMerger(static_cast<uint32_t>(plans.size()));
  std::map<Branch, Start> parts;
  for (HostPlan& plan : plans) {
    const auto branch = branch_toward(plan.host);
    if (!branch) continue;
    if (std::ranges::any_of(plan.seats, &Seat::reads_stdin)) readers_of(Feed::input).add(*branch);
    parts.try_emplace(*branch, start).first->second.hosts.push_back(std::move(plan));
  }
  for (auto& [branch, part] : parts) to_branch(branch, std::move(part));
}

void Relay::run_tasks(RunTasks run) {
  running_ += run.tasks.size();
  has_had_tasks_ = true;
  std::map<Branch, RunTasks> parts;
  for (Task& task : run.tasks) {
    if (const auto branch = branch_toward(task.host)) parts[*branch].tasks.push_back(std::move(task));
  }
  for (auto& [branch, part] : parts) to_branch(branch, std::move(part));
}

void Relay::from_branch(Branch branch, JobUp message, Instant now) {
  if (!branches_.contains(branch)) return;
  const auto at_once = [&] {
    send_batches(true, now);
    if (!is_abandoned_) to_parent(std::move(message));
  };
  match(
      message,
      [&](Ready& ready) {
        for (const Ready::Group& group : ready.groups) {
          for (const Ready::Member& member : group.members) on_answer(member.host);
        }
        ready_.add(std::move(ready), now);
      },
      [&](Examined& examined) {
        for (const Examined::Member& member : examined.members) on_answer(member.host);
        examined_.add(std::move(examined), now);
      },
      [&](const Consumed& consumed) { on_consumed(branch, consumed); },
      [&](const Wanted& wanted) { wire::merge(wanted_, wanted); }, [&](const Pulled&) { at_once(); },
      [&](Started started) {
        unstarted_ -= std::min<size_t>(unstarted_, started.hosts);
        started_.add(started, now);
      },
      [&](Outputs& outputs) {
        for (Output& output : outputs.pieces) {
          // Nobody will read it, but ranks that are saving their work must not block on it.
          if (is_abandoned_) to_branch(branch, Credit{cost_of(output)});
          if (!is_abandoned_) output_.push(branch, std::move(output));
        }
      },
      [&](Exits& exits) {
        running_ -= std::min(running_, exits.ranks.size());
        // A queue has a task waiting for the seat.
        const bool is_urgent = is_queue_ || std::ranges::any_of(exits.ranks, &RankExit::is_failure);
        exits_.add(std::move(exits), now);
        if (is_urgent) send_batches(true, now);
      },
      [&](Activity) { at_once(); }, [&](const JobFailure&) { at_once(); }, [&](const Warning&) { at_once(); },
      [&](const JobLog&) { at_once(); }, [&](const Inspection&) { at_once(); },
      [&](LayoutWanted) {
        if (!std::exchange(layout_wanted_, true)) at_once();
      },
      [&](MpiWaiting waiting) {
        if (mpi_waits_.emplace(waiting.session, waiting.by_pmix).second) at_once();
      },
      [&](const Fence& fence) { merge(fence); },
      [&](PeerData& peer) {
        if (peer.is_for_controller) return at_once();
        route(std::move(peer));
      },
      [&](const MpiRequest&) { at_once(); }, [&](Swept) { swept_.insert(branch); },
      [&](Done) { close(branch); });
}

void Relay::route(PeerData peer) {
  if (const auto branch = branch_toward(peer.to)) return to_branch(*branch, std::move(peer));
  if (!tree_.setup().is_head && !is_abandoned_) to_parent(std::move(peer));
}

void Relay::merge(const Fence& fence) {
  if (has_refused_fence_) return;
  if (!fences_.has_room_for(fence)) {
    has_refused_fence_ = true;
    const Fault fault{.kind = Fault::Kind::too_much_fence_data, .limit = kMostFenceData};
    if (!is_abandoned_) to_parent(JobFailure{first_planned_, {}, exit_status::kOwnFailure, fault});
    return;
  }
  std::optional<Fence> merged = fences_.add(fence);
  if (!merged || is_abandoned_) return;
  if (tree_.setup().is_head) return to_all(FenceDone{std::move(merged->key), std::move(merged->data)});
  to_parent(std::move(*merged));
}

void Relay::on_consumed(Branch branch, const Consumed& consumed) {
  SlowestReader& readers = readers_of(consumed.feed);
  if (!readers.update(branch, consumed.total) || is_abandoned_) return;
  if (!wanted_.files.empty()) to_parent(std::exchange(wanted_, {}));
  to_parent(Consumed{consumed.feed, readers.total()});
}

void Relay::on_child_added(HostId child) {
  if (!for_late_children_) return;
  // Any number of hosts may be handed back to the head daemon. Those share a second budget.
  if (branches_.size() - branches_.count(kOwnRanks) >= planned_children_)
    for_late_children_->output_window = child_window_ = window_among(tree_.most_children());
  open({child});
  to_branch({child}, *for_late_children_);
}

void Relay::on_child_removed(HostId child) {
  const Branch branch{child};
  if (!close(branch)) return;
  output_.close_source(branch);
  for (const Feed feed : {Feed::files, Feed::input, Feed::shipped, Feed::carried})
    on_consumed(branch, {feed});
}

void Relay::on_hosts_gone(const std::vector<HostId>& hosts, Instant now) {
  // What they said before they went must arrive before the news.
  send_batches(true, now);
  for (const HostId host : hosts) {
    unready_.erase(host);
    answered_.erase(host);
  }
}

void Relay::end_own_ranks() { to_branch(kOwnRanks, Signal{SIGTERM, true}); }

void Relay::abandon() {
  is_abandoned_ = true;
  for_late_children_.reset();
  std::erase_if(branches_, [](Branch branch) { return branch.child.has_value(); });
  // Whatever waits in the mux will never be repaid by the parent.
  to_branch(kOwnRanks, Credit{kLocalWindow});
  end_own_ranks();
  to_branch(kOwnRanks, Finish{});
}

void Relay::send_batches(bool all, Instant now) {
  for (const Output& output : released_) held_output_ += cost_of(output);
  if (!released_.empty()) outputs_.add({std::exchange(released_, {})}, now);
  // The head daemon cannot tell which hosts are still to come.
  const bool has_answers = all || tree_.setup().is_head || unready_.empty();
  // With one branch there is nothing to merge, but a rank's last line may share a packet with its exit.
  const bool is_alone = branches_.size() <= 1 && branches_.contains(kOwnRanks) && unready_.empty();
  auto exits = exits_.take(all || is_alone || running_ == 0, now);
  auto outputs = outputs_.take(all || exits || is_interactive_ || held_output_ > most_held_output_, now);
  if (outputs) held_output_ = 0;
  const auto send = [this](auto&& message) {
    if (message && !is_abandoned_) to_parent(std::move(*message));
  };
  send(ready_.take(has_answers, now));
  send(examined_.take(has_answers, now));
  send(started_.take(all || is_alone || unstarted_ == 0 || exits, now));
  send(outputs);
  send(exits);
}

void Relay::advance(Instant now) {
  if (is_done_) return;
  // Hosts may be done before Finish. Only the controller must have said it before it hears Done.
  const bool may_end = is_finishing_ || (has_had_tasks_ && !tree_.setup().is_head);
  is_done_ = branches_.empty() && (is_abandoned_ || (may_end && output_.empty()));
  const bool is_newly_swept = is_finishing_ && !is_swept_ && swept_.size() == branches_.size();
  is_swept_ = is_swept_ || is_newly_swept;
  send_batches(is_done_ || is_newly_swept, now);
  if (is_abandoned_) return;
  if (is_done_) return to_parent(Done{});
  if (is_newly_swept) to_parent(Swept{});
}

Deadline Relay::deadline() const {
  return earliest(
      {ready_.deadline(), examined_.deadline(), started_.deadline(), outputs_.deadline(), exits_.deadline()});
}

}  // namespace plaunch
