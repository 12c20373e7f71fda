#include "launcher/client/record.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/sys/account.hpp"
#include "common/sys/blocking.hpp"
#include "common/sys/folders.hpp"
#include "launcher/client/stored_json.hpp"

namespace plaunch {
namespace {

constexpr int kVersion = 1;
constexpr size_t kStatusSize = 4096;
constexpr size_t kLongestHeading = 1024;

/// So that a power cut leaves no empty file.
int sync_error(int fd) { return fdatasync(fd) == 0 || errno == EINVAL ? 0 : errno; }

template <class Read>
auto read_json_file(const std::string& path, const Read& read) {
  const auto text = read_file(path);
  if (!text) throw_errno(formatted("cannot read {}", path));
  return read_json(*text, path, read);
}

std::string header_text(const RecordHeader& header) {
  Json shown = Json::array();
  for (const RankRange& range : header.output.shown_ranks) shown.push_back({range.first, range.last});
  Json job{{"version", kVersion},
           {"id", header.id},
           {"machine", header.machine},
           {"pid", header.pid},
           {"process", header.process},
           {"submitted", header.submitted},
           {"command", header.command},
           {"pool", or_null(header.pool)},
           {"tag_output", header.output.tag},
           {"timestamp_output", header.output.timestamp},
           {"fold_output", header.output.fold},
           {"show_ranks", shown}};
  if (!header.output.tag_pattern.empty()) job["tag_pattern"] = header.output.tag_pattern;
  if (header.output.xml) job["xml"] = true;
  return dumped(job) + "\n";
}

}  // namespace

std::string records_folder(const Environment& environment) {
  std::string state = value_of(environment, "XDG_STATE_HOME");
  if (!state.starts_with('/')) {
    const std::string home = value_of(environment, "HOME");
    state = (home.starts_with('/') ? home : own_account().home) + "/.local/state";
  }
  return state + "/plaunch/jobs";
}

std::string process_identity(pid_t pid) {
  const std::string stat = read_file(formatted("/proc/{}/stat", pid)).value_or("");
  // From the state on, as numbered in proc(5); the start time is the 22nd.
  const auto fields = words(std::string_view(stat).substr(stat.rfind(')') + 1));
  if (fields.size() < 20 || fields[0] == "Z") return {};
  return formatted("{}:{}", trimmed(read_file("/proc/sys/kernel/random/boot_id").value_or("")),
                   fields[22 - 3]);
}

int64_t milliseconds_of(WallTime time) {
  return std::chrono::duration_cast<Millis>(time.time_since_epoch()).count();
}

RecordHeader read_record_header(const std::string& folder) {
  return read_json_file(folder + "/job.json", [&](const Json& job) {
    if (const int version = whole_number<int>(job.at("version")); version > kVersion)
      throw Error(formatted("{} was written by a newer plaunch (format {}, and this one knows up to {})",
                            folder, version, kVersion));
    RecordHeader header{job.at("id"),
                        job.at("machine"),
                        whole_number<pid_t>(job.at("pid")),
                        job.at("process"),
                        whole_number<int64_t>(job.at("submitted")),
                        job.at("command"),
                        job.at("pool").is_null() ? "" : job.at("pool").get<std::string>(),
                        {.tag = job.at("tag_output"),
                         .timestamp = job.at("timestamp_output"),
                         .fold = job.at("fold_output"),
                         .tag_pattern = job.value("tag_pattern", ""),
                         .xml = job.value("xml", false)}};
    for (const Json& range : job.at("show_ranks"))
      header.output.shown_ranks.push_back({whole_number<Rank>(range.at(0)), whole_number<Rank>(range.at(1))});
    return header;
  });
}

RecordStatus read_record_status(const std::string& folder) {
  return read_json_file(folder + "/status.json", [](const Json& status) {
    const Json& code = status.at("exit_code");
    const Json& error = status.at("error");
    return RecordStatus{code.is_null() ? std::nullopt : std::optional(whole_number<int>(code)),
                        error.is_null() ? "" : error.get<std::string>(),
                        whole_number<uint64_t>(status.at("ranks")), status.at("output_is_whole")};
  });
}

bool is_being_written(const std::string& folder) {
  const Blocking blocking(folder);
  const Descriptor status(open((folder + "/status.json").c_str(), O_RDONLY | O_CLOEXEC));
  struct flock lock {
    .l_type = F_RDLCK
  };
  return status && fcntl(status.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void EntryReader::feed(std::string_view bytes) {
  buffer_.erase(0, std::exchange(consumed_, 0));
  buffer_ += bytes;
}

std::optional<RecordEntry> EntryReader::take(bool even_if_cut) {
  const std::string_view unread = std::string_view(buffer_).substr(consumed_);
  const size_t end = unread.substr(0, kLongestHeading).find('\n');
  if (end == std::string_view::npos && unread.size() < kLongestHeading) return std::nullopt;
  const auto fields = words(unread.substr(0, std::min(end, kLongestHeading)));
  const bool is_message = fields.size() == 5 && (fields[0] == "msg" || fields[0] == "end");
  const bool is_of_rank =
      fields.size() == 5 && (fields[0] == "out" || fields[0] == "err") && to_number<Rank>(fields[1]);
  const auto time = is_message || is_of_rank ? to_number<uint64_t>(fields[3]) : std::nullopt;
  const auto size = time ? to_number<uint32_t>(fields[4]) : std::nullopt;
  if (!size || end == std::string_view::npos || *time >> 42 != 0) throw Error("an entry has no heading");
  const std::string_view data = unread.substr(end + 1, *size);
  if (data.size() < *size && !even_if_cut) return std::nullopt;
  consumed_ += end + 1 + data.size();
  return RecordEntry{is_of_rank ? to_number<Rank>(fields[1]) : std::nullopt,
                     fields[0] == "out" ? Stream::out : Stream::err,
                     std::string(fields[2]),
                     WallTime(Millis(*time)),
                     std::string(data),
                     fields[0] == "end"};
}

RecordWriter::RecordWriter(EventLoop& loop, const std::string& records, const RecordHeader& header,
                           StreamWriter::Progress on_progress)
    : folder_(formatted("{}/{}", records, header.id)) {
  const Blocking blocking(folder_);
  make_folders(folder_of(records));
  mkdir(records.c_str(), 0700);
  if (mkdir(folder_.c_str(), 0700) != 0) throw_errno(formatted("cannot make the job's record {}", folder_));
  try {
    const auto create = [&](std::string_view name) {
      const std::string path = formatted("{}/{}", folder_, name);
      return checked(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
                     formatted("cannot write {}", path));
    };
    status_ = create("status.json");
    // Where the file system has no locks, the process's number must do.
    struct flock lock {
      .l_type = F_WRLCK
    };
    fcntl(status_.get(), F_OFD_SETLK, &lock);
    output_ = create("output");
    set_status({});
    // Last, since it is what makes the folder a record.
    write_whole("job.json", header_text(header));
  } catch (const Error&) {
    remove();
    throw;
  }
  writer_.emplace(loop, output_.get(), folder_ + "/output", std::move(on_progress));
}

void RecordWriter::write(const RecordEntry& entry, uint64_t cost) {
  has_rank_output_ = has_rank_output_ || entry.rank;
  const std::string source =
      entry.rank ? formatted("{} {} {}", entry.stream == Stream::out ? "out" : "err", *entry.rank, entry.host)
                 : formatted("{} - -", entry.ends_run ? "end" : "msg");
  writer_->write(formatted("{} {} {}\n", source, milliseconds_of(entry.time), entry.data.size()) + entry.data,
                 cost);
}

void RecordWriter::set_status(RecordStatus status) {
  std::string text;
  // The report has the whole of a long message.
  for (bool fits = false; !fits; status.error = status.error.substr(0, status.error.size() / 2) + "...") {
    text = dumped({{"exit_code", status.exit_code ? Json(*status.exit_code) : Json()},
                   {"error", or_null(status.error)},
                   {"ranks", status.ranks},
                   {"output_is_whole", status.output_is_whole}});
    fits = text.size() < kStatusSize;
  }
  text.resize(kStatusSize - 1, ' ');
  text += '\n';
  const Blocking blocking(folder_ + "/status.json");
  errno = lseek(status_.get(), 0, SEEK_SET) == 0 ? write_all(status_.get(), text) : errno;
  if (errno == 0 && status.exit_code) errno = sync_error(status_.get());
  if (errno != 0) throw_errno(formatted("cannot write {}/status.json", folder_));
}

void RecordWriter::set_report(std::string_view report) {
  const Blocking blocking(folder_, Blocking::Limit::mid_job);
  // A network file system may tell only now that the output did not fit.
  errno = sync_error(output_.get());
  if (errno != 0) throw_errno(formatted("cannot write {}/output", folder_));
  write_whole("report.json", report);
}

void RecordWriter::write_whole(std::string_view name, std::string_view content) const {
  const std::string path = formatted("{}/{}", folder_, name);
  const std::string draft = path + ".new";
  Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (file) errno = write_all(file.get(), content);
  if (errno == 0) errno = sync_error(file.get());
  if (errno == 0 && close(file.release()) == 0 && rename(draft.c_str(), path.c_str()) == 0) return;
  const std::string cause = error_text(errno);
  unlink(draft.c_str());
  throw Error(formatted("cannot write {}: {}", path, cause));
}

void RecordWriter::remove() { remove_tree(folder_); }

}  // namespace plaunch
