# The stand-in runtime. standin/preload.py puts one of the folders that this makes into a program.
find_package(Threads REQUIRED)

file(GLOB_RECURSE SOURCES CONFIGURE_DEPENDS *.cpp)
add_library(standin OBJECT ${SOURCES})
target_include_directories(standin PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(standin PRIVATE core_headers)
target_precompile_headers(standin PRIVATE <algorithm> <chrono> <deque> <functional> <map> <memory>
  <optional> <set> <string> <unordered_map> <vector>)
target_compile_options(standin PRIVATE -O2)

file(STRINGS hip/functions.txt FUNCTIONS REGEX "^[^#]")
list(TRANSFORM FUNCTIONS REPLACE ".+" "FUNCTION(\\0)\n")
list(JOIN FUNCTIONS "" FUNCTIONS)
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/hip_functions.inc CONTENT "${FUNCTIONS}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS hip/functions.txt)

# The loader checks that a library of the linked name defines each version that a program needs.
set(VERSIONS ${CMAKE_CURRENT_BINARY_DIR}/versions.map)
set(NODES "hip_profiler_ext {};")
foreach(major RANGE 4 7)
  foreach(minor RANGE 30)
    string(APPEND NODES "hip_${major}.${minor} {};")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT ${VERSIONS} CONTENT "${NODES}")
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp CONTENT "")
add_library(empty OBJECT ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)

foreach(variant ${VARIANTS})
  # A program may bring a C++ library of its own, so ours is linked in and hidden.
  add_library(runtime_${variant} SHARED)
  target_link_libraries(runtime_${variant} PRIVATE standin core_${variant} Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(runtime_${variant} PRIVATE -static-libstdc++ -static-libgcc
    LINKER:--exclude-libs,ALL,-Bsymbolic,-z,defs,-z,now,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(runtime_${variant} PROPERTIES OUTPUT_NAME pytest_kernels_runtime)
  place(runtime_${variant} standin/lib/${variant})

  # Each of these is empty. It takes the name of a real library, and leads to the runtime.
  foreach(name amdhip64 hiprtc)
    foreach(major 5 6 7)
      set(alias ${name}_${major}_${variant})
      add_library(${alias} SHARED)
      target_link_libraries(${alias} PRIVATE empty runtime_${variant})
      target_link_options(${alias} PRIVATE -nostdlib LINKER:--no-as-needed,--version-script=${VERSIONS})
      set_target_properties(${alias} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${major}
        LINKER_LANGUAGE CXX SKIP_BUILD_RPATH ON)
      place(${alias} standin/lib/${variant})
    endforeach()
  endforeach()
endforeach()
