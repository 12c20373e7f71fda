#include "launcher/client/output_files.hpp"

#include <fcntl.h>

#include "common/sys/folders.hpp"

namespace plaunch {

struct OutputFiles::Files {
  using Source = std::pair<Rank, Stream>;
  static constexpr size_t kMostOpen = 24;

  std::string path_of(Source source) const {
    return formatted("{}/rank.{}/{}", folder, source.first,
                     source.second == Stream::out ? "stdout" : "stderr");
  }

  void create(uint32_t ranks, bool is_restart) const {
    for (Rank rank = 0; rank < ranks; ++rank) {
      make_folders(folder_of(path_of({rank, Stream::out})));
      for (const Stream stream : {Stream::out, Stream::err}) {
        const std::string path = path_of({rank, stream});
        checked(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | (is_restart ? 0 : O_TRUNC), 0666),
                formatted("cannot write {}", path));
      }
    }
  }

  void append(const wire::Output& output) {
    const Source source{output.rank, output.stream};
    if (open.size() == kMostOpen && !open.contains(source)) open.clear();
    Descriptor& file = open[source];
    if (!file) file.reset(::open(path_of(source).c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    const int error = file ? write_all(file.get(), output.data) : errno;
    if (error != 0) throw Error(formatted("cannot write {}: {}", path_of(source), error_text(error)));
  }

  std::string folder;
  std::map<Source, Descriptor> open;
};

OutputFiles::OutputFiles(EventLoop& loop, std::string folder)
    : worker_(loop), files_(std::make_shared<Files>(Files{std::move(folder)})) {}

void OutputFiles::create(uint32_t ranks, bool is_restart, Worker::Done done) {
  worker_.run([files = files_, ranks, is_restart] { files->create(ranks, is_restart); }, std::move(done));
}

void OutputFiles::append(std::shared_ptr<const wire::Output> output, Worker::Done done) {
  worker_.run([files = files_, output = std::move(output)] { files->append(*output); }, std::move(done));
}

}  // namespace plaunch
