#pragma once

// Reading the JSON files of a job's record, which may be damaged.

#include <nlohmann/json.hpp>

#include "common/values/error.hpp"
#include "common/values/parse.hpp"
#include "common/values/text.hpp"

namespace plaunch {

using Json = nlohmann::ordered_json;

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
