#include "launcher/client/output_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <utility>

#include "common/sys/folders.hpp"
#include "launcher/client/open_file.hpp"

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

  std::string folder_of_rank(Rank rank) const { return formatted("{}/rank.{}", folder, rank); }
  Strings paths_of(Rank rank) const { return {path_of({rank, Stream::out}), path_of({rank, Stream::err})}; }
  std::string path_of(Source source) const {
    return folder_of_rank(source.first) + (source.second == Stream::out ? "/stdout" : "/stderr");
  }

  void create(uint32_t ranks, bool is_restart) {
    std::vector<Rank> surplus;
    // All are looked at first, so that a refusal has changed nothing.
    for (const std::string& name : is_restart ? Strings() : names_in(folder)) {
      const auto rank = name.starts_with("rank.") ? to_number<Rank>(name.substr(5)) : std::nullopt;
      if (!rank || name != formatted("rank.{}", *rank)) continue;
      if (*rank >= ranks) surplus.push_back(*rank);
      for (const std::string& path : *rank < ranks ? paths_of(*rank) : Strings())
        inputs.guard("--output-filename", path);
    }
    for (Rank rank = 0; rank < ranks; ++rank) make(rank, is_restart);
    for (const Rank rank : surplus) remove(rank);
  }

  void add(Rank first, uint32_t count) {
    for (Rank rank = first; rank < first + count; ++rank) {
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

  void remove(Rank rank) const {
    const Blocking blocking(folder_of_rank(rank));
    if (!is_of_type(folder_of_rank(rank), S_IFDIR)) return;
    for (const std::string& path : paths_of(rank)) {
      if (is_of_type(path, S_IFREG) && !inputs.why_precious(path) && unlink(path.c_str()) != 0 &&
          errno != ENOENT)
        throw_errno(formatted("cannot remove {}, which is from an earlier run", path));
    }
    rmdir(folder_of_rank(rank).c_str());  // which fails unless it is empty
  }

  void append(const wire::Output& output) {
    const Source source{output.rank, output.stream};
    if (const auto pipe = pipes.find(source); pipe != pipes.end()) return pipe->second.write(output.data);
    if (!open.contains(source)) {
      if (open.size() == kMostOpen) close();
      const Blocking blocking(path_of(source), Blocking::Limit::mid_job);
      open.try_emplace(source, path_of(source), "", O_APPEND);
    }
    open.at(source).write(output.data);
  }

  void close() {
    for (auto& entry : std::exchange(open, {})) entry.second.close();
  }

  std::string folder;
  Inputs inputs;
  std::map<Source, OpenFile> open;
  std::map<Source, OpenFile> pipes;  // these stay open
};

OutputFiles::OutputFiles(EventLoop& loop, std::string folder, Inputs inputs)
    : worker_(loop), files_(std::make_shared<Files>(Files{std::move(folder), std::move(inputs)})) {}

void OutputFiles::create(uint32_t ranks, bool is_restart, Worker::Done done) {
  worker_.run([files = files_, ranks, is_restart] { files->create(ranks, is_restart); }, std::move(done));
}

void OutputFiles::add(Rank first, uint32_t count, Worker::Done done) {
  worker_.run([files = files_, first, count] { files->add(first, count); }, std::move(done));
}

void OutputFiles::append(std::shared_ptr<const wire::Output> output, Worker::Done done) {
  worker_.run([files = files_, output = std::move(output)] { files->append(*output); }, std::move(done));
}

void OutputFiles::close(Worker::Done done) {
  worker_.run([files = files_] { files->close(); }, std::move(done));
}

}  // namespace plaunch
