# Builds the project's C++: the emulator's core, and the stand-in runtime that contains it.
cmake_minimum_required(VERSION 3.18)
project(pytest_kernels LANGUAGES CXX)

set(SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
get_filename_component(PACKAGE ../pytest_kernels ABSOLUTE)

# Each library is built once for each vector width, so that no inline function built for wide vectors
# can be linked into the code for CPUs without them.
set(VARIANTS generic)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND VARIANTS avx2 avx512)
  set(FLAGS_avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mpopcnt -mtune=haswell)
  set(FLAGS_avx512 ${FLAGS_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mtune=icelake-server
    -mprefer-vector-width=512)
  # GCC otherwise copies a vector in halves, and the next load of the whole of it stalls.
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag(-mmove-max=512 HAS_MOVE_MAX)
  if(HAS_MOVE_MAX)
    list(APPEND FLAGS_avx2 -mmove-max=256 -mstore-max=256)
    list(APPEND FLAGS_avx512 -mmove-max=512 -mstore-max=512)
  endif()
endif()

# Puts a library in a folder of the package.
function(place target folder)
  if(SKBUILD_STATE STREQUAL "editable")
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PACKAGE}/${folder})
  else()
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/out/${folder})
  endif()
  install(TARGETS ${target} LIBRARY DESTINATION pytest_kernels/${folder})
endfunction()

add_subdirectory(${PACKAGE}/emulator/core core)
if("avx2" IN_LIST VARIANTS)
  add_subdirectory(${PACKAGE}/standin/library standin)
endif()
