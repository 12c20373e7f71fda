#include "launcher/client/rank_output.hpp"

#include <fcntl.h>

#include <array>
#include <ctime>

#include "common/sys/folders.hpp"
#include "common/wire/credit.hpp"

namespace plaunch {
namespace {

constexpr size_t kMostOpenFiles = 24;

std::string timestamp() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  tm local{};
  std::array<char, 32> text{};
  strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S", localtime_r(&now.tv_sec, &local));
  return formatted("{}.{:03} ", text.data(), now.tv_nsec / 1'000'000);
}

}  // namespace

RankOutput::RankOutput(Console& console, const OutputOptions& options, uint32_t ranks, bool is_restart)
    : console_(console), options_(options) {
  for (Rank rank = 0; rank < ranks && !options.folder.empty(); ++rank) {
    make_folders(folder_of(path_of({rank, Stream::out})));
    for (const Stream stream : {Stream::out, Stream::err}) {
      const std::string path = path_of({rank, stream});
      checked(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | (is_restart ? 0 : O_TRUNC), 0666),
              formatted("cannot write {}", path));
    }
  }
}

std::string RankOutput::path_of(Source source) const {
  return formatted("{}/rank.{}/{}", options_.folder, source.first,
                   source.second == Stream::out ? "stdout" : "stderr");
}

std::optional<std::string> RankOutput::write(wire::Output output, const std::string& host) {
  const uint64_t cost = wire::cost_of(output);
  std::optional<std::string> error = options_.folder.empty() ? std::nullopt : save(output);
  console_.write(output.stream,
                 options_.tag || options_.timestamp ? with_tags(output, host) : std::move(output.data), cost);
  return error;
}

std::optional<std::string> RankOutput::save(const wire::Output& output) {
  const Source source{output.rank, output.stream};
  if (open_files_.size() == kMostOpenFiles && !open_files_.contains(source)) open_files_.clear();
  Descriptor& file = open_files_[source];
  if (!file) file.reset(open(path_of(source).c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  const int error = file ? write_all(file.get(), output.data) : errno;
  if (error == 0) return std::nullopt;
  return formatted("cannot write {}: {}", path_of(source), error_text(error));
}

std::string RankOutput::with_tags(const wire::Output& output, const std::string& host) {
  if (output.data.empty()) return {};
  const Source source{output.rank, output.stream};
  const std::string tag = (options_.timestamp ? timestamp() : "") +
                          (options_.tag ? formatted("[{}@{}] ", output.rank, host) : "");
  std::optional<Source>& unfinished =
      unfinished_.at(console_.streams_are_one() ? 0 : static_cast<size_t>(output.stream));
  if (!console_.is_mid_line(output.stream)) unfinished.reset();

  std::string text = unfinished && unfinished != source ? "\n" : "";
  text.reserve(output.data.size() + output.data.size() / 4 + tag.size());
  const bool ends_a_return = after_return_.erase(source) > 0 && output.data.front() == '\n';
  bool needs_tag = unfinished != source && !ends_a_return;
  const bool has_returns = output.data.find('\r') != std::string::npos;
  for (std::string_view rest = output.data; !rest.empty(); needs_tag = true) {
    size_t end = std::min(has_returns ? rest.find_first_of("\r\n") : rest.find('\n'), rest.size() - 1) + 1;
    if (rest.substr(end - 1).starts_with("\r\n")) ++end;
    text.append(needs_tag ? tag : "").append(rest.substr(0, end));
    rest.remove_prefix(end);
  }
  const char last = output.data.back();
  unfinished = last == '\n' || last == '\r' ? std::nullopt : std::optional(source);
  if (last == '\r') after_return_.insert(source);
  return text;
}

}  // namespace plaunch
