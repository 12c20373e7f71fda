find_program(LOWDOWN lowdown REQUIRED)

file(GLOB pages CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.md)
set(outputs)
foreach(page IN LISTS pages)
  string(REGEX MATCH "^(.*)\\.([0-9])\\.md$" whole ${page})
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${CMAKE_MATCH_1}.${CMAKE_MATCH_2})
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${LOWDOWN} -s -Tman --out-no-smarty -M title=${CMAKE_MATCH_1} -M section=${CMAKE_MATCH_2}
            -M source=plaunch -o ${output} ${CMAKE_CURRENT_SOURCE_DIR}/${page}
    DEPENDS ${page})
  install(FILES ${output} DESTINATION share/man/man${CMAKE_MATCH_2})
  list(APPEND outputs ${output})
endforeach()
add_custom_target(manual ALL DEPENDS ${outputs})
