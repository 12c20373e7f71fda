#include "launcher/ssh/ssh_program.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/sys/blocking.hpp"

namespace plaunch {
namespace {

constexpr size_t kLargestFile = size_t{64} << 20;
constexpr size_t kLongestLoggedPath = 199;
// Without a command, "Match sessiontype" would take the session for a shell.
constexpr std::string_view kCommand = "plaunch-orted";

constexpr std::string_view kDefaults = R"(port 22
identityfile ~/.ssh/id_rsa
identityfile ~/.ssh/id_ecdsa
identityfile ~/.ssh/id_ed25519
kexalgorithms curve25519-sha256,ecdh-sha2-nistp256,diffie-hellman-group14-sha256
ciphers aes128-ctr,aes256-ctr,aes128-gcm@openssh.com,chacha20-poly1305@openssh.com
macs hmac-sha2-256,hmac-sha2-256-etm@openssh.com,hmac-sha2-512
hostkeyalgorithms ssh-ed25519,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521,rsa-sha2-512,rsa-sha2-256
pubkeyacceptedalgorithms ssh-ed25519,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521,rsa-sha2-512,rsa-sha2-256
userknownhostsfile ~/.ssh/known_hosts
globalknownhostsfile /etc/ssh/ssh_known_hosts
)";

bool is_readable_file(const std::string& path) {
  const Blocking blocking(path);
  struct stat info {};
  return stat(path.c_str(), &info) == 0 && !S_ISDIR(info.st_mode) && access(path.c_str(), R_OK) == 0;
}

/// Not a pipe, which ssh has emptied, nor a path that means another file to each process.
bool reads_the_same_again(const std::string& path) {
  const Blocking blocking(path);
  struct stat info {};
  if (path == "/dev/null") return true;
  return path.size() <= kLongestLoggedPath && !path.starts_with("/dev/fd/") &&
         !path.starts_with("/dev/std") && !path.starts_with("/proc/self/") &&
         stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode);
}

std::string_view first_complaint(std::string_view log) {
  for (const std::string_view line : split(log, '\n')) {
    if (!trimmed(line).empty() && !line.starts_with("debug") && !line.starts_with("OpenSSH_"))
      return trimmed(line);
  }
  return "it gives no reason";
}

/// Those of the first pass.
Strings files_in(std::string_view log) {
  constexpr std::string_view kMark = "debug1: Reading configuration data ";
  Strings files;
  for (std::string_view line : split(log, '\n')) {
    // A "Match exec" command may have left a line unfinished.
    const size_t at = line.find(kMark);
    if (at == std::string_view::npos) continue;
    if (line.ends_with('\r')) line.remove_suffix(1);
    line.remove_prefix(at + kMark.size());
    if (!files.empty() && line == files.front()) break;
    files.emplace_back(line);
  }
  return files;
}

}  // namespace

SshProgram::SshProgram(const SpawnOptions& options)
    : arguments_(options.ssh_arguments),
      limit_(options.launch_timeout),
      here_{own_account(), getuid(), own_host_name(), own_environment(), is_readable_file} {
  const auto path = find_program("ssh", value_of(here_.environment, "PATH"));
  if (path && is_executable_file(*path)) {
    program_ = {.path = *path, .environment = here_.environment, .dies_with_parent = true};
  } else if (!arguments_.empty()) {
    throw Error("--ssh-args needs ssh, which is not installed");
  }
}

Strings SshProgram::homes() const { return {here_.account.home, value_of(here_.environment, "HOME")}; }

Captured SshProgram::run(Strings arguments) const {
  ProcessSpec spec = program_.value();
  spec.arguments = std::move(arguments);
  spec.arguments.insert(spec.arguments.begin() + 1, "-G");
  spec.arguments.emplace_back(kCommand);
  return run_captured(std::move(spec), limit_);
}

std::string SshProgram::bare_dump() const {
  const std::lock_guard lock(mutex_);
  if (!bare_dump_) bare_dump_ = run({"ssh", "-F", "/dev/null", "-T", "--", "localhost"}).out;
  return *bare_dump_;
}

SshProgram::Answer SshProgram::ask_with(const Route& route, const Strings& overrides) const {
  Strings arguments = ssh_with_options(route, overrides, arguments_);
  arguments.insert(arguments.end(), {"-v", "--", route.name});
  const Captured answer = run(std::move(arguments));
  if (!answer.succeeded) {
    throw Error(formatted("ssh rejects its configuration or --ssh-args for {}: {}", route.name,
                          first_complaint(answer.err)));
  }
  const std::string_view asked = trimmed(value_after(answer.out, "host ").value_or(""));
  if (!asked.empty() && lowered(asked) != lowered(route.name))
    throw Error(formatted("--ssh-args has the word '{}', which is not an option of ssh", asked));
  SshSettings settings = parse_ssh_settings(answer.out, here_, [this] { return bare_dump(); });
  if (settings.address.empty() || settings.user.empty())
    throw Error(formatted("{} -G gives no address or no user for {}", program_.value().path, route.name));
  // The log begins with the version, unless -E or -y has sent it elsewhere.
  return {std::move(settings), files_in(answer.err), contains(answer.err, "OpenSSH_")};
}

SshProgram::Answer SshProgram::ask(const Route& route) const {
  if (!program_) {
    const std::string dump =
        formatted("hostname {}\nuser {}\n{}{}", lowered(route.name),
                  route.written_user.empty() ? here_.account.name : route.written_user,
                  route.written_port != 0 ? formatted("port {}\n", route.written_port) : "", kDefaults);
    return {parse_ssh_settings(dump, here_, [] { return std::string(); }), {}, true};
  }
  Answer answer = ask_with(route, {});
  if (const Strings overrides = answer.settings.profile.overrides; !overrides.empty()) {
    // They may change what a Match finds.
    answer = ask_with(route, overrides);
    Strings& needed = answer.settings.profile.overrides;
    needed.insert(needed.end(), overrides.begin(), overrides.end());
  }
  return answer;
}

std::optional<std::vector<SshConfigFile>> SshProgram::configuration_of(const Answer& answer) {
  if (!answer.tells_files) return std::nullopt;
  std::vector<SshConfigFile> files;
  size_t room = kLargestFile;
  for (const std::string& path : answer.files_read) {
    std::optional<std::string> text = reads_the_same_again(path) ? read_file(path, room) : std::nullopt;
    if (!text) return std::nullopt;
    if (text->size() > room)
      throw Error(formatted("the SSH configuration, with {}, is larger than the limit of 64 MiB", path));
    room -= text->size();
    files.push_back({path, std::move(*text)});
  }
  return files;
}

}  // namespace plaunch
