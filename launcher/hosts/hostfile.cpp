#include "launcher/hosts/hostfile.hpp"

#include <algorithm>

#include "common/sys/text_file.hpp"
#include "common/values/parse.hpp"
#include "launcher/hosts/host_names.hpp"
#include "launcher/hosts/name_index.hpp"

namespace plaunch {
namespace {

// Kubernetes' longest.
constexpr size_t kLongestKey = 253 + 1 + 63;
constexpr uint64_t kMostResources = 4'000'000;

using Settings = std::vector<std::pair<std::string, std::string_view>>;

std::string plain_key(std::string_view key) {
  static const std::map<std::string, std::string> spellings{
      {"cpu", "slots"},           {"count", "slots"},         {"max-slots", "max_slots"},
      {"slots-max", "max_slots"}, {"slots_max", "max_slots"}, {"max-cpu", "max_slots"},
      {"max_cpu", "max_slots"},   {"max-count", "max_slots"}, {"max_count", "max_slots"},
      {"username", "user"},       {"user-name", "user"},      {"user_name", "user"}};
  const std::string word = lowered(key);
  const auto found = spellings.find(word);
  return found == spellings.end() ? word : found->second;
}

Error unknown_word(std::string_view word, bool has_value) {
  const Strings keys{"slots", "max_slots", "cores", "mem", "gpus", "port", "username"};
  const std::string key = lowered(word);
  std::string advice =
      "the keys are slots, max_slots, cores, mem, gpus, port, username, and resources with a / in their name";
  if (const auto guess = key.starts_with("mem") ? "mem" : closest_word(key, keys)) {
    advice = formatted("did you mean {}={}?", *guess, has_value ? "" : "N");
  } else if (!has_value) {
    advice = to_number<uint32_t>(word) ? formatted("did you mean slots={}?", word)
                                       : "put each host on a line of its own, and comments after a #";
  }
  return Error(formatted("unknown word {}; {}", quoted_text(word), advice));
}

/// The key=value pairs of a line, with blanks allowed around the = sign.
Settings parse_settings(std::string_view text) {
  Settings settings;
  while (!(text = trimmed(text)).empty()) {
    const std::string_view key = text.substr(0, text.find_first_of("= \t"));
    text = trimmed(text.substr(key.size()));
    if (key.empty() || !text.starts_with('=')) throw unknown_word(key.empty() ? text : key, false);
    text = trimmed(text.substr(1));
    const std::string_view value = text.substr(0, text.find_first_of(" \t"));
    text.remove_prefix(value.size());
    if (key.size() > kLongestKey) throw Error(formatted("{} is too long for a key", quoted_text(key)));
    std::string name = plain_key(key);
    if (std::ranges::count(settings, name, &Settings::value_type::first) > 0)
      throw Error(formatted("{} is given twice; give it once", name));
    if (settings.size() == 256) throw Error("there are more than 256 keys; remove some");
    settings.emplace_back(std::move(name), value);
  }
  return settings;
}

void apply_setting(const std::string& key, std::string_view value, Host& host) {
  const auto count = [&](uint32_t least, uint32_t most) {
    return at_place(key, [&] { return parse_count(value, least, most); });
  };
  if (key == "slots") {
    if (host.slots) throw Error("the slots are given both after a colon and with slots=; give them once");
    host.slots = count(0, kMostRanks);
  } else if (key == "max_slots") {
    host.max_slots = count(0, kMostRanks);
  } else if (key == "cores") {
    host.cores = count(1, 65536);
  } else if (key == "mem") {
    host.memory = at_place(key, [&] { return parse_size(value); });
  } else if (key == "gpus" || gpu_resource_vendor(key)) {
    const uint32_t gpus = count(0, kMostGpus);
    if (host.gpus.value_or(gpus) != gpus) throw Error("two different numbers of GPUs are given; give one");
    host.gpus = gpus;
    if (key != "gpus") host.gpu_vendor = gpu_resource_vendor(key);
  } else if (key == "port") {
    host.port = static_cast<uint16_t>(count(1, 65535));
  } else if (key == "user") {
    const std::string user = parse_host_word(formatted("{}@host", value)).front().user;
    if (!host.user.empty() && host.user != user) throw Error("two different users are given; give one");
    host.user = user;
  } else if (contains(key, "/")) {
    host.resources[key] = count(0, kMostRanks);
  } else {
    throw unknown_word(key, true);
  }
}

void finish(Host& host) {
  if (!host.slots) host.slots = host.max_slots;
  host.has_count = host.slots.has_value();
  if (host.max_slots < host.slots && host.max_slots) {
    throw Error(
        formatted("max_slots={} is below slots={}; raise it or leave it out", *host.max_slots, *host.slots));
  }
}

/// Where the hosts end: at the first blank outside brackets.
size_t end_of_hosts(std::string_view line) {
  bool in_brackets = false;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '[' || line[i] == ']') in_brackets = line[i] == '[';
    if (!in_brackets && (line[i] == ' ' || line[i] == '\t')) return i;
  }
  return line.size();
}

