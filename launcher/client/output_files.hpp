#pragma once

#include "common/sys/worker.hpp"
#include "common/wire/job_messages.hpp"

namespace plaunch {

/// The files of --output-filename, written off the loop.
class OutputFiles {
 public:
  OutputFiles(EventLoop& loop, std::string folder);

  /// Makes the files, or with `is_restart` adds to them. Both throw Error if no thread can be started.
  void create(uint32_t ranks, bool is_restart, Worker::Done done);
  void append(std::shared_ptr<const wire::Output> output, Worker::Done done);

 private:
  struct Files;

  Worker worker_;
  std::shared_ptr<Files> files_;
};

}  // namespace plaunch
