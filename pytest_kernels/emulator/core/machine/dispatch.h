// One run of a launch: of its real program, or a trial of its screen or its checked program.
#pragma once

#include "machine/hostcalls.h"
#include "machine/machine.h"
#include "schedule/trial.h"

namespace pk {

class Dispatch {
 public:
  Dispatch(Machine& machine, const LaunchRequest& request, const LoadedProgram& program,
           Trial trial, Python& python, Keeps keeps = nullptr);
  void run(LaunchResult& result);

 private:
  Launch describe();
  std::optional<Finding> execute_metered(Launch& launch);
  u64 value_of(const Uniform& uniform);
  std::string hidden_arguments();
  std::string argument_bytes(u64 offset, u64 size);
  Region& holding(const char* name, std::string_view bytes, bool read_only = true);
  u64 grid_info_address();
  u64 lds_bytes() const { return request.kernel.lds_bytes + request.shared; }
  bool is_second_level() const { return trial == Trial::kReal && &program != &request.kernel.real; }

  Machine& machine;
  const LaunchRequest& request;
  const LoadedProgram& program;
  const Trial trial;
  Python& python;
  std::string argument_block;  // empty until machine code needs it
  const Keeps keeps;
  std::optional<Hostcalls> hostcalls;
  Region *hostcall_buffer = nullptr, *heap_state = nullptr, *printf_buffer = nullptr;
};

}  // namespace pk
