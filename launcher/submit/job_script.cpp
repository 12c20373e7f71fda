#include "launcher/submit/job_script.hpp"

#include "common/values/error.hpp"

namespace plaunch::submit {
namespace {

/// One shell word that is this text, on one line. Some systems read directives anywhere in a script, even
/// inside quotes, so a line end must never be written as itself.
std::string shell_word(std::string_view text) {
  return formatted(
      "'{}'", replaced(replaced(replaced(text, "'", R"('\'')"), "\n", R"('"$lf"')"), "\r", R"('"$cr"')"));
}

uint64_t need(std::string_view needs, std::string_view name) {
  const auto number = to_number<uint64_t>(value_after(needs, formatted("{}=", name)).value_or(""));
  if (!number) throw Error("those arguments describe no job");
  return *number;
}

void count_nodes(JobRequest& job) {
  if (job.ranks > 0 && job.ranks_per_host > 0) {
    const uint64_t least = divide_up(job.ranks, job.ranks_per_host);
    if (job.nodes == 0) job.nodes = least;
    if (job.nodes < least)
      throw Error(formatted("{} ranks at {} per host do not fit --nodes {}", job.ranks, job.ranks_per_host,
                            job.nodes));
  }
  if (job.ranks == 0 && job.nodes == 0) job.nodes = 1;
  if (job.ranks > 0 && job.nodes > job.ranks)
    throw Error(formatted("--nodes {} is more than the {} ranks can use", job.nodes, job.ranks));
  job.ranks_on_node = job.ranks_per_host;
  if (job.ranks_per_host == 0 && job.nodes > 0) job.ranks_on_node = divide_up(job.ranks, job.nodes);
}

}  // namespace

JobRequest with_needs(JobRequest request, std::string_view needs) {
  request.ranks = need(needs, "ranks");
  request.ranks_per_host = need(needs, "ranks_per_host");
  request.cpus_per_rank = need(needs, "cpus_per_rank");
  request.hardware_threads = need(needs, "hardware_threads") != 0;
  request.mebibytes_per_rank = need(needs, "mebibytes_per_rank");
  request.gpus_per_rank = need(needs, "gpus_per_rank");
  request.ranks_per_gpu = std::max<uint64_t>(need(needs, "ranks_per_gpu"), 1);
  count_nodes(request);
  if (request.ranks_per_host > 0) {
    request.gpus_on_node = need(needs, "gpus_per_host");
    // The first program may want none.
    if (request.gpus_per_rank == 0) request.gpus_per_rank = request.gpus_on_node;
  } else {
    request.gpus_on_node = divide_up(std::max<uint64_t>(request.ranks_on_node, 1), request.ranks_per_gpu) *
                           request.gpus_per_rank;
  }
  if (request.gpus_per_rank > 0 && request.ranks == 0 && request.ranks_per_host == 0)
    throw Error("give -np or -N, so that the GPUs to ask for can be counted");
  return request;
}

std::string job_script(std::string_view mark, const Directives& directives, std::string_view folder,
                       const Strings& command) {
  std::string script = "#!/bin/sh\n";
  for (const std::string& directive : directives.lines) script += formatted("{} {}\n", mark, directive);
  if (!directives.first_command.empty()) script += directives.first_command + "\n";
  script += R"(lf=$(printf '\n.') && lf=${lf%.} && cr=$(printf '\r'))";
  script += formatted("\ncd {} || exit {}\nexec", shell_word(folder), exit_status::kOwnFailure);
  for (const std::string& word : command) script += " " + shell_word(word);
  return script + "\n";
}

}  // namespace plaunch::submit
