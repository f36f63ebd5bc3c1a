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
target_precompile_headers(core_machine PRIVATE machine/machine.h)

file(GLOB SOURCES CONFIGURE_DEPENDS counters.cpp program.cpp memory/*.cpp ops/*.cpp races/*.cpp schedule/*.cpp)
foreach(variant ${VARIANTS})
  add_library(core_${variant} STATIC ${SOURCES} $<TARGET_OBJECTS:core_machine>)
  target_link_libraries(core_${variant} PUBLIC core_headers)
  target_compile_options(core_${variant} PRIVATE ${FLAGS_${variant}})
  target_precompile_headers(core_${variant} PRIVATE schedule/run.h)

  set(module _core_${variant})
  nanobind_add_module(${module} NOSTRIP NB_DOMAIN ${module} module.cpp)
  target_link_libraries(${module} PRIVATE core_${variant})
  target_compile_definitions(${module} PRIVATE MODULE_NAME=${module})
  place(${module} emulator)
endforeach()
