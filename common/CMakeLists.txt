file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB_RECURSE daemon_files CONFIGURE_DEPENDS *pp ../orted/*pp ../orted/*.sh)
list(FILTER sources EXCLUDE REGEX "/common/static/")

set(source_id ${CMAKE_CURRENT_BINARY_DIR}/source_id.cpp)
add_custom_command(
  OUTPUT ${source_id}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${source_id} -P ${PROJECT_SOURCE_DIR}/.cmake/source_id.cmake
  DEPENDS ${daemon_files})

add_library(plaunch_common STATIC ${sources} ${source_id})
target_include_directories(plaunch_common PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(plaunch_common PUBLIC ${COMMON_LIBRARIES} Threads::Threads ${CMAKE_DL_LIBS})
if(PLAUNCH_STATIC)
  file(GLOB stand_ins CONFIGURE_DEPENDS static/*.cpp)
  add_library(plaunch_stand_ins STATIC ${stand_ins})
  target_include_directories(plaunch_stand_ins PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(plaunch_common PUBLIC plaunch_stand_ins)
endif()
target_precompile_headers(plaunch_common PRIVATE <algorithm> <array> <charconv> <chrono> <deque> <functional> <list> <map>
                          <memory> <optional> <set> <stdexcept> <string> <unordered_map> <utility> <variant> <vector>)