/// Calls `use` with each line that has more than a comment, and its number.
template <class Use>
void for_each_line(std::string_view text, const std::string& file_name, const Use& use) {
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view whole = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), whole.size() + 1));
    const std::string_view line = trimmed(whole.substr(0, whole.find('#')));
    if (!line.empty()) at_place(formatted("{}:{}", file_name, number), [&] { use(line, number); });
  }
}

std::string_view without_caret(std::string_view line) {
  return trimmed(line.substr(line.starts_with('^') ? 1 : 0));
}

struct Reading {
  HostTable table;
  std::set<std::string> left_out;
  uint64_t resources = 0;
};

void parse_line(std::string_view line, size_t number, Reading& reading) {
  const bool leaves_out = line.starts_with('^');
  line = without_caret(line);
  const std::string_view names = line.substr(0, end_of_hosts(line));
  if (contains(names, "=") || split_host_list(names).empty())
    throw Error(formatted("{} has no host; start the line with one", quoted_text(line)));
  const Settings settings = parse_settings(line.substr(names.size()));
  const auto resources = static_cast<uint64_t>(std::ranges::count_if(settings, [](const auto& setting) {
    return contains(setting.first, "/") && !gpu_resource_vendor(setting.first);
  }));
  for (const std::string_view word : split_host_list(names)) {
    Hosts hosts = parse_host_word(word);
    reading.resources += resources * hosts.size();
    if (reading.resources > kMostResources)
      throw Error("the hosts' counted resources add up to more than the limit of 4,000,000 keys");
    for (Host& host : hosts) {
      for (const auto& [key, value] : settings) apply_setting(key, value, host);
      finish(host);
      if (leaves_out) reading.left_out.insert(host.name);
      if (reading.left_out.size() > kMostHosts)
        throw Error("there are more hosts than the limit of 1,000,000");
      if (!leaves_out) reading.table.add(std::move(host), number);
    }
  }
}

}  // namespace

HostListing parse_hostfile(std::string_view text, const std::string& file_name, bool keeps_mentions) {
  // Text pasted from a web page or a chat has no-break and zero-width spaces.
  const std::string plain = replaced(replaced(text, "\xc2\xa0", " "), "\xe2\x80\x8b", "");
  RangeBudget budget;
  if (contains(plain, "[")) {
    for_each_line(plain, file_name, [&](std::string_view line, size_t) {
      line = without_caret(line);
      budget.spend(line.substr(0, end_of_hosts(line)));
    });
  }
  Reading reading{HostTable(keeps_mentions)};
  for_each_line(plain, file_name,
                [&](std::string_view line, size_t number) { parse_line(line, number, reading); });
  HostListing listing = reading.table.take(std::nullopt);
  listing.left_out = std::move(reading.left_out);
  const bool listed_any = !listing.hosts.empty();
  listing.unmatched = leave_out(listing.hosts, listing.left_out);
  if (listing.hosts.empty() && (listed_any || listing.left_out.empty())) {
    throw Error(
        formatted("{}: {}", file_name,
                  listed_any ? "its ^ lines leave out every host" : "it names no host; write one per line"));
  }
  return listing;
}

HostListing read_hostfile(const std::string& path, bool keeps_mentions) {
  return parse_hostfile(read_text_file(path, "the hostfile"), path, keeps_mentions);
}

}  // namespace plaunch
