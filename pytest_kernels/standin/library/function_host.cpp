// The process in which a test's host functions run. standin/function_host.py sends the requests.
//
// The first process only forks, once for each test, so that no test sees what another has done.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "launches.h"
#include "lock.h"
#include "supervisor.h"

namespace pk::standin {
namespace {

// Host memory starts at a multiple of this, as device memory does.
constexpr u64 kAlignment = 256;

// Ends the process if the test has closed its end of the socket.
void transfer(int socket, void* start, u64 count, bool sends) {
  for (char* bytes = static_cast<char*>(start); count;) {
    const ssize_t done =
        sends ? send(socket, bytes, count, MSG_NOSIGNAL) : recv(socket, bytes, count, 0);
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) _exit(0);
    bytes += done, count -= done;
  }
}

class TestProcess {
 public:
  explicit TestProcess(int socket) : socket(socket) {}

  [[noreturn]] void serve() {
    for (;;) {
      const Value request = receive();
      const std::string& name = request.at(0).text();
      if (name == "call") {
        call(request);
        continue;
      }
      Lock lock;
      if (name == "connect") machine(), reply(true);
      if (name == "allocate") allocate(request);
      if (name == "launch") launch(request);
      if (name == "free") free(request);
      if (name == "read") read(request);
      if (name == "explain") explain(request);
    }
  }

  // After a finding, the test may still look at its buffers.
  void stop() {
    if (getpid() != process) return;
    reply(Value());
    serve();
  }

 private:
  Value receive() {
    u64 size;
    transfer(socket, &size, sizeof size, false);
    std::string message(size, 0);
    transfer(socket, message.data(), size, false);
    return Value::unpack(message);
  }

  void reply(const Value& value) {
    std::string message = value.pack();
    const u64 size = message.size();
    message.insert(0, reinterpret_cast<const char*>(&size), sizeof size);
    transfer(socket, message.data(), message.size(), true);
  }

  // The values, if there are any, come without the padding between rows.
  void allocate(const Value& request) {
    const u64 rows = request.at(2).as(), width = request.at(3).as(), pitch = request.at(4).as();
    std::shared_ptr<Region> buffer;
    try {
      buffer = machine().allocate(request.at(1).text(), rows, width, pitch);
    } catch (const std::bad_alloc&) {
      return reply(0);
    }
    buffer->read_only = request.at(5).as<bool>();
    if (const Value& values = request.at(6); !values.is_nil()) {
      const auto* const bytes = reinterpret_cast<const u8*>(values.text().data());
      if (width == pitch) buffer->write(0, bytes, rows * width);
      for (u64 row = 0; width != pitch && row < rows; ++row)
        buffer->write(row * pitch, bytes + row * width, width);
    }
    track(buffer, Allocation::kDevice);
    buffers[buffer->base] = buffer;
    reply(buffer->base);
  }

  void free(const Value& request) {
    Allocation& allocation = *allocation_at(request.at(1).as());
    if (!allocation.is_freed()) release(allocation, 0);
    buffers.erase(allocation.address);
  }

  // Replies with the bytes of some rows, and with their states unless all are defined.
  void read(const Value& request) {
    const Region& buffer = *buffers.at(request.at(1).as());
    const u64 start = request.at(2).as(), rows = request.at(3).as(), width = request.at(4).as();
    const auto gather = [&](const Plane<u8>& plane) {
      std::string bytes(rows * width, 0);
      for (u64 row = 0; row < rows; ++row)
        std::memcpy(&bytes[row * width], &plane[start + row * buffer.pitch], width);
      return bytes;
    };
    const std::string states = buffer.all_defined ? "" : gather(buffer.state);
    const bool is_defined = states.find_first_not_of(char(kDefined)) == states.npos;
    reply(list(Value::bytes(gather(buffer.data)), is_defined ? Value() : Value::bytes(states)));
  }

  void explain(const Value& request) {
    const Region& buffer = *buffers.at(request.at(1).as());
    reply(machine().report(machine().explain(buffer, request.at(2).as(), request.at(3).as())));
  }

  // A launch that the test makes itself. It judges the findings, so none ends this process.
  void launch(const Value& request) {
    update_settings(request.at(1));
    const u32 id = request.at(2).as<u32>();
    if (!kernels.count(id)) kernels.emplace(id, request.at(3));
    Variables& variables = modules[request.at(4).as()];
    for (const Value& symbol : request.at(5))
      variables.set(symbol.at(0).text(), symbol.at(1).text());
    LaunchRequest launch{kernels.at(id),
                         variables,
                         request.at(6).as_array<u32, 3>(),
                         request.at(7).as_array<u32, 3>(),
                         request.at(8).text(),
                         request.at(9).as(),
                         request.at(10).as<bool>()};
    apply_settings(launch);
    LaunchMemory memory;
    launch.observer = &memory;
    const LaunchResult result = machine().launch(launch, supervisor());
    memory.write_back(0);
    reply(list(machine().report(result), result.output,
               Machine::report_counts(result, launch.kernel.wave_size)));
  }

