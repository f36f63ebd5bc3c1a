// Streams, and when their work runs.
//
// Work runs as soon as it is queued, in the calling thread, and the clocks show what a real GPU
// could have run in another order. Only work that waits for something stays in its queue.
#pragma once

#include <chrono>
#include <functional>

#include "history.h"

namespace pk::standin {

struct CapturePoint;
struct Stream;

class Work {
 public:
  virtual ~Work() = default;
  // Returns false if the work must wait. It is then called again, whenever anything has changed.
  virtual bool run(Stream& stream) = 0;
  // Reports a hang. It is called if the work still waits when nothing is left that could wake it.
  virtual void give_up() {}
  // Whether a thread is doing the work, so that it may end by itself.
  virtual bool is_running() const { return false; }

  u32 call_site = 0;
};

// The end of a piece of work. Events hold one.
struct Completion {
  bool is_done = false;
  Clock clock;
  std::chrono::steady_clock::time_point time;
  std::shared_ptr<const CapturePoint> captured = nullptr;  // if it was recorded during a capture
};
using Completions = std::vector<std::shared_ptr<Completion>>;

struct Stream {
  // Starts the next tick of this stream, for work that is about to access memory.
  std::shared_ptr<const Actor> next_actor(Actor::What what, u32 call_site, u32 launch = 0);

  int device;
  bool is_blocking;  // whether it and the null stream wait for each other
  // Programs can read these back, and they change nothing else.
  int priority = 0;
  u32 unit_mask = 0;
  std::shared_ptr<Timeline> timeline;
  Clock clock;
  std::shared_ptr<Completion> last;
  std::shared_ptr<CapturePoint> capture;  // while it is being captured

  struct Queued {
    std::unique_ptr<Work> work;
    Completions awaited;
    std::shared_ptr<Completion> completion;
  };
  std::deque<Queued> queue;
  bool is_advancing = false;
};

Stream& null_stream(int device);
inline bool is_null(const Stream& stream) { return &stream == &null_stream(stream.device); }
Stream& per_thread_stream(int device);
// Messages call it `name`, or else by its number.
Stream& create_stream(int device, bool is_blocking, std::string name = {});
// The stream at this address, or null if there is none or it was destroyed.
Stream* find_stream(const void* handle);
// The stream's queued work still runs.
void destroy_stream(Stream& stream);
// Destroys all that the program has created on a device.
void destroy_streams(int device);

// Queues work, which may be null, behind the stream's earlier work and `awaited`.
std::shared_ptr<Completion> enqueue(Stream& stream, std::unique_ptr<Work> work,
                                    Completions awaited = {});
// Whether work that is queued now would run at once.
bool is_ready(Stream& stream);

// Tells the streams that work has gone on, though it waits again.
void note_progress();

// Whether any stream, or the one with this timeline, has work that has not ended.
bool has_queued_work(const Timeline* timeline = nullptr);
// Waits until the runtime's thread has tried to run the queued work.
void let_queued_work_run();

// These order the host after the work, if it is done. `query` returns whether it is.
bool query(const Completions& completions);
void synchronize(const Completions& completions);
// The work that must end before the stream or the device counts as idle.
Completions unfinished(const Stream& stream);
Completions unfinished(int device);

// Whether this thread is running the function of a HostCall.
bool is_in_host_call();

struct HostFunctionCall {
  void operator()() const { function(data); }

  void (*function)(void*);
  void* data;
};

// Calls a function of the program, in a thread of its own, because it may wait for the host.
class HostCall : public Work {
 public:
  explicit HostCall(std::function<void()> function) : function(std::move(function)) {}
  bool run(Stream& stream) override;
  bool is_running() const override { return has_returned && !*has_returned; }

  std::function<void()> function;

 private:
  std::shared_ptr<bool> has_returned;
};

}  // namespace pk::standin
