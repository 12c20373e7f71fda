// plaunch-batch: writes a job script that runs plaunch, and submits it to a batch system.

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common/sys/folders.hpp"
#include "common/sys/process.hpp"
#include "launcher/batch/grants.hpp"
#include "launcher/client/job_description.hpp"
#include "launcher/submit/command_line.hpp"
#include "launcher/submit/job_script.hpp"

namespace plaunch::submit {
namespace {

constexpr Millis kTimeToReadArguments = 60s;

void say(std::string_view text) { write_all(STDERR_FILENO, formatted("plaunch-batch: {}\n", escaped(text))); }

std::string find_plaunch(const Environment& environment) {
  std::string beside = folder_of(own_executable_path()) + "/plaunch";
  if (is_executable_file(beside)) return beside;
  if (const auto path = find_command("plaunch", environment)) return *path;
  throw Error("plaunch is neither beside plaunch-batch nor on the PATH");
}

const BatchSystem& installed_system(const Environment& environment) {
  for (const BatchSystem* system : submitting_systems()) {
    const Submitter submitter = system->submitter().value();
    if (!submitter.needed_variable.empty() && value_of(environment, submitter.needed_variable).empty())
      continue;
    if (find_command(submitter.command, environment)) return *system;
  }
  throw Error("found none of sbatch, bsub and qsub; name the scheduler with --scheduler");
}

[[noreturn]] void become(Strings command) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  execvp(words.front(), words.data());
  const int cause = errno;
  throw Error(formatted("cannot run {}: {}", command.front(), error_text(cause)),
              cause == ENOENT ? exit_status::kNotFound : exit_status::kNotExecutable);
}

/// The same as becoming it, except that a status of 0 after `phrase` on stderr is a failure.
int run_watching_for(std::string_view phrase, Strings command) {
  Pipe errors = make_pipe();
  const pid_t child = fork();
  if (child < 0) throw_errno(formatted("cannot start {}", command.front()));
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(errors.write.get(), STDERR_FILENO);
    become(std::move(command));
  }
  errors.write.reset();
  // The terminal signals the command too, which then deletes the job and says so.
  std::signal(SIGINT, SIG_IGN);
  std::string said;
  std::array<char, 4096> block;
  for (ssize_t size = 0; (size = read(errors.read.get(), block.data(), block.size())) > 0;) {
    write_all(STDERR_FILENO, {block.data(), static_cast<size_t>(size)});
    said.append(block.data(), static_cast<size_t>(size));
  }
  int status = 0;
  if (waitpid(child, &status, 0) < 0) throw_errno(formatted("cannot wait for {}", command.front()));
  if (status == 0 && contains(said, phrase)) throw Error("the job was killed, or never ran");
  return WIFSIGNALED(status) ? exit_status::for_signal(WTERMSIG(status)) : WEXITSTATUS(status);
}

int submit(const Submitter& submitter, const CommandLine& line, std::string_view script,
           const Environment& environment) {
  if (!find_command(submitter.command, environment))
    throw Error(formatted("{} is not installed", submitter.command));
  Strings command{std::string(submitter.command)};
  if (line.wait) command.insert(command.end(), submitter.wait_options.begin(), submitter.wait_options.end());
  command.insert(command.end(), line.submit_arguments.begin(), line.submit_arguments.end());
  if (dup2(make_memory_file("the job script", script).get(), STDIN_FILENO) < 0)
    throw_errno("cannot pass the job script on");
  if (line.wait && !submitter.killed_phrase.empty())
    return run_watching_for(submitter.killed_phrase, std::move(command));
  become(std::move(command));
}

int run(const Strings& arguments) {
  const CommandLine line = parse_command_line(arguments);
  if (line.help) {
    print(usage());
    return 0;
  }
  const Environment environment = own_environment();
  Strings command = line.plaunch_arguments;
  command.insert(command.begin(), find_plaunch(environment));
  // A job that submits the next one may have emptied the variables of its own allocation.
  Environment with_values = environment;
  std::erase_if(with_values, [](const auto& entry) { return entry.second.empty(); });
  if (!line.print && detect_batch_system(with_values) != nullptr) become(command);
  const BatchSystem& system = line.system != nullptr ? *line.system : installed_system(environment);

  // plaunch reads its own arguments, so a mistake in them shows now and not after the wait in the queue.
  Strings question = command;
  question.insert(question.begin() + 1, "--display-request");
  const Captured needs = run_captured(helper_program(question), kTimeToReadArguments);
  write_all(STDERR_FILENO, needs.err);
  if (!needs.succeeded) return exit_status::kOwnFailure;

  const Directives directives = system.size_request(with_needs(line.request, needs.out), environment);
  for (const std::string& warning : directives.warnings) say(warning);
  const Submitter submitter = system.submitter().value();
  const std::string script =
      job_script(submitter.directive_mark, directives, working_directory(environment), command);
  if (!line.print) return submit(submitter, line, script, environment);
  print(script);
  return 0;
}

}  // namespace
}  // namespace plaunch::submit

int main(int argc, char** argv) {
  using namespace plaunch;
  try {
    fill_standard_descriptors();
    return submit::run(Strings(argv + 1, argv + argc));
  } catch (const std::exception& error) {
    submit::say(text_of(error));
    return exit_status::kOwnFailure;
  }
}
