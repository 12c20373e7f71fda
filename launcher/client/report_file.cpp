#include "launcher/client/report_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "common/sys/blocking.hpp"
#include "common/sys/folders.hpp"

namespace plaunch {
namespace {

constexpr std::string_view kMark = "{\"version\": 1, \"exit_code\": ";
constexpr const char* kRole = "the report ";

std::optional<Stream> own_stream_named(const std::string& path) {
  if (path == "-") return Stream::out;
  const auto fd = own_stream_at(path);
  return fd ? std::optional(*fd == STDOUT_FILENO ? Stream::out : Stream::err) : std::nullopt;
}

int descriptor_of(Stream stream) { return stream == Stream::out ? STDOUT_FILENO : STDERR_FILENO; }

}  // namespace

ReportFile::ReportFile(std::string path, const Inputs& inputs)
    : path_(std::move(path)), stream_(own_stream_named(path_)) {
  if (stream_) return;
  inputs.guard("--report", path_, kMark);
  OpenFile file(path_, kRole, O_CREAT | O_TRUNC);
  // A plain file is not held open, since a mount that hangs meanwhile would then keep plaunch from exiting.
  if (file.is_pipe()) pipe_ = std::move(file);
}

void ReportFile::write(const ReportFacts& facts) {
  if (is_written_.exchange(true)) return;
  if (stream_) {
    write_all(descriptor_of(*stream_), report_text(facts));
    return;
  }
  const Blocking blocking(path_, Blocking::Limit::mid_job);
  OpenFile file = pipe_ ? std::move(*pipe_) : OpenFile(path_, kRole, O_CREAT | O_TRUNC);
  file.write(report_text(facts));
  file.close();
}

void report_usage_error(const std::string& path, bool may_create, const Error& error) {
  if (path.empty()) return;
  const std::string text = report_text({error.status(), error.what()});
  if (const auto stream = own_stream_named(path)) {
    write_all(descriptor_of(*stream), text);
    return;
  }
  const auto file = status_of(path);
  const bool is_blank = file ? file->st_size == 0 && (file->st_mode & 0111) == 0 : may_create;
  if (!is_blank && !file_starts_with(path, kMark)) return;
  OpenFile report(path, kRole, O_CREAT | O_TRUNC | O_NONBLOCK);
  report.write(text);
  report.close();
}

}  // namespace plaunch
