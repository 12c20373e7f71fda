file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB_RECURSE daemon_files CONFIGURE_DEPENDS *pp ../orted/*pp ../orted/*.sh)
list(FILTER sources EXCLUDE REGEX "no_udev.cpp$")

set(source_id ${CMAKE_CURRENT_BINARY_DIR}/source_id.cpp)
add_custom_command(
  OUTPUT ${source_id}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${source_id} -P ${PROJECT_SOURCE_DIR}/.cmake/source_id.cmake
  DEPENDS ${daemon_files})

add_library(plaunch_no_udev STATIC hardware/no_udev.cpp)
add_library(plaunch_common STATIC ${sources} ${source_id})
target_include_directories(plaunch_common PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(plaunch_common PUBLIC ${ARCHIVE_hwloc} plaunch_no_udev ${ARCHIVE_lz4} ${CRYPTO_ARCHIVES} Threads::Threads ${CMAKE_DL_LIBS})
target_precompile_headers(plaunch_common PRIVATE <algorithm> <array> <charconv> <chrono> <deque> <functional> <list> <map>
                          <memory> <optional> <set> <stdexcept> <string> <unordered_map> <utility> <variant> <vector>)
