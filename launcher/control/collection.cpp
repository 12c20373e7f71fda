#include "launcher/control/collection.hpp"

namespace plaunch {

using namespace wire;

Collection::Collection(Send send, RunId run, JobDescription job, std::vector<HostId> hosts, Strings patterns,
                       std::function<void(Pulled)> deliver)
    : Errand(std::move(send), run, std::move(job), std::move(hosts)),
      patterns_(std::move(patterns)),
      deliver_(std::move(deliver)),
      waiting_(this->hosts().begin(), this->hosts().end()) {
  go_on();
}

void Collection::go_on() {
  for (; !waiting_.empty() && sources_.size() < kMostHosts; waiting_.pop_front()) {
    sources_[waiting_.front()];
    for (size_t piece = 0; piece < kPiecesAhead; ++piece) send(Pull{waiting_.front(), patterns_});
  }
  if (sources_.empty()) finish();
}

void Collection::receive(JobUp message) {
  auto* pulled = std::get_if<Pulled>(&message);
  if (pulled == nullptr) return;
  const auto found = sources_.find(pulled->host);
  if (found == sources_.end()) return;
  if (pulled->fault && !pulled->piece.is_last) return on_fault(pulled->host, *pulled->fault);
  has_failed_ = has_failed_ || pulled->fault;
  Source& source = found->second;
  ++source.unwritten;
  source.has_sent_all = pulled->piece.is_last;
  source.progress = {{}, pulled->piece.bytes_sent, pulled->piece.bytes_in_all};
  deliver_(std::move(*pulled));
}

void Collection::on_written(HostId host, bool has_failed) {
  has_failed_ = has_failed_ || has_failed;
  const auto found = sources_.find(host);
  if (found == sources_.end()) return;
  Source& source = found->second;
  --source.unwritten;
  if (has_failed || (source.has_sent_all && source.unwritten == 0)) return retire(host);
  if (!source.has_sent_all) send(Pull{host, patterns_});
}

void Collection::on_fault(HostId host, const Fault& fault) {
  const auto source = sources_.find(host);
  if (source != sources_.end() ? source->second.has_sent_all : std::erase(waiting_, host) == 0) return;
  has_failed_ = true;
  deliver_({host, {}, fault});
  retire(host);
}

void Collection::retire(HostId host) {
  if (const auto source = sources_.extract(host)) bytes_done_ += source.mapped().progress.bytes_sent;
  go_on();
}

Copying Collection::progress() const {
  Copying all{Copying::Kind::collect, bytes_done_, bytes_done_};
  for (const auto& entry : sources_) {
    all.bytes_sent += entry.second.progress.bytes_sent;
    all.bytes_in_all += entry.second.progress.bytes_in_all;
  }
  return all;
}

}  // namespace plaunch
