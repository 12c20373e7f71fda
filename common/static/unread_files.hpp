#pragma once

namespace plaunch {

/// While one is set, openat in this thread of a static program finds no files about caches and huge pages.
/// They are three quarters of those that hwloc reads, and 2.9 reads them even when told to keep no caches.
class CachesHidden {
 public:
  explicit CachesHidden(bool are_hidden) { is_set() = are_hidden; }
  CachesHidden(const CachesHidden&) = delete;
  ~CachesHidden() { is_set() = false; }

  static bool& is_set() {
    thread_local bool flag = false;
    return flag;
  }
};

}  // namespace plaunch
