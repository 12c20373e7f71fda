#pragma once

#include <stdexcept>
#include <string>

namespace plaunch {

namespace exit_status {
constexpr int kTimeout = 124;
constexpr int kOwnFailure = 125;
constexpr int kNotExecutable = 126;
constexpr int kNotFound = 127;
constexpr int for_signal(int signal) { return 128 + signal; }
}  // namespace exit_status

/// A failure whose text is fit to show to the user, with the exit status that it calls for.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, int status = exit_status::kOwnFailure)
      : std::runtime_error(message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

}  // namespace plaunch
