#pragma once

// plaunch-ctl's commands. Each takes the words after its name, returns the exit status, and throws Error.

#include "common/values/text.hpp"

namespace plaunch::ctl {

int start_pool(const Strings& arguments);
int stop_pool(const Strings& arguments);
int show_hosts(const Strings& arguments);

int show_jobs(const Strings& arguments);
int show_jobs_live(const Strings& arguments);

int show_logs(const Strings& arguments);
int wait_for_job(const Strings& arguments);
int attach_to_job(const Strings& arguments);

int show_stacks(const Strings& arguments);
int signal_job(const Strings& arguments);
int remove_record(const Strings& arguments);

}  // namespace plaunch::ctl
