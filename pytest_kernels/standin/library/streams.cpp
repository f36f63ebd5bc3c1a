#include "streams.h"

#include <map>
#include <set>

#include "call_sites.h"
#include "capture.h"
#include "lock.h"
#include "supervisor.h"
#include "watch/host_accesses.h"

namespace pk::standin {
namespace {

using namespace std::chrono_literals;
using Time = std::chrono::steady_clock;

// How often waiting work looks for what the host has written.
constexpr auto kPollInterval = 200us;
// How long the host may wait for work that waits, while only its other threads could wake that.
constexpr auto kPatience = 30s;

// The stream whose HostCall this thread is running.
thread_local const Stream* calling_stream = nullptr;

struct Streams {
  std::map<const void*, std::shared_ptr<Stream>> live;
  std::map<int, Stream*> null;
  // For each device, the last work of destroyed streams, and whether each stream was blocking.
  std::map<int, std::vector<std::pair<std::shared_ptr<Completion>, bool>>> left_behind;
  std::vector<std::shared_ptr<Stream>> busy;  // those with a queue
  // What the HostCall of each stream is waiting for, if it has called the runtime to wait.
  std::map<const Stream*, Completions> host_call_waits;
  u64 created = 0, polls = 0;
  bool is_polled = false;
  Time::time_point last_progress;
};

Streams& streams() {
  static Streams* const all = new Streams;
  return *all;
}

bool is_done(const std::shared_ptr<Completion>& completion) { return completion->is_done; }

bool is_retired(const Completion& completion) {
  return completion.is_done &&
         std::all_of(completion.clock.begin(), completion.clock.end(),
                     [](const auto& entry) { return entry.second <= entry.first->retired; });
}

Completions last_work(int device, bool of_blocking_streams_only) {
  Completions all;
  const auto add = [&](const std::shared_ptr<Completion>& last, bool is_blocking) {
    if (last && (is_blocking || !of_blocking_streams_only) && !is_retired(*last))
      all.push_back(last);
  };
  for (const auto& [handle, stream] : streams().live)
    if (stream->device == device) add(stream->last, stream->is_blocking);
  auto& left = streams().left_behind[device];
  const auto is_over = [](const auto& entry) { return is_retired(*entry.first); };
  left.erase(std::remove_if(left.begin(), left.end(), is_over), left.end());
  for (const auto& [last, is_blocking] : left) add(last, is_blocking);
  return all;
}

// The work that the null stream's rules put before a stream's next work.
Completions implicitly_awaited(const Stream& stream) {
  if (is_null(stream)) return last_work(stream.device, true);
  const auto& last = null_stream(stream.device).last;
  return stream.is_blocking && last ? Completions{last} : Completions{};
}

// Runs a stream's work until some must wait. Returns whether any has ended.
bool advance(Stream& stream) {
  if (std::exchange(stream.is_advancing, true)) return false;
  bool has_advanced = false;
  for (; !stream.queue.empty(); stream.queue.pop_front(), has_advanced = true) {
    auto& [work, awaited, completion] = stream.queue.front();
    if (!std::all_of(awaited.begin(), awaited.end(), is_done)) break;
    for (const auto& each : std::exchange(awaited, {})) stream.clock.join(each->clock);
    if (work && !work->run(stream)) break;
    *completion = {true, stream.clock, Time::now()};
  }
  stream.is_advancing = false;
  return has_advanced;
}

void advance_all() {
  auto& busy = streams().busy;
  for (bool has_advanced = true; has_advanced && !busy.empty();) {
    has_advanced = false;
    // The list is copied, because a host call releases the lock.
    for (const auto& stream : std::vector(busy)) has_advanced |= advance(*stream);
    const auto is_idle = [](const auto& stream) { return stream->queue.empty(); };
    busy.erase(std::remove_if(busy.begin(), busy.end(), is_idle), busy.end());
    if (has_advanced) streams().last_progress = Time::now(), Lock::wake_all();
  }
}

bool is_any_running() {
  return std::any_of(streams().busy.begin(), streams().busy.end(), [](const auto& stream) {
    return !stream->queue.empty() && stream->queue.front().work &&
           stream->queue.front().work->is_running();
  });
}

// Reports the work that waits. If the findings are waived, the work counts as done.
void give_up() {
  for (const auto& stream : std::vector(streams().busy)) {
    if (stream->queue.empty()) continue;
    auto& next = stream->queue.front();
    if (next.work && next.awaited.empty()) next.work->give_up(), next.work = nullptr;
  }
}

// Lets waiting work go on while the host makes no calls.
void poll() {
  Lock lock;
  streams().last_progress = Time::now();
  const std::chrono::duration<double> timeout(settings().timeout);
  while (!streams().busy.empty()) {
    if (!is_any_running() && Time::now() - streams().last_progress > timeout) give_up();
    Lock::wait(kPollInterval);
    advance_all();
    ++streams().polls, Lock::wake_all();
  }
  streams().is_polled = false;
}

bool retire_if_done(const Completions& completions) {
  if (!std::all_of(completions.begin(), completions.end(), is_done)) return false;
  report_single_reads(completions);
  for (const auto& completion : completions) retire(completion->clock);
  return true;
}

// Whether some of this work cannot end until the calling thread's HostCall has returned.
bool follows_host_call(const Completions& completions) {
  std::set<const Completion*> held;
  const auto is_any_held = [&](const Completions& all) {
    return std::any_of(all.begin(), all.end(), [&](auto& each) { return held.count(each.get()); });
  };
  for (bool has_grown = true; std::exchange(has_grown, false);)
    for (const auto& stream : streams().busy) {
      const auto waits = streams().host_call_waits.find(stream.get());
      bool is_held = stream.get() == calling_stream ||
                     (waits != streams().host_call_waits.end() && is_any_held(waits->second));
      for (const Stream::Queued& each : stream->queue)
        if ((is_held = is_held || is_any_held(each.awaited)))
          has_grown |= held.insert(each.completion.get()).second;
    }
  return is_any_held(completions);
}

void wait_until_done(const Completions& completions) {
  const auto started = Time::now();
  while (true) {
    // These are tested first, because a thread may wake the work just before it ends.
    const auto idle = Time::now() - std::max(started, streams().last_progress);
    const bool may_wake =
        !streams().busy.empty() && (is_any_running() || (idle < kPatience && has_other_threads()));
    const auto progress = streams().last_progress;
    advance_all();
    if (retire_if_done(completions)) return;
    if (progress != streams().last_progress) continue;
    may_wake ? Lock::wait(kPollInterval) : give_up();
  }
}

Stream& add_stream(int device, bool is_blocking, const std::string& name, u32 call_site) {
  // The storage is kept, so that the handle of a destroyed stream never names another.
  static auto& storage = *new std::deque<std::aligned_storage_t<sizeof(Stream), alignof(Stream)>>;
  const std::shared_ptr<Stream> stream(new (&storage.emplace_back()) Stream{},
                                       [](Stream* unused) { unused->~Stream(); });
  stream->device = device;
  stream->is_blocking = is_blocking;
  stream->timeline = std::make_shared<Timeline>(name, call_site);
  return *(streams().live[stream.get()] = stream);
}

}  // namespace

std::shared_ptr<const Actor> Stream::next_actor(Actor::What what, u32 call_site, u32 launch) {
  auto actor =
      std::make_shared<Actor>(Actor{what, timeline, ++timeline->ticks, clock, call_site, launch});
  clock.join(timeline, actor->tick);
  return actor;
}

Stream& null_stream(int device) {
  Stream*& stream = streams().null[device];
  if (stream) return *stream;
  const std::string owner = device ? " of device " + std::to_string(device) : "";
  return *(stream = &add_stream(device, true, "the null stream" + owner, 0));
}

Stream& per_thread_stream(int device) {
  Stream*& stream = of_this_thread<std::map<int, Stream*>>()[device];
  return *(stream = stream ? stream : &add_stream(device, true, "a thread's default stream", 0));
}

Stream& create_stream(int device, bool is_blocking, std::string name) {
  if (name.empty()) name = "stream " + std::to_string(++streams().created);
  return add_stream(device, is_blocking, name, call_site());
}

Stream* find_stream(const void* handle) {
  const auto entry = streams().live.find(handle);
  return entry == streams().live.end() ? nullptr : entry->second.get();
}

void destroy_stream(Stream& stream) {
  leave_capture(stream);
  if (stream.last)
    streams().left_behind[stream.device].emplace_back(stream.last, stream.is_blocking);
  streams().live.erase(&stream);
}

void destroy_streams(int device) {
  for (const auto& [handle, stream] : std::map(streams().live))
    if (stream->device == device && stream->timeline->call_site) destroy_stream(*stream);
}

std::shared_ptr<Completion> enqueue(Stream& stream, std::unique_ptr<Work> work,
                                    Completions awaited) {
  if (auto captured = capture_work(stream, work.get(), awaited)) return captured;
  for (auto& each : implicitly_awaited(stream)) awaited.push_back(std::move(each));
  auto& busy = streams().busy;
  const auto owned = streams().live.at(&stream);
  if (std::find(busy.begin(), busy.end(), owned) == busy.end()) busy.push_back(owned);
  const auto completion = stream.last = std::make_shared<Completion>();
  stream.queue.push_back({std::move(work), std::move(awaited), completion});
  advance_all();
  if (!busy.empty() && !std::exchange(streams().is_polled, true)) start_thread(poll);
  return completion;
}

bool is_ready(Stream& stream) {
  if (stream.capture) return true;
  const Completions awaited = implicitly_awaited(stream);
  return stream.queue.empty() && std::all_of(awaited.begin(), awaited.end(), is_done);
}

bool query(const Completions& completions) {
  for (const auto& completion : completions) refuse_wait_for(*completion);
  advance_all();
  return !postpones_query(completions) && retire_if_done(completions);
}

void synchronize(const Completions& completions) {
  for (const auto& completion : completions) refuse_wait_for(*completion);
  if (!calling_stream) return wait_until_done(completions);
  if (follows_host_call(completions)) return void(ask("callback_waits", call_site()));
  streams().host_call_waits[calling_stream] = completions;
  wait_until_done(completions);
  streams().host_call_waits.erase(calling_stream);
}

Completions unfinished(const Stream& stream) {
  if (is_null(stream)) return last_work(stream.device, true);
  return stream.last ? Completions{stream.last} : Completions{};
}

Completions unfinished(int device) { return last_work(device, false); }

void note_progress() { streams().last_progress = Time::now(); }

bool is_in_host_call() { return calling_stream; }

bool has_queued_work(const Timeline* timeline) {
  return std::any_of(streams().busy.begin(), streams().busy.end(), [&](const auto& stream) {
    return !stream->queue.empty() && (!timeline || stream->timeline.get() == timeline);
  });
}

void let_queued_work_run() {
  // A forked child has no such thread.
  for (const u64 polls = streams().polls;
       streams().is_polled && streams().polls == polls && !is_only_thread();)
    Lock::wake_all(), Lock::wait(kPollInterval);
}

bool HostCall::run(Stream& stream) {
  if (has_returned) return *has_returned;
  // The function may tell any thread that the stream has got this far.
  retire(stream.clock);
  has_returned = std::make_shared<bool>(false);
  start_thread([function = function, has_returned = has_returned, stream = &stream] {
    calling_stream = stream;
    function();
    Lock lock;
    *has_returned = true;
    Lock::wake_all();
  });
  // Most functions return at once, and the work behind them then runs before the host goes on.
  const auto limit = Time::now() + 20ms;
  while (!*has_returned && Time::now() < limit) Lock::wait(kPollInterval);
  return *has_returned;
}

}  // namespace pk::standin
