#include "supervisor.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "call_sites.h"

namespace pk::standin {
namespace {

constexpr int kCannotEmulate = 98;

// The program may change its environment before its first call.
const char* socket_name() {
  static const char* const name = [] {
    const char* value = std::getenv("PYTEST_KERNELS_SUPERVISOR");
    return strdup(value ? value : "");
  }();
  return name;
}
[[gnu::constructor]] void remember_socket_name() { socket_name(); }

[[noreturn]] void end_process(int status, const std::string& message) {
  std::fflush(nullptr);
  if (before_ending) before_ending();
  for (std::string_view left = message; !left.empty();) {
    const ssize_t written = write(STDERR_FILENO, left.data(), left.size());
    if (written <= 0) break;
    left.remove_prefix(written);
  }
  _exit(status);
}

[[noreturn]] void lose_connection() {
  end_process(kCannotEmulate, "pytest-kernels: the process that started this program has ended\n");
}

class Connection : public Python {
 public:
  Value ask(const Value& question) override {
    connect();
    return exchange(question);
  }

  const Settings& connect() {
    if (is_open()) return *settings;
    // A forked child needs a socket of its own, or it would take its parent's answers.
    if (process) close(descriptor);
    process = getpid();
    sockaddr_un address{AF_UNIX, {}};
    const std::size_t length =
        std::string_view(socket_name()).copy(address.sun_path + 1, sizeof address.sun_path - 1);
    descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const socklen_t size = offsetof(sockaddr_un, sun_path) + 1 + length;
    while (::connect(descriptor, reinterpret_cast<sockaddr*>(&address), size))
      if (errno != EINTR) lose_connection();
    const Value answer = exchange(list("hello", settings ? session : Value()));
    session = answer["session"];
    return settings ? *settings : settings.emplace(answer);
  }

  bool is_open() const { return process == getpid(); }

  std::optional<Settings> settings;

 private:
  // Each message follows its size. An answer is an exit status, and then a value or a message.
  Value exchange(const Value& question) {
    const int callers_errno = errno;
    std::string message = question.pack();
    u64 size = message.size();
    message.insert(0, reinterpret_cast<const char*>(&size), sizeof size);
    transfer(message.data(), message.size(), true);
    transfer(reinterpret_cast<char*>(&size), sizeof size, false);
    message.resize(size);
    transfer(message.data(), size, false);
    const Value answer = Value::unpack(message);
    if (const int status = answer.at(0).as<int>()) end_process(status, answer.at(1).text());
    errno = callers_errno;
    return answer.at(1);
  }

  void transfer(char* bytes, u64 count, bool sends) {
    while (count) {
      const ssize_t done =
          sends ? send(descriptor, bytes, count, MSG_NOSIGNAL) : recv(descriptor, bytes, count, 0);
      if (done < 0 && errno == EINTR) continue;
      if (done <= 0) lose_connection();
      bytes += done, count -= done;
    }
  }

  int descriptor = -1;
  pid_t process = 0;
  Value session;
};

Connection& connection() {
  static Connection* const one = new Connection;
  return *one;
}

// The share changes as processes come and go, but a question costs more than a small launch.
u32 share_of_threads() {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kValidFor(100);
  static Clock::time_point valid_until;
  static u32 share, total;
  static pid_t asker;
  if (settings().cpu_threads == 1) return 1;
  if (total != settings().cpu_threads || asker != getpid() || Clock::now() >= valid_until) {
    share = ask("share_of_threads").as<u32>();
    total = settings().cpu_threads, asker = getpid();
    valid_until = Clock::now() + kValidFor;
  }
  return share;
}

}  // namespace

Settings::Settings(const Value& answer)
    : all(answer),
      hardware{answer["hardware"].at(0).as<u32>(), answer["hardware"].at(1).as(),
               answer["hardware"].at(2).as<u32>()},
      devices(answer["devices"].as<int>()),
      wave_size(answer["wave_size"].as<int>()),
      memory_bytes(answer["memory_bytes"].as()),
      largest_grid(answer["largest_grid"].as_array<u32, 3>()),
      largest_block(answer["largest_block"].as_array<u32, 3>()),
      most_threads(answer["most_threads"].as()) {
  update(answer);
}

void Settings::update(const Value& values) {
  timeout = values["timeout"].as<double>();
  progress_delay = values["progress_delay"].as<double>();
  cpu_threads = values["cpu_threads"].as<u32>();
  predicts_timeout = values["predicts_timeout"].as<bool>();
  has_waivers = values["has_waivers"].as<bool>();
  wants_launch_starts = values["wants_launch_starts"].as<bool>();
  wants_launches = values["wants_launches"].as<bool>();
  wants_counts = values["wants_counts"].as<bool>();
  wants_events = values["wants_events"].as<bool>();
}

void update_settings(const Value& values) {
  connection().connect();
  connection().settings->update(values);
}

void apply_settings(LaunchRequest& request) {
  request.timeout = settings().timeout;
  request.predicts_timeout = settings().predicts_timeout;
  request.has_waivers = settings().has_waivers;
  request.wants_counts = settings().wants_counts;
  request.progress_delay = settings().progress_delay;
  request.cpu_threads = share_of_threads();
}

const Settings& settings() {
  return connection().settings ? *connection().settings : connection().connect();
}

Python& supervisor() { return connection(); }

bool is_connected() { return connection().is_open(); }

void not_emulated(const std::string& what) {
  ask("not_emulated", what, call_site());
  std::abort();
}

}  // namespace pk::standin
