// A zero-initialised array that starts a cache line. A large one uses memory only for the pages
// that are touched.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <new>
#include <utility>

#include "lanes.h"

namespace pk {

template <class T> class Plane {
 public:
  Plane() = default;
  explicit Plane(u64 count) : bytes_((count + 1) * sizeof(T) + kLine) {
    void* memory = mapped() ? mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                            : std::calloc(bytes_, 1);
    if (!memory || memory == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_NOHUGEPAGE
    if (mapped()) madvise(memory, bytes_, MADV_NOHUGEPAGE);
#endif
    memory_ = memory;
    data_ = reinterpret_cast<T*>((reinterpret_cast<std::uintptr_t>(memory) + kLine - 1) & -kLine);
  }
  Plane(Plane&& other) noexcept { *this = std::move(other); }
  Plane& operator=(Plane&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(memory_, other.memory_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Plane() { mapped() ? void(munmap(memory_, bytes_)) : std::free(memory_); }

  explicit operator bool() const { return data_; }
  T* get() const { return data_; }
  T& operator[](u64 index) const { return data_[index]; }
  T* ensure(u64 count) {
    if (!data_) *this = Plane(count);
    return data_;
  }

  // Asks for huge pages, which are quicker to fill but hold far more than a sparse use needs.
  void expect_dense_use() const {
#ifdef MADV_HUGEPAGE
    if (mapped()) madvise(data_, bytes_, MADV_HUGEPAGE);
#endif
  }
  // Gives a large array's memory back to the system. Its contents no longer matter.
  void drop_contents() const {
    if (mapped()) madvise(data_, bytes_, MADV_DONTNEED);
  }

 private:
  static constexpr std::uintptr_t kLine = 64;

  bool mapped() const { return bytes_ >= 1 << 20; }

  T* data_ = nullptr;
  void* memory_ = nullptr;
  u64 bytes_ = 0;
};

}  // namespace pk
