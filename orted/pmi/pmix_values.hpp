#pragma once

// libpmix's values, made and read without its functions, which differ between its versions.

#include <pmix.h>

#include <algorithm>
#include <list>
#include <span>

#include "common/values/ids.hpp"
#include "common/values/text.hpp"

namespace plaunch {

/// An array of pmix_info_t that owns what its entries point to.
class InfoList {
 public:
  InfoList() = default;
  InfoList(InfoList&&) = default;
  ~InfoList() {
    for (const pmix_info_t& entry : entries_) {
      if (entry.value.type == PMIX_BYTE_OBJECT) free(entry.value.data.bo.bytes);
    }
  }

  void add_text(const char* key, std::string text) {
    add(key, PMIX_STRING).string = texts_.emplace_back(std::move(text)).data();
  }
  void add_flag(const char* key, bool flag) { add(key, PMIX_BOOL).flag = flag; }
  void add_short(const char* key, size_t number) {
    add(key, PMIX_UINT16).uint16 = static_cast<uint16_t>(number);
  }
  void add_number(const char* key, size_t number) {
    add(key, PMIX_UINT32).uint32 = static_cast<uint32_t>(number);
  }
  void add_rank(const char* key, Rank rank) { add(key, PMIX_PROC_RANK).rank = rank; }
  void add_size(const char* key, size_t size) { add(key, PMIX_SIZE).size = size; }
  void add_processes(const char* key, std::vector<pmix_proc_t> processes) {
    std::vector<pmix_proc_t>& kept = processes_.emplace_back(std::move(processes));
    add(key, PMIX_DATA_ARRAY).darray =
        &arrays_.emplace_back(pmix_data_array_t{PMIX_PROC, kept.size(), kept.data()});
  }
  void add_process(const char* key, const pmix_proc_t& process) {
    add(key, PMIX_PROC).proc = processes_.emplace_back(1, process).data();
  }
  /// libpmix may take such bytes over, and then leaves a null pointer.
  void add_bytes(const char* key, std::string_view bytes) {
    pmix_byte_object_t& object =
        add(key, PMIX_BYTE_OBJECT).bo = {static_cast<char*>(malloc(bytes.size())), bytes.size()};
    bytes.copy(object.bytes, bytes.size());
  }
  void add_list(const char* key, InfoList list) {
    InfoList& kept = lists_.emplace_back(std::move(list));
    add(key, PMIX_DATA_ARRAY).darray =
        &arrays_.emplace_back(pmix_data_array_t{PMIX_INFO, kept.size(), kept.data()});
  }

  pmix_info_t* data() { return entries_.data(); }
  size_t size() const { return entries_.size(); }

 private:
  decltype(pmix_value_t::data)& add(std::string_view key, pmix_data_type_t type) {
    pmix_info_t& entry = entries_.emplace_back();
    key.copy(entry.key, PMIX_MAX_KEYLEN);
    entry.value.type = type;
    return entry.value.data;
  }

  std::vector<pmix_info_t> entries_;
  std::list<std::string> texts_;
  std::list<std::vector<pmix_proc_t>> processes_;
  std::list<InfoList> lists_;
  std::list<pmix_data_array_t> arrays_;
};

using Infos = std::span<const pmix_info_t>;

inline pmix_proc_t pmix_process(const std::string& name_space, Rank rank) {
  pmix_proc_t process{.rank = rank};
  name_space.copy(process.nspace, PMIX_MAX_NSLEN);
  return process;
}

inline const pmix_value_t* find_value(Infos infos, std::string_view key) {
  const auto found = std::ranges::find_if(infos, [&](const pmix_info_t& info) { return key == info.key; });
  return found == infos.end() ? nullptr : &found->value;
}

/// Of a string or a byte object.
inline std::optional<std::string> bytes_in(const pmix_value_t* value) {
  if (value == nullptr) return std::nullopt;
  if (value->type == PMIX_STRING) return value->data.string != nullptr ? value->data.string : "";
  if (value->type == PMIX_BYTE_OBJECT)
    return std::string(std::string_view(value->data.bo.bytes, value->data.bo.size));
  return std::nullopt;
}

/// A flag is 0 or 1, and one with no value is set.
inline std::optional<int64_t> number_in(const pmix_value_t* value) {
  if (value == nullptr) return std::nullopt;
  switch (value->type) {
    case PMIX_UNDEF: return 1;
    case PMIX_BOOL: return value->data.flag ? 1 : 0;
    case PMIX_PERSIST: return value->data.persist;
    case PMIX_INT:
    case PMIX_INT32: return value->data.int32;
    case PMIX_UINT:
    case PMIX_UINT32: return value->data.uint32;
    default: return std::nullopt;
  }
}

}  // namespace plaunch
