// The small readers: users' words, the kernel's and the drivers' files, tools' output, and key files.

#include <sys/prctl.h>

#include <algorithm>

#include "common/hardware/gpu_drivers.hpp"
#include "common/sys/crypto.hpp"
#include "common/sys/name_service.hpp"
#include "common/sys/text_file.hpp"
#include "common/values/parse.hpp"
#include "common/wire/greeting.hpp"
#include "launcher/client/commands_file.hpp"
#include "launcher/client/record.hpp"
#include "launcher/ctl/command_line.hpp"
#include "orted/probe/gpu_use.hpp"
#include "orted/process/descendants.hpp"
#include "orted/ranks/stack_tools.hpp"
#include "orted/start/identities.hpp"
#include "tests/fuzz/support.hpp"

using namespace plaunch;

namespace {

void try_quoting(std::string_view text) {
  require(std::ranges::none_of(quoted_text(text), [](unsigned char c) { return c < 0x20 || c == 0x7f; }));
  const Strings found = parse_words(text);
  std::string line;
  for (const std::string& word : found) line += formatted("'{}' ", replaced(word, "'", "'\\''"));
  require(parse_words(line) == found);
}

void try_values(std::string_view text) {
  unless_refused([&] { require(parse_duration(text) >= 0ms); });
  unless_refused([&] { size_text(parse_size(text)); });
  unless_refused([&] { parse_flag(text); });
  closest_word(text, {"slots", "max_slots"});
  require(decode_text(text).find_first_of(std::string_view("\r\0", 2)) == std::string::npos);
}

Strings marked_lines_in(std::string_view text, size_t step) {
  wire::GreetingReader reader;
  Strings lines;
  for (size_t start = 0; start < text.size(); start += step) {
    reader.feed(text.substr(start, step));
    while (auto line = reader.next()) lines.push_back(std::move(*line));
  }
  return lines;
}

/// Any process may choose the name that /proc shows among its numbers.
void try_process_name(std::string_view name) {
  static const std::string identity = process_identity(getpid());
  prctl(PR_SET_NAME, std::string(name).c_str());
  require(!identity.empty() && process_identity(getpid()) == identity);
  prctl(PR_SET_NAME, "fuzz_text");
}

void try_driver_files(std::string_view text) {
  for (const char* name : {"proc/driver/nvidia/gpus/0000:01:00.0/information", "dev/nvidia0",
                           "dev/dri/renderD128", "sys/class/kfd/kfd/topology/nodes/0/properties",
                           "amd/0/gpu_busy_percent", "amd/0/mem_info_vram_used"})
    write_scratch(name, text);
  require(usable_gpus({}, scratch().path()).size() <= 2);
  require(read_amd_use(scratch().path() + "/amd").size() <= 1);
}

void try_key_file(std::string_view text) {
  write_scratch("key.pub", text.substr(text.size() / 2));
  const Identities found = find_identities({.identity_files = {write_scratch("key", text)},
                                            .agent_socket = "none",
                                            .user_key_algorithms = {"ssh-ed25519", "rsa-sha2-256"}},
                                           1s);
  require(found.usable.size() <= 1);
}

void try_small_ones(std::string_view text) {
  require(from_base64(to_base64(text)).value_or("") == text);
  from_base64(text);
  ssh_key_type(text);
  require(parse_host_services(text).built_in.size() <= std::max<size_t>(text.size(), 9));
  Environment environment{{std::string(kDefaultedVariable), std::string(text)}, {"A", "1"}};
  drop_outer_rank_variables(environment);
  require(!environment.contains(kDefaultedVariable));
}

void try_commands(std::string_view text) {
  const CommandsFile file = parse_commands(text, "file", {});
  require(!file.shell.empty() && !file.commands.empty());
}

void try_escaping(std::string_view text) {
  const std::string shown = escaped(text);
  require(escaped(shown) == shown && !contains(shown, "\x1b") && !contains(shown, "\xc2\x9b"));
}

void try_stat(std::string_view text) {
  parse_stat(text, 1, 1);
  std::string numbers;
  for (int field = 4; field <= 52; ++field) numbers += formatted(" {}", field);
  const auto process = parse_stat(formatted("1 ({}) S{}\n", text, numbers), 1, 1);
  require(process && process->name == text && process->session == 6);
}

void try_ctl_line(std::string_view text) {
  const auto lines = split(text.substr(0, text.find('\0')), '\n');
  const ctl::CommandLine line({lines.begin(), lines.end()}, "JOB", 1, 2, {{"f,follow"}, {"s,signal", true}});
  require(line.operands.size() == 1 || line.operands.size() == 2);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::string_view input(data, size);
  unless_refused([&] {
    switch (take_choice(input, 13)) {
      case 0: return try_quoting(input);
      case 1: return try_values(input);
      case 2: return require(marked_lines_in(input, 1) == marked_lines_in(input, size));
      case 3: return try_process_name(input);
      case 4: return try_driver_files(input);
      case 5: return try_key_file(input);
      case 6: return try_small_ones(input);
      case 7: return try_ctl_line(input);
      case 8: parse_nvidia_use(input); return;
      case 9: return try_commands(input);
      case 10: return try_escaping(input);
      case 11: return try_stat(input);
      default: return require(parse_stack(input).size() <= 128);
    }
  });
  return 0;
}
