# The stand-in runtime. standin/preload.py puts one of the folders that this makes into a program.
file(GLOB_RECURSE SOURCES CONFIGURE_DEPENDS *.cpp)
add_library(standin OBJECT ${SOURCES})
target_include_directories(standin PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(standin PRIVATE core_headers)
target_compile_options(standin PRIVATE -O2)
# Each folder is one translation unit, so the private names of its files must differ.
set_target_properties(standin PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(source ${SOURCES})
  get_filename_component(folder ${source} DIRECTORY)
  get_filename_component(folder ${folder} NAME)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
endforeach()

foreach(list hip/functions cuda/functions cuda/driver_functions)
  file(STRINGS ${list}.txt FUNCTIONS REGEX "^[^#]")
  list(TRANSFORM FUNCTIONS REPLACE ".+" "FUNCTION(\\0)\n")
  list(JOIN FUNCTIONS "" FUNCTIONS)
  file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${list}.inc CONTENT "${FUNCTIONS}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${list}.txt)
endforeach()
set(ALIASES ${CMAKE_CURRENT_SOURCE_DIR}/cuda/aliases.ld)

# The loader checks that a library of the linked name defines each version that a program needs.
set(VERSIONS ${CMAKE_CURRENT_BINARY_DIR}/versions.map)
set(NODES "hip_profiler_ext {}; libcudart.so.11.0 {}; libcudart.so.12 {}; libcudart.so.13 {};")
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
  target_link_libraries(runtime_${variant} PRIVATE standin core_${variant} ${CMAKE_DL_LIBS})
  target_link_options(runtime_${variant} PRIVATE -static-libstdc++ -static-libgcc ${ALIASES}
    LINKER:--exclude-libs,ALL,-Bsymbolic,-z,defs,-z,now,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(runtime_${variant} PROPERTIES OUTPUT_NAME pytest_kernels_runtime
    LINK_DEPENDS ${ALIASES})
  place(runtime_${variant} standin/lib/${variant})

  # Each of these is empty. It takes the name of a real library, and leads to the runtime.
  foreach(library amdhip64_5 amdhip64_6 amdhip64_7 hiprtc_5 hiprtc_6 hiprtc_7
                  cudart_11.0 cudart_12 cudart_13 cuda_1)
    set(alias ${library}_${variant})
    string(REPLACE "_" ".so." name ${library})
    add_library(${alias} SHARED)
    target_link_libraries(${alias} PRIVATE empty runtime_${variant})
    target_link_options(${alias} PRIVATE -nostdlib LINKER:--no-as-needed,--version-script=${VERSIONS})
    set_target_properties(${alias} PROPERTIES OUTPUT_NAME ${name} SUFFIX ""
      LINKER_LANGUAGE CXX SKIP_BUILD_RPATH ON)
    place(${alias} standin/lib/${variant})
  endforeach()
endforeach()
