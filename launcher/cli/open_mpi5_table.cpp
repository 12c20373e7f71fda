// What Open MPI 5's mpirun adds to the options of 4's, or changes.

#include <algorithm>

#include "launcher/cli/dialect.hpp"
#include "launcher/cli/option_values.hpp"

namespace plaunch {
namespace {

constexpr Spelling kOutputs[] = {
    means("tag", "", "tag-output"),
    means("tag-detailed", "", "rank-label=[1,%r][%h]"),
    means("tag-fullname", "", "rank-label=[%j,%r]"),
    means("rank", "", "rank-label=[%r]"),
    means("timestamp", "", "timestamp-output"),
    means("xml", "", "xml-to=-"),
    means("merge-stderr-to-stdout merge", "", "merge-stderr-to-stdout"),
    means("dir directory", "DIR", "output-filename=$"),
    means("file filename", "PATH", "output-file=$"),
    means("nocopy", "", "only-to-files"),
    means("copy", "", "only-to-files=false"),
    already_so("raw"),
};

constexpr Spelling kDisplays[] = {
    means("allocation alloc", "", "display-allocation"),
    means("bindings bind", "", "report-bindings"),
    means("map map-devel", "", "display-map"),
    means("topo cpus", "HOSTS", "display-allocation"),
};

Settings error_nonzero_status(const std::string& value) {
  return {{"keep-going", value.empty() || parse_flag(value) ? "false" : "true"}};
}

Settings forward_environment(const std::string& value) {
  return {{"clean-env", value.empty() || parse_flag(value) ? "false" : "true"}};
}

Settings process_table(const std::string& file) {
  if (!file.empty() && file != "-" && file != "+")
    throw Error("plaunch prints it on stderr; for a file, use plaunch-ctl ps JOB --json");
  return {{"process-table", "true"}};
}

Settings exec_agent(const std::string& command) { return {{"run-under", command + ":all"}}; }

constexpr Spelling kRuntimeOptions[] = {
    read_by("error-nonzero-status", "BOOL", error_nonzero_status),
    means("donotlaunch", "", "dry-run"),
    means("show-progress", "", "verbose"),
    means("recoverable continuous notifyerrors", "", "with-ft=ulfm keep-going"),
    means("max-restarts", "K", "restarts=$"),
    read_by("exec-agent", "CMD", exec_agent),
    means("timeout", "T", "timeout=$"),
    means("spawn-timeout", "T", "launch-timeout=$"),
    means("get-stack-traces report-state-on-timeout", "", "stacks"),
    read_by("output-proctable", "FILE", process_table),
    read_by("fwd-environment", "BOOL", forward_environment),
    already_so("aggregate-help default-exec-agent"),
    refused("autorestart", "", "--restarts K starts the whole job again"),
    refused("stop-on-exec stop-in-init stop-in-app", "", kUseATerminal),
};

/// Its qualifiers follow colons, which a path may have too.
Settings output(const std::string& value) {
  std::string directives;
  for (const std::string_view piece : split(value, ':')) {
    const bool is_qualifier = has_word("nocopy copy raw", lowered(piece.substr(0, piece.find(','))));
    directives.append(directives.empty() ? "" : is_qualifier ? "," : ":").append(piece);
  }
  return translate_directives(kOutputs, directives);
}

Settings output_filename(const std::string& value) { return output("file=" + value); }
Settings output_directory(const std::string& value) { return output("dir=" + value); }
Settings display(const std::string& value) { return translate_directives(kDisplays, value); }
Settings runtime_options(const std::string& value) { return translate_directives(kRuntimeOptions, value); }

constexpr Spelling kSpellings[] = {
    means("mapby", "HOW", "map-by=$"),
    means("rankby", "HOW", "rank-by=$"),
    means("bindto", "WHAT", "bind-to=$"),
    read_by("output", "LIST", output),
    read_by("output-filename", "PATH", output_filename),
    read_by("output-directory", "DIR", output_directory),
    read_by("display", "LIST", display),
    means("display-topo", "HOSTS", "display-allocation"),
    read_by("runtime-options rtos", "LIST", runtime_options),
    means("spawn-timeout", "T", "launch-timeout=$"),

    means("gomca", "K V", "mca=$"),
    means("pmixmca gpmixmca", "K V", "genv=PMIX_MCA_$"),
    means("set-env", "K=V", "export=$"),
    means("prepend-env", "K V", "put-before=$"),
    means("append-env", "K V", "put-after=$"),
    means("unset-env", "NAME", "do-not-forward=$"),
    means("initial-errhandler", "NAME", "genv=OMPI_MCA_mpi_initial_errhandler=$"),
    means("memory-alloc-kinds", "LIST", "genv=OMPI_MCA_mpi_memory_alloc_kinds=$"),
    means("stream-buffering", "N", "genv=OMPI_MCA_ompi_stream_buffering=$"),
    means("display-comm", "", "genv=OMPI_MCA_ompi_display_comm=mpi_init"),
    means("display-comm-finalize", "", "genv=OMPI_MCA_ompi_display_comm=mpi_finalize"),

    already_so("fwd-environment no-app-prefix"),
    // Open MPI 5 takes it, and does nothing.
    already_so("debug"),
    refused("stop-on-exec stop-in-init stop-in-app", "", kUseATerminal),
    refused("tmpdir", "DIR", "set TMPDIR in the hosts' logins, or for the ranks with -x TMPDIR=DIR"),
    refused("forward-signals", "LIST", "plaunch passes on INT, TERM, HUP, USR1, USR2, TSTP and CONT"),
    refused("no-aggregate-help", "", "plaunch shows each of the library's messages once"),
    refused("gpu-support", "BOOL", "give the library's own parameter, such as -mca accelerator null"),
    refused("app-pmix-prefix pmix-prefix", "DIR", "put that PMIx in the ranks' LD_LIBRARY_PATH with -x"),
};

}  // namespace

SpellingTable open_mpi5_table() { return kSpellings; }

}  // namespace plaunch
