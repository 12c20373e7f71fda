#include "launcher/client/background.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "launcher/client/log.hpp"
#include "launcher/client/watchdog.hpp"
#include "launcher/control/controller_runner.hpp"

namespace plaunch {
namespace {

/// Not a byte more, since the first client's requests follow.
std::string receive_exactly(size_t size) {
  std::string bytes(size, '\0');
  if (recv(STDIN_FILENO, bytes.data(), size, MSG_WAITALL) != static_cast<ssize_t>(size))
    throw Error(formatted("only plaunch and plaunch-ctl use {}", kControllerArgument));
  return bytes;
}

TreeSpec receive_tree() {
  wire::FrameLength length = 0;
  receive_exactly(sizeof length).copy(reinterpret_cast<char*>(&length), sizeof length);
  return wire::Frames<TreeSpec>::decode(receive_exactly(length));
}

}  // namespace

void serve_in_background() {
  TreeSpec tree = receive_tree();
  Descriptor first_client = duplicate(STDIN_FILENO);
  dup2(open_null().get(), STDIN_FILENO);
  raise_descriptor_limit();

  EventLoop loop;
  std::optional<Log> log;
  std::optional<ControllerRunner> runner;
  const SignalWatch signals(loop, {SIGTERM, SIGINT, SIGHUP}, [&](int) { runner->stop({}); });
  try {
    const bool is_pool = tree.lifetime == Lifetime::pool;
    const std::string name = tree.socket_name.substr(kPoolSocket.size());
    log.emplace(loop, nullptr, tree.log_file, Clock::now());
    runner.emplace(
        loop, std::move(tree), std::nullopt,
        ControllerRunner::Handlers{.log = [&](const protocol::LogRecord& record) { log->write(record); },
                                   .exit = [&] { loop.stop(); }});
    if (is_pool && !runner->take_name()) throw Error(name_is_taken(name));
  } catch (const Error& error) {
    write_all(first_client.get(),
              protocol::greeting() + wire::to_frame<protocol::Event>(protocol::Declined{error.what()}));
    _exit(exit_status::kOwnFailure);
  }
  runner->add_client(std::move(first_client));
  loop.run();
  log->drain();
  leave(0);
}

}  // namespace plaunch
