#include "launcher/client/inputs.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "common/sys/blocking.hpp"
#include "common/sys/descriptor.hpp"
#include "common/sys/folders.hpp"
#include "launcher/batch/batch_system.hpp"

namespace plaunch {
namespace {

/// FAT and many Windows shares give every file its run bits.
bool run_bits_mean_something_beside(const std::string& path) {
  std::string probe = path + ".XXXXXX";
  const Blocking blocking(path);
  const Descriptor file(mkstemp(probe.data()));
  if (!file) return true;
  struct stat info {};
  const bool has_them = fstat(file.get(), &info) == 0 && (info.st_mode & 0111) != 0;
  unlink(probe.c_str());
  return !has_them;
}

}  // namespace

Inputs::Inputs(const Options& options, const Environment& environment) {
  const auto add = [this](const std::string& path, const char* role, bool is_only_named = false) {
    if (!path.empty() && path != "-") inputs_.push_back({path, role, is_only_named});
  };
  add(options.hostfile, "the hostfile");
  add(options.default_hostfile, "the hostfile");
  add(options.rankfile, "the rankfile");
  add(options.topology, "the topology");
  add(options.commands_file, "the commands file");
  for (const std::string& file : options.files_read) add(file, "a file of options");
  add(options.job_log, kJobLog, true);
  add("/proc/self/fd/0", "plaunch's stdin");
  for (const BatchSystem* system : batch_systems()) {
    for (const std::string& name : system->file_variables())
      add(value_of(environment, name), "the batch system's list of hosts");
  }
  for (const std::string& file : options.preload) add(file, "a file to preload");
  for (const std::string& word : options.spawn.ssh_arguments) add(word, "named in --ssh-args");
  for (const std::string& word : options.spawn.remote_shell) add(word, "named in --remote-shell");
  for (const ProgramOptions& program : options.programs) {
    for (size_t i = 0; i < program.arguments.size(); ++i) {
      const std::string& argument = program.arguments[i];
      const std::string path = argument.starts_with('-') ? argument.substr(argument.find('=') + 1) : argument;
      add(program.directory && !path.starts_with('/') ? *program.directory + "/" + path : path,
          i == 0 ? "the program" : "an argument of the program", i > 0);
    }
  }
}

std::optional<std::string> Inputs::why_precious(const std::string& path, std::string_view own_mark) const {
  const auto file = status_of(path);
  if (!file || !S_ISREG(file->st_mode)) return std::nullopt;
  if ((file->st_mode & 0111) != 0 && run_bits_mean_something_beside(path)) return "an executable file";
  if (file->st_size == 0) return std::nullopt;
  if (!by_file_) {
    by_file_.emplace();
    for (const Input& input : inputs_) {
      if (const auto info = status_of(input.path)) by_file_->try_emplace({info->st_dev, info->st_ino}, input);
    }
  }
  const auto input = by_file_->find({file->st_dev, file->st_ino});
  if (input == by_file_->end()) return std::nullopt;
  if (input->second.is_only_named && !own_mark.empty() && file_starts_with(path, own_mark))
    return std::nullopt;
  return input->second.role;
}

void Inputs::guard(std::string_view option, const std::string& path, std::string_view own_mark) const {
  if (const auto why = why_precious(path, own_mark))
    throw Error(formatted("{} would write over {}, which is {}; name another file", option, path, *why));
}

bool file_starts_with(const std::string& path, std::string_view mark) {
  return !is_pipe(path) && read_file(path, mark.size()).value_or("").starts_with(mark);
}

}  // namespace plaunch
