// The C library's input and output. Linux fails a system call on a protected page, and raises no
// signal, so these open the caller's buffer and judge the access themselves.
#include <sys/socket.h>
#include <sys/uio.h>

#include <cerrno>
#include <climits>
#include <cstdio>

#include "lock.h"
#include "watch/host_accesses.h"
#include "watch/interpose.h"
#include "watch/protection.h"

namespace pk::standin {
namespace {

enum Direction { kInput, kOutput };

u64 address_of(const iovec& buffer) { return reinterpret_cast<u64>(buffer.iov_base); }

bool is_watched(const iovec& buffer) {
  return buffer.iov_len && may_be_watched(address_of(buffer), buffer.iov_len);
}

// No allocation is larger, and a program may give a huge size for "as much as there is".
u64 bytes_of(const iovec& buffer) { return std::min<u64>(buffer.iov_len, 16 * kGiB); }

[[gnu::noinline]] void start(Direction direction, const iovec* buffers, int count) {
  Lock lock;
  for (const iovec* buffer = buffers; buffer != buffers + count; ++buffer) {
    if (!is_watched(*buffer)) continue;
    const HostAccess access{address_of(*buffer), bytes_of(*buffer), direction == kInput,
                            HostAccess::kLibrary};
    // Input is judged afterwards, when its size is known.
    direction == kInput ? check_pointer(access) : void(judge(access));
    start_system_call(address_of(*buffer), bytes_of(*buffer));
  }
}

[[gnu::noinline]] void end(Direction direction, const iovec* buffers, int count, i64 done) {
  const int calls_errno = errno;
  Lock lock;
  for (const iovec* buffer = buffers; buffer != buffers + count; done -= buffer++->iov_len) {
    if (!is_watched(*buffer)) continue;
    if (direction == kInput && done > 0)
      judge(
          {address_of(*buffer), std::min<u64>(done, buffer->iov_len), true, HostAccess::kLibrary});
    end_system_call(address_of(*buffer), bytes_of(*buffer));
  }
  errno = calls_errno;
}

// `call` returns a count of `unit` bytes. A thread may be cancelled in it, and the program's
// unwinder cannot run this library's destructors, so there are none here.
template <class F>
auto transfer(Direction direction, const iovec* buffers, i64 count, F call, u64 unit = 1) {
  if (!has_allocations() || !buffers || count < 0 || count > IOV_MAX || Lock::is_held() ||
      std::none_of(buffers, buffers + count, is_watched))
    return call();
  start(direction, buffers, count);
  const auto done = call();
  end(direction, buffers, count, done * unit);
  return done;
}

template <class F>
auto transfer_one(Direction direction, const void* start, size_t size, F call, u64 unit = 1) {
  const iovec buffer{const_cast<void*>(start), size * unit};
  return transfer(direction, &buffer, 1, call, unit);
}

}  // namespace

// In these lists, `p` is the buffer, `n` its size, and `unit` the size of an item.
#define BYTES(direction, name, parameters, arguments)                              \
  INTERPOSE(ssize_t, name, parameters) {                                           \
    return transfer_one(direction, p, n, [&] { return next_##name() arguments; }); \
  }
#define ITEMS(direction, name, parameters, arguments)                                    \
  INTERPOSE(size_t, name, parameters) {                                                  \
    return transfer_one(direction, p, n, [&] { return next_##name() arguments; }, unit); \
  }
#define VECTORS(direction, name, parameters, arguments)                        \
  INTERPOSE(ssize_t, name, parameters) {                                       \
    return transfer(direction, p, n, [&] { return next_##name() arguments; }); \
  }
#define MESSAGE(direction, name, Message)                                                          \
  INTERPOSE(ssize_t, name, (int fd, Message* m, int flags)) {                                      \
    const auto call = [&] { return next_##name()(fd, m, flags); };                                 \
    return m && has_allocations() ? transfer(direction, m->msg_iov, m->msg_iovlen, call) : call(); \
  }

// clang-format off
BYTES(kInput, read, (int fd, void* p, size_t n), (fd, p, n))
BYTES(kInput, __read_chk, (int fd, void* p, size_t n, size_t room), (fd, p, n, room))
BYTES(kInput, pread, (int fd, void* p, size_t n, off_t at), (fd, p, n, at))
BYTES(kInput, pread64, (int fd, void* p, size_t n, off_t at), (fd, p, n, at))
BYTES(kInput, __pread_chk, (int fd, void* p, size_t n, off_t at, size_t room), (fd, p, n, at, room))
BYTES(kInput, __pread64_chk, (int fd, void* p, size_t n, off_t at, size_t room), (fd, p, n, at, room))
BYTES(kInput, recv, (int fd, void* p, size_t n, int flags), (fd, p, n, flags))
BYTES(kInput, recvfrom, (int fd, void* p, size_t n, int flags, sockaddr* from, socklen_t* size),
      (fd, p, n, flags, from, size))
BYTES(kInput, getrandom, (void* p, size_t n, unsigned flags), (p, n, flags))
BYTES(kOutput, write, (int fd, const void* p, size_t n), (fd, p, n))
BYTES(kOutput, pwrite, (int fd, const void* p, size_t n, off_t at), (fd, p, n, at))
BYTES(kOutput, pwrite64, (int fd, const void* p, size_t n, off_t at), (fd, p, n, at))
BYTES(kOutput, send, (int fd, const void* p, size_t n, int flags), (fd, p, n, flags))
BYTES(kOutput, sendto, (int fd, const void* p, size_t n, int flags, const sockaddr* to, socklen_t size),
      (fd, p, n, flags, to, size))
ITEMS(kInput, fread, (void* p, size_t unit, size_t n, FILE* file), (p, unit, n, file))
ITEMS(kInput, fread_unlocked, (void* p, size_t unit, size_t n, FILE* file), (p, unit, n, file))
ITEMS(kInput, __fread_chk, (void* p, size_t room, size_t unit, size_t n, FILE* file),
      (p, room, unit, n, file))
ITEMS(kOutput, fwrite, (const void* p, size_t unit, size_t n, FILE* file), (p, unit, n, file))
ITEMS(kOutput, fwrite_unlocked, (const void* p, size_t unit, size_t n, FILE* file), (p, unit, n, file))
VECTORS(kInput, readv, (int fd, const iovec* p, int n), (fd, p, n))
VECTORS(kInput, preadv, (int fd, const iovec* p, int n, off_t at), (fd, p, n, at))
VECTORS(kInput, preadv64, (int fd, const iovec* p, int n, off_t at), (fd, p, n, at))
VECTORS(kOutput, writev, (int fd, const iovec* p, int n), (fd, p, n))
VECTORS(kOutput, pwritev, (int fd, const iovec* p, int n, off_t at), (fd, p, n, at))
VECTORS(kOutput, pwritev64, (int fd, const iovec* p, int n, off_t at), (fd, p, n, at))
MESSAGE(kInput, recvmsg, msghdr)
MESSAGE(kOutput, sendmsg, const msghdr)
// clang-format on

// On an unbuffered stream such as stderr, these pass the caller's text straight to Linux.
INTERPOSE(int, fputs, (const char* p, FILE* file)) {
  const size_t n = may_be_watched(reinterpret_cast<u64>(p), 1) ? std::strlen(p) : 0;
  return transfer_one(kOutput, p, n, [&] { return next_fputs()(p, file); });
}

INTERPOSE(int, puts, (const char* p)) {
  const size_t n = may_be_watched(reinterpret_cast<u64>(p), 1) ? std::strlen(p) : 0;
  return transfer_one(kOutput, p, n, [&] { return next_puts()(p); });
}

}  // namespace pk::standin
