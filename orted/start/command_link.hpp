#pragma once

#include "orted/process/reaper.hpp"
#include "orted/process/text_collector.hpp"
#include "orted/start/child_link.hpp"

namespace plaunch {

/// A command that reaches a host, such as system ssh.
struct RemoteCommand {
  Strings arguments;
  std::vector<Descriptor> needed_files;  // held open while the command runs
  /// Makes sense of its wait status and stderr.
  std::function<AttemptFailure(int status, const std::string& errors)> explain;
};

/// A link over a command's stdin and stdout.
class CommandLink final : public ChildLink {
 public:
  /// Throws Error if the command cannot start.
  CommandLink(EventLoop& loop, Reaper& reaper, RemoteCommand command);

  void write(std::string_view bytes) override { stream_->write(bytes); }
  void write_shared(const SharedBytes& bytes) override { stream_->write_shared(bytes); }
  size_t backlog() const override { return stream_->backlog(); }

 private:
  void on_half_ended();
  void end();

  RemoteCommand command_;
  std::optional<ChildProcess> process_;
  std::optional<DescriptorLink> stream_;
  std::optional<TextCollector> errors_;
  Timer other_half_;
  int status_ = 0;
};

}  // namespace plaunch
