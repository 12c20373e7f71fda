#include "launcher/client/collector.hpp"

namespace plaunch {

Collector::Collector(EventLoop& loop, std::string folder, const HostNames& names, Handlers handlers)
    : folder_(std::move(folder)),
      names_(names),
      handlers_(std::move(handlers)),
      worker_(std::in_place, loop) {}

void Collector::run(std::function<void(Folders&)> work, const Worker::Done& done) {
  try {
    if (!worker_) throw Error(formatted("{} does not answer", folder_));
    worker_->run([folders = folders_, work = std::move(work)] { work(*folders); },
                 [this, done](const std::optional<Error>& error) {
                   done(error);
                   handlers_.idle();
                 });
  } catch (const Error& error) {
    done(error);
  }
}

void Collector::take(wire::Pulled pulled) {
  const HostId host = pulled.host;
  const std::string name = names_.of(host);
  const auto fail = [this, host, name](const std::string& cause) {
    if (failed_.insert(host).second) handlers_.fail(formatted("cannot collect from {}: {}", name, cause));
  };
  if (pulled.fault) fail(fault_text(*pulled.fault));
  if (pulled.fault && !pulled.piece.is_last) return;
  has_list_ = has_list_ || pulled.piece.ends_list;
  has_entries_ = has_entries_ || !pulled.piece.entries.empty();
  unanswered_.insert(host);
  run(
      [folder = folder_, name, pulled = std::move(pulled)](Folders& folders) {
        folders.try_emplace(pulled.host, folder, name).first->second.take(pulled.piece);
        if (pulled.piece.is_last) folders.erase(pulled.host);
      },
      [this, host, fail](const std::optional<Error>& error) {
        unanswered_.extract(host);
        if (error) fail(error->what());
        handlers_.answer({host, error.has_value()});
      });
}

void Collector::close() {
  if (has_entries_) run([](Folders& folders) { folders.clear(); }, [](const std::optional<Error>&) {});
}

void Collector::give_up_on(std::thread::id stuck) {
  if (!worker_ || !worker_->runs_on(stuck)) return;
  worker_.reset();
  for (const HostId host : std::exchange(unanswered_, {})) handlers_.answer({host, true});
}

}  // namespace plaunch
