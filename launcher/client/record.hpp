#pragma once

// A detached job's record: a folder that holds job.json, output, status.json and report.json.
// plaunch-ctl(1) states the format.

#include "launcher/client/rank_output.hpp"

namespace plaunch {

/// What a record says from the start.
struct RecordHeader {
  std::string id;
  std::string machine;
  pid_t pid = 0;
  std::string process;  // see process_identity
  int64_t submitted = 0;
  std::string command;
  std::string pool;
  OutputOptions output;  // only what bears on how it is shown
};

struct RecordStatus {
  std::optional<int> exit_code;  // empty until the job has ended
  std::string error;
  uint64_t ranks = 0;
  bool output_is_whole = true;
};

/// One piece of `output`: a rank's bytes or, with no rank, one of plaunch's messages.
struct RecordEntry {
  std::optional<Rank> rank;
  Stream stream = Stream::err;
  std::string host;
  WallTime time;
  std::string data;
  bool ends_run = false;  // it then has nothing else but its time
};

std::string records_folder(const Environment& environment);
/// Tells a living process from any other that has had or will have its number. Empty if there is none.
std::string process_identity(pid_t pid);
int64_t milliseconds_of(WallTime time);

/// These two throw Error, also for a version that is newer than ours.
RecordHeader read_record_header(const std::string& folder);
RecordStatus read_record_status(const std::string& folder);

/// Whether a living process has the record open, even one in another container.
bool is_being_written(const std::string& folder);

/// Turns the bytes of `output`, cut anywhere, back into entries.
class EntryReader {
 public:
  void feed(std::string_view bytes);
  /// Throws Error if the bytes are not entries.
  std::optional<RecordEntry> next() { return take(false); }
  /// As much as there is of an entry that was never finished.
  std::optional<RecordEntry> rest() { return take(true); }

 private:
  std::optional<RecordEntry> take(bool even_if_cut);

  std::string buffer_;
  size_t consumed_ = 0;
};

/// Writes one job's record. Its output is written off the loop.
class RecordWriter {
 public:
  /// Throws Error. `on_progress` is told the cost of what has been written, and once of an error.
  RecordWriter(EventLoop& loop, const std::string& records, const RecordHeader& header,
               StreamWriter::Progress on_progress);

  void write(const RecordEntry& entry, uint64_t cost);
  /// These block, and throw Error. The status has its room from the start, so it can tell of a full disk.
  void set_status(RecordStatus status);
  void set_report(std::string_view report);
  void remove();

  const std::string& folder() const { return folder_; }
  void give_up_on(std::thread::id stuck) { writer_->give_up_on(stuck); }
  bool was_given_up() const { return writer_->was_given_up(); }
  bool is_idle() const { return writer_->is_idle(); }
  bool has_rank_output() const { return has_rank_output_; }

 private:
  void write_whole(std::string_view name, std::string_view content) const;

  std::string folder_;
  Descriptor status_;
  Descriptor output_;
  std::optional<StreamWriter> writer_;
  bool has_rank_output_ = false;
};

}  // namespace plaunch
