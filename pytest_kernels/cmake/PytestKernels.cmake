# pytest_kernels_add_tests(NAME [PATHS path...] [ARGS option...] [BUILD_ARGS option...]
#                          [LABELS label...] [EXCLUDE_FROM_ALL])
#
# Adds the target NAME, which builds every instance, and a test for each spec and tier.
# docs/ci.md describes it.

include_guard(GLOBAL)
if(CMAKE_VERSION VERSION_LESS 3.21)
  message(FATAL_ERROR "PytestKernels needs CMake 3.21 or later")
endif()
cmake_policy(VERSION 3.21)

find_program(PYTEST_KERNELS pytest-kernels REQUIRED DOC "The pytest-kernels command")

function(_pytest_kernels_strings result json)
  set(strings)
  string(JSON length LENGTH "${json}" ${ARGN})
  set(index 0)
  while(index LESS length)
    string(JSON string GET "${json}" ${ARGN} ${index})
    list(APPEND strings "${string}")
    math(EXPR index "${index} + 1")
  endwhile()
  set(${result} "${strings}" PARENT_SCOPE)
endfunction()

# Makes CMake reconfigure when a spec is added, or when a spec or a file that it imports changes.
function(_pytest_kernels_watch listing)
  _pytest_kernels_strings(files "${listing}" dependencies)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  _pytest_kernels_strings(patterns "${listing}" patterns)
  foreach(path IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH path NORMALIZE)
    if(IS_DIRECTORY "${path}")
      list(TRANSFORM patterns PREPEND "${path}/" OUTPUT_VARIABLE globs)
      file(GLOB_RECURSE found CONFIGURE_DEPENDS ${globs})
    endif()
  endforeach()
endfunction()

function(pytest_kernels_add_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg EXCLUDE_FROM_ALL "" "PATHS;ARGS;BUILD_ARGS;LABELS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "pytest_kernels_add_tests: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT DEFINED arg_PATHS)
    set(arg_PATHS .)
  endif()
  set(builddir "${CMAKE_CURRENT_BINARY_DIR}/${name}.kernels")
  set(options "--kernel-builddir=${builddir}" -o "cache_dir=${builddir}/pytest" ${arg_ARGS})
  # Python must not write bytecode into the source tree.
  set(no_bytecode "${CMAKE_COMMAND}" -E env PYTHONDONTWRITEBYTECODE=1)

  execute_process(
    COMMAND ${no_bytecode} "${PYTEST_KERNELS}" list --json --brief ${options} ${arg_PATHS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    OUTPUT_VARIABLE listing
    ERROR_VARIABLE problem
    RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "${problem}")
  endif()
  string(JSON groups LENGTH "${listing}" groups)
  if(groups EQUAL 0)
    message(FATAL_ERROR "pytest_kernels_add_tests: no test is selected in ${arg_PATHS}")
  endif()
  _pytest_kernels_watch("${listing}" ${arg_PATHS})
  string(JSON python GET "${listing}" python)
  set(pytest ${no_bytecode} "${python}" -m pytest -q ${options})

  set(stamp)
  string(JSON builds GET "${listing}" builds)
  if(builds)
    set(stamp "${builddir}/built")
    # The depfile does not cover new specs or changed options, so the build also depends on a digest
    # of the selection.
    string(SHA256 digest "${listing}${options}${arg_BUILD_ARGS}")
    file(CONFIGURE OUTPUT "${builddir}/selection" CONTENT "${digest}\n")
    add_custom_command(
      OUTPUT "${stamp}"
      # The stamp has the build's start time, so an edit during the build triggers another.
      COMMAND "${CMAKE_COMMAND}" -E touch "${stamp}.started"
      COMMAND ${pytest} --kernel-build-only "--kernel-depfile=${stamp}.d" ${arg_BUILD_ARGS}
              ${arg_PATHS}
      COMMAND "${CMAKE_COMMAND}" -E rename "${stamp}.started" "${stamp}"
      DEPENDS "${builddir}/selection"
      DEPFILE "${stamp}.d"
      WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
      COMMENT "Building the kernels of ${name}"
      VERBATIM USES_TERMINAL)
  endif()
  if(arg_EXCLUDE_FROM_ALL)
    add_custom_target(${name} DEPENDS ${stamp})
  else()
    add_custom_target(${name} ALL DEPENDS ${stamp})
  endif()

  set(all_skipped "\n[= ]*[0-9]+ skipped(, [0-9]+ (deselected|warnings?))* in [^\n]*\n$")
  math(EXPR last "${groups} - 1")
  foreach(index RANGE ${last})
    string(JSON group GET "${listing}" groups ${index})
    string(JSON test GET "${group}" name)
    string(JSON nodeid GET "${group}" nodeid)
    string(JSON markexpr GET "${group}" markexpr)
    _pytest_kernels_strings(labels "${group}" labels)
    list(APPEND labels ${arg_LABELS})
    add_test(
      NAME "${name}:${test}"
      COMMAND ${pytest} --kernel-no-build -m "${markexpr}" "${nodeid}"
      WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
    set_tests_properties("${name}:${test}" PROPERTIES
      LABELS "${labels}" SKIP_REGULAR_EXPRESSION "${all_skipped}")
  endforeach()
endfunction()
