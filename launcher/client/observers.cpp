#include "launcher/client/observers.hpp"

#include "common/values/overloaded.hpp"

namespace plaunch {
namespace {

using namespace protocol;

// One that falls this far behind is dropped, since it must not slow the job.
constexpr size_t kMostBacklog = size_t{64} << 20;
constexpr Millis kLastWordsPatience = 2s;

}  // namespace

struct Observers::Observer {
  std::shared_ptr<DescriptorLink> link;
  std::optional<Channel<Query, Answer>> channel;
  bool awaits_status = false;
  bool awaits_results = false;
  std::optional<Follow> follows;
};

Observers::Observers(EventLoop& loop, const std::string& id, JobStatus status,
                     std::function<void(Request)> ask)
    : loop_(loop),
      status_(std::move(status)),
      ask_(std::move(ask)),
      socket_(NamedSocket::open(loop, formatted("{}{}", kJobSocket, id),
                                [this](Descriptor socket) { add(std::move(socket)); })) {}

void Observers::add(Descriptor socket) {
  const uint64_t id = ++last_id_;
  Observer& observer = *(observers_[id] = std::make_shared<Observer>());
  observer.link = std::make_shared<DescriptorLink>(loop_, std::move(socket));
  observer.channel.emplace(
      loop_, observer.link, [this, id](Query&& query) { on_query(id, query); },
      ChannelHandlers{[this, id](const std::string&) { observers_.erase(id); }});
  observer.link->write(greeting());
}

void Observers::on_query(uint64_t id, const Query& query) {
  Observer& observer = *observers_.at(id);
  match(
      query,
      [&](AskStatus) {
        if (last_run_ != nullptr) return answer(id, status_);
        observer.awaits_status = true;
        ask_(AskProgress{});
      },
      [&](AskResults asked) {
        if (last_run_ != nullptr) return answer(id, Results{id, *last_run_});
        observer.awaits_results = true;
        ask_(AskResults{id, asked.only_running});
      },
      [&](wire::Inspect request) {
        request.request = id;
        if (last_run_ != nullptr) return answer(id, Inspected{id, Phase::over});
        ask_(request);
      },
      [&](Follow follow) { observer.follows = follow; });
}

void Observers::answer(uint64_t id, const Answer& answer) {
  if (const auto found = observers_.find(id); found != observers_.end()) found->second->channel->send(answer);
}

void Observers::on_progress(const Progress& progress) {
  status_.progress = progress;
  for (const auto& [id, observer] : observers_) {
    if (std::exchange(observer->awaits_status, false)) answer(id, status_);
  }
}

void Observers::on_results(Results results) {
  const uint64_t id = results.request;
  if (const auto found = observers_.find(id); found != observers_.end())
    found->second->awaits_results = false;
  answer(id, std::move(results));
}

void Observers::on_inspected(Inspected inspected) {
  const uint64_t id = inspected.request;
  answer(id, std::move(inspected));
}

void Observers::on_text(Stream stream, std::string_view bytes) {
  std::erase_if(observers_, [&](const auto& entry) {
    Observer& observer = *entry.second;
    if (!observer.follows || !observer.follows->wants_output || bytes.empty()) return false;
    observer.channel->send(Text{stream, std::string(bytes)});
    return observer.link->backlog() > kMostBacklog;
  });
}

void Observers::on_job_over(const Snapshot& last_run) {
  last_run_ = &last_run;
  status_.progress.phase = Phase::over;
  status_.progress.has_started = true;
  on_progress(status_.progress);
  for (const auto& [id, observer] : observers_) {
    if (std::exchange(observer->awaits_results, false)) answer(id, Results{id, last_run});
  }
}

void Observers::close(int status, const std::string& error) {
  socket_.reset();
  const Instant deadline = Clock::now() + kLastWordsPatience;
  for (const auto& entry : std::exchange(observers_, {})) {
    entry.second->channel->send(Ended{.status = status, .error = error});
    entry.second->link->flush_within(std::chrono::ceil<Millis>(deadline - Clock::now()));
  }
}

}  // namespace plaunch
