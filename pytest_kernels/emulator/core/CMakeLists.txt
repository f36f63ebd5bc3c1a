# The emulator's core, and the Python modules over it.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

find_package(Threads REQUIRED)

add_library(core_headers INTERFACE)
target_link_libraries(core_headers INTERFACE Threads::Threads)
target_include_directories(core_headers INTERFACE .)
# Instructions read a register as different types, so strict aliasing is off. Contraction is off
# so that the core fuses a multiply and an add only where the kernel does.
target_compile_options(core_headers INTERFACE -Wall -Wextra -fno-strict-aliasing -ffp-contract=off
  -fno-math-errno -fno-trapping-math)
if(SANITIZE)
  target_compile_options(core_headers INTERFACE -O1 -g -fsanitize=${SANITIZE} -fno-sanitize-recover=all)
  target_link_options(core_headers INTERFACE -fsanitize=${SANITIZE})
endif()

# These files have few loops over lanes, so one build of them serves every width. Like the other
# small files, they are compiled together, so their private names must differ.
file(GLOB SOURCES CONFIGURE_DEPENDS counters.cpp program.cpp machine/*.cpp memory/*.cpp ops/*.cpp races/*.cpp
  schedule/*.cpp)
set(SHARED_SOURCES ${SOURCES})
list(FILTER SHARED_SOURCES INCLUDE REGEX
  "/((machine|memory)/[a-z_]+|counters|program|heap|printing|updates|race_judge|launch|parallel|postponed|run|team|trial|worker)\\.cpp$")
list(REMOVE_ITEM SOURCES ${SHARED_SOURCES})
add_library(core_shared OBJECT ${SHARED_SOURCES})
target_link_libraries(core_shared PRIVATE core_headers)
set_target_properties(core_shared PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 14)

# These hold the hot loops, and stay apart because the compiler inlines less in a large unit.
set_source_files_properties(ops/access_races.cpp ops/arithmetic.cpp ops/float_math.cpp ops/plain_loads.cpp
  ops/plain_stores.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
foreach(variant ${VARIANTS})
  add_library(core_${variant} STATIC ${SOURCES} $<TARGET_OBJECTS:core_shared>)
  target_link_libraries(core_${variant} PUBLIC core_headers)
  target_compile_options(core_${variant} PRIVATE ${FLAGS_${variant}})
  target_precompile_headers(core_${variant} PRIVATE schedule/run.h)
  set_target_properties(core_${variant} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 9)

  set(module _core_${variant})
  nanobind_add_module(${module} NOSTRIP NB_DOMAIN ${module} module.cpp)
  target_link_libraries(${module} PRIVATE core_${variant})
  target_compile_definitions(${module} PRIVATE MODULE_NAME=${module})
  place(${module} emulator)
endforeach()

if(TARGET nanobind-static)
  set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()
