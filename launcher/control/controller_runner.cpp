#include "launcher/control/controller_runner.hpp"

#include <sys/wait.h>

#include "common/sys/heap.hpp"
#include "common/wire/packing.hpp"
#include "launcher/batch/batch_system.hpp"

namespace plaunch {
namespace {

constexpr Millis kStopPatience = 5s;
constexpr Millis kLastWordsPatience = 2s;
constexpr Millis kFirstAllocationCheck = 2s;

bool is_a_loss(const wire::Up& message) {
  const auto* of_tree = std::get_if<wire::TreeUp>(&message);
  return of_tree != nullptr && std::holds_alternative<wire::HostLost>(*of_tree);
}

}  // namespace

ControllerRunner::ControllerRunner(EventLoop& loop, TreeSpec tree, std::optional<HeadDaemon> head,
                                   Handlers handlers)
    : loop_(loop),
      handlers_(std::move(handlers)),
      controller_(*this, std::move(tree)),
      head_(std::move(head)),
      key_writer_(loop),
      allocation_checker_(loop),
      timer_(loop),
      head_failure_(loop),
      allocation_timer_(loop),
      exit_timer_(loop),
      trim_timer_(loop) {
  watch_allocation(kFirstAllocationCheck);
}

void ControllerRunner::settle() {
  timer_.at(controller_.deadline(), [this] {
    controller_.on_time(Clock::now());
    settle();
  });
}

void ControllerRunner::from_local_client(protocol::Request request) {
  controller_.from_client(kFirstClient, std::move(request), Clock::now());
  settle();
}

void ControllerRunner::add_client(Descriptor socket) {
  const ClientId id{++last_client_};
  const auto on_request = [this, id](protocol::Request&& request) {
    controller_.from_client(id, std::move(request), Clock::now());
    settle();
  };
  const auto on_closed = [this, id](const std::string&) {
    clients_.erase(id);
    trim_heap_soon(trim_timer_);
    controller_.on_client_gone(id, Clock::now());
    settle();
  };
  clients_.try_emplace(id, loop_, std::move(socket), on_request, ChannelHandlers{on_closed})
      .first->second.link->write(protocol::greeting());
}

void ControllerRunner::to_client(ClientId client, protocol::Event event) {
  if (handlers_.local_client) return handlers_.local_client(std::move(event));
  if (const auto found = clients_.find(client); found != clients_.end()) found->second.channel.send(event);
}

void ControllerRunner::log(const protocol::LogRecord& record) {
  if (handlers_.log) handlers_.log(record);
}

bool ControllerRunner::take_name() {
  socket_ = NamedSocket::claim(loop_, controller_.tree().socket_name,
                               [this](Descriptor caller) { add_client(std::move(caller)); });
  return socket_ != nullptr;
}

bool ControllerRunner::listen() {
  try {
    return socket_ || take_name();
  } catch (const Error& error) {
    controller_.report_trouble(formatted("cannot keep the tree: {}", error.what()));
    return false;
  }
}

void ControllerRunner::stop(PoolEnded why) {
  controller_.stop(why, Clock::now());
  settle();
}

void ControllerRunner::start_head() {
  std::erase_if(former_heads_, [](pid_t pid) { return waitpid(pid, nullptr, WNOHANG) != 0; });
  try {
    if (!head_) head_.emplace();
  } catch (const Error& error) {
    return head_failure_.soon([this, cause = std::string(error.what())] { on_head_closed(cause); });
  }
  head_link_ = std::make_shared<DescriptorLink>(loop_, head_->take_socket());
  head_channel_.emplace(
      loop_, head_link_,
      [this](wire::Up&& message) {
        if (is_a_loss(message)) watch_allocation(500ms);
        controller_.from_head(std::move(message), Clock::now());
        settle();
      },
      ChannelHandlers{.closed = [this](const std::string& cause) { on_head_closed(cause); },
                      .greeting =
                          [this](const std::string& line) {
                            if (wire::marked_line(line) == wire::hello_line()) return true;
                            on_head_closed("it is another version than this plaunch");
                            return false;
                          },
                      .heard = [this] { controller_.heard_head(); }},
      wire::unpack);
}

void ControllerRunner::to_head(const wire::Down& message) {
  if (head_channel_) head_channel_->send(message);
}

void ControllerRunner::flush_to_head() {
  if (head_link_) head_link_->flush_within(kStopPatience);
}

void ControllerRunner::on_head_closed(const std::string& cause) {
  const std::string last_words = head_ ? head_->last_words() : "";
  controller_.on_head_closed(
      {.kind = Fault::Kind::link_closed, .detail = last_words.empty() ? cause : last_words}, Clock::now());
  settle();
}

void ControllerRunner::hang_up_on_head() {
  head_failure_.cancel();
  head_channel_.reset();
  // Now, and not when the link is destroyed, so that a tree that we give up on ends at once.
  if (head_link_) std::exchange(head_link_, nullptr)->hang_up();
  if (head_) former_heads_.push_back(head_->pid());
  head_.reset();
}

void ControllerRunner::remember_key(const Route& route, const std::string& blob) {
  const auto done = [this](const std::optional<Error>& error) {
    if (error) controller_.report_trouble(error->what());
    if (exit_timer_.is_set()) exit_when_idle();
  };
  try {
    key_writer_.run([route, file = controller_.tree().key_files.at(route.profile),
                     blob] { plaunch::remember_key(route, file, blob); },
                    done);
  } catch (const Error& error) {
    done(error);
  }
}

void ControllerRunner::find_routes(const std::vector<HostId>& hosts) {
  const auto search = route_searches_.emplace(route_searches_.end(), loop_);
  const auto answer = [this, hosts, search](std::variant<TreeSpec, Fault> found) {
    search->timer.soon([this, hosts, search, found = std::move(found)] {
      controller_.on_routes(hosts, found, Clock::now());
      settle();
      route_searches_.erase(search);
    });
  };
  const auto found = std::make_shared<TreeSpec>();
  const auto done = [answer, found](const std::optional<Error>& error) {
    if (error) return answer(Fault{.kind = Fault::Kind::unreachable, .detail = error->what()});
    answer(std::move(*found));
  };
  const Millis patience = controller_.tree().setup.options.launch_timeout;
  search->timer.after(patience, [answer, search, patience] {
    const auto wait = search->worker->wait();
    search->worker.reset();
    answer(Fault{.kind = Fault::Kind::path_hangs,
                 .detail = wait ? wait->subject : "the SSH configuration",
                 .span = patience});
  });
  try {
    if (!handlers_.describe_hosts) throw Error("the tree was started without it");
    search->worker->run([found, describe = handlers_.describe_hosts(hosts)] { *found = describe(); }, done);
  } catch (const Error& error) {
    done(error);
  }
}

void ControllerRunner::watch_allocation(Millis delay) {
  if (!controller_.tree().is_in_allocation || !allocation_checker_.is_idle()) return;
  allocation_timer_.after(delay, [this] {
    const auto has_ended = std::make_shared<bool>(false);
    const Environment environment = own_environment();
    const BatchSystem* system = detect_batch_system(environment);
    if (system == nullptr) return;
    const Millis interval = system->check_interval();
    const auto done = [this, has_ended, interval](const std::optional<Error>&) {
      if (*has_ended) return stop({.by_allocation = true});
      watch_allocation(interval);
    };
    try {
      allocation_checker_.run(
          [has_ended, system, environment] { *has_ended = system->has_ended(environment); }, done);
    } catch (const Error& error) {
      done(error);
    }
  });
}

void ControllerRunner::exit() {
  allocation_timer_.cancel();
  exit_timer_.after(kLastWordsPatience, handlers_.exit);
  exit_when_idle();
}

void ControllerRunner::exit_when_idle() {
  if (!key_writer_.is_idle()) return;
  const Instant deadline = Clock::now() + kLastWordsPatience;
  for (auto& entry : clients_)
    entry.second.link->flush_within(std::chrono::ceil<Millis>(deadline - Clock::now()));
  exit_timer_.soon(handlers_.exit);
}

}  // namespace plaunch
