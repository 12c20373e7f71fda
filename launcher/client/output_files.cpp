#include "launcher/client/output_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <utility>

#include "common/sys/folders.hpp"
#include "launcher/client/pattern_files.hpp"

namespace plaunch {
namespace {

/// Without following a link.
bool is_of_type(const std::string& path, mode_t type) {
  const Blocking blocking(path);
  struct stat info {};
  return lstat(path.c_str(), &info) == 0 && (info.st_mode & S_IFMT) == type;
}

}  // namespace

struct OutputFiles::Files {
  using Source = std::pair<Rank, Stream>;
  static constexpr size_t kMostOpen = 24;

  Files(OutputOptions given, Inputs precious) : options(std::move(given)), inputs(std::move(precious)) {}

  std::string name_of(Rank rank) const { return formatted("rank.{:0{}}", rank, digits); }
  std::string folder_of_rank(Rank rank) const { return formatted("{}/{}", folder, name_of(rank)); }
  Strings paths_of(Rank rank) const { return {path_of({rank, Stream::out}), path_of({rank, Stream::err})}; }
  std::string path_of(Source source) const {
    return folder_of_rank(source.first) + (source.second == Stream::out ? "/stdout" : "/stderr");
  }

  void create(uint32_t ranks, bool is_restart) {
    if (options.pads_ranks && !is_restart) digits = std::to_string(ranks).size();
    patterns.prepare(ranks, digits);
    if (folder.empty()) return;
    Strings surplus;
    // All are looked at first, so that a refusal has changed nothing.
    const bool keeps_text = is_restart || options.keeps_files;
    for (const std::string& name : is_restart ? Strings() : names_in(folder)) {
      const auto rank = name.starts_with("rank.") ? to_number<Rank>(name.substr(5)) : std::nullopt;
      // An earlier run with more or fewer ranks may have padded them to another width.
      if (!rank || (name != name_of(*rank) && !options.pads_ranks)) continue;
      const bool is_surplus = *rank >= ranks || name != name_of(*rank);
      if (is_surplus && !keeps_text) surplus.push_back(formatted("{}/{}", folder, name));
      for (const std::string& path : is_surplus ? Strings() : paths_of(*rank))
        inputs.guard("--output-filename", path);
    }
    for (Rank rank = 0; rank < ranks; ++rank) make(rank, keeps_text);
    for (const std::string& path : surplus) remove(path);
  }

  void add(Rank first, uint32_t count) {
    for (Rank rank = first; !folder.empty() && rank < first + count; ++rank) {
      for (const std::string& path : paths_of(rank)) inputs.guard("--output-filename", path);
      make(rank, true);
    }
  }

  void make(Rank rank, bool keeps_text) {
    make_folders(folder_of_rank(rank));
    for (const Stream stream : {Stream::out, Stream::err}) {
      if (pipes.contains({rank, stream})) continue;
      OpenFile file(path_of({rank, stream}), "", O_CREAT | O_APPEND | (keeps_text ? 0 : O_TRUNC));
      // /dev/null is such a file too, and a job may have more of those than we have descriptors.
      if (file.is_pipe() && fcntl(file.fd(), F_GETPIPE_SZ) > 0)
        pipes.emplace(Source(rank, stream), std::move(file));
    }
  }

  void remove(const std::string& old_folder) const {
    const Blocking blocking(old_folder);
    if (!is_of_type(old_folder, S_IFDIR)) return;
    for (const std::string& path : {old_folder + "/stdout", old_folder + "/stderr"}) {
      if (is_of_type(path, S_IFREG) && !inputs.why_precious(path) && unlink(path.c_str()) != 0 &&
          errno != ENOENT)
        throw_errno(formatted("cannot remove {}, which is from an earlier run", path));
    }
    rmdir(old_folder.c_str());  // which fails unless it is empty
  }

  /// Other launchers' tags go into their files too.
  std::string with_tags(std::string_view data, const Speaker& speaker) {
    const std::string tag = expand_pattern(options.tag_pattern, speaker);
    const Source source{speaker.rank, speaker.stream};
    std::string text;
    while (!data.empty()) {
      const std::string_view line = data.substr(0, std::min(data.find('\n'), data.size() - 1) + 1);
      data.remove_prefix(line.size());
      text.append(mid_line.erase(source) > 0 ? "" : tag).append(line);
      if (line.back() != '\n') mid_line.insert(source);
    }
    return text;
  }

  void append(const wire::Output& output, std::string_view host) {
    const Speaker speaker{output.rank, output.stream, host, std::chrono::system_clock::now(), digits};
    const std::string tagged = options.tag_pattern.empty() ? "" : with_tags(output.data, speaker);
    const std::string& text = options.tag_pattern.empty() ? output.data : tagged;
    patterns.write(text, speaker);
    if (!folder.empty()) append({output.rank, output.stream}, text);
  }

  void append(Source source, const std::string& text) {
    if (const auto pipe = pipes.find(source); pipe != pipes.end()) return pipe->second.write(text);
    if (!open.contains(source)) {
      if (open.size() == kMostOpen) close();
      const Blocking blocking(path_of(source), Blocking::Limit::mid_job);
      open.try_emplace(source, path_of(source), "", O_APPEND);
    }
    open.at(source).write(text);
  }

  void close() {
    for (auto& entry : std::exchange(open, {})) entry.second.close();
  }

  OutputOptions options;
  Inputs inputs;
  const std::string& folder = options.folder;
  size_t digits = 1;
  PatternFiles patterns{options, inputs};
  std::set<Source> mid_line;
  std::map<Source, OpenFile> open;
  std::map<Source, OpenFile> pipes;  // these stay open
};

OutputFiles::OutputFiles(EventLoop& loop, OutputOptions options, Inputs inputs)
    : worker_(loop), files_(std::make_shared<Files>(std::move(options), std::move(inputs))) {}

void OutputFiles::create(uint32_t ranks, bool is_restart, Worker::Done done) {
  worker_.run([files = files_, ranks, is_restart] { files->create(ranks, is_restart); }, std::move(done));
}

void OutputFiles::add(Rank first, uint32_t count, Worker::Done done) {
  worker_.run([files = files_, first, count] { files->add(first, count); }, std::move(done));
}

void OutputFiles::append(std::shared_ptr<const wire::Output> output, std::string host, Worker::Done done) {
  worker_.run(
      [files = files_, output = std::move(output), host = std::move(host)] { files->append(*output, host); },
      std::move(done));
}

void OutputFiles::close(Worker::Done done) {
  worker_.run(
      [files = files_] {
        files->close();
        files->patterns.close();
      },
      std::move(done));
}

}  // namespace plaunch
