#pragma once

#include "common/link/channel.hpp"
#include "common/link/descriptor_link.hpp"
#include "launcher/control/named_socket.hpp"
#include "launcher/control/protocol.hpp"

namespace plaunch {

/// A job's own socket, on which plaunch-ctl asks about it. The questions go on to the controller.
class Observers {
 public:
  /// `status` lacks only its progress. Throws Error if the socket cannot be made.
  Observers(EventLoop& loop, const std::string& id, protocol::JobStatus status,
            std::function<void(protocol::Request)> ask);

  void on_progress(const protocol::Progress& progress);
  void on_attempt(protocol::Attempt attempt) { status_.attempts.push_back(std::move(attempt)); }
  void on_results(protocol::Results results);
  void on_inspected(Inspected answer);
  void on_text(Stream stream, std::string_view bytes);
  /// The controller answers no more, so what is known here must do.
  void on_job_over(const protocol::Snapshot& last_run);
  /// Removes the socket, and gives those that follow the job its status.
  void close(int status, const std::string& error);

 private:
  struct Observer;

  void add(Descriptor socket);
  void on_query(uint64_t id, const protocol::Query& query);
  void answer(uint64_t id, const protocol::Answer& answer);

  EventLoop& loop_;
  protocol::JobStatus status_;
  std::function<void(protocol::Request)> ask_;
  const protocol::Snapshot* last_run_ = nullptr;
  std::map<uint64_t, std::shared_ptr<Observer>> observers_;  // each one's id is the number of its requests
  uint64_t last_id_ = 0;
  std::unique_ptr<NamedSocket> socket_;
};

}  // namespace plaunch