  // The function runs without the lock, as any host code does.
  void call(const Value& request) {
    const Value& call = request.at(2);
    {
      Lock lock;
      update_settings(request.at(1));
    }
    enter(call["environment"]);
    void* const library = load(call["library"].text(), call["folder"].text());
    if (!library) return reply(dlerror());
    if (chdir(call["working_folder"].text().c_str())) return reply("the test's folder is gone");

    std::string arguments = call["arguments"].text(), result(call["result_size"].as(), 0);
    const auto put = [&](const Value& at, const void* pointer) {
      std::memcpy(&arguments[at.as()], &pointer, sizeof pointer);
    };
    for (const Value& at : call["streams"])
      put(at, exported<void*()>(library, "pytest_kernels_stream")());
    for (const Value& each : call["blocks"])
      each.at(1).text().copy(block(each), each.at(1).text().size());
    for (const Value& each : call["host_pointers"])
      put(each.at(0), blocks.at(each.at(1).as()) + each.at(2).as());
    std::vector<void*> pointers;
    for (const Value& offset : call["offsets"]) pointers.push_back(&arguments[offset.as()]);

    exported<void()>(library, "pytest_kernels_clear_error")();
    exported<void(void**, void*)>(library, call["symbol"].text())(pointers.data(), result.data());
    // A child that the function forked may return here too.
    if (getpid() != process) _exit(0);

    Lock lock;
    finish_devices();
    current_device() = 0;
    std::fflush(nullptr);
    int error = 0;
    if (call["returns_error"].as<bool>()) std::memcpy(&error, result.data(), sizeof error);
    const auto name = exported<const char*(int)>(library, "pytest_kernels_error_name");
    Value contents = Value::list(), freed = Value::list();
    for (const Value& each : call["blocks"])
      contents.append(Value::bytes({block(each), each.at(1).text().size()}));
    for (const auto& [address, buffer] : buffers)
      if (allocation_at(address)->is_freed()) freed.append(address);
    reply(list(Value::bytes(result), error ? name(error) : "", contents, freed));
  }

  // A variable whose value is nil is removed.
  static void enter(const Value& changes) {
    for (const Value& each : changes) {
      const char* const name = each.at(0).text().c_str();
      each.at(1).is_nil() ? unsetenv(name) : setenv(name, each.at(1).text().c_str(), 1);
    }
  }

  // The library names the folders of the user's own libraries relative to `folder`.
  void* load(const std::string& path, const std::string& folder) {
    void*& library = libraries[path];
    if (!library && !chdir(folder.c_str())) library = dlopen(path.c_str(), RTLD_LAZY);
    return library;
  }

  template <class F> static F* exported(void* library, const std::string& name) {
    return reinterpret_cast<F*>(dlsym(library, name.c_str()));
  }

  // `given` is the key of a block of host memory, and its contents.
  char* block(const Value& given) {
    char*& memory = blocks[given.at(0).as()];
    const u64 size = (given.at(1).text().size() / kAlignment + 1) * kAlignment;
    return memory ? memory : memory = static_cast<char*>(std::aligned_alloc(kAlignment, size));
  }

  const int socket;
  const pid_t process = getpid();
  std::map<u64, std::shared_ptr<Region>> buffers;
  std::map<u64, char*> blocks;
  std::map<u32, Kernel> kernels;
  std::map<u64, Variables> modules;
  std::map<std::string, void*> libraries;
};

// The socket of the next test, or -1 if there will be none.
int receive_socket(int control) {
  char byte;
  iovec data{&byte, 1};
  alignas(cmsghdr) char space[CMSG_SPACE(sizeof(int))];
  msghdr message{nullptr, 0, &data, 1, space, sizeof space, 0};
  if (TEMP_FAILURE_RETRY(recvmsg(control, &message, MSG_CMSG_CLOEXEC)) <= 0) return -1;
  return read_as<int>(CMSG_DATA(CMSG_FIRSTHDR(&message)));
}

}  // namespace

// include/pytest_kernels/detail/host_loader.h calls this. For each test it sends the id of a new
// process, and later that process's status, as Python's `subprocess` would give it.
extern "C" [[gnu::visibility("default")]] int pytest_kernels_serve_calls(int, char** arguments) {
  const int control = std::atoi(arguments[1]);
  const rlimit no_core_dumps{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_dumps);
  // What a function prints must survive its crash.
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  for (int socket; (socket = receive_socket(control)) >= 0;) {
    // The last process is reaped only now, so that its id is safe to signal until here.
    while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
    int process = fork();
    if (!process) {
      close(control);
      setpgid(0, 0);
      static TestProcess& test = *new TestProcess(socket);
      before_ending = [] { test.stop(); };
      test.serve();
    }
    close(socket);
    if (process < 0) return 1;
    setpgid(process, process);
    transfer(control, &process, sizeof process, true);
    siginfo_t ending{};
    TEMP_FAILURE_RETRY(waitid(P_PID, process, &ending, WEXITED | WNOWAIT));
    kill(-process, SIGKILL);
    int status = ending.si_code == CLD_EXITED ? ending.si_status : -ending.si_status;
    transfer(control, &status, sizeof status, true);
  }
  return 0;
}

}  // namespace pk::standin
