# The emulator's core, and the Python modules over it.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

add_library(core_headers INTERFACE)
target_include_directories(core_headers INTERFACE .)
# Instructions read a register as different types, so strict aliasing is off. Contraction is off
# so that the core fuses a multiply and an add only where the kernel does.
target_compile_options(core_headers INTERFACE -Wall -Wextra -fno-strict-aliasing -ffp-contract=off
  -fno-math-errno -fno-trapping-math)
if(SANITIZE)
  target_compile_options(core_headers INTERFACE -O1 -g -fsanitize=${SANITIZE} -fno-sanitize-recover=all)
  target_link_options(core_headers INTERFACE -fsanitize=${SANITIZE})
endif()

# The code that sets up a launch has no loops over lanes, so one build of it serves every width.
file(GLOB SHARED_SOURCES CONFIGURE_DEPENDS machine/*.cpp)
add_library(core_machine OBJECT ${SHARED_SOURCES})
target_link_libraries(core_machine PRIVATE core_headers)
set_target_properties(core_machine PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

file(GLOB SOURCES CONFIGURE_DEPENDS counters.cpp program.cpp memory/*.cpp ops/*.cpp races/*.cpp schedule/*.cpp)
# The small files are compiled together, so their private names must differ. These hold the hot
# loops, and stay apart because the compiler inlines less in a large unit.
set_source_files_properties(ops/access.cpp ops/access_races.cpp ops/arithmetic.cpp ops/atomics.cpp
  ops/float_math.cpp ops/matrix.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
foreach(variant ${VARIANTS})
  add_library(core_${variant} STATIC ${SOURCES} $<TARGET_OBJECTS:core_machine>)
  target_link_libraries(core_${variant} PUBLIC core_headers)
  target_compile_options(core_${variant} PRIVATE ${FLAGS_${variant}})
  target_precompile_headers(core_${variant} PRIVATE schedule/run.h)
  set_target_properties(core_${variant} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)

  set(module _core_${variant})
  nanobind_add_module(${module} NOSTRIP NB_DOMAIN ${module} module.cpp)
  target_link_libraries(${module} PRIVATE core_${variant})
  target_compile_definitions(${module} PRIVATE MODULE_NAME=${module})
  place(${module} emulator)
endforeach()

if(TARGET nanobind-static)
  set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()
