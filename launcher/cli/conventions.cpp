#include "launcher/cli/conventions.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/sys/account.hpp"
#include "launcher/cli/option_values.hpp"
#include "launcher/cli/placement_conventions.hpp"

namespace plaunch {
namespace {

void settle_program(ProgramOptions& program, const Options& options, const Environment& environment) {
  const ProgramOptions& for_all = options.stated.for_all;
  if (!program.directory) program.directory = for_all.directory;
  if (program.search_first.empty()) program.search_first = for_all.search_first;
  if (!program.forwards_only) program.forwards_only = for_all.forwards_only;
  if (program.forwards_only == Strings{"*"}) program.forwards_only.reset();
  if (const std::string& prefix = options.stated.mpi_prefix; !prefix.empty()) {
    program.variable_edits.emplace_back(formatted("PATH={}/bin", prefix), true);
    program.variable_edits.emplace_back(formatted("LD_LIBRARY_PATH={}/lib", prefix), true);
  }
  if (program.variable_edits.empty()) return;
  Environment source = environment;
  overlay(source, options.environment);
  for (const auto& [edit, prepends] : program.variable_edits)
    apply_variable_edit(edit, prepends, source, program.environment);
}

/// As Open MPI 5 names a job in its tags and files.
std::string job_name() {
  const std::string host = own_host_name();
  return formatted("prterun-{}-{}@1", host.substr(0, host.find('.')), getpid());
}

void settle_output(Options& options) {
  OutputOptions& output = options.output;
  const Stated& stated = options.stated;
  const bool is_4 = options.dialect == Dialect::open_mpi4;
  if ((options.is_open_mpi() || !stated.rank_label.empty()) && (output.tag || output.timestamp)) {
    const std::string label =
        stated.rank_label.empty() ? "[1,%r]" : replaced(stated.rank_label, "%j", job_name());
    output.tag_pattern = formatted("{}{}<%s>:{}",
                                   !output.timestamp ? ""
                                   : is_4            ? "%c"
                                                     : "[%c]",
                                   output.tag ? label : "", is_4 ? "" : " ");
  } else if (!output.tag_pattern.empty() && output.timestamp) {
    output.tag_pattern.insert(0, "%i ");
  }
  if (output.xml) output.tag_pattern.clear();
  output.pads_ranks = options.is_open_mpi() || !stated.output_file.empty();
  if (options.is_open_mpi() && !output.folder.empty() && stated.has_job_folder)
    output.folder += "/" + (is_4 ? "1" : job_name());
  if (!stated.output_file.empty()) {
    const std::string start = formatted("{}.{}.%R", replaced(stated.output_file, "%", "%%"), job_name());
    output.file_patterns = {start + ".out", start + ".err"};
  }
  if (!output.has_files() && !output.is_shown(Stream::out))
    throw Error("nocopy would lose the output, since no file or folder is named for it");
  if (output.xml && output.fold) throw Error("--fold-output cannot be written as XML; give one or the other");
}

}  // namespace

void apply_conventions(Options& options, const Environment& environment) {
  const Dialect dialect = options.dialect;
  const bool lists_hosts =
      std::ranges::any_of(options.programs, [](const auto& one) { return !one.host_lists.empty(); });
  if (dialect == Dialect::hydra || dialect == Dialect::intel) {
    // To Hydra, the hostfile that a variable names comes before an allocation.
    if (options.hostfile.empty() && !lists_hosts && options.pool.empty())
      options.hostfile = options.default_hostfile;
    if (!environment.contains("GFORTRAN_UNBUFFERED_PRECONNECTED"))
      options.environment.try_emplace("GFORTRAN_UNBUFFERED_PRECONNECTED", "y");
  }
  for (const std::string_view variable :
       split(options.stated.variable_list, options.stated.variable_separator)) {
    if (!variable.empty()) apply_variable(variable, environment, options.environment, options.warnings);
  }
  for (ProgramOptions& program : options.programs) settle_program(program, options, environment);
  if (options.starts_in_stage &&
      std::ranges::any_of(options.programs, [](const auto& one) { return one.directory.has_value(); }))
    throw Error("--set-cwd-to-session-dir takes the place of -wdir; give one or the other");
  settle_output(options);
  apply_placement_conventions(options, environment);
}

}  // namespace plaunch
