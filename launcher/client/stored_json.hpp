#pragma once

// Writing the JSON of reports and records, and reading it back from files that may be damaged.

#include <nlohmann/json.hpp>

#include "common/values/error.hpp"
#include "common/values/parse.hpp"
#include "common/values/text.hpp"

namespace plaunch {

using Json = nlohmann::ordered_json;

/// On one line, with bytes that are not UTF-8 replaced.
inline std::string dumped(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

/// Returns what `read` makes of `text`. Throws Error, which names the file.
template <class Read>
auto read_json(std::string_view text, std::string_view file, const Read& read) {
  try {
    return read(Json::parse(text));
  } catch (const Json::exception& error) {
    throw Error(formatted("{} is damaged: {}", file, error.what()));
  } catch (const std::range_error& error) {
    throw Error(formatted("{} is damaged: {}", file, error.what()));
  }
}

/// For use within read_json. Json's own conversion casts any number, whether it fits or not.
template <class Number>
Number whole_number(const Json& value) {
  const std::string text = value.is_primitive() ? value.dump() : value.type_name();
  if (const auto number = to_number<Number>(text)) return *number;
  throw std::range_error(formatted("{} is not a whole number in range", quoted_text(text)));
}

}  // namespace plaunch
