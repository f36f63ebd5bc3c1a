cmake_minimum_required(VERSION 3.18)
project(pytest_kernels_core LANGUAGES CXX)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

set(SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

file(GLOB SOURCES CONFIGURE_DEPENDS *.cpp memory/*.cpp ops/*.cpp races/*.cpp schedule/*.cpp)

# One module per vector width, so that no inline function built for AVX2 can be linked into the
# code for CPUs without it.
function(add_core name)
  nanobind_add_module(${name} NOMINSIZE NOSTRIP NB_DOMAIN ${name} ${SOURCES})
  target_include_directories(${name} PRIVATE ${CMAKE_SOURCE_DIR})
  target_compile_features(${name} PRIVATE cxx_std_17)
  target_compile_definitions(${name} PRIVATE MODULE_NAME=${name})
  # Instructions read a register as different types, so strict aliasing is off. Contraction is off
  # so that the core fuses a multiply and an add only where the kernel does.
  target_compile_options(${name} PRIVATE -Wall -Wextra -fno-strict-aliasing -ffp-contract=off
    -fno-math-errno -fno-trapping-math ${ARGN})
  if(SANITIZE)
    target_compile_options(${name} PRIVATE -O1 -g -fsanitize=${SANITIZE} -fno-sanitize-recover=all)
    target_link_options(${name} PRIVATE -fsanitize=${SANITIZE})
  endif()
  if(SKBUILD_STATE STREQUAL "editable")
    set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/..)
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION pytest_kernels/emulator)
endfunction()

add_core(_core_generic)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_core(_core_avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mtune=haswell)
endif()
