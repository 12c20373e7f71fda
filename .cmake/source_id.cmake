# Run as a script: writes OUTPUT, which defines source_id() as a hash of all that the daemon is built from.
file(GLOB_RECURSE sources RELATIVE ${ROOT} ${ROOT}/common/*pp ${ROOT}/orted/*pp ${ROOT}/orted/*.sh)
foreach(source IN LISTS sources)
  file(SHA256 ${ROOT}/${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 id "${hashes}")
string(SUBSTRING ${id} 0 16 id)
file(WRITE ${OUTPUT} "#include <string_view>
namespace plaunch::wire { std::string_view source_id() { return \"${id}\"; } }
")
