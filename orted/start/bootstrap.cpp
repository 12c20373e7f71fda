#include "orted/start/bootstrap.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstring>

#include "common/sys/blocking.hpp"
#include "common/sys/crypto.hpp"
#include "common/wire/greeting.hpp"

namespace plaunch {
namespace {

using Kind = AttemptFailure::Kind;

constexpr std::string_view kScriptSource =
#include "bootstrap_script.inc"
    ;
constexpr size_t kUploadPiece = size_t{128} * 1024;
constexpr Millis kRepeatAfter = 200ms;
constexpr size_t kMostBlankLines = 1024;

std::string as_one_line(std::string_view script) {
  std::string line;
  for (std::string_view statement : split(script, '\n')) {
    statement = trimmed(statement);
    if (statement.empty() || statement.starts_with('#')) continue;
    const bool opens_block =
        statement.ends_with('{') || statement.ends_with("; do") || statement.ends_with("; then");
    line.append(statement).append(opens_block ? " " : "; ");
  }
  return line;
}

/// The hash that the linker stored, which saves reading the whole file at every launch.
std::string linker_build_id() {
  std::string id;
  dl_iterate_phdr(
      [](dl_phdr_info* program, size_t, void* result) {
        for (size_t i = 0; i < program->dlpi_phnum; ++i) {
          const auto& segment = program->dlpi_phdr[i];
          if (segment.p_type != PT_NOTE) continue;
          // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers
          std::string_view notes(reinterpret_cast<const char*>(program->dlpi_addr + segment.p_vaddr),
                                 segment.p_memsz);
          for (ElfW(Nhdr) note{}; notes.size() >= sizeof note;) {
            std::memcpy(&note, notes.data(), sizeof note);
            const size_t start = sizeof note + (size_t{note.n_namesz} + 3) / 4 * 4;
            if (note.n_type == NT_GNU_BUILD_ID)
              *static_cast<std::string*>(result) = notes.substr(start, note.n_descsz);
            notes.remove_prefix(std::min(notes.size(), start + (size_t{note.n_descsz} + 3) / 4 * 4));
          }
        }
        return 1;
      },
      &id);
  return id;
}

}  // namespace

const std::string& bootstrap_script() {
  static const std::string line = as_one_line(kScriptSource);
  return line;
}

std::string bootstrap_command() { return formatted("exec /bin/sh -c '{}'", bootstrap_script()); }

DaemonImage::DaemonImage(std::string shown_path) : shown_path_(std::move(shown_path)) {
  const Blocking blocking(shown_path_);
  file_ = checked(open("/proc/self/exe", O_RDONLY | O_CLOEXEC), "cannot read " + shown_path_);
  struct stat info {};
  if (fstat(file_.get(), &info) != 0) throw_errno("cannot read " + shown_path_);
  size_ = static_cast<size_t>(info.st_size);
  name_ = formatted("orted-{}-{}", to_hex(linker_build_id()), size_);
}

std::string DaemonImage::read() const {
  const Blocking blocking(shown_path_);
  std::string bytes(size_, '\0');
  for (size_t done = 0; done < size_;) {
    const ssize_t got = pread(file_.get(), bytes.data() + done, size_ - done, static_cast<off_t>(done));
    if (got < 0) throw_errno("cannot read " + shown_path_);
    if (got == 0) throw Error(formatted("cannot read {}: it has become shorter", shown_path_));
    done += static_cast<size_t>(got);
  }
  return bytes;
}

std::string own_architecture() {
  utsname here{};
  uname(&here);
  return here.machine;
}

std::string other_architecture_text(std::string_view architecture) {
  return formatted(
      "it is {} and this plaunch is for {}; put each host's own build of this version in one folder, the "
      "same on "
      "all hosts, and name that with --prefix",
      architecture, own_architecture());
}

Bootstrap::Bootstrap(EventLoop& loop, Link& link, const DaemonImage& image, const SpawnOptions& options,
                     const Attempt& attempt)
    : link_(link), options_(options), repeat_(loop) {
  const bool has_prefix = !options.prefix.empty();
  const std::string path = options.remote_daemon();
  const std::string own_mode = attempt.fresh_upload ? "fresh" : "usual";
  // A comment, should a login script start a shell that reads it.
  request_ = formatted("#plaunch {} {} {} {}\n", has_prefix ? "prefix:" + own_architecture() : own_mode,
                       image.name(), image.size(), contains(path, "\n") ? "" : path);
  request(1);
}

// A login script that reads gets blank lines, more each time, until it lets the script run.
void Bootstrap::request(size_t blank_lines) {
  const bool is_idle = link_.backlog() == 0;
  if (is_idle) link_.write(std::string(blank_lines, '\n') + request_ + request_);
  repeat_.after(kRepeatAfter, [this, next = is_idle ? blank_lines * 4 : blank_lines] {
    request(has_started_ ? 1 : std::min(next, kMostBlankLines));
  });
}

Bootstrap::Outcome Bootstrap::on_line(const std::string& line) {
  const auto failed = [](Kind kind, std::string cause) {
    return Outcome{.failure = AttemptFailure{kind, std::move(cause)}};
  };
  const auto fields = words(line);
  const std::string_view word = fields.empty() ? "" : fields[0];
  if (word == "started") has_started_ = true;
  if (word == "deaf") {
    return failed(Kind::fatal,
                  "its login gives commands no stdin, which plaunch needs; a login script or "
                  "ForceCommand may close it, or read it to its end");
  }
  if (word == "at" || word == "hello") repeat_.cancel();
  if (word == "at") return {.path = std::string(trimmed(std::string_view(line).substr(word.size())))};
  if (word == "hello") {
    if (fields.size() == 2 && fields[1] == wire::source_id()) return {.greeted = true};
    if (options_.prefix.empty()) return failed(Kind::bad_daemon, "its daemon is another build");
    return failed(Kind::fatal,
                  formatted("the plaunch under --prefix {} is another version", options_.prefix));
  }
  if (word == "upload" && fields.size() == 2) {
    if (fields[1] != own_architecture()) return failed(Kind::fatal, other_architecture_text(fields[1]));
    return {.wants_upload = true};
  }
  if (word == "foreign" && fields.size() == 2) return failed(Kind::fatal, other_architecture_text(fields[1]));
  if (word == "missing") {
    return failed(Kind::fatal,
                  formatted("it has no libexec/plaunch/plaunch-orted under --prefix {}", options_.prefix));
  }
  if (word == "nowhere") {
    return failed(
        Kind::fatal,
        "none of ~/.cache, /var/tmp, /tmp and /dev/shm is private, executable and has room for the daemon; "
        "install plaunch there and use --prefix");
  }
  return {};
}

void Bootstrap::upload(SharedBytes image) {
  image_ = std::move(image);
  uploaded_ = 0;
  link_.write("\n#upload\n");
}

void Bootstrap::continue_upload() {
  if (!image_) return;
  const std::string_view piece = std::string_view(*image_).substr(uploaded_, kUploadPiece);
  uploaded_ += piece.size();
  link_.write(piece);
  if (uploaded_ == image_->size()) image_.reset();
}

}  // namespace plaunch
