#pragma once

#include "common/link/descriptor_link.hpp"
#include "orted/process/reaper.hpp"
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
  /// `program` is the command, as found on the PATH. Throws Error if it cannot start.
  CommandLink(EventLoop& loop, Reaper& reaper, RemoteCommand command, ProcessSpec program);

  void write(std::string_view bytes) override { stream_->write(bytes); }
  size_t backlog() const override { return stream_->backlog(); }
  void forget_errors() override;

 private:
  void on_half_ended();
  void end();

  RemoteCommand command_;
  std::optional<ChildProcess> process_;
  std::optional<DescriptorLink> stream_;
  std::optional<DescriptorLink> error_stream_;
  Timer other_half_;
  std::optional<int> status_;
};

}  // namespace plaunch
