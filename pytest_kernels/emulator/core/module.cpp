// The core's Python bindings. _core.pyi gives their types.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include "machine/machine.h"
#include "races/ordering.h"

namespace nb = nanobind;

namespace pk {
namespace {

using Bytes = nb::ndarray<nb::numpy, u8, nb::ndim<1>>;

std::string_view view(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::bytes packed(const Value& value) {
  const std::string bytes = value.pack();
  return nb::bytes(bytes.data(), bytes.size());
}

// The interpreter that loaded the core. `answer` takes a packed question.
class Interpreter : public Python {
 public:
  explicit Interpreter(nb::handle answer) : answer(answer) {}

  Value ask(const Value& question) override {
    nb::gil_scoped_acquire gil;
    return Value::unpack(view(nb::cast<nb::bytes>(answer(packed(question)))));
  }
  void check_signals() override {
    nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals()) throw nb::python_error();
  }

 private:
  nb::handle answer;
};

// `given` is a `LaunchRequest` of machine/launches.py.
nb::bytes launch(Machine& machine, Kernel& kernel, Variables& variables, nb::handle given,
                 nb::handle answer) {
  const auto arguments = nb::cast<nb::bytes>(given.attr("arguments"));
  LaunchRequest request{kernel, variables, nb::cast<Dim3>(given.attr("grid")),
                        nb::cast<Dim3>(given.attr("block")), view(arguments)};
  request.shared = nb::cast<u64>(given.attr("shared"));
  request.cooperative = nb::cast<bool>(given.attr("cooperative"));
  request.timeout = nb::cast<double>(given.attr("timeout"));
  request.predicts_timeout = nb::cast<bool>(given.attr("predicts_timeout"));
  request.has_waivers = nb::len(nb::object(given.attr("waivers")));
  request.wants_counts = !given.attr("counts").is_none();
  request.cpu_threads = nb::cast<u32>(given.attr("cpu_threads"));
  request.progress_delay = nb::cast<double>(given.attr("progress_delay"));
  Interpreter python(answer);
  LaunchResult result;
  {
    nb::gil_scoped_release gil;
    result = machine.launch(request, python);
  }
  return packed(list(machine.report(result), result.output,
                     Machine::report_counts(result, kernel.wave_size)));
}

void bind_buffer(nb::module_& module) {
  constexpr auto kView = nb::rv_policy::reference_internal;
  nb::class_<Region>(module, "Buffer")
      .def_ro("address", &Region::base)
      .def_rw("read_only", &Region::read_only)
      .def_rw("unchecked", &Region::unchecked)
      .def_rw("all_defined", &Region::all_defined)
      .def(
          "data", [](Region& buffer) { return Bytes(buffer.data.get(), {buffer.size}); }, kView)
      .def(
          "states", [](Region& buffer) { return Bytes(buffer.state.get(), {buffer.size}); }, kView)
      .def("write", [](Region& buffer, u64 offset, nb::bytes bytes) {
        buffer.write(offset, static_cast<const u8*>(bytes.data()), bytes.size());
      });
}

nb::bytes explain(const Machine& machine, const Region& buffer, u64 offset, u64 count) {
  return packed(machine.report(machine.explain(buffer, offset, count)));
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
  all["SECOND_LEVEL"] = kSecondLevel;
  all["PROBED"] = int(Trial::kProbed);
  all["ANY_THREAD"] = kAnyThread;
  all["MAX_BLOCKS"] = kMaxBlocks;
  return all;
}

// The builds of the core that this CPU can run, with the widest vectors last.
nb::list variants() {
  nb::list all;
  all.append("generic");
#ifdef __x86_64__
#define HAS(feature) __builtin_cpu_supports(feature)
  if (!(HAS("avx2") && HAS("fma") && HAS("bmi2"))) return all;
  all.append("avx2");
  if (HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl")) all.append("avx512");
#endif
  return all;
}

}  // namespace
}  // namespace pk

#define DEFINE_MODULE(name) NB_MODULE(name, module)
DEFINE_MODULE(MODULE_NAME) {
  using namespace pk;
  module.def("variants", variants);
  module.def("constants", constants);
  bind_buffer(module);
  nb::class_<Hardware>(module, "Hardware")
      .def(nb::init<u32, u64, u32>())
      .def("resident_blocks", &Hardware::resident_blocks);
  nb::class_<Kernel>(module, "Kernel").def("__init__", [](Kernel* self, nb::bytes description) {
    new (self) Kernel(Value::unpack(view(description)));
  });
  nb::class_<Variables>(module, "Variables")
      .def(nb::init<>())
      .def("set", [](Variables& variables, const std::string& name, nb::bytes bytes) {
        variables.set(name, view(bytes));
      });
  nb::class_<Machine>(module, "Machine")
      .def(nb::init<const Hardware&>())
      .def("allocate", [](Machine& machine, std::string name, u64 rows, u64 row_bytes,
                          u64 pitch) { return machine.allocate(name, rows, row_bytes, pitch); })
      .def("free", [](Machine& machine, const Region& buffer) { machine.device.free(buffer); })
      .def("variable", [](Machine& machine, Variables& variables, const Kernel& kernel,
                          u32 index) { return machine.variable(variables, kernel.real, index); })
      .def("launch", launch)
      .def("explain", explain);
}
