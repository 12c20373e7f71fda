#pragma once

#include <utility>
#include <variant>

namespace plaunch {

/// Calls the handler that takes the variant's alternative. An alternative with no handler does not compile.
template <class Variant, class... Handlers>
decltype(auto) match(Variant&& variant, Handlers... handlers) {
  struct Overloaded : Handlers... {
    using Handlers::operator()...;
  };
  return std::visit(Overloaded{std::move(handlers)...}, std::forward<Variant>(variant));
}

}  // namespace plaunch
