// The part of Job that checks its hosts and gets its files to them.

#include "common/values/error.hpp"
#include "launcher/job/job.hpp"

namespace plaunch {

using namespace wire;

void Job::check_hosts(Instant now) {
  if (auto refusal = checks_.refusal(placement_.plan)) {
    // Only the spares can tell whether the hosts or the job is at fault.
    if (skips_bad_hosts_ && (checks_.expect(placement_.spares) || gives_up_unfit_hosts(now))) return;
    failures_.add(refusal->status, std::move(refusal->cause), false);
    return finish(now);
  }
  auto at_home = checks_.hosts_at_home(placement_.plan);
  if (at_home && staged_ == Staged::nothing) notify(std::move(*at_home));
  phase_ = Phase::staging;
}

bool Job::gives_up_unfit_hosts(Instant now) {
  unfit_ = checks_.unfit(placement_.plan, placement_.spares);
  if (unfit_.empty()) return false;
  lost_its_place_ = true;
  finish(now);
  return true;
}

void Job::stage(Instant now) {
  if (copy_ && copy_->is_done()) copy_.reset();
  if (staged_ == Staged::nothing) {
    staged_ = Staged::copies;
    if (placement_.needs_shipping) begin_copy(Feed::shipped);
  }
  while (!copy_ && sources_begun_ < placement_.carries_from.size()) {
    ++sources_begun_;
    begin_copy(Feed::carried);
  }
  if (copy_) {
    while (auto request = copy_->asks()) {
      if (request->feed == Feed::shipped) actions_.tell(*request);
      if (request->feed == Feed::carried) send(Pull{source(), spec_.carried, request->wanted});
    }
    return;
  }
  if (std::exchange(staged_, Staged::rechecked) == Staged::copies && spec_.description.is_checked_twice()) {
    phase_ = Phase::preparing;
    checks_.forget_answers();
    checks_.expect(placement_.plan);
    return send(Recheck{});
  }
  if (spec_.has_files && files_.asks()) actions_.tell(WantsData{Feed::files});
  if (!spec_.has_files || files_.is_drained()) start(now);
}

void Job::begin_copy(Feed feed) {
  // A spare that has the folder already gets the same version as the others, and starts at once.
  std::vector<HostId> hosts = feed == Feed::shipped ? placement_.spares : std::vector<HostId>();
  for (const NodePlan& node : placement_.plan.nodes) {
    if (feed == Feed::shipped || node.host != source()) hosts.push_back(node.host);
  }
  if (hosts.empty()) return;
  copy_.emplace(feed);
  send(BeginCopy{feed, std::move(hosts)});
}

bool Job::copies_with(const std::set<HostId>& hosts) const {
  if (started_at_ || staged_ == Staged::rechecked) return false;
  const auto is_among_them = [&](HostId host) { return hosts.contains(host); };
  // A spare may be the one that writes for all the hosts with its home.
  return std::ranges::any_of(placement_.carries_from, is_among_them) ||
         (placement_.needs_shipping && std::ranges::any_of(placement_.spares, is_among_them));
}

void Job::on_shipped_piece(FolderPiece piece, Instant now) {
  if (phase_ == Phase::staging && copy_ && copy_->feed() == Feed::shipped && copy_->on_piece(piece))
    send(CopyPiece{Feed::shipped, std::move(piece)});
  advance(now);
}

void Job::on_carried_piece(Pulled pulled, Instant now) {
  if (phase_ != Phase::staging || !copy_ || copy_->feed() != Feed::carried || pulled.host != source()) return;
  if (pulled.fault) failed_sources_.push_back(pulled.host);
  if (pulled.fault) return on_failure({pulled.host, {}, exit_status::kOwnFailure, *pulled.fault}, now);
  if (!copy_->on_piece(pulled.piece)) return;
  if (pulled.piece.ends_list && copy_->is_empty()) notify(NothingToCarry{pulled.host});
  send(CopyPiece{Feed::carried, std::move(pulled.piece)});
}

void Job::on_file_piece(std::optional<FilePiece> piece, Instant now) {
  const bool was_wanted = files_.on_piece(piece ? piece->data.size() + 1 : 0, !piece);
  if (was_wanted && piece && phase_ == Phase::staging) send(std::move(*piece));
  advance(now);
}

}  // namespace plaunch
