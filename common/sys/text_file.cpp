#include "common/sys/text_file.hpp"

#include <endian.h>
#include <fcntl.h>
#include <utf8cpp/utf8.h>

#include <algorithm>
#include <cstring>

#include "common/sys/blocking.hpp"
#include "common/sys/descriptor.hpp"
#include "common/sys/folders.hpp"
#include "common/values/parse.hpp"

namespace plaunch {
namespace {

constexpr size_t kLargestFile = size_t{64} << 20;

std::string from_utf16(std::string_view bytes, bool big_endian) {
  if (bytes.size() % 2 != 0) throw Error("it is neither UTF-8 nor whole UTF-16 text; save it as UTF-8");
  std::u16string units(bytes.size() / 2, 0);
  std::memcpy(units.data(), bytes.data(), bytes.size());
  for (char16_t& unit : units) unit = big_endian ? be16toh(unit) : le16toh(unit);
  try {
    return utf8::utf16to8(units);
  } catch (const utf8::exception&) {
    throw Error("it is neither UTF-8 nor valid UTF-16 text; save it as UTF-8");
  }
}

std::optional<std::string> read_bytes(const std::string& path) {
  if (path != "-" && !is_pipe(path)) return read_file(path, kLargestFile);
  const Blocking blocking(path == "-" ? "stdin" : path, Blocking::Limit::none);
  const Descriptor pipe = path == "-" ? duplicate(0) : Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return pipe ? read_all(pipe.get(), kLargestFile) : std::nullopt;
}

}  // namespace

std::string with_plain_line_ends(std::string_view text) {
  std::string plain = replaced(text, "\r\n", "\n");
  std::ranges::replace(plain, '\r', '\n');
  return plain;
}

std::string decode_text(std::string_view bytes) {
  const bool big_endian = bytes.starts_with("\xfe\xff") || (bytes.size() >= 2 && bytes[0] == '\0');
  const bool little_endian = bytes.starts_with("\xff\xfe") || (bytes.size() >= 2 && bytes[1] == '\0');
  std::string text = big_endian || little_endian ? from_utf16(bytes, big_endian) : std::string(bytes);
  if (text.find('\0') != std::string::npos) throw Error("it is not a text file; save it as UTF-8");
  if (text.ends_with('\x1a')) text.pop_back();
  // Everywhere, since files get joined with cat.
  return with_plain_line_ends(replaced(text, "\xef\xbb\xbf", ""));
}

std::string read_text_file(const std::string& path, std::string_view role) {
  const auto bytes = read_bytes(path);
  if (!bytes) throw_errno(formatted("cannot read {} {}", role, path));
  if (bytes->size() > kLargestFile)
    throw Error(formatted("{} {} is larger than the limit of 64 MiB", role, path));
  return at_place(path, [&] { return decode_text(*bytes); });
}

}  // namespace plaunch
