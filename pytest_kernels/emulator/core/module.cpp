// The core's Python bindings. _core.pyi gives their types.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "races/ordering.h"
#include "schedule/launch.h"

namespace nb = nanobind;

namespace pk {
namespace {

using Bytes = nb::ndarray<nb::numpy, u8, nb::ndim<1>>;

template <class T> T field(nb::handle record, const char* name) {
  return nb::cast<T>(record[name]);
}

Instr read_instr(nb::handle record) {
  Instr instr{};
  instr.run = find_handler(nb::cast<std::string>(record[0]));
  instr.site = nb::cast<u32>(record[1]);
  instr.scratch = nb::cast<bool>(record[2]);
  instr.outs = nb::cast<std::vector<u32>>(record[3]);
  instr.ins = nb::cast<std::vector<u32>>(record[4]);
  instr.imms = nb::cast<std::vector<i64>>(record[5]);
  const auto in = [&](std::size_t n) { return n < instr.ins.size() ? instr.ins[n] : kZero; };
  instr.a = in(0), instr.b = in(1), instr.c = in(2);
  instr.d = instr.outs.empty() ? kZero : instr.outs[0];
  instr.imm = instr.imms.empty() ? 0 : instr.imms[0];
  return instr;
}

Function read_function(nb::handle record) {
  Function function;
  function.wide = field<std::vector<u8>>(record, "wide");
  function.parameters = field<std::vector<u32>>(record, "parameters");
  function.results = field<std::vector<u32>>(record, "results");
  function.read_across = field<std::vector<u32>>(record, "read_across");
  function.block_starts = field<std::vector<u32>>(record, "block_starts");
  for (nb::handle constant : record["constants"])
    function.constants.push_back({nb::cast<u32>(constant[0]),
                                  Constant::Kind(nb::cast<int>(constant[1])),
                                  nb::cast<std::vector<u64>>(constant[2])});
  for (nb::handle instr : record["code"]) function.code.push_back(read_instr(instr));
  function.work.resize(function.code.size());
  for (nb::handle block : record["work"])
    function.work.at(nb::cast<u32>(block[0])) = nb::cast<std::vector<std::array<u32, 3>>>(block[1]);
  return function;
}

// Converts a finding to the plain tuples that machine/native.py describes.
nb::object to_python(const Finding& finding) {
  nb::list events;
  for (const auto& [role, at] : finding.events)
    events.append(nb::make_tuple(role, at.launch, at.site, at.block, at.thread));
  nb::object spot = nb::none();
  if (const auto& at = finding.spot)
    spot = nb::make_tuple(int(at->space), at->label, at->offset, at->extent);
  return nb::make_tuple(finding.kind, finding.cause, events, spot, finding.amount);
}

nb::object launch(Device& device, const Program& program, nb::handle shape, nb::handle host) {
  Launch launch;
  launch.serial = nb::cast<u32>(shape.attr("serial"));
  launch.trial = Trial(nb::cast<int>(shape.attr("trial")));
  launch.wave_size = nb::cast<int>(shape.attr("wave_size"));
  launch.grid = nb::cast<std::array<u32, 3>>(shape.attr("grid"));
  launch.block = nb::cast<std::array<u32, 3>>(shape.attr("block"));
  launch.resident_blocks = nb::cast<u32>(shape.attr("resident_blocks"));
  launch.timeout = nb::cast<double>(shape.attr("timeout"));
  launch.predicts_timeout = nb::cast<bool>(shape.attr("predicts_timeout"));
  launch.uniforms = nb::cast<std::vector<u64>>(shape.attr("uniforms"));
  launch.lds_sizes = nb::cast<std::vector<u64>>(shape.attr("lds_sizes"));
  Counters counters(nb::cast<u32>(shape.attr("lds_banks")));
  if (nb::cast<bool>(shape.attr("counts"))) launch.counters = &counters;
  const auto call = [host](const char* method) {
    nb::gil_scoped_acquire gil;
    host.attr(method)();
  };
  launch.on_pass = [=] { call("on_pass"); };
  launch.on_hostcall = [=] { call("on_hostcall"); };
  launch.is_waived = [host](const Finding& finding) {
    nb::gil_scoped_acquire gil;
    return nb::cast<bool>(host.attr("is_waived")(to_python(finding)));
  };
  launch.check_signals = [] {
    nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals()) throw nb::python_error();
  };
  std::optional<Finding> finding;
  {
    nb::gil_scoped_release gil;
    finding = execute(device, program, launch);
  }
  for (std::size_t site = 0; site < counters.sites.size(); ++site) {
    const Counts& c = counters.sites[site];
    host.attr("on_counts")(
        site,
        nb::make_tuple(c.instructions, c.instructions * launch.wave_size - c.lanes, c.matrix,
                       c.global_bytes, c.transactions, c.excess_transactions, c.bank_conflicts));
  }
  return finding ? to_python(*finding) : nb::none();
}

void bind_buffer(nb::module_& module) {
  constexpr auto kView = nb::rv_policy::reference_internal;
  nb::class_<Region>(module, "Buffer")
      .def_ro("address", &Region::base)
      .def_ro("label", &Region::label)
      .def_rw("read_only", &Region::read_only)
      .def_rw("unchecked", &Region::unchecked)
      .def_rw("counted", &Region::counted)
      .def_rw("all_defined", &Region::all_defined)
      .def(
          "data", [](Region& buffer) { return Bytes(buffer.data.get(), {buffer.size}); }, kView)
      .def(
          "states", [](Region& buffer) { return Bytes(buffer.state.get(), {buffer.size}); }, kView)
      .def("write", [](Region& buffer, u64 offset, nb::bytes bytes) {
        buffer.write(offset, static_cast<const u8*>(bytes.data()), bytes.size());
      });
}

nb::object explain(const Device& device, const Region& buffer, u64 offset, u64 count) {
  Finding finding{"uninitialized", "output", {}};
  for (u64 at = offset; at < std::min(offset + count, buffer.size) && finding.events.empty(); ++at)
    if (buffer.state_at(at) == kUndefined) device.trace(buffer.origins[at], finding);
  return to_python(finding);
}

// Python has its own copies of these constants, because lowering runs without the core. A test
// checks that the copies are equal.
nb::dict constants() {
  nb::dict all;
  all["LOCAL_SHIFT"] = kLocalShift;
  all["LOCAL_REGIONS"] = kLocalRegions;
  all["MAX_LOCAL_BYTES"] = kMaxLocalBytes;
  all["LDS_APERTURE"] = kLdsAperture;
  all["PRIVATE_APERTURE"] = kPrivateAperture;
  all["NOWHERE"] = int(Space::kNowhere);
  all["GLOBAL"] = int(Space::kGlobal);
  all["LDS"] = int(Space::kLds);
  all["PRIVATE"] = int(Space::kPrivate);
  all["UNWRITTEN"] = int(kUnwritten);
  all["DEFINED"] = int(kDefined);
  all["UNDEFINED"] = int(kUndefined);
  all["REAL"] = int(Trial::kReal);
  all["SCREEN"] = int(Trial::kScreen);
  all["CHECKED"] = int(Trial::kChecked);
  all["ANY_THREAD"] = kAnyThread;
  all["MAX_BLOCKS"] = kMaxBlocks;
  return all;
}

bool has_avx2() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi2");
#else
  return false;
#endif
}

}  // namespace
}  // namespace pk

#define DEFINE_MODULE(name) NB_MODULE(name, module)
DEFINE_MODULE(MODULE_NAME) {
  using namespace pk;
  module.def("has_avx2", has_avx2);
  module.def("constants", constants);
  bind_buffer(module);
  nb::class_<Program>(module, "Program")
      .def("__init__", [](Program* self, nb::handle functions, std::vector<u8> user_sites,
                          u32 global_shift, u32 lds_shift) {
        Program program{{}, std::move(user_sites), global_shift, lds_shift};
        for (nb::handle function : functions) program.functions.push_back(read_function(function));
        new (self) Program(std::move(program));
      });
  nb::class_<Device>(module, "Device")
      .def(nb::init<>())
      .def("allocate", &Device::allocate)
      .def("free", &Device::free)
      .def("launch", launch)
      .def("apply_marks", &Device::apply_marks)
      .def("explain", explain);
}
