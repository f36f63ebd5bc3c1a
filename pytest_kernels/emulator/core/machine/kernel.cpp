#include "machine/kernel.h"

namespace pk {
namespace {

Instr read_instr(const Value& record) {
  Instr instr{};
  instr.site = record.at(1).as<u32>();
  instr.scratch = record.at(2).as<bool>();
  instr.outs = record.at(3).as_vector<u32>();
  instr.ins = record.at(4).as_vector<u32>();
  instr.imms = record.at(5).as_vector<i64>();
  return instr;
}

Function read_function(const Value& record) {
  Function function;
  function.wide = record["wide"].as_vector<u8>();
  function.parameters = record["parameters"].as_vector<u32>();
  function.results = record["results"].as_vector<u32>();
  function.read_across = record["read_across"].as_vector<u32>();
  function.block_starts = record["block_starts"].as_vector<u32>();
  for (const Value& constant : record["constants"])
    function.constants.push_back({constant.at(0).as<u32>(), constant.at(1).as<Constant::Kind>(),
                                  constant.at(2).as_vector<u64>()});
  std::vector<std::string> names;
  for (const Value& instr : record["code"])
    names.push_back(instr.at(0).text()), function.code.push_back(read_instr(instr));
  assign_handlers(function, names);
  function.work.resize(function.code.size());
  for (const Value& block : record["work"])
    for (const Value& counts : block.at(1))
      function.work.at(block.at(0).as()).push_back(counts.as_array<u32, 3>());
  return function;
}

Uniform read_uniform(const Value& record) {
  static const std::unordered_map<std::string, Uniform::Kind> kinds{
      {"argument", Uniform::kArgument},
      {"argument_address", Uniform::kArgumentAddress},
      {"argument_block", Uniform::kArgumentBlock},
      {"argument_word", Uniform::kArgumentWord},
      {"variable", Uniform::kVariable},
      {"dispatch", Uniform::kDispatch},
      {"queue", Uniform::kQueue},
      {"implicitarg", Uniform::kImplicitArguments},
      {"grid_size", Uniform::kGridSize},
      {"block_size", Uniform::kBlockSize},
      {"dynamic_lds", Uniform::kDynamicLds},
      {"grid_barrier", Uniform::kGridBarrier}};
  const auto number = [&](std::size_t n) { return n < record.size() ? record.at(n).as<u32>() : 0; };
  return {kinds.at(record.at(0).text()), number(1), number(2), number(3)};
}

Variable read_variable(const Value& record) {
  Variable variable{
      record.at(0).text(), record.at(2).text(), record.at(1).as<bool>(), record.at(3).as(), {}};
  for (const Value& pointer : record.at(4))
    variable.pointers.push_back(
        {pointer.at(0).as(), pointer.at(1).as<u32>(), pointer.at(2).as<i64>()});
  return variable;
}

}  // namespace

LoadedProgram::LoadedProgram(std::string_view lowered) {
  const Value record = Value::unpack(lowered);
  for (const Value& each : record["functions"]) program.functions.push_back(read_function(each));
  for (const Value& lines : record["sites"]) program.user_sites.push_back(lines.size() > 0);
  program.global_shift = 63 - __builtin_clzll(record["narrowest_global_store"].as());
  program.lds_shift = 63 - __builtin_clzll(record["narrowest_lds_store"].as());
  program.lockstep = record["lockstep"].as<bool>();
  program.sets_exec = record["sets_exec"].as<bool>();
  program.writes_through = record["writes_through"].as<bool>();
  program.has_polls = record["has_polls"].as<bool>();
  program.scratch_bytes = record["scratch_bytes"].as<u32>();
  for (const Value& each : record["hidden_arguments"])
    hidden_arguments.push_back(each.as_array<u32, 3>());
  program.reserved_lds = record["reserved_lds"].as<i64>();
  for (const Value& each : record["uniforms"]) uniforms.push_back(read_uniform(each));
  for (const Value& each : record["variables"]) variables.push_back(read_variable(each));
  for (const Value& each : record["lds_arrays"]) lds_sizes.push_back(each.at(1).as<i64>());
  code_object_version = record["code_object_version"].as<int>();
  uses_hostcalls = record["uses_hostcalls"].as<bool>();
  buffers_printf = !record["printf_formats"].is_nil();
}

Kernel::Kernel(const Value& description)
    : id(description["id"].as<u32>()),
      wave_size(description["wave_size"].as<int>()),
      lds_bytes(description["lds_bytes"].as()),
      max_block(description["max_block"].as<u32>()),
      has_two_levels(description["has_two_levels"].as<bool>()),
      has_own_waits(description["has_own_waits"].as<bool>()),
      real(description["real"].text()),
      has_checks(description["has_checks"].as<bool>()),
      lacks_checks(description["lacks_checks"].as<bool>()),
      is_metered(description["is_metered"].as<bool>()),
      screen_reads_block_index(description["reads_block_index"].as_array<bool, 3>()),
      is_probed(description["is_probed"].as<bool>()) {
  for (const Value& each : description["parameters"])
    parameters.push_back({each.at(0).as<u32>(), each.at(1).as<u32>()});
  if (!description["screen"].is_nil()) screen.emplace(description["screen"].text());
}

}  // namespace pk
