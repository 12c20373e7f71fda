#include "common/sys/text_file.hpp"

#include <algorithm>

#include "common/sys/descriptor.hpp"
#include "common/values/parse.hpp"

namespace plaunch {
namespace {

constexpr size_t kLargestFile = size_t{64} << 20;

void append_utf8(std::string& text, uint32_t code) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  const int tail = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xff80 >> tail | code >> (6 * tail));
  for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
}

// By hand, since iconv's UTF-16 module is missing from slim containers.
std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit_at = [&](size_t i) {
    const uint32_t first = static_cast<unsigned char>(bytes[i]);
    const uint32_t second = static_cast<unsigned char>(bytes[i + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  if (bytes.size() % 2 != 0) throw Error("it is neither UTF-8 nor whole UTF-16 text; save it as UTF-8");
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += 2) {
    uint32_t code = unit_at(i);
    if (code >> 10 == 0x36 && i + 3 < bytes.size())
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit_at(i += 2) & 0x3ff));
    append_utf8(text, code);
  }
  return text;
}

}  // namespace

std::string decode_text(std::string_view bytes) {
  const bool big_endian = bytes.starts_with("\xfe\xff") || (bytes.size() >= 2 && bytes[0] == '\0');
  const bool little_endian = bytes.starts_with("\xff\xfe") || (bytes.size() >= 2 && bytes[1] == '\0');
  std::string text = big_endian || little_endian ? from_utf16(bytes, big_endian) : std::string(bytes);
  if (text.find('\0') != std::string::npos) throw Error("it is not a text file; save it as UTF-8");
  if (text.ends_with('\x1a')) text.pop_back();
  // Everywhere, since files get joined with cat.
  text = replaced(text, "\xef\xbb\xbf", "");
  text = replaced(text, "\r\n", "\n");
  std::ranges::replace(text, '\r', '\n');
  return text;
}

std::string read_text_file(const std::string& path, std::string_view role) {
  const auto bytes = path == "-" ? read_all(0, kLargestFile) : read_file(path, kLargestFile);
  if (!bytes) throw_errno(formatted("cannot read {} {}", role, path));
  if (bytes->size() > kLargestFile)
    throw Error(formatted("{} {} is larger than the limit of 64 MiB", role, path));
  return at_place(path, [&] { return decode_text(*bytes); });
}

}  // namespace plaunch
