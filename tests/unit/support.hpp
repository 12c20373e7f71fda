#pragma once

#include <gmock/gmock.h>

#include "common/values/error.hpp"
#include "common/values/text.hpp"

namespace plaunch {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// The message of the Error that `work` throws, or a word that it threw none.
template <class Work>
std::string error_of(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

inline Strings words_of(std::string_view line) {
  const auto pieces = words(line);
  return {pieces.begin(), pieces.end()};
}

}  // namespace plaunch
