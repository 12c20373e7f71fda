// OpenSSL's plain SHA-1 is several times quicker to set up than its HMAC, and we need one for each
// pair of a hashed line and a host.
#define OPENSSL_SUPPRESS_DEPRECATED
#include "launcher/ssh/known_hosts.hpp"

#include <openssl/sha.h>

#include <algorithm>
#include <array>

#include "common/sys/crypto.hpp"

namespace plaunch {
namespace {

constexpr std::string_view kHashMark = "|1|";

/// HMAC-SHA1 under one salt, with the salt's two blocks hashed once.
class NameHasher {
 public:
  using Digest = std::array<unsigned char, SHA_DIGEST_LENGTH>;

  explicit NameHasher(std::string_view salt) : inner_(keyed(salt, 0x36)), outer_(keyed(salt, 0x5c)) {}

  std::string_view operator()(std::string_view name) {
    SHA_CTX context = inner_;
    SHA1_Update(&context, name.data(), name.size());
    SHA1_Final(digest_.data(), &context);
    context = outer_;
    SHA1_Update(&context, digest_.data(), digest_.size());
    SHA1_Final(digest_.data(), &context);
    return {reinterpret_cast<const char*>(digest_.data()), digest_.size()};
  }

 private:
  static SHA_CTX keyed(std::string_view salt, char pad) {
    std::array<char, SHA_CBLOCK> block{};
    salt.copy(block.data(), block.size());
    for (char& byte : block) byte = static_cast<char>(byte ^ pad);
    SHA_CTX context;
    SHA1_Init(&context);
    SHA1_Update(&context, block.data(), block.size());
    return context;
  }

  SHA_CTX inner_;
  SHA_CTX outer_;
  Digest digest_{};
};

// Not fnmatch, to which the brackets of "[host]:port" would mean something.
bool matches_pattern(std::string_view name, std::string_view pattern) {
  size_t at = 0;
  size_t star = std::string_view::npos;
  size_t resume = 0;
  for (size_t i = 0; i < name.size();) {
    if (at < pattern.size() && pattern[at] == '*') {
      star = at++;
      resume = i;
    } else if (at < pattern.size() && (pattern[at] == '?' || pattern[at] == name[i])) {
      ++at;
      ++i;
    } else if (star != std::string_view::npos) {
      at = star + 1;
      i = ++resume;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', at) == std::string_view::npos;
}

}  // namespace

bool matches_patterns(std::string_view name, const std::vector<std::string_view>& patterns) {
  bool matched = false;
  for (const std::string_view pattern : patterns) {
    const bool excludes = pattern.starts_with('!');
    if (!matches_pattern(name, pattern.substr(excludes ? 1 : 0))) continue;
    if (excludes) return false;
    matched = true;
  }
  return matched;
}

void KnownHosts::add_file(std::string_view text) {
  for (const std::string_view line : split(text, '\n')) add_line(line);
}

void KnownHosts::add_line(std::string_view line) {
  auto fields = words(line);
  if (fields.size() < 3 || fields[0].starts_with('#')) return;
  KnownKey key;
  if (fields[0].starts_with('@')) {
    if (fields.size() < 4 || (fields[0] != "@revoked" && fields[0] != "@cert-authority")) return;
    key.trust = fields[0] == "@revoked" ? KnownKey::Trust::revoked : KnownKey::Trust::authority;
    fields.erase(fields.begin());
  }
  key.blob = from_base64(fields[2]).value_or("");
  if (ssh_key_type(key.blob) != (fields[1].starts_with("rsa-sha2-") ? "ssh-rsa" : fields[1])) return;

  if (fields[0].starts_with(kHashMark)) {
    const auto parts = split(fields[0].substr(kHashMark.size()), '|');
    Hashed entry{from_base64(parts.front()).value_or(""), from_base64(parts.back()).value_or(""),
                 std::move(key)};
    if (parts.size() == 2 && entry.salt.size() == SHA_DIGEST_LENGTH) hashed_.push_back(std::move(entry));
  } else if (fields[0].find_first_of("*?!") != std::string_view::npos) {
    patterned_.push_back({lowered(fields[0]), std::move(key)});
  } else {
    for (const std::string_view name : split(fields[0], ',')) plain_.emplace(lowered(name), key);
  }
}

std::vector<std::vector<KnownKey>> KnownHosts::keys_for(const Strings& names) const {
  std::vector<std::vector<KnownKey>> keys(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    for (auto [entry, end] = plain_.equal_range(names[i]); entry != end; ++entry)
      keys[i].push_back(entry->second);
  }
  for (const Patterned& entry : patterned_) {
    const auto patterns = split(entry.patterns, ',');
    for (size_t i = 0; i < names.size(); ++i) {
      if (matches_patterns(names[i], patterns)) keys[i].push_back(entry.key);
    }
  }
  // A hashed line is for one name, and the next line is most often for the same host or the next. So the
  // search starts at the last hit and stops at the first, which makes a file in host order linear.
  size_t start = 0;
  for (const Hashed& entry : hashed_) {
    NameHasher hash(entry.salt);
    for (size_t step = 0; step < names.size(); ++step) {
      const size_t i = (start + step) % names.size();
      if (hash(names[i]) != entry.digest) continue;
      keys[i].push_back(entry.key);
      start = i;
      break;
    }
  }
  return keys;
}

std::string KnownHosts::line_for(const std::string& name, std::string_view blob, bool hashed) {
  if (!hashed) return formatted("{} {}\n", name, ssh_key_text(blob));
  const std::string salt = random_bytes(SHA_DIGEST_LENGTH);
  return formatted("{}{}|{} {}\n", kHashMark, to_base64(salt), to_base64(NameHasher(salt)(name)),
                   ssh_key_text(blob));
}

}  // namespace plaunch
