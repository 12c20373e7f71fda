#include "launcher/client/job_output.hpp"

#include <algorithm>

#include "common/wire/credit.hpp"

namespace plaunch {

JobOutput::JobOutput(EventLoop& loop, Console& console, RecordWriter* record, const Options& options,
                     const HostNames& names, const Inputs& inputs,
                     std::function<void(const Error&)> on_failure)
    : record_(record),
      options_(options.output),
      names_(names),
      on_failure_(std::move(on_failure)),
      shown_(console, options_, options.terminal_rank) {
  if (options_.has_files()) files_.emplace(loop, options_, inputs);
}

void JobOutput::open(uint32_t ranks, bool is_restart, Callback on_open) {
  const std::vector<RankRange>& shown = options_.shown_ranks;
  if (!shown.empty() && std::ranges::min(shown, {}, &RankRange::first).first >= ranks)
    return on_failure_(
        Error(formatted("--show-ranks names no rank: the job has {}", counted(ranks, "rank"))));
  if (!files_) return on_open();
  try {
    files_->create(ranks, is_restart,
                   [this, on_open = std::move(on_open)](const std::optional<Error>& error) {
                     if (error) return on_failure_(*error);
                     on_open();
                   });
    has_opened_ = true;
  } catch (const Error& error) {
    on_failure_(error);
  }
}

void JobOutput::add_ranks(Rank first, uint32_t count) {
  if (!files_) return;
  files_->add(first, count, [this](const std::optional<Error>& error) {
    if (error) on_failure_(*error);
  });
}

void JobOutput::write(wire::Output output) {
  if (!files_) return show(std::move(output));
  const auto shared = std::make_shared<wire::Output>(std::move(output));
  unfiled_.push_back(shared);
  files_->append(shared, names_.labels().at(shared->host), [this, shared](const std::optional<Error>& error) {
    unfiled_.pop_front();
    if (error) on_failure_(*error);
    show(std::move(*shared));
  });
}

bool JobOutput::has_scrolled_away(const RankFailure& failure) const {
  return options_.is_shown(Stream::err) ? sight_.has_scrolled_away(failure)
                                        : !trimmed(failure.stderr_tail).empty();
}

void JobOutput::finish() {
  if (record_ != nullptr) record_->write({.time = std::chrono::system_clock::now(), .ends_run = true}, 0);
  shown_.finish();
}

void JobOutput::close(Callback on_closed) {
  if (!files_ || !has_opened_) return;
  files_->close([this, on_closed = std::move(on_closed)](const std::optional<Error>& error) {
    if (error) on_failure_(*error);
    on_closed();
  });
}

void JobOutput::give_up_on(std::thread::id stuck) {
  if (!files_ || !files_->runs_on(stuck)) return;
  files_.reset();
  for (const auto& output : std::exchange(unfiled_, {})) show(*output);
}

void JobOutput::show(wire::Output output) {
  const uint64_t cost = wire::cost_of(output);
  const WallTime now = std::chrono::system_clock::now();
  const std::string& host = names_.labels().at(output.host);
  if (!options_.is_shown(output.stream)) output.data.clear();
  sight_.on_output(output);
  if (record_ != nullptr)
    return record_->write({output.rank, output.stream, host, now, std::move(output.data)}, cost);
  shown_.write(std::move(output), host, now, cost);
}

}  // namespace plaunch
