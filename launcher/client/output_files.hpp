#pragma once

#include <memory>
#include <string>

#include "common/sys/worker.hpp"
#include "common/wire/job_messages.hpp"
#include "launcher/client/inputs.hpp"

namespace plaunch {

/// The files of --output-filename, -outfile-pattern and their like, written off the loop.
class OutputFiles {
 public:
  OutputFiles(EventLoop& loop, OutputOptions options, Inputs inputs);

  /// Makes the files and removes those of surplus ranks, or with `is_restart` adds to them. Each of these
  /// throws Error if no thread can be started.
  void create(uint32_t ranks, bool is_restart, Worker::Done done);
  void add(Rank first, uint32_t count, Worker::Done done);
  void append(std::shared_ptr<const wire::Output> output, std::string host, Worker::Done done);
  void close(Worker::Done done);

  bool is_idle() const { return worker_.is_idle(); }
  bool runs_on(std::thread::id thread) const { return worker_.runs_on(thread); }

 private:
  struct Files;

  Worker worker_;
  std::shared_ptr<Files> files_;
};

}  // namespace plaunch
